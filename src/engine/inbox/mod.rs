//! The notes in `Needs_Action/` that have no loop, indexed so that one change costs one look.

mod after;
mod already_run;
mod assess;
mod typing;

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use super::VaultState;
use crate::machine::queue::{Lane, Queue, Rank};
use crate::machine::tracked::FileIdentity;
use crate::machine::{RECHECK, Time};
use crate::note::{Note, name};
use crate::vault::layout::{self, Concern, INBOX, in_inbox};
use typing::Typing;

#[derive(Default)]
pub struct Inbox {
    pub entries: BTreeMap<String, InboxEntry>,
    pub queue: Queue,
    /// Files and folders to look at.
    dirty: BTreeSet<String>,
    alarms: BTreeSet<(Time, String)>,
    /// Pairs of a task's name and the path of a note that has it, waits for it, or watches it.
    named: BTreeSet<(String, String)>,
    dependents: BTreeSet<(String, String)>,
    watchers: BTreeSet<(String, String)>,
    typing: Typing,
}

#[derive(Clone, Debug, PartialEq)]
pub struct InboxEntry {
    pub standing: Standing,
    pub mark: Option<FileIdentity>,
    /// When the file was last changed or moved.
    pub changed: Time,
    /// When to look at it again, since no event will say so.
    alarm: Option<Time>,
    /// The names of the tasks whose fate decides its standing.
    depends_on: Vec<String>,
    watch_file: Option<String>,
    pub hints: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    Queued(Lane, Rank),
    /// It joins the queue at its alarm.
    Later(String),
    /// It joins the queue once these tasks have succeeded.
    After(Vec<String>),
    Backlog,
    Held(String),
    /// A finished note that has come back.
    AlreadyRun(String),
}

/// A note whose entry is not what it was.
pub struct Change {
    pub path: String,
    pub old: Option<InboxEntry>,
}

impl InboxEntry {
    fn new(standing: Standing) -> Self {
        let (mark, changed, alarm, depends_on, watch_file, hints) = Default::default();
        Self { standing, mark, changed, alarm, depends_on, watch_file, hints }
    }

    fn unreadable(error: &io::Error, now: Time) -> Self {
        Self { alarm: Some(now + RECHECK), ..Self::new(Standing::Held(format!("it cannot be read: {error}"))) }
    }
}

impl Inbox {
    /// Asks for a look at a file, or at all that is or was in a folder.
    pub fn mark_dirty(&mut self, path: &str) {
        self.dirty.insert(path.into());
    }

    /// Asks for a look at the notes that depend on the task at this path.
    pub fn mark_dependents_dirty(&mut self, path: &str) {
        let dependents = paired(&self.dependents, name::task_name(path));
        self.dirty.extend(dependents.filter(|&dependent| dependent != path).cloned());
    }

    /// Asks for a look at a note that is, or is no longer, another task's `watch_file`.
    pub fn mark_watched_dirty(&mut self, path: &str) {
        self.dirty.extend(paired(&self.named, name::task_name(path)).cloned());
    }

    pub fn next_look(&self, now: Time) -> Option<Time> {
        if self.dirty.is_empty() { self.alarms.first().map(|&(at, _)| at) } else { Some(now) }
    }

    /// When a note may next join the queue, just by waiting.
    pub fn next_due(&self, now: Time) -> Option<Time> {
        let mut later =
            self.alarms.iter().filter(|(_, path)| matches!(self.entries[path].standing, Standing::Later(_)));
        if self.dirty.is_empty() { later.next().map(|&(at, _)| at) } else { Some(now) }
    }

    /// Sets or removes an entry. Returns the change, if it is one.
    pub fn put(&mut self, path: &str, entry: Option<InboxEntry>) -> Option<Change> {
        if self.entries.get(path) == entry.as_ref() {
            return None;
        }
        let old = self.entries.remove(path);
        old.iter().for_each(|old| self.index(path, old, false));
        entry.iter().for_each(|new| self.index(path, new, true));
        let counts = |entry: &Option<InboxEntry>| {
            entry.as_ref().is_some_and(|entry| !matches!(entry.standing, Standing::AlreadyRun(_)))
        };
        if counts(&old) != counts(&entry) {
            self.mark_dependents_dirty(path);
        }
        let watched = [&old, &entry].map(|entry| entry.as_ref().and_then(|entry| entry.watch_file.as_ref()));
        if watched[0] != watched[1] {
            watched.into_iter().flatten().for_each(|file| self.mark_watched_dirty(file));
        }
        self.entries.extend(entry.map(|entry| (path.into(), entry)));
        Some(Change { path: path.into(), old })
    }

