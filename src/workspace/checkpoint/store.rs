//! One area's store: its pack, and what follows from the events in it.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use bstr::{BStr, BString, ByteSlice};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::area::Place;
use super::entry::{Change, Entry, Id, Nanos, Node, Spare};
use super::index::Index;
use super::pack::Pack;
use super::watch::Watch;
use crate::disk::{Disk, RealDisk};
use crate::log::OrLog;

/// These are stored by position, not by name: any change to them needs a new version of the pack.
#[derive(Serialize, Deserialize)]
pub enum Event {
    Found(BString, Option<Entry>),
    /// An undo put it there, so it is no change of any loop that runs meanwhile.
    Restored(BString, Option<Entry>),
    Loop(Box<LoopRecord>),
    Opened(Box<Window>),
    Closed(Box<Round>),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct LoopRecord {
    pub id: String,
    /// How many loops had begun in this store before it.
    pub serial: u64,
    /// Where it has worked, the latest last.
    pub places: Vec<Place>,
    pub began: Nanos,
}

/// The time from one of a loop's checkpoints to its next.
#[derive(Clone, Serialize, Deserialize)]
pub struct Window {
    pub loop_id: String,
    pub iteration: u32,
    pub is_check: bool,
    pub opened: Nanos,
    /// The lock that is held for as long as the work goes on, if there is one.
    pub lock: Option<PathBuf>,
    /// Whether changes in this area can be the loop's at all.
    pub can_own: bool,
    pub notes: Vec<BString>,
    /// Those of the loops that ran beside it. [`State::window`] completes them, since a list for each of
    /// many windows would take too much memory.
    pub other_notes: Vec<BString>,
    /// The value of [`State::closings`] when it opened.
    #[serde(skip)]
    pub closings: u64,
    /// What was at each path that has been touched since it opened.
    pub before: BTreeMap<BString, Option<Entry>>,
}

/// What changed in a window.
#[derive(Clone, Serialize, Deserialize)]
pub struct Round {
    pub loop_id: String,
    pub iteration: u32,
    pub is_check: bool,
    pub closed: Nanos,
    pub changes: Vec<Change>,
}

#[derive(Default)]
pub struct State {
    pub index: Index,
    pub windows: BTreeMap<String, Window>,
    /// How many windows have closed, and that count when each note's last one did.
    closings: u64,
    closed_notes: BTreeMap<BString, u64>,
    pub loops: BTreeMap<String, LoopRecord>,
    /// The frames that hold each loop's rounds.
    frames: BTreeMap<String, Vec<u64>>,
    /// When each loop's last window closed, and the value of `found` then.
    pub last_closed: BTreeMap<String, (Nanos, u64)>,
    /// How many entries have been set.
    pub found: u64,
    /// How many loops have begun here.
    pub serial: u64,
}

pub struct Store {
    pub pack: Pack,
    pub state: State,
    pub watch: Watch,
    /// The events of the frame in the making.
    events: Vec<u8>,
}

impl Store {
    pub fn open(path: &Path) -> io::Result<Self> {
        let pack = Pack::open(path).or_else(|_| {
            path.parent().map(fs_err::create_dir_all).transpose()?;
            Pack::open(path)
        })?;
        Ok(Self { pack, state: State::default(), watch: Watch::default(), events: Vec::new() })
    }

    /// Does some work with the store up to date and locked, and commits the events that it adds.
    pub fn locked<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        while !self.pack.lock()? {
            *self = Self::open(self.pack.path())?;
        }
        let Self { pack, state, .. } = self;
        let caught_up =
            pack.catch_up(|at, bytes| events(bytes).try_for_each(|event| event.map(|it| state.apply(it, at))));
        let result = caught_up.and_then(|()| work(self)).and_then(|result| self.commit().map(|()| result));
        if result.is_err() {
            // What is in memory may be ahead of the file.
            self.pack.abandon().or_log("cut off a failed checkpoint");
            self.pack.unlock().or_log("unlock the checkpoints");
            *self = Self::open(self.pack.path())?;
        }
        self.pack.unlock()?;
        result
    }

    pub fn add(&mut self, event: Event) -> Result<()> {
        postcard::to_io(&event, &mut self.events)?;
        self.state.apply(event, self.pack.end());
        Ok(())
    }

    pub fn commit(&mut self) -> Result<()> {
        if self.events.is_empty() { Ok(()) } else { self.pack.commit(&std::mem::take(&mut self.events)) }
    }

