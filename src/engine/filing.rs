//! Putting an ended loop away. Every step can be repeated, so a crash in between does no harm.

use std::io;

use anyhow::Result;

use super::{Engine, Live};
use crate::format::to_json;
use crate::machine::filing::NoteFiling;
use crate::machine::outcome::Changes;
use crate::machine::pipeline::Verdict;
use crate::machine::{Facts, Loop, Phase};
use crate::note::{VaultPath, front_matter, name};
use crate::supervisor::JobRunner;
use crate::vault::layout::in_inbox;
use crate::vault::layout::{CONTROL, LOOP_STATE, REPORT, RESULT, STATUS, done_path, ended_folder, live_folder};
use crate::vault::report;
use crate::vault::status::StatusFile;

impl<C: JobRunner> Engine<C> {
    pub(super) fn file(&mut self, state: &Loop, facts: &Facts, live: &mut Live) -> Result<()> {
        let Phase::Ended { verdict, changes } = &state.phase else { return Ok(()) };
        self.vault_state.remember_firing(state, None, self.now)?;
        let (vault, id) = (&self.vault_state.vault, &state.id);
        let is_filed = vault.ended_status(id)?.is_some() && !vault.exists(&live_folder(id))?;
        if !is_filed {
            match state.note_filing(verdict, &facts.note, self.now) {
                NoteFiling::WaitUntil(time) => {
                    live.timers.due_by(time);
                    return Ok(());
                }
                filing => self.put_away(state, verdict, changes, filing)?,
            }
        }
        self.forget(state)?;
        self.announce(state, true);
        Ok(())
    }

    pub(super) fn forget(&mut self, state: &Loop) -> Result<()> {
        let id = &state.id;
        self.vault_state.store.release(id, &state.task.origin)?;
        // A scheduled note stays where it is, so one that nobody approved must stay a proposal.
        let proposal = self.vault_state.store.proposal(in_inbox(&state.task.origin))?;
        if proposal.is_some_and(|it| {
            state.requests.grants.start == Some(it.digest)
                || (state.has_begun() && state.task.origin_digest == it.digest)
        }) {
            self.vault_state.store.forget_proposal(in_inbox(&state.task.origin))?;
        }
        self.journal.forget(&self.vault_state.journaled, id)?;
        self.vault_state.journaled.loops.remove(id);

        let (inbox, task) = (&mut self.vault_state.inbox, &state.task);
        inbox.mark_dirty(&task.note.path);
        inbox.mark_dependents_dirty(&task.note.path);
        inbox.mark_dependents_dirty(&task.origin);
        inbox.mark_dependents_dirty(&VaultPath::new(id.as_str()));
        if let Some(watched) = &task.watched {
            inbox.mark_watched_dirty(&watched.path);
        }
        self.chores.mark_requests_dirty();
        self.make_room();
        Ok(())
    }

    fn put_away(&self, state: &Loop, verdict: &Verdict, changes: &Changes, filing: NoteFiling) -> io::Result<()> {
        let (vault, store, id) = (&self.vault_state.vault, &self.vault_state.store, &state.id);
        let folder = vault.loop_folder(id)?;
        vault.make_folder(&folder)?;
        let once_archived =
            |path: VaultPath| name::below(&folder, &path).map_or(path.clone(), |it| ended_folder(id).join(it));
        let filed_at = self.move_note(filing, &folder)?.map(once_archived);

        let (result, status) = (state.result(verdict, changes, filed_at), StatusFile::of(state));
        store.add_result(&result)?;
        vault.write_stored(&folder.join(RESULT), &result)?;
        let report = report::render(state, changes, &store.outcomes(id)?, result.filed_at.as_deref(), vault.root());
        let report =
            if self.lands_itself(state, &status) { front_matter::set(&report, "land", "true") } else { report };
        vault.replace_durably(&folder.join(REPORT), report)?;
        vault.remove(&folder.join(LOOP_STATE))?;
        vault.replace_durably(&folder.join(STATUS), to_json(&status))?;
        store.archive(vault, &status)
    }

    /// With `land: true`, Ralph ticks the box. The doubts of a loop that it continues were the user's to weigh.
    fn lands_itself(&self, state: &Loop, status: &StatusFile) -> bool {
        let settings = self.vault_state.settings(state);
        let earlier = state.task.inherited.iter().find(|left| Some(&left.task) == settings.continues.as_ref());
        let is_known = |doubt: &String| earlier.is_some_and(|left| left.doubts.iter().any(|old| doubt.contains(old)));
        settings.land && status.awaits_landing() && status.has_passed_check() && status.doubts.iter().all(is_known)
    }

    /// Returns where the note lies now, if that is known.
    fn move_note(&self, filing: NoteFiling, folder: &VaultPath) -> io::Result<Option<VaultPath>> {
        let vault = &self.vault_state.vault;
        let (from, to) = match filing {
            NoteFiling::Nothing | NoteFiling::WaitUntil(_) => return Ok(None),
            NoteFiling::Leave(path) => return vault.sync(name::parent(path)).map(|()| Some(path.clone())),
            NoteFiling::Return { from, to } => (from, to.clone()),
            NoteFiling::ToDone(path) => (path, done_path(path)),
            NoteFiling::ToLoopFolder(path) => match name::file_name(path) {
                file if [REPORT, CONTROL].iter().any(|own| own.eq_ignore_ascii_case(file)) => {
                    (path, folder.join(&format!("{}-2.md", name::stem(file))))
                }
                file => (path, folder.join(file)),
            },
        };
        self.vault_state.store.announce_move(from, self.now);
        vault.move_aside(from, &to).map(|to| Some(VaultPath::new(to)))
    }
}
