//! What a loop has changed, from its rounds.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use bstr::BString;
use itertools::Itertools;

use super::area::{Area, Checkpoints, Place};
use super::author::Judge;
use super::capture::Capture;
use super::entry::{Change, Entry, Node};
use super::recorder::{Recorder, close};
use super::repository;
use super::store::{Round, Store};

pub struct History<'a> {
    pub(super) checkpoints: &'a Checkpoints,
    pub(super) loop_id: &'a str,
    pub(super) place: Place,
    pub(super) parts: Vec<Part<'a>>,
}

/// A loop's history in one area.
pub struct Part<'a> {
    pub area: Area,
    pub store: &'a mut Store,
    pub rounds: Vec<Round>,
}

/// The sum of several rounds.
#[derive(Default)]
pub struct Net {
    pub own: BTreeMap<BString, Change>,
    pub others: BTreeMap<BString, Change>,
    /// Paths that someone else changed between two of the loop's changes.
    pub mixed: BTreeSet<BString>,
}

/// A file or link that is not as it was when the loop began.
pub struct ChangedFile {
    pub path: PathBuf,
    pub original: Option<Version>,
    pub present: Option<Version>,
    /// If not, it changed while the loop ran, but not provably by its agent.
    pub is_own: bool,
}

/// Give it to [`History::bytes`].
#[derive(Clone, Copy)]
pub struct Version {
    part: usize,
    entry: Entry,
}

impl Recorder {
    /// `None` if the loop has no checkpoint, or has been pruned. Of an iteration that is still
    /// running, it has the changes so far.
    pub fn history<'a>(&'a mut self, checkpoints: &'a Checkpoints, id: &'a str) -> Result<Option<History<'a>>> {
        self.load(checkpoints, id, false)
    }

    /// The same for a loop that has ended. A window that a crash has left open is closed.
    pub fn final_history<'a>(&'a mut self, checkpoints: &'a Checkpoints, id: &'a str) -> Result<Option<History<'a>>> {
        self.load(checkpoints, id, true)
    }

    fn load<'a>(
        &'a mut self,
        checkpoints: &'a Checkpoints,
        id: &'a str,
        has_ended: bool,
    ) -> Result<Option<History<'a>>> {
        let places = self.places(checkpoints, id)?;
        let Some(place) = places.last().cloned() else { return Ok(None) };
        let areas = places.iter().rev().flat_map(|place| checkpoints.areas(place));
        let areas = areas.sorted_by_key(|area| area.has_only_notes).unique_by(|area| area.pack.clone()).collect_vec();
        for area in &areas {
            if !area.pack.try_exists()? {
                return Ok(None);
            }
            self.store(&area.pack)?;
        }
        let mut parts = Vec::new();
        for (pack, store) in &mut self.stores {
            let Some(area) = areas.iter().find(|area| area.pack == *pack) else { continue };
            let Some(rounds) = store.locked(|store| rounds(store, area, id, has_ended))? else { return Ok(None) };
            parts.push(Part { area: area.clone(), store, rounds });
        }
        Ok(Some(History { checkpoints, loop_id: id, place, parts }))
    }
}

fn rounds(store: &mut Store, area: &Area, id: &str, has_ended: bool) -> Result<Option<Vec<Round>>> {
    let mut rounds = store.rounds(id)?;
    if store.state.windows.contains_key(id) && area.root.try_exists()? {
        Capture::of(area).run(store)?;
        rounds.extend(match has_ended {
            true => close(store, area, id, None)?,
            false => store
                .state
                .window(id)
                .map(|window| Judge { area, index: &store.state.index, window: &window, activity: None }.round()),
        });
    }
    Ok(store.state.loops.contains_key(id).then_some(rounds))
}