    /// The loop's committed rounds in which something changed, in order.
    pub fn rounds(&self, loop_id: &str) -> Result<Vec<Round>> {
        let mut rounds = Vec::new();
        for &at in self.state.frames.get(loop_id).into_iter().flatten().dedup() {
            for event in events(&self.pack.events_at(at)?) {
                match event? {
                    Event::Closed(round) if round.loop_id == loop_id && !round.changes.is_empty() => {
                        rounds.push(*round)
                    }
                    _ => {}
                }
            }
        }
        Ok(rounds)
    }

    /// The folder of the unread files' spares.
    pub fn spares(&self) -> PathBuf {
        self.pack.path().with_extension("large")
    }

    pub fn spare(&self, id: Id) -> PathBuf {
        self.spares().join(id.to_string())
    }

    /// Whether the store has all that it takes to make the entry again.
    pub fn can_restore(&self, entry: &Entry) -> bool {
        match entry.node {
            Node::File(id) | Node::Link(id) => self.pack.len_of(id).is_some(),
            Node::Unread(_, Spare::None) | Node::Special => false,
            Node::Unread(id, _) => self.spare(id).metadata().is_ok_and(|spare| spare.len() == entry.stat.len),
            Node::Folder | Node::Built | Node::Closed => true,
        }
    }

    pub fn copy(&self, entry: &Entry, to: &mut impl Write) -> io::Result<()> {
        match entry.node {
            Node::File(id) | Node::Link(id) => self.pack.copy(id, to),
            Node::Unread(id, _) => io::copy(fs_err::File::open(self.spare(id))?.file_mut(), to).map(drop),
            Node::Folder | Node::Built | Node::Closed | Node::Special => Ok(()),
        }
    }
}

impl State {
    /// The loop's open window.
    pub fn window(&self, loop_id: &str) -> Option<Window> {
        let own = self.windows.get(loop_id)?;
        let open = self.windows.values().filter(|other| other.loop_id != loop_id).flat_map(|other| &other.notes);
        let closed = self.closed_notes.iter().filter(|&(_, &at)| at > own.closings).map(|(note, _)| note);
        let other_notes = own.other_notes.iter().chain(open).chain(closed).unique().cloned().collect();
        Some(Window { other_notes, ..own.clone() })
    }

    fn apply(&mut self, event: Event, frame: u64) {
        match event {
            Event::Found(path, entry) => {
                self.found += 1;
                self.serial = self.serial.max(entry.map_or(0, |entry| entry.since));
                self.index.set(path.as_bstr(), entry, &mut |path: &BStr, old| {
                    for window in self.windows.values_mut() {
                        window.before.entry(path.into()).or_insert(old);
                    }
                });
            }
            Event::Restored(path, entry) => self.index.set(path.as_bstr(), entry, &mut |path: &BStr, old| {
                // A path is also touched when it is only read again, and then the undo's change would count.
                for window in self.windows.values_mut() {
                    if window.before.get(path).is_some_and(|before| Entry::is_same(before.as_ref(), old.as_ref())) {
                        window.before.remove(path);
                    }
                }
            }),
            Event::Loop(record) => {
                self.serial = self.serial.max(record.serial + 1);
                self.loops.insert(record.id.clone(), *record);
            }
            Event::Opened(window) => {
                self.windows.insert(window.loop_id.clone(), Window { closings: self.closings, ..*window });
            }
            Event::Closed(round) => {
                self.closings += 1;
                let notes = self.windows.remove(&round.loop_id).into_iter().flat_map(|window| window.notes);
                self.closed_notes.extend(notes.map(|note| (note, self.closings)));
                if self.windows.is_empty() {
                    self.closed_notes.clear();
                }
                self.last_closed.insert(round.loop_id.clone(), (round.closed, self.found));
                if !round.changes.is_empty() {
                    self.frames.entry(round.loop_id).or_default().push(frame);
                }
            }
        }
    }
}

fn events(mut bytes: &[u8]) -> impl Iterator<Item = Result<Event>> {
    std::iter::from_fn(move || {
        let taken = (!bytes.is_empty()).then(|| postcard::take_from_bytes(bytes))?;
        bytes = taken.as_ref().map_or(&[], |(_, rest)| rest);
        Some(taken.map(|(event, _)| event).map_err(Into::into))
    })
}

pub fn sync_folder(folder: &Path) -> io::Result<()> {
    RealDisk::default().sync(folder)
}
