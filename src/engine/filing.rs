//! Putting an ended loop away. Every step can be repeated, so a crash in between does no harm.

use anyhow::Result;

use super::{Engine, Live};
use crate::format::to_json;
use crate::machine::facts::Whereabouts;
use crate::machine::outcome::Changes;
use crate::machine::state::{Place, Verdict};
use crate::machine::{Facts, GRACE, Loop, Phase, RECHECK, Status};
use crate::note::name;
use crate::store::Finished;
use crate::supervisor::JobRunner;
use crate::vault::layout::{LOOP_STATE, REPORT, STATUS, done_path, ended_folder, live_folder};
use crate::vault::report;
use crate::vault::status::StatusFile;

impl<C: JobRunner> Engine<C> {
    pub(super) fn file(&mut self, state: &Loop, facts: &Facts, live: &mut Live) -> Result<()> {
        let Phase::Ended(verdict, changes) = &state.phase else { return Ok(()) };
        let (vault, id) = (&self.vault_state.vault, &state.id);
        let is_filed = vault.ended_status(id)?.is_some() && !vault.exists(&live_folder(id))?;
        if !is_filed {
            // A note that is left behind would start again, so a save is waited for.
            let settled_at = state.shown.finished_at.unwrap_or_default() + GRACE;
            live.plan.due = match facts.note {
                Whereabouts::BeingWritten => Some(self.now + RECHECK),
                Whereabouts::Missing if self.now < settled_at => Some(settled_at),
                _ => None,
            };
            if live.plan.due.is_some() {
                return Ok(());
            }
            self.put_away(state, verdict, changes, &facts.note)?;
        }
        self.vault_state.host.release(id, &state.origin)?;
        self.journal.forget(&self.vault_state.journaled, id)?;
        self.vault_state.journaled.loops.remove(id);

        self.announce(state, true);
        self.vault_state.inbox.mark_dirty(&state.note.path);
        [&state.note.path, &state.origin]
            .into_iter()
            .for_each(|path| self.vault_state.inbox.mark_dependents_dirty(path));
        state.watched.iter().for_each(|trail| self.vault_state.inbox.mark_watched_dirty(&trail.path));
        self.chores.mark_requests_dirty();
        self.make_room();
        Ok(())
    }

    fn put_away(&self, state: &Loop, verdict: &Verdict, changes: &Changes, note: &Whereabouts) -> Result<()> {
        let (vault, host, id) = (&self.vault_state.vault, &self.vault_state.host, &state.id);
        let folder = vault.loop_folder(id)?;
        vault.make_folder(&folder)?;
        let filed_at = self.move_note(state, verdict, note, &folder)?;
        let filed_at = filed_at.map(|path| path.replacen(&live_folder(id), &ended_folder(id), 1));

        let status = StatusFile::of(state);
        let repository =
            if let Some(Place::Worktree { repository, .. }) = &state.place { Some(repository.clone()) } else { None };
        host.add_finished(Finished {
            id: id.clone(),
            task: state.note.path.clone(),
            filed_at: filed_at.clone(),
            status: verdict.status,
            at: status.finished_at.unwrap_or(self.now),
            digests: state.note.mark.map(|mark| mark.digest).into_iter().chain([state.origin_digest]).collect(),
            answer: state.handover.answer.clone(),
            branch: repository.zip(changes.branch.as_ref().map(|branch| branch.name.clone())),
        })?;

        let report = report::render(state, changes, &host.outcomes(id)?, filed_at.as_deref());
        vault.replace_durably(&format!("{folder}/{REPORT}"), report)?;
        vault.remove(&format!("{folder}/{LOOP_STATE}"))?;
        vault.replace_durably(&format!("{folder}/{STATUS}"), to_json(&status))?;
        Ok(host.archive(vault, &status)?)
    }

    /// Returns where the note lies now, if that is known.
    fn move_note(&self, state: &Loop, verdict: &Verdict, note: &Whereabouts, folder: &str) -> Result<Option<String>> {
        let succeeded = verdict.status == Status::Succeeded;
        let (from, stays) = match note {
            // Another text has come under its name since the verdict, and that is a new task.
            Whereabouts::Here { mark, .. } if !state.note.mark.is_some_and(|own| own.resembles(*mark)) => {
                return Ok(None);
            }
            Whereabouts::Missing | Whereabouts::BeingWritten => return Ok(None),
            Whereabouts::Here { path, .. } => (path, false),
            Whereabouts::Done(path) => (path, succeeded || verdict.note_stays),
            Whereabouts::History(path) => (path, succeeded || name::parent(path) == folder),
            Whereabouts::Elsewhere(path) => (path, true),
        };
        if stays {
            self.vault_state.vault.sync(name::parent(from))?;
            return Ok(Some(from.clone()));
        }
        let file = name::file_name(from);
        let is_ralphs = [REPORT, crate::vault::layout::CONTROL].iter().any(|own| own.eq_ignore_ascii_case(file));
        let to = match succeeded {
            true => done_path(from),
            false if is_ralphs => format!("{folder}/{}-2.md", name::stem(file)),
            false => format!("{folder}/{file}"),
        };
        Ok(Some(self.vault_state.vault.move_aside(from, &to)?))
    }
}
