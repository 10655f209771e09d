//! The notes in `Needs_Action/` that have no loop, indexed so that one change costs one look.

mod admission;
mod after;
mod already_run;
mod queue;
mod sweep;
mod typing;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use admission::{Candidate, lets_queue_pass};
pub use after::{Fate, Predecessor};
pub use already_run::{EarlierRun, GitFacts};
pub use queue::{Lane, Queue, Rank};

use super::schedule::Recurrence;
use super::tracked::FileIdentity;
use super::{RECHECK, Time};
use crate::note::{VaultPath, name};
pub use sweep::names_the_inbox;
use typing::Typing;
pub use typing::quiet_at;

#[derive(Default)]
pub struct Inbox {
    pub entries: BTreeMap<VaultPath, InboxEntry>,
    pub queue: Queue,
    /// Files and folders to look at.
    dirty: BTreeSet<VaultPath>,
    alarms: BTreeSet<(Time, VaultPath)>,
    /// Pairs of a task's name and the path of a note that has it, waits for it, or watches it.
    named: BTreeSet<(String, VaultPath)>,
    dependents: BTreeSet<(String, VaultPath)>,
    watchers: BTreeSet<(String, VaultPath)>,
    pub typing: Typing,
}

/// What only an engine needs is not serialized.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InboxEntry {
    pub standing: Standing,
    #[serde(skip)]
    pub identity: Option<FileIdentity>,
    /// When the file was last changed or moved.
    #[serde(skip)]
    pub changed: Time,
    /// When to look at it again, since no event will say so.
    #[serde(skip)]
    alarm: Option<Time>,
    /// The names of the tasks whose fate decides its standing.
    depends_on: Vec<String>,
    watch_file: Option<VaultPath>,
    pub hints: Vec<String>,
    /// What is to be remembered of its schedule.
    #[serde(skip)]
    pub recurrence: Option<Box<Recurrence>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Standing {
    Queued(Lane, Rank),
    /// It joins the queue at its alarm.
    Later(String),
    /// It joins the queue once these tasks have succeeded.
    After(Vec<String>),
    /// It has a schedule, and joins the queue at `next`.
    Scheduled {
        next: Time,
        has_run: bool,
    },
    /// It is no task, for this reason.
    Ignored(String),
    Backlog,
    Held(String),
    /// It is held because it is marked as done.
    Done(String),
    /// A finished note that has come back.
    AlreadyRun(String),
}

impl Standing {
    /// Whether a task that comes after this one has to wait for it.
    fn is_open(&self) -> bool {
        !matches!(self, Self::Done(_) | Self::AlreadyRun(_) | Self::Ignored(_) | Self::Scheduled { has_run: true, .. })
    }
}

/// A note whose entry is not what it was.
pub struct Change {
    pub path: VaultPath,
    pub old: Option<InboxEntry>,
}

impl InboxEntry {
    pub fn new(standing: Standing) -> Self {
        Self {
            standing,
            identity: None,
            changed: Time::default(),
            alarm: None,
            depends_on: Vec::new(),
            watch_file: None,
            hints: Vec::new(),
            recurrence: None,
        }
    }

    pub fn unreadable(error: &dyn std::error::Error, now: Time) -> Self {
        Self { alarm: Some(now + RECHECK), ..Self::new(Standing::Held(format!("it cannot be read: {error}"))) }
    }
}

impl From<BTreeMap<VaultPath, InboxEntry>> for Inbox {
    fn from(entries: BTreeMap<VaultPath, InboxEntry>) -> Self {
        let mut inbox = Self::default();
        entries.iter().for_each(|(path, entry)| inbox.index(path, entry, true));
        Self { entries, ..inbox }
    }
}

impl Inbox {
    /// Asks for a look at a file, or at all that is or was in a folder.
    pub fn mark_dirty(&mut self, path: &VaultPath) {
        self.dirty.insert(path.clone());
    }

    /// Asks for a look at the notes that depend on the task at this path.
    pub fn mark_dependents_dirty(&mut self, path: &VaultPath) {
        let dependents = paired(&self.dependents, name::task_name(path));
        self.dirty.extend(dependents.filter(|&dependent| dependent != path).cloned());
    }

    /// Asks for a look at a note that is, or is no longer, another task's `watch_file`.
    pub fn mark_watched_dirty(&mut self, path: &VaultPath) {
        self.dirty.extend(paired(&self.named, name::task_name(path)).cloned());
    }

    /// Asks for a look at the notes that were known to lie in a folder.
    pub fn mark_known_below_dirty(&mut self, folder: &VaultPath) {
        let known = self.entries.range(folder.clone()..).map(|(path, _)| path);
        let below = known
            .take_while(|path| path.starts_with(folder.as_str()))
            .filter(|path| name::below(folder, path).is_some());
        self.dirty.extend(below.cloned());
    }

    /// Asks for a look at the notes whose alarm has come.
    pub fn mark_due_dirty(&mut self, now: Time) {
        let due = self.alarms.iter().take_while(|&&(at, _)| at <= now);
        self.dirty.extend(due.map(|(_, path)| path.clone()));
    }

    pub fn mark_alarms_dirty(&mut self) {
        self.mark_due_dirty(Time::MAX_UTC);
    }

    pub fn next_dirty(&mut self) -> Option<VaultPath> {
        self.dirty.pop_first()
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
    pub fn put(&mut self, path: &VaultPath, entry: Option<InboxEntry>) -> Option<Change> {
        if self.entries.get(path) == entry.as_ref() {
            return None;
        }
        let old = self.entries.remove(path);
        old.iter().for_each(|old| self.index(path, old, false));
        entry.iter().for_each(|new| self.index(path, new, true));
        let counts = |entry: &Option<InboxEntry>| entry.as_ref().is_some_and(|entry| entry.standing.is_open());
        let is_done =
            |entry: &Option<InboxEntry>| entry.as_ref().is_some_and(|it| matches!(it.standing, Standing::Done(_)));
        if counts(&old) != counts(&entry) || is_done(&old) != is_done(&entry) {
            self.mark_dependents_dirty(path);
        }
        let watched = [&old, &entry].map(|entry| entry.as_ref().and_then(|entry| entry.watch_file.as_ref()));
        if watched[0] != watched[1] {
            watched.into_iter().flatten().for_each(|file| self.mark_watched_dirty(file));
        }
        self.entries.extend(entry.map(|entry| (path.clone(), entry)));
        Some(Change { path: path.clone(), old })
    }

    fn index(&mut self, path: &VaultPath, entry: &InboxEntry, is_in: bool) {
        fn set<T: Ord>(index: &mut BTreeSet<(T, VaultPath)>, key: T, path: &VaultPath, is_in: bool) {
            let pair = (key, path.clone());
            if is_in {
                index.insert(pair)
            } else {
                index.remove(&pair)
            };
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
fn paired(index: &BTreeSet<(String, VaultPath)>, key: String) -> impl Iterator<Item = &VaultPath> {
    index.range((key.clone(), VaultPath::least())..).take_while(move |(other, _)| *other == key).map(|(_, path)| path)
}
