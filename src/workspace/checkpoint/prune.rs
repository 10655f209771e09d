//! Keeps the stores within `retention`.
//!
//! First go the copies of workdirs that no loop uses, which can be made again; then what only a
//! diff needs. The originals of what a loop deleted or overwrote go last, and never by age alone.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::area::Checkpoints;
use super::author::{MOVED, MOVED_BYTES};
use super::entry::{self, Entry, Id, Nanos};
use super::history::Net;
use super::recorder::Recorder;
use super::store::{Event, Round, Store, sync_folder};
use crate::disk::{Disk, RealDisk, write_atomically};
use crate::log::OrLog;

const SECOND: Nanos = 1_000_000_000;
const PRUNE_EVERY: Nanos = 3600 * SECOND;
/// About what an entry takes among a pack's events.
const ENTRY_BYTES: u64 = 128;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Limits {
    pub days: u32,
    pub bytes: u64,
}

/// What can be dropped, in the order in which it is.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Item {
    /// The contents in a store's index.
    Workdir(PathBuf),
    /// All of a loop's history but its originals.
    Details(String),
    Originals(String),
}

#[derive(Clone, Copy, Default)]
struct Weight {
    bytes: u64,
    used: Nanos,
}

impl Recorder {
    /// Call it at a loop's end, after its worktree has gone.
    pub fn prune(&mut self, checkpoints: &Checkpoints, loop_id: &str, limits: Limits) -> Result<()> {
        let vault = checkpoints.vault_pack();
        let stores = self.stores.extract_if(.., |pack, _| *pack != vault).collect_vec();
        let mut bytes = std::mem::take(&mut self.bytes_unpruned);
        for (pack, mut store) in stores {
            bytes += store.pack.take_bytes_added();
            if store.state.loops.get(loop_id).is_some_and(|it| it.places.iter().all(|place| place.is_worktree)) {
                store.locked(|store| compact(store, &BTreeSet::from([Item::Workdir(pack)]), checkpoints))?;
            }
        }
        bytes += self.stores.get_mut(&vault).map_or(0, |store| store.pack.take_bytes_added());
        let stamp = checkpoints.folder.join("pruned");
        let last = stamp.metadata().map_or(0, |stamp| stamp.mtime() * SECOND);
        if bytes < limits.bytes / 16 && last.abs_diff(entry::now()) < PRUNE_EVERY as u64 {
            self.bytes_unpruned = bytes;
            return Ok(());
        }
        write_atomically(&stamp, "")?;
        checkpoints.prune(limits, entry::now())
    }
}

impl Checkpoints {
    pub fn prune(&self, limits: Limits, now: Nanos) -> Result<()> {
        let files = RealDisk::default().list(&self.folder)?.unwrap_or_default();
        let packs = files.iter().filter(|file| file.name.ends_with(".pack")).map(|file| self.folder.join(&file.name));
        let (mut items, mut sound) = (BTreeMap::new(), Vec::new());
        for pack in packs {
            let weighed = Store::open(&pack)?.locked(|store| self.weigh(store, &mut items));
            sound.extend(weighed.or_log("read a store").map(|()| pack));
        }
        let dropped = choose(items, limits, now);
        for pack in sound {
            Store::open(&pack)?.locked(|store| compact(store, &dropped, self)).or_log("prune a store");
        }
        let moved = self.folder.join(MOVED);
        match RealDisk::default().read(&moved, MOVED_BYTES)? {
            Some(last) if last.meta.len > 2 * MOVED_BYTES => Ok(write_atomically(&moved, last.bytes)?),
            _ => Ok(()),
        }
    }

    fn is_live(&self, loop_id: &str) -> bool {
        self.live_loops.join(loop_id).exists()
    }