    fn index(&mut self, path: &str, entry: &InboxEntry, is_in: bool) {
        fn set<T: Ord>(index: &mut BTreeSet<(T, String)>, key: T, path: &str, is_in: bool) {
            _ = if is_in { index.insert((key, path.into())) } else { index.remove(&(key, path.into())) };
        }
        set(&mut self.named, name::task_name(path), path, is_in);
        entry.alarm.iter().for_each(|&at| set(&mut self.alarms, at, path, is_in));
        entry.depends_on.iter().for_each(|task| set(&mut self.dependents, task.clone(), path, is_in));
        entry.watch_file.iter().for_each(|file| set(&mut self.watchers, name::composed(file).into(), path, is_in));
        match &entry.standing {
            Standing::Queued(lane, rank) if is_in => self.queue.insert(lane.clone(), rank.clone()),
            Standing::Queued(lane, rank) => self.queue.remove(lane, rank),
            _ => {}
        }
    }
}

/// The paths that an index pairs with a key.
fn paired(index: &BTreeSet<(String, String)>, key: String) -> impl Iterator<Item = &String> {
    index.range((key.clone(), String::new())..).take_while(move |(other, _)| *other == key).map(|(_, path)| path)
}

impl VaultState {
    /// Looks at every note that has been stirred or whose alarm has come, and reports each change.
    pub(super) fn read_inbox(&mut self, now: Time, mut changed: impl FnMut(Change)) {
        let ringing = self.inbox.alarms.iter().take_while(|&&(at, _)| at <= now);
        self.inbox.dirty.extend(ringing.map(|(_, path)| path.clone()));
        self.lookups.keep(true);
        while let Some(path) = self.inbox.dirty.pop_first() {
            let mut entry = self.look(&path, now).map(|(entry, _)| entry);
            if entry.is_none() {
                entry = self.mark_below_dirty(&path).map(|error| InboxEntry::unreadable(&error, now));
            }
            self.inbox.put(&path, entry).map(&mut changed);
        }
        self.lookups.keep(false);
    }

    /// In case the path is or was a folder. Returns why it could not be listed.
    fn mark_below_dirty(&mut self, path: &str) -> Option<io::Error> {
        let prefix = format!("{path}/");
        let known = self.inbox.entries.range(prefix.clone()..).map(|(below, _)| below);
        self.inbox.dirty.extend(known.take_while(|below| below.starts_with(&prefix)).cloned());
        let entries = match self.vault.list(path) {
            Ok(entries) => entries,
            Err(error) => return Some(error),
        };
        let is_link = || {
            path != INBOX
                && self
                    .vault
                    .stat(path)
                    .is_ok_and(|meta| meta.is_some_and(|meta| meta.kind == crate::disk::FileKind::Other))
        };
        if !entries.is_empty() && !is_link() {
            let visible = entries.into_iter().filter(|entry| !name::is_hidden(&entry.name));
            self.inbox.dirty.extend(visible.map(|entry| format!("{prefix}{}", entry.name)));
        }
        None
    }

    /// Whether a file at this path would be a task, and no loop's note.
    pub(super) fn is_free_task(&self, path: &str) -> bool {
        layout::concern(path) == Concern::Inbox
            && name::is_task(name::file_name(path))
            && !self.is_ignored(path)
            && !self.journaled.loops.values().any(|state| state.note.path == path)
    }

    fn is_ignored(&self, path: &str) -> bool {
        self.config.rule(in_inbox(path)).is_some_and(|rule| rule.ignore)
    }

    /// Reads the note at a path afresh. `None` if nothing is there that could be a task of its own.
    pub(super) fn look(&mut self, path: &str, now: Time) -> Option<(InboxEntry, Option<Note>)> {
        let file = name::file_name(path);
        let is_copy = !name::is_task(file) && name::is_conflict_copy(file);
        if !self.is_free_task(path) && (!is_copy || self.is_ignored(path)) {
            return None;
        }
        let held = |reason: &str| Some((InboxEntry::new(Standing::Held(reason.into())), None));
        let is_listed =
            || self.vault.list(name::parent(path)).is_ok_and(|all| all.iter().any(|entry| entry.name == file));
        let content = match self.vault.read(path) {
            Ok(None) if file.contains('\u{fffd}') && is_listed() => {
                return held("its name is not UTF-8; rename it");
            }
            Ok(Some(_)) if is_copy => {
                return held("it is a sync tool's conflict copy; merge or delete it");
            }
            Ok(content) => content?,
            Err(error) => return Some((InboxEntry::unreadable(&error, now), None)),
        };
        let note = Note::read(&content.bytes);
        let mut entry =
            self.assess(path, &content, &note, now).unwrap_or_else(|error| InboxEntry::unreadable(&error, now));
        self.inbox.typing.delay(path, &content, &note, &mut entry, now);
        Some((entry, note.ok()))
    }
}
