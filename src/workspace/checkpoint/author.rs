//! Tells a loop's own changes from what others did while it ran.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use bstr::{BStr, BString, ByteSlice};

use super::area::Area;
use super::entry::{self, Change, Entry, Nanos, Node};
use super::index::Index;
use super::path;
use super::repository::{self, Part};
use super::store::{Round, Window};
use crate::disk::{Disk, RealDisk};
use crate::log::OrLog;
use crate::machine::Time;
use crate::note::name;

/// The file in which Ralph notes each move of a note, before it makes it.
pub const MOVED: &str = "moved.jsonl";
pub const MOVED_BYTES: u64 = 256 * 1024;
/// The clock that stamps files lags by up to this much.
const TICK: Nanos = 10_000_000;

/// What is known of a guarded agent's doings.
#[derive(Clone, Debug, Default)]
pub struct Activity {
    /// From when to when each of its tool calls ran.
    pub calls: Vec<(Time, Time)>,
    /// What its file tools wrote, at whatever time.
    pub files: Vec<PathBuf>,
    /// The notes that it wrote or removed in the inbox.
    pub notes: Vec<PathBuf>,
}

/// A line for [`MOVED`]. The path is relative to the vault.
pub fn moved_line(note: &str, at: Time) -> String {
    format!("\n{}", serde_json::json!([at, note]))
}

pub struct Judge<'a> {
    pub area: &'a Area,
    pub index: &'a Index,
    pub window: &'a Window,
    /// `None` for a plain agent, or if the iteration was cut short.
    pub activity: Option<&'a Activity>,
}