    fn weigh(&self, store: &Store, items: &mut BTreeMap<Item, Weight>) -> Result<()> {
        let mut add = |item: Item, bytes: u64, used: Nanos| {
            let weight = items.entry(item).or_default();
            weight.bytes += bytes;
            weight.used = weight.used.max(used);
        };
        let current = contents(store, store.state.index.iter().map(|(_, entry)| *entry));
        let size = |some: &HashMap<Id, u64>| {
            some.iter().filter(|(id, _)| !current.contains_key(id)).map(|(_, len)| len).sum::<u64>()
        };
        let mut last_used = 0;
        for record in store.state.loops.values().filter(|record| !self.is_live(&record.id)) {
            let rounds = store.rounds(&record.id)?;
            let used = rounds.last().map_or(record.began, |round| round.closed);
            let (all, originals) =
                (contents(store, versions(&rounds)), contents(store, originals(store, &record.id, &rounds)));
            let listed = versions(&rounds).count() as u64 * ENTRY_BYTES;
            if originals.is_empty() {
                add(Item::Details(record.id.clone()), size(&all) + listed, used);
            } else {
                add(Item::Details(record.id.clone()), size(&all) - size(&originals), used);
                add(Item::Originals(record.id.clone()), size(&originals) + listed, used);
            }
            last_used = last_used.max(used);
        }
        if store.pack.path() != self.vault_pack() && !store.state.loops.keys().any(|id| self.is_live(id)) {
            add(Item::Workdir(store.pack.path().into()), store.state.index.copied_bytes, last_used);
        }
        Ok(())
    }
}

fn choose(items: BTreeMap<Item, Weight>, limits: Limits, now: Nanos) -> BTreeSet<Item> {
    let oldest = now.saturating_sub(Nanos::from(limits.days).saturating_mul(24 * 3600 * SECOND));
    let rank = |item: &Item| [matches!(item, Item::Originals(_)), matches!(item, Item::Details(_))];
    let mut items = items.into_iter().sorted_by_key(|(item, weight)| (rank(item), weight.used)).collect_vec();
    // A loss that is larger than all the room would be dropped before anyone had read of it.
    let is_vast =
        |(item, weight): &(Item, Weight)| rank(item)[0] && weight.bytes > limits.bytes && weight.used >= oldest;
    let spared = items.iter().rposition(is_vast).map(|at| items.remove(at).0);
    let (old, young): (Vec<_>, Vec<_>) =
        items.into_iter().partition(|(item, weight)| !rank(item)[0] && weight.used < oldest);
    let mut dropped: BTreeSet<Item> = old.into_iter().map(|(item, _)| item).collect();
    let mut bytes: u64 = young.iter().map(|(_, weight)| weight.bytes).sum();
    let mut staying: BTreeSet<Item> = spared.into_iter().collect();
    for (item, weight) in young {
        if bytes > limits.bytes {
            bytes -= weight.bytes;
            dropped.insert(item);
        } else {
            staying.insert(item);
        }
    }
    // A loop that has no originals is forgotten together with its details.
    let ids = dropped.iter().filter_map(|item| if let Item::Details(id) = item { Some(id.clone()) } else { None });
    let forgotten = ids.map(Item::Originals).filter(|item| !staying.contains(item)).collect_vec();
    dropped.extend(forgotten);
    dropped
}