impl History<'_> {
    /// Where the loop worked. For a worktree, that is its top.
    pub fn workdir(&self) -> &Path {
        self.place.workdir.as_ref().unwrap_or(&self.checkpoints.vault)
    }

    /// Makes it survive a power cut.
    pub fn sync(&self) -> Result<()> {
        Ok(self.parts.iter().filter(|part| !part.rounds.is_empty()).try_for_each(|part| part.store.pack.sync())?)
    }

    /// Every file in the workdir that changed during an iteration or a check, outside `.git`.
    pub fn changed_files(&self) -> Vec<ChangedFile> {
        let mut files = Vec::new();
        for (at, part) in self.workdir_parts() {
            let own = Net::of(&part.rounds).own;
            let version = |entry: Option<Entry>| entry.filter(is_file).map(|entry| Version { part: at, entry });
            for first in part.rounds.iter().flat_map(|round| &round.changes).unique_by(|change| &change.path) {
                let (original, present) =
                    (version(first.before), version(part.store.state.index.get(&first.path).copied()));
                let is_same =
                    Entry::is_same(original.as_ref().map(|it| &it.entry), present.as_ref().map(|it| &it.entry));
                let path = part.area.absolute(&first.path);
                if !is_same && repository::locate(&path).is_none() {
                    files.push(ChangedFile { path, original, present, is_own: own.contains_key(&first.path) });
                }
            }
        }
        files.sort_by(|one, other| one.path.cmp(&other.path));
        files
    }

    /// The files and links that were in the workdir at the loop's first checkpoint, outside `.git`.
    pub fn files_at_start(&self) -> BTreeSet<PathBuf> {
        let mut files = BTreeSet::new();
        for (_, part) in self.workdir_parts() {
            let state = &part.store.state;
            let changes = part.rounds.iter().flat_map(|round| &round.changes);
            let former = changes.filter_map(|change| Some((change.path.clone(), change.before.as_ref()?)));
            let serial = state.loops[self.loop_id].serial;
            let old = state.index.iter().chain(former).filter(|(_, entry)| entry.since <= serial && is_file(entry));
            files.extend(old.map(|(path, _)| part.area.absolute(&path)).filter(|it| repository::locate(it).is_none()));
        }
        files
    }

    /// A file's content or a link's target. `None` if there is no copy, or it is too large to hold.
    pub fn bytes(&self, version: &Version) -> Result<Option<Vec<u8>>> {
        self.parts[version.part].bytes(&version.entry)
    }

    /// The path as the user knows it: from the workdir, or else from the vault.
    pub fn name<'p>(&self, path: &'p Path) -> &'p Path {
        let name = path.strip_prefix(self.workdir()).or_else(|_| path.strip_prefix(&self.checkpoints.vault));
        name.map_or(path, |name| if name.as_os_str().is_empty() { Path::new(".") } else { name })
    }

    fn workdir_parts(&self) -> impl Iterator<Item = (usize, &Part<'_>)> {
        self.parts.iter().enumerate().filter(|(_, part)| !part.area.has_only_notes)
    }
}

impl Part<'_> {
    pub fn bytes(&self, entry: &Entry) -> Result<Option<Vec<u8>>> {
        if !matches!(entry.node, Node::File(_) | Node::Link(_)) || !self.store.can_restore(entry) {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        self.store.copy(entry, &mut bytes)?;
        Ok(Some(bytes))
    }
}

impl Version {
    pub fn is_link(&self) -> bool {
        matches!(self.entry.node, Node::Link(_))
    }

    pub fn permissions(&self) -> u32 {
        self.entry.stat.permissions()
    }
}

fn is_file(entry: &Entry) -> bool {
    entry.id().is_some()
}

impl Net {
    pub fn of<'r>(rounds: impl IntoIterator<Item = &'r Round>) -> Self {
        let mut net = Self::default();
        for round in rounds {
            for change in &round.changes {
                // A check's output is not the loop's work, but what it makes of that work is: a formatter's, say.
                let is_own = change.is_own && (!round.is_check || net.own.contains_key(&change.path));
                let sums = if is_own { &mut net.own } else { &mut net.others };
                let Some(sum) = sums.get_mut(&change.path) else {
                    sums.insert(change.path.clone(), Change { is_own, ..change.clone() });
                    continue;
                };
                if is_own && !Entry::is_same(sum.after.as_ref(), change.before.as_ref()) {
                    net.mixed.insert(change.path.clone());
                }
                sum.after = change.after;
            }
        }
        net.own.retain(|_, change| !change.is_void());
        net.others.retain(|_, change| !change.is_void());
        net
    }
}
