//! The checkpoints around a loop's work.

use std::collections::{BTreeMap, BTreeSet, btree_map};
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::area::{Area, Checkpoints, Place};
use super::author::{Activity, Judge};
use super::briefing::Briefing;
use super::capture::Capture;
use super::entry::{self, Change};
use super::prune::Limits;
use super::repository::{self, Part};
use super::store::{Event, LoopRecord, Round, Store, Window};
use crate::log::OrLog;

/// What is recorded for one loop.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scope {
    pub checkpoints: Checkpoints,
    pub loop_id: String,
    pub place: Place,
    /// The loop's note, and the file that it watches, relative to the vault.
    pub notes: Vec<String>,
    pub limits: Limits,
}

/// The work that a checkpoint precedes.
#[derive(Clone, Copy)]
pub struct Turn<'a> {
    pub iteration: u32,
    pub is_check: bool,
    /// A lock that is held until the work has ended. Without one, only the loop itself can tell.
    pub lock: Option<&'a Path>,
    pub is_told_to_end: &'a dyn Fn() -> bool,
}

/// Takes checkpoints. It keeps the last loop's stores in memory, so keep it from job to job.
#[derive(Default)]
pub struct Recorder {
    pub(super) stores: BTreeMap<PathBuf, Store>,
    /// How much the stores have grown since they were last pruned.
    pub(super) bytes_unpruned: u64,
    /// The areas in which a window is open.
    open: Vec<Area>,
    unsynced: BTreeSet<PathBuf>,
}

impl Recorder {
    /// Records what the work could destroy.
    ///
    /// New contents are synced. That a window has opened is not: call `sync` once the work has begun.
    pub fn begin(&mut self, scope: &Scope, turn: Turn) -> Result<Briefing> {
        scope.checkpoints.finish_undoing().or_log("finish an undo");
        let opened = self.open_windows(scope, turn);
        if opened.is_err() && !self.open.is_empty() {
            self.end(scope, Some(&Activity::default())).or_log("close a window that no work followed");
        }
        opened
    }

    fn open_windows(&mut self, scope: &Scope, turn: Turn) -> Result<Briefing> {
        let mut place = scope.place.clone();
        if !place.is_worktree {
            place.git_above = repository::git_above(place.workdir.as_ref().unwrap_or(&scope.checkpoints.vault));
        }
        let areas = scope.checkpoints.areas(&place);
        self.stores.retain(|pack, _| areas.iter().any(|area| area.pack == *pack));
        self.open.clear();
        let mut briefing = Briefing::default();
        for area in areas {
            let store = self.store(&area.pack)?;
            let has_new_contents = store.locked(|store| {
                let is_first = !store.state.loops.contains_key(&scope.loop_id);
                let heeds_new_markers = is_first && store.state.windows.is_empty();
                let capture = Capture {
                    is_strict: true,
                    heeds_new_markers,
                    is_told_to_end: turn.is_told_to_end,
                    ..Capture::of(&area)
                };
                let copied = capture.run(store)?;
                close_abandoned(store, &area, &scope.loop_id)?;
                let window = open(store, &area, scope, &place, turn)?;
                store.commit()?;
                briefing.add(store, &area, &scope.loop_id)?;
                // The note was read a moment ago, and the agent is given its text.
                Ok(copied.iter().any(|path| !window.notes.contains(path)))
            })?;
            self.open.push(area.clone());
            if has_new_contents {
                self.store(&area.pack)?.pack.sync()?;
            } else {
                self.unsynced.insert(area.pack);
            }
        }
        Ok(briefing)
    }

    pub fn sync(&mut self) -> Result<()> {
        let packs = std::mem::take(&mut self.unsynced);
        Ok(packs.iter().filter_map(|pack| self.stores.get(pack)).try_for_each(|store| store.pack.sync())?)
    }

