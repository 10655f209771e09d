//! Whether a note may start, and if not, why.

use std::io;

use chrono::TimeDelta;

use super::{InboxEntry, Standing, paired};
use crate::disk::Content;
use crate::engine::VaultState;
use crate::engine::host_facts::HostFacts;
use crate::machine::queue::{Lane, Rank};
use crate::machine::{Host, RECHECK, Time, local};
use crate::note::{CONVERSATION_KEY, Flaw, Note, Settings, name};
use crate::vault::layout::in_inbox;
use crate::vault::record::backlog_key;

/// How long a sync tool may take between the two halves of a move.
pub(super) const MOVE: TimeDelta = TimeDelta::seconds(15);

impl VaultState {
    pub(in crate::engine) fn assess(
        &self,
        path: &str,
        content: &Content,
        note: &Result<Note, Flaw>,
        now: Time,
    ) -> io::Result<InboxEntry> {
        let mark = content.mark();
        let entry =
            |standing| InboxEntry { mark: Some(mark), changed: content.meta.changed, ..InboxEntry::new(standing) };
        let note = match note {
            _ if content.is_being_written => {
                let standing = Standing::Later("it is still being written".into());
                return Ok(InboxEntry { alarm: Some(now + RECHECK), ..entry(standing) });
            }
            Err(flaw) => return Ok(entry(Standing::Held(flaw.to_string()))),
            Ok(note) => note,
        };
        let mut entry = InboxEntry { hints: note.hints.clone(), ..entry(Standing::Backlog) };
        if let Some(reason) = note.on_hold.clone().or_else(|| self.is_anothers(path)) {
            return Ok(InboxEntry { standing: Standing::Held(reason), ..entry });
        }
        if let Some(already_run) = self.already_run(path, content, now)? {
            return Ok(InboxEntry { mark: entry.mark, changed: entry.changed, ..already_run });
        }
        let site = self.site(path, note.outside);
        let settings = site.defaults().with(&note.keys);
        entry.watch_file.clone_from(&settings.watch_file);
        entry.depends_on = settings.after.iter().map(|task| name::task_name(task)).collect();
        let is_backlog = self.record.as_ref().is_some_and(|record| {
            !record.backlog.is_empty() && record.backlog.contains(&backlog_key(path, mark.digest))
        });
        let start = settings.not_before.map(|time| time.moment(content.meta.modified)).filter(|&start| start > now);
        (entry.standing, entry.alarm) = if note.conversation != self.conversation {
            (Standing::Held(format!("it belongs to a Claude Code conversation (`{CONVERSATION_KEY}`)")), None)
        } else if is_backlog {
            (Standing::Backlog, None)
        } else if let Err(fault) = self.check_host(path, &settings, &site) {
            (Standing::Held(fault), Some(now + RECHECK))
        } else if let Some((reason, until)) = self.half_of_a_move(content, now) {
            (Standing::Later(reason), Some(until))
        } else if let Some(standing) = self.await_predecessors(&settings.after)? {
            (standing, None)
        } else if let Some(start) = start {
            (Standing::Later(format!("not before {}", local(start))), Some(start))
        } else {
            let asks = settings.requires_approval || note.keys.iter().any(|(&key, value)| site.distrusts(key, value));
            (Standing::Queued(Lane::new(&settings, asks), Rank::new(&settings, content.meta.modified, path)), None)
        };
        Ok(entry)
    }

    /// Why this note gets no loop of its own.
    fn is_anothers(&self, path: &str) -> Option<String> {
        let composed = name::composed(path);
        let is_it = |other: &str| name::composed(other) == composed;
        let loops = || self.journaled.loops.values();
        let by_loop = loops().find(|state| state.watched.as_ref().is_some_and(|trail| is_it(&trail.path)));
        let by_note = || paired(&self.inbox.watchers, composed.to_string()).find(|&watcher| watcher != path);
        if let Some(watcher) = by_loop.map(|state| &state.note.path).or_else(by_note) {
            return Some(format!("it is the watch_file of {watcher}"));
        }
        let has_double = !path.is_ascii()
            && (loops().any(|state| state.note.path != path && is_it(&state.note.path))
                || (composed != path
                    && self
                        .vault
                        .list(name::parent(path))
                        .is_ok_and(|all| all.iter().any(|entry| entry.name == name::file_name(&composed)))));
        has_double.then(|| "another note has the same name, in another Unicode form".into())
    }

    /// A sync tool may make the new name of a note before it deletes the old. It sets the copy's
    /// time back, which tells it from a second task that happens to have the same text.
    fn half_of_a_move(&self, content: &Content, now: Time) -> Option<(String, Time)> {
        let (mark, appeared) = (content.mark(), content.meta.appeared());
        let may_be_copy = content.meta.modified < appeared && (now - appeared).abs() < MOVE;
        self.journaled.loops.values().find_map(|state| {
            let own = state.note.mark?;
            let until = match own.is_same_file(mark) {
                true => now + RECHECK,
                false => Some(appeared + MOVE)
                    .filter(|_| may_be_copy && own.digest == mark.digest && appeared > state.started_at)?,
            };
            Some((format!("it may be the note of {}, being moved", state.id), until))
        })
    }

    /// What the note needs of this host, and does not find.
    fn check_host(&self, path: &str, settings: &Settings, site: &HostFacts) -> Result<(), String> {
        settings.agent.as_deref().map(|agent| self.config.agent_named(agent)).transpose()?;
        site.place(settings)?;
        match self.config.rule(in_inbox(path)).and_then(|rule| rule.instructions.as_ref()) {
            Some(file) if !self.vault.exists(file).unwrap_or(false) => {
                Err(format!("its rule's instructions, {file}, are not in the vault"))
            }
            _ => Ok(()),
        }
    }
}