/// Writes the store anew without what is dropped, if that frees enough to be worth it.
fn compact(store: &mut Store, dropped: &BTreeSet<Item>, checkpoints: &Checkpoints) -> Result<()> {
    let (pack, state) = (store.pack.path().to_owned(), &store.state);
    // A loop may have begun since the choice was made.
    let is_wanted =
        state.loops.values().any(|it| checkpoints.is_live(&it.id) && !it.places.iter().all(|it| it.is_worktree));
    let keeps_index = is_wanted || !dropped.contains(&Item::Workdir(pack.clone()));
    let (mut events, mut entries) = (Vec::new(), Vec::new());
    for (path, entry) in state.index.iter().filter(|_| keeps_index) {
        events.push(Event::Found(path, Some(*entry)));
        entries.push(*entry);
    }
    let mut listed = entries.len();
    for record in state.loops.values().filter(|record| !dropped.contains(&Item::Originals(record.id.clone()))) {
        let rounds = store.rounds(&record.id)?;
        match dropped.contains(&Item::Details(record.id.clone())) {
            true => entries.extend(originals(store, &record.id, &rounds)),
            false => entries.extend(versions(&rounds)),
        }
        listed += 1 + versions(&rounds).count();
        events.push(Event::Loop(Box::new(record.clone())));
        events.extend(rounds.into_iter().map(|round| Event::Closed(Box::new(round))));
        if let Some(window) = state.window(&record.id).filter(|_| keeps_index) {
            entries.extend(window.before.values().flatten());
            events.push(Event::Opened(Box::new(window)));
        }
    }
    let ids: HashSet<Id> = entries.iter().filter_map(Entry::id).collect();
    let needed = ids.iter().filter_map(|&id| store.pack.len_of(id)).sum::<u64>() + listed as u64 * ENTRY_BYTES;
    if events.is_empty() {
        fs_err::remove_file(&pack)?;
    } else if store.pack.end() > needed + needed / 8 + 4096 {
        rewrite(store, &ids, events, &pack)?;
    } else {
        // The index still counts on its spares.
        return remove_spares(store, ids.into_iter().chain(state.index.iter().filter_map(|(_, entry)| entry.id())));
    }
    remove_spares(store, ids.into_iter())
}

fn rewrite(store: &Store, ids: &HashSet<Id>, events: Vec<Event>, pack: &Path) -> Result<()> {
    let draft = pack.with_extension("draft");
    RealDisk::default().remove(&draft)?;
    let mut new = Store::open(&draft)?;
    let written = new.locked(|new| {
        for &id in ids.iter().filter(|&&id| store.pack.len_of(id).is_some()) {
            let mut bytes = Vec::new();
            store.pack.copy(id, &mut bytes)?;
            new.pack.add(&*bytes)?;
        }
        for event in events {
            // A frame is read whole to get at a round in it.
            if matches!(event, Event::Loop(_)) {
                new.commit()?;
            }
            new.add(event)?;
        }
        Ok(())
    });
    written.and_then(|()| Ok(new.pack.sync()?)).inspect_err(|_| {
        fs_err::remove_file(&draft).or_log("remove a draft");
    })?;
    fs_err::rename(&draft, pack)?;
    Ok(pack.parent().map_or(Ok(()), sync_folder)?)
}

fn remove_spares(store: &Store, needed: impl Iterator<Item = Id>) -> Result<()> {
    let Some(spares) = RealDisk::default().list(&store.spares())? else { return Ok(()) };
    let needed: HashSet<String> = needed.map(|id| id.to_string()).collect();
    for spare in spares.iter().filter(|spare| !needed.contains(&spare.name)) {
        fs_err::remove_file(store.spares().join(&spare.name))?;
    }
    Ok(())
}

/// The sizes of those contents that the store has.
fn contents(store: &Store, entries: impl IntoIterator<Item = Entry>) -> HashMap<Id, u64> {
    let kept = entries.into_iter().filter(|entry| store.can_restore(entry));
    kept.filter_map(|entry| Some((entry.id()?, store.pack.len_of(entry.id()?).unwrap_or(entry.stat.len)))).collect()
}

fn versions(rounds: &[Round]) -> impl Iterator<Item = Entry> {
    rounds.iter().flat_map(|round| &round.changes).flat_map(|change| [change.before, change.after]).flatten()
}

/// What the loop deleted or overwrote, and what went missing while it ran. Of a worktree, git has all that.
fn originals(store: &Store, loop_id: &str, rounds: &[Round]) -> Vec<Entry> {
    let is_worktree = store.state.loops[loop_id].places.iter().all(|place| place.is_worktree);
    let Net { own, others, .. } = Net::of(rounds);
    let lost = own.into_values().filter(|_| !is_worktree).chain(others.into_values().filter(|it| it.is_deletion()));
    lost.filter_map(|change| change.before).collect()
}
