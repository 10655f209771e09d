//! Reads what is there now, for one loop.

use std::io::{self, ErrorKind};

use super::{Engine, Live, VaultState};
use crate::disk::Content;
use crate::log::OrLog;
use crate::machine::facts::Whereabouts;
use crate::machine::filing::LoopResult;
use crate::machine::request::Answer;
use crate::machine::tracked::FileIdentity;
use crate::machine::{Facts, GRACE, Loop, Time};
use crate::note::{Flaw, Note, VaultPath};
use crate::vault::layout::{CONTROL, ended_folder, live_folder};
use crate::vault::request;
use crate::vault::{Flag, LoopFolder, Search};

impl<C> Engine<C> {
    pub(super) fn observe(&self, state: &Loop, live: &mut Live) -> io::Result<(Facts, LoopFolder)> {
        let vault = &self.vault_state.vault;
        let mut folder = vault.read_loop_folder(state)?;
        let settings = self.vault_state.settings(state);
        let watch = |path: &VaultPath| vault.watch(path, &settings.done_folder, state.task.watched.as_ref());
        let pause = self.vault_state.config.typing_pause();
        let answer = state
            .request()
            .map(|asked| vault.answer(&request::file_name(&state.id, asked), Some(&asked.ask), pause, self.now));
        let typed_until = self.typed_until(state, &folder);
        let mut facts = Facts {
            filed_note: None,
            now: self.now,
            note: self.vault_state.whereabouts(state, live, &self.leads, self.now)?,
            watched: settings.watch_file.as_ref().map(watch).transpose()?,
            vault_stop: vault.flag(Flag::Stop)?.map(|(since, _)| since),
            own_resume: folder.resume,
            own_stop: folder.stop,
            iterate: folder.iterate.take().or(vault.flag(Flag::Iterate)?.map(|(_, path)| path)),
            next_request: vault.free_request_number(&state.id, state.requests.count + 1)?,
            filed_away: vault.exists(&ended_folder(&state.id))?,
            control: folder.control.take(),
            edits: std::mem::take(&mut folder.edits),
            answer: answer.transpose()?.unwrap_or(Answer::Unposted),
            outcome: live.outcome.clone(),
            queued: live.queued,
            shutdown: self.shutdown,
            typed_until,
            is_urgent_note_queued: (live.outcome.is_some() || live.waits_for_room)
                && self.vault_state.inbox.queue.has_urgent(),
        };
        let filed = facts.filed_path().and_then(|path| vault.read(path).or_log("read the filed note")?);
        facts.filed_note = filed.and_then(|content| Note::read(&content.bytes).ok()).map(Box::new);
        Ok((facts, folder))
    }

    /// An order in `control.md` is whole at once. Only guidance can be half typed.
    fn typed_until(&self, state: &Loop, folder: &LoopFolder) -> Option<Time> {
        let VaultState { inbox, config, .. } = &self.vault_state;
        let until = |path: &str| inbox.typing.delivered_until(path, config.typing_pause(), self.now);
        let guidance = folder.control.as_ref().filter(|control| !control.guidance.is_empty());
        until(&state.task.note.path).max(guidance.and_then(|_| until(&live_folder(&state.id).join(CONTROL))))
    }
}

impl VaultState {
    fn whereabouts(&self, state: &Loop, live: &mut Live, leads: &[VaultPath], now: Time) -> io::Result<Whereabouts> {
        let (path, own) = (&state.task.note.path, state.task.note.identity);
        let home = match self.vault.read(path) {
            Err(error)
                if error.kind() == ErrorKind::PermissionDenied
                    && self.vault.exists(path)?
                    && let Some(identity) = own =>
            {
                let (note, namesakes) = (Err(Flaw::Unreadable(error.to_string())), state.task.note.namesakes.clone());
                return Ok(Whereabouts::Here { path: path.clone(), identity, note, namesakes });
            }
            home => home?,
        };
        if let Some(content) = home.as_ref().filter(|content| own.is_some_and(|own| own.resembles(content.identity())))
        {
            live.lead = None;
            live.has_searched = false;
            return self.here(path, content);
        }
        let is_anothers = |path: &VaultPath, identity| self.is_anothers_note(state, path, identity);
        let search = Search {
            vault: &self.vault,
            id: &state.id,
            tracked: &state.task.note,
            since: state.started_at,
            is_anothers: &is_anothers,
        };
        let leads: Vec<VaultPath> = live.lead.iter().chain(leads).cloned().collect();
        let mut found = search.nearby(&leads, home.is_some())?;
        if found.is_none() {
            let renamed = self.renamed(&search, home.is_some())?;
            if let Some((path, content)) = renamed.or(home.map(|content| (path.clone(), content))) {
                return self.here(&path, &content);
            }
            // The whole vault is searched once for each absence, and again before a verdict.
            // A clock that is set back ends the grace too, as it does for filing.
            let mut starts = state.task.away.map(|away| away.since).into_iter().chain(state.shown.finished_at);
            let is_past_grace = starts.any(|since| !(since..since + GRACE).contains(&now));
            if is_past_grace && (!live.has_searched || live.outcome.is_some()) {
                found = search.everywhere(|path| self.is_free_task(path) && !self.inbox.entries.contains_key(path))?;
                live.has_searched = true;
            }
        }
        // This step may yet fail, and the search is not done again.
        live.lead.clone_from(&found);
        if let Some(path) = found.as_ref().filter(|path| self.is_free_task(path))
            && let Some(content) = self.vault.read(path)?
        {
            return self.here(path, &content);
        }
        Ok(found.map_or(Whereabouts::Missing, Search::located))
    }

    fn here(&self, path: &VaultPath, content: &Content) -> io::Result<Whereabouts> {
        if content.is_being_written {
            return Ok(Whereabouts::BeingWritten);
        }
        let namesakes = self.vault.namesakes(path)?;
        Ok(Whereabouts::Here {
            path: path.clone(),
            identity: content.identity(),
            note: self.read_task(path, &content.bytes)?.map(Box::new),
            namesakes,
        })
    }

    /// The note among the inbox's. If another file has its old name, a copy proves nothing.
    fn renamed(&self, search: &Search, name_is_taken: bool) -> io::Result<Option<(VaultPath, Content)>> {
        let Some(own) = search.tracked.identity else { return Ok(None) };
        let is_it = |identity: FileIdentity, changed: Time| {
            own.is_same_file(identity) || (!name_is_taken && search.could_be_renamed(identity, changed))
        };
        let entries =
            self.inbox.entries.iter().filter_map(|(path, entry)| Some((path, entry.identity?, entry.changed)));
        let best = entries
            .filter(|&(_, identity, changed)| is_it(identity, changed))
            .max_by_key(|&(_, identity, changed)| (own.is_same_file(identity), changed));
        let Some((path, ..)) = best else { return Ok(None) };
        let content = self.vault.read(path)?.filter(|content| is_it(content.identity(), content.meta.changed));
        Ok(content.map(|content| (path.clone(), content)))
    }

    fn is_anothers_note(&self, state: &Loop, path: &VaultPath, identity: FileIdentity) -> io::Result<bool> {
        let is_live = self.journaled.loops.values().any(|other| {
            other.id != state.id && other.task.note.identity.is_some_and(|own| own.is_same_file(identity))
        });
        let was_filed = |one: &LoopResult| {
            one.id != state.id && one.digests.contains(&identity.digest) && one.filed_at.as_ref() == Some(path)
        };
        Ok(is_live || self.store.results_named(&state.task.note.path)?.iter().any(was_filed))
    }
}
