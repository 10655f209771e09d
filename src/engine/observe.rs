//! Reads what is there now, for one loop.

use std::io::{self, ErrorKind};

use chrono::TimeDelta;

use super::{Engine, Live, Scene};
use crate::disk::Content;
use crate::machine::ask::Answer;
use crate::machine::facts::Whereabouts;
use crate::machine::trail::Mark;
use crate::machine::{Facts, GRACE, Loop, Time};
use crate::note::Note;
use crate::vault::layout::ended_folder;
use crate::vault::request::{self, Letter};
use crate::vault::{Flag, LoopFolder, Search};

/// How long before a note's disappearance a copy of it may have come, and still be its new name.
const COPY_BEFORE: TimeDelta = TimeDelta::minutes(1);

impl<C> Engine<C> {
    pub(super) fn observe(&self, state: &Loop, live: &mut Live) -> io::Result<(Facts, LoopFolder)> {
        let vault = &self.scene.vault;
        let mut folder = vault.read_loop_folder(state)?;
        let settings = state.terms.settings(&self.scene.site_of(state));
        let watch =
            |path: &String| vault.watch(path, &settings.done_folder, state.watched.as_ref());
        let answer = state.request().map(|asked| {
            vault.answer(&request::file_name(&state.id, asked), &Letter::subject(&asked.ask))
        });
        let facts = Facts {
            now: self.now,
            note: self.scene.whereabouts(state, live, &self.leads, self.now)?,
            watched: settings.watch_file.as_ref().map(watch).transpose()?,
            vault_stop: vault.flag(Flag::Stop)?.is_some(),
            own_stop: folder.stop,
            iterate: folder
                .iterate
                .take()
                .map_or_else(|| vault.flag(Flag::Iterate), |own| Ok(Some(own)))?,
            filed_away: vault.exists(&ended_folder(&state.id))?,
            control: folder.control.take(),
            edits: std::mem::take(&mut folder.edits),
            answer: answer.transpose()?.unwrap_or(Answer::Unposted),
            outcome: live.outcome.clone(),
            queued: live.queued,
            shutdown: self.shutdown,
        };
        Ok((facts, folder))
    }
}

impl Scene {
    fn whereabouts(
        &self,
        state: &Loop,
        live: &mut Live,
        leads: &[String],
        now: Time,
    ) -> io::Result<Whereabouts> {
        let (path, own) = (&state.note.path, state.note.mark);
        let home = match self.vault.read(path) {
            Err(error)
                if error.kind() == ErrorKind::PermissionDenied
                    && self.vault.exists(path)?
                    && let Some(mark) = own =>
            {
                let (note, namesakes) =
                    (Err(error.to_string().into()), state.note.namesakes.clone());
                return Ok(Whereabouts::Here { path: path.clone(), mark, note, namesakes });
            }
            home => home?,
        };
        if let Some(content) =
            home.as_ref().filter(|content| own.is_some_and(|own| own.resembles(content.mark())))
        {
            (live.lead, live.has_searched) = (None, false);
            return self.here(path, content);
        }
        let is_anothers = |path: &str, mark| self.is_anothers_note(state, path, mark);
        let search = Search {
            vault: &self.vault,
            id: &state.id,
            trail: &state.note,
            since: state.started_at,
            is_anothers: &is_anothers,
        };
        let leads: Vec<String> = live.lead.iter().chain(leads).cloned().collect();
        let mut found = search.nearby(&leads, home.is_some())?;
        if found.is_none() {
            if let Some((path, content)) = self
                .renamed(state, home.is_some(), now)?
                .or(home.map(|content| (path.clone(), content)))
            {
                return self.here(&path, &content);
            }
            // The whole vault is searched once for each absence, and again before a verdict.
            let since = state.away.map(|away| away.since).or(state.shown.finished_at);
            if since.is_some_and(|since| now >= since + GRACE)
                && (!live.has_searched || live.outcome.is_some())
            {
                found = search.everywhere()?;
                live.has_searched = true;
            }
        }
        live.lead = found.clone();
        Ok(found.map_or(Whereabouts::Missing, Search::located))
    }

    fn here(&self, path: &str, content: &Content) -> io::Result<Whereabouts> {
        if content.is_being_written {
            return Ok(Whereabouts::BeingWritten);
        }
        let namesakes = self.vault.namesakes(path)?;
        Ok(Whereabouts::Here {
            path: path.into(),
            mark: content.mark(),
            note: Note::read(&content.bytes).map(Box::new),
            namesakes,
        })
    }

    /// The note under a new name: the same file, or else a copy that came when the old name went.
    fn renamed(
        &self,
        state: &Loop,
        name_is_taken: bool,
        now: Time,
    ) -> io::Result<Option<(String, Content)>> {
        let Some(own) = state.note.mark else { return Ok(None) };
        let earliest =
            state.started_at.max(state.away.map_or(now, |away| away.since) - COPY_BEFORE);
        let is_it = |mark: Mark, changed: Time| {
            own.is_same_file(mark)
                || (!name_is_taken && own.digest == mark.digest && changed >= earliest)
        };
        let entries = self
            .inbox
            .entries
            .iter()
            .filter_map(|(path, entry)| Some((path, entry.mark?, entry.changed)));
        let best = entries
            .filter(|&(_, mark, changed)| is_it(mark, changed))
            .max_by_key(|&(_, mark, changed)| (own.is_same_file(mark), changed));
        let Some((path, ..)) = best else { return Ok(None) };
        let content =
            self.vault.read(path)?.filter(|content| is_it(content.mark(), content.meta.changed));
        Ok(content.map(|content| (path.clone(), content)))
    }

    fn is_anothers_note(&self, state: &Loop, path: &str, mark: Mark) -> io::Result<bool> {
        let is_live = self.books.loops.values().any(|other| {
            other.id != state.id && other.note.mark.is_some_and(|own| own.is_same_file(mark))
        });
        let was_filed = |one: &crate::host::Finished| {
            one.id != state.id
                && one.digests.contains(&mark.digest)
                && one.filed_at.as_deref() == Some(path)
        };
        Ok(is_live || self.host.finished(&state.note.path)?.iter().any(was_filed))
    }
}