impl Judge<'_> {
    /// What has changed in the window, up to the index as it is.
    pub fn round(&self) -> Round {
        let change = |(path, before): (&BString, &Option<_>)| Change {
            path: path.clone(),
            before: *before,
            after: self.index.get(path).copied(),
            is_own: false,
        };
        let mut changes: Vec<Change> = self.window.before.iter().map(change).filter(|it| self.counts(it)).collect();
        let notes = self.loops_notes(&changes);
        let mut neighbours = HashMap::<BString, usize>::new();
        for change in &changes {
            *neighbours.entry(self.nearest_folder(&change.path).into()).or_default() += 1;
        }
        // A note's way through its loop is nobody's change, and no undo may take it back.
        changes.retain(|change| !self.is_filing(change, &notes));
        let file = |entry: Option<Entry>| entry.map(|entry| (entry.stat.inode, entry.id()));
        let gone: HashSet<_> = changes.iter().filter(|it| it.is_deletion()).map(|it| file(it.before)).collect();
        let written = self.activity.iter().flat_map(|activity| activity.files.iter().chain(&activity.notes));
        let written: HashSet<&Path> = written.flat_map(|file| file.ancestors()).collect();
        for change in &mut changes {
            let is_written = written.contains(&*self.area.absolute(&change.path));
            let is_known = is_written || gone.contains(&file(change.after));
            let is_alone = neighbours[self.nearest_folder(&change.path)] == 1;
            change.is_own =
                self.can_own(change, &notes, is_known) && (is_written || self.fell_in_a_call(change, is_alone));
        }
        let Window { loop_id, iteration, is_check, .. } = self.window;
        Round { loop_id: loop_id.clone(), iteration: *iteration, is_check: *is_check, closed: entry::now(), changes }
    }

    fn counts(&self, change: &Change) -> bool {
        // What lay in a folder that was not looked into may well have been there before.
        let was_hidden = |folder: &BStr| matches!(self.window.before.get(folder), Some(Some(old)) if matches!(old.node, Node::Built | Node::Closed));
        let is_lock = || matches!(repository::locate(&self.area.absolute(&change.path)), Some((_, Part::Lock)));
        let has_surfaced = change.is_addition() && path::parents(&change.path).any(was_hidden);
        !(change.is_void() || self.area.is_beside_notes(&change.path) || has_surfaced || is_lock())
    }

    /// The notes that have had a loop meanwhile.
    fn loops_notes(&self, changes: &[Change]) -> Vec<BString> {
        let mut notes = [&self.window.notes[..], &self.window.other_notes].concat();
        let is_others = |change: &Change| self.area.is_among_notes(&change.path) && !self.is_filing(change, &notes);
        if changes.iter().any(is_others) {
            notes.extend(moved_since(&self.area.pack.with_file_name(MOVED), self.window.opened));
        }
        notes
    }

    fn is_filing(&self, change: &Change, notes: &[BString]) -> bool {
        if !self.area.is_among_notes(&change.path) {
            return false;
        }
        match (change.before, change.after) {
            (Some(_), None) => notes.contains(&change.path) && self.has_moved(change),
            // A folder that Ralph made for a note.
            (None, Some(new)) if new.is_folder() => notes.iter().any(|note| path::is_within(note, &change.path)),
            (None, Some(_)) => notes.iter().any(|note| is_filed_as(note, &change.path)),
            _ => false,
        }
    }

    /// Whether a note that has gone is in another folder of notes, or was moved by Ralph.
    fn has_moved(&self, gone: &Change) -> bool {
        let name = path::split(&gone.path).1;
        let is_it = |path: &BString| path::split(path).1 == name && self.index.get(path).is_some();
        self.window.before.keys().any(is_it) || !self.window.notes.contains(&gone.path)
    }

    /// A new file `is_known` if a tool wrote it, or it was renamed. In the inbox, any other has arrived.
    fn can_own(&self, change: &Change, notes: &[BString], is_known: bool) -> bool {
        let (area, absolute) = (self.area, self.area.absolute(&change.path));
        let is_in = |folder: &BString| path::is_within(&change.path, folder);
        if !self.window.can_own || notes.contains(&change.path) {
            false
        } else if change.is_deletion() {
            true
        } else if change.is_addition() && area.inbox.iter().any(is_in) {
            is_known
        } else {
            !area.busy.iter().any(is_in) && !repository::is_ralphs_ref(&absolute)
        }
    }

    fn fell_in_a_call(&self, change: &Change, is_alone: bool) -> bool {
        let Some(activity) = self.activity else { return true };
        let mut calls = activity.calls.iter().map(|&(from, to)| entry::nanos(from) - TICK..=entry::nanos(to));
        match change.after {
            Some(new) if !new.is_folder() && new.stat.changed >= self.window.opened - TICK => {
                // Some filesystems drop the fractions of a second.
                let slack = if new.stat.changed % 1_000_000_000 == 0 { 2_000_000_000 } else { 0 };
                calls.any(|call| (call.start() - slack..=*call.end()).contains(&new.stat.changed))
            }
            // All else shows only in a folder's time, which the next change in that folder overwrites.
            _ => {
                let folder = change.after.filter(|new| new.is_folder());
                let folder = folder.as_ref().or(self.index.get(self.nearest_folder(&change.path)));
                let at = folder.map_or(Nanos::MAX, |folder| folder.stat.changed);
                let is_exact = is_alone && change.is_deletion() && at % 1_000_000_000 != 0;
                let is_older = at < self.window.opened - TICK;
                calls.any(|call| call.contains(&at) || is_older || (!is_exact && *call.start() <= at))
            }
        }
    }

    fn nearest_folder<'p>(&self, path: &'p [u8]) -> &'p BStr {
        let is_there = |folder: &&BStr| self.index.get(folder).is_some();
        path::parents(path).find(is_there).unwrap_or_default()
    }
}

/// A note keeps its name, with a number if that is taken.
fn is_filed_as(note: &[u8], path: &[u8]) -> bool {
    let (note, name) = (path::split(note).1.to_str_lossy(), path::split(path).1.to_str_lossy());
    let unnumbered = name::stem(&name).trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix('-');
    note == name || unnumbered == Some(name::stem(&note))
}

fn moved_since(file: &Path, since: Nanos) -> Vec<BString> {
    let content = RealDisk::default().read(file, MOVED_BYTES).or_log("read Ralph's own moves").flatten();
    let bytes = content.map(|content| content.bytes).unwrap_or_default();
    let moves = bytes.rsplit(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
    // A move is noted with the time of the watcher's turn, which may have begun well before.
    let is_recent = |(at, _): &(Time, String)| entry::nanos(*at) > since - 1_000_000_000;
    moves.take_while(is_recent).map(|(_, note)| note.into()).collect()
}