    /// Records what the work has left. Says whether the loop changed any content.
    pub fn end(&mut self, scope: &Scope, activity: Option<&Activity>) -> Result<bool> {
        let mut has_changed = false;
        let mut areas = std::mem::take(&mut self.open);
        if areas.is_empty() {
            // In a conversation, another process has opened the windows.
            let place = self.places(&scope.checkpoints, &scope.loop_id)?.pop();
            areas = scope.checkpoints.areas(&place.context("the loop has no checkpoint")?);
        }
        for area in areas {
            let round = self.store(&area.pack)?.locked(|store| {
                Capture::of(&area).run(store)?;
                close(store, &area, &scope.loop_id, activity)
            })?;
            has_changed |= round.iter().flat_map(|round| &round.changes).any(|change| is_progress(&area, change));
        }
        Ok(has_changed)
    }

    /// Where a loop has worked, the latest last.
    pub(super) fn places(&mut self, checkpoints: &Checkpoints, loop_id: &str) -> Result<Vec<Place>> {
        let pack = checkpoints.vault_pack();
        if !pack.try_exists()? {
            return Ok(Vec::new());
        }
        self.store(&pack)?
            .locked(|store| Ok(store.state.loops.get(loop_id).map(|it| it.places.clone()).unwrap_or_default()))
    }

    pub(super) fn store(&mut self, pack: &Path) -> Result<&mut Store> {
        Ok(match self.stores.entry(pack.into()) {
            btree_map::Entry::Occupied(store) => store.into_mut(),
            btree_map::Entry::Vacant(room) => room.insert(Store::open(pack)?),
        })
    }
}

fn open(store: &mut Store, area: &Area, scope: &Scope, place: &Place, turn: Turn) -> Result<Window> {
    let known = store.state.loops.get(&scope.loop_id);
    if known.is_none_or(|known| known.places.last() != Some(place)) {
        let earlier = known.iter().flat_map(|known| &known.places).filter(|&earlier| earlier != place);
        let record = LoopRecord {
            id: scope.loop_id.clone(),
            serial: known.map_or(store.state.serial, |known| known.serial),
            places: earlier.chain([place]).cloned().collect(),
            began: known.map_or_else(entry::now, |known| known.began),
        };
        store.add(Event::Loop(Box::new(record)))?;
    }
    let is_vault = area.inbox.is_some();
    let window = Window {
        loop_id: scope.loop_id.clone(),
        iteration: turn.iteration,
        is_check: turn.is_check,
        opened: entry::now(),
        lock: turn.lock.map(Into::into),
        can_own: !(is_vault && place.is_worktree),
        notes: scope.notes.iter().filter(|_| is_vault).map(|note| note.as_str().into()).collect(),
        other_notes: Vec::new(),
        closings: 0,
        before: BTreeMap::new(),
    };
    store.add(Event::Opened(Box::new(window.clone())))?;
    Ok(window)
}

/// Closes the loop's window, if it has one.
pub fn close(store: &mut Store, area: &Area, loop_id: &str, activity: Option<&Activity>) -> Result<Option<Round>> {
    let Some(window) = &store.state.window(loop_id) else { return Ok(None) };
    let round = Judge { area, index: &store.state.index, window, activity }.round();
    store.add(Event::Closed(Box::new(round.clone())))?;
    Ok(Some(round))
}

/// Closes the windows that a crash has left open, or they would take in this loop's changes.
fn close_abandoned(store: &mut Store, area: &Area, loop_id: &str) -> Result<()> {
    let is_held =
        |lock: &PathBuf| File::open(lock).is_ok_and(|it| matches!(it.try_lock_shared(), Err(TryLockError::WouldBlock)));
    let is_over =
        |window: &&Window| window.loop_id == loop_id || window.lock.as_ref().is_some_and(|lock| !is_held(lock));
    for id in store.state.windows.values().filter(is_over).map(|window| window.loop_id.clone()).collect_vec() {
        let has_only_notes =
            store.state.loops.get(&id).and_then(|it| it.places.last()).is_some_and(|it| it.workdir.is_some());
        let mut theirs = area.clone();
        theirs.has_only_notes = has_only_notes && area.inbox.is_some();
        if area.has_only_notes && !theirs.has_only_notes {
            Capture::of(&theirs).run(store)?;
        }
        close(store, &theirs, &id, None)?;
    }
    Ok(())
}

fn is_progress(area: &Area, change: &Change) -> bool {
    let absolute = area.absolute(&change.path);
    change.is_own && !matches!(repository::locate(&absolute), Some((_, Part::Object | Part::Bookkeeping)))
}
