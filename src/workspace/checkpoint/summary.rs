//! A loop's changes as a report lists them.

use std::collections::{BTreeMap, HashMap};

use bstr::{BStr, BString};
use itertools::Itertools;

use super::entry::{Change, Entry, Node};
use super::history::{History, Net, Part};
use super::path;
use super::repository::{self, Part as InGit};
use crate::machine::outcome::{ChangeKind, FileChange, Summary};

const MOST_LINES: usize = 200;
const MOST_LINES_OF_OTHERS: usize = 20;
/// A folder that came or went with more files than this takes one line.
const MOST_LINES_FOR_A_FOLDER: usize = 20;

impl History<'_> {
    pub fn summary(&self) -> Summary {
        let (mut files, mut also_gone, mut can_undo) = (Vec::new(), Vec::new(), false);
        for part in &self.parts {
            let Net { own, mut others, .. } = Net::of(&part.rounds);
            // What a check has cleared away of its own, or git of its objects, is no loss.
            let serial = part.store.state.loops[self.loop_id].serial;
            others.retain(|path, change| {
                let is_old = change.before.is_some_and(|before| before.since <= serial);
                let is_plain = repository::locate(&part.area.absolute(path)).is_none();
                let is_gone = part.store.state.index.get(path).is_none() && !own.contains_key(path);
                is_gone && is_plain && (is_old || part.area.is_among_notes(path))
            });
            let lines = self.lines(part, &own);
            can_undo |= lines.iter().any(|line| !line.is_lost);
            files.extend(lines);
            also_gone.extend(self.lines(part, &others));
        }
        files.sort_by(|one, other| (one.kind, !one.is_lost, &one.path).cmp(&(other.kind, !other.is_lost, &other.path)));
        let more_files = files.split_off(MOST_LINES.min(files.len())).iter().map(|line| line.files).sum();
        also_gone.truncate(MOST_LINES_OF_OTHERS);
        Summary { files, more_files, also_gone, can_undo }
    }

    fn lines(&self, part: &Part, changes: &BTreeMap<BString, Change>) -> Vec<FileChange> {
        let name = |path: &[u8]| self.name(&part.area.absolute(path)).display().to_string();
        let line = |kind, path: String, is_lost| FileChange { kind, path, from: None, files: 1, is_lost };
        let renames = renames(changes);
        let renamed: HashMap<_, _> = renames.iter().map(|(&to, &from)| (from, to)).collect();
        let parents: std::collections::HashSet<&BStr> =
            changes.keys().flat_map(|it| path::parents(it).next()).collect();
        let mut lines = Vec::new();
        let mut folders = BTreeMap::<_, Vec<FileChange>>::new();
        for (path, change) in changes.iter().filter(|(path, _)| !renamed.contains_key(path)) {
            if let Some(from) = renames.get(path) {
                lines.push(FileChange { from: Some(name(from)), ..line(ChangeKind::Renamed, name(path), false) });
                continue;
            }
            let kind = kind(change);
            let is_folder = change.before.iter().chain(&change.after).all(Entry::is_folder);
            let in_git = repository::locate(&part.area.absolute(path)).map(|(_, part)| part);
            let whole = |folder: &&BStr| changes.get(*folder).is_some_and(|it| self::kind(it) == kind);
            let top = path::parents(path).take_while(whole).last().filter(|_| kind != ChangeKind::Changed);
            let is_noise = match in_git {
                Some(InGit::Object) => kind != ChangeKind::Deleted || is_folder,
                Some(InGit::Bookkeeping) => true,
                Some(_) => is_folder,
                // Its files speak for it.
                None => is_folder && kind != ChangeKind::Changed && parents.contains(BStr::new(path)),
            };
            if !is_noise {
                let objects = path::parents(path).find(|it| in_git.is_some() && path::split(it).1 == "objects");
                let is_lost = change.before.is_some_and(|it| it.node != Node::Special && !part.store.can_restore(&it));
                let group =
                    folders.entry((kind, top.into_iter().chain(objects).min_by_key(|it| it.len()))).or_default();
                group.push(line(kind, name(path) + if is_folder { "/" } else { "" }, is_lost));
            }
        }
        for ((kind, folder), group) in folders {
            let is_gits = |folder: &BStr| repository::locate(&part.area.absolute(folder).join("x")).is_some();
            let Some(folder) = folder.filter(|folder| group.len() > MOST_LINES_FOR_A_FOLDER || is_gits(folder)) else {
                lines.extend(group);
                continue;
            };
            lines.push(FileChange { files: group.len() as u64, ..line(kind, name(folder) + "/", false) });
            lines.extend(group.into_iter().filter(|line| line.is_lost));
        }
        lines
    }
}

pub fn kind(change: &Change) -> ChangeKind {
    match (change.before, change.after) {
        (_, None) => ChangeKind::Deleted,
        (None, _) => ChangeKind::Added,
        _ => ChangeKind::Changed,
    }
}

/// For each added file that has the content of a deleted one, where it came from.
pub fn renames(changes: &BTreeMap<BString, Change>) -> HashMap<&BString, &BString> {
    let key = |entry: Option<Entry>| {
        let entry = entry.filter(|entry| entry.stat.len > 0)?;
        match entry.node {
            Node::File(id) | Node::Link(id) => Some((entry.stat.mode, Ok(id))),
            Node::Unread(..) => Some((entry.stat.mode, Err((entry.stat.inode, entry.stat.len, entry.stat.modified)))),
            _ => None,
        }
    };
    let deleted = changes.values().rev().filter(|change| change.is_deletion());
    let mut deleted = deleted.filter_map(|change| Some((key(change.before)?, &change.path))).into_group_map();
    let added = changes.values().filter(|change| change.is_addition());
    added.filter_map(|change| Some((&change.path, deleted.get_mut(&key(change.after)?)?.pop()?))).collect()
}
