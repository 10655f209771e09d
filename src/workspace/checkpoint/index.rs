//! An area as the last checkpoint found it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bstr::{BStr, BString, ByteSlice};

use super::entry::{Entry, Node};
use super::path;

#[derive(Default)]
pub struct Index {
    root: Option<Entry>,
    folders: HashMap<BString, Listing>,
    /// The paths that could not be restored.
    pub exposed: BTreeSet<BString>,
    pub len: usize,
    /// The size of the files of which there is a copy.
    pub copied_bytes: u64,
}

#[derive(Default)]
pub struct Listing {
    pub entries: BTreeMap<BString, Entry>,
    /// The names of the folders among them, so that those can be found without a look at the rest.
    pub folders: BTreeSet<BString>,
}

impl Index {
    pub fn get(&self, path: &[u8]) -> Option<&Entry> {
        let (folder, name) = path::split(path);
        if path.is_empty() { self.root.as_ref() } else { self.listing(folder)?.entries.get(name) }
    }

    pub fn listing(&self, folder: &[u8]) -> Option<&Listing> {
        self.folders.get(folder.as_bstr())
    }

    /// All entries, those of one folder together.
    pub fn iter(&self) -> impl Iterator<Item = (BString, &Entry)> {
        let below = self.folders.iter().flat_map(|(folder, listing)| {
            listing.entries.iter().map(move |(name, entry)| (path::join(folder, name), entry))
        });
        self.root.iter().map(|root| (BString::default(), root)).chain(below)
    }

    pub fn listings(&self) -> impl Iterator<Item = (&BString, &Listing)> {
        self.folders.iter()
    }

    /// Sets or removes an entry. `replaced` is given what was at each path that this touches.
    pub fn set(&mut self, path: &BStr, entry: Option<Entry>, replaced: &mut dyn FnMut(&BStr, Option<Entry>)) {
        let old = self.swap(path, entry);
        if let Some(old) = &old {
            self.len -= 1;
            self.copied_bytes -= copied_bytes(old);
            self.exposed.remove(path);
        }
        if let Some(new) = &entry {
            self.len += 1;
            self.copied_bytes += copied_bytes(new);
            if new.is_exposed() {
                self.exposed.insert(path.into());
            }
        }
        replaced(path, old);
        let keeps_entries = entry.is_some_and(|entry| matches!(entry.node, Node::Folder | Node::Closed));
        if old.is_some_and(|old| old.is_folder()) && !keeps_entries {
            let names = self.listing(path).into_iter().flat_map(|listing| listing.entries.keys());
            for below in names.map(|name| path::join(path, name)).collect::<Vec<_>>() {
                self.set(below.as_bstr(), None, replaced);
            }
            self.folders.remove(path);
        }
    }

    fn swap(&mut self, path: &BStr, entry: Option<Entry>) -> Option<Entry> {
        if path.is_empty() {
            return std::mem::replace(&mut self.root, entry);
        }
        let (folder, name) = path::split(path);
        let listing = match self.folders.get_mut(folder) {
            Some(listing) => listing,
            None if entry.is_none() => return None,
            None => self.folders.entry(folder.into()).or_default(),
        };
        if entry.is_some_and(|entry| entry.is_folder()) {
            listing.folders.insert(name.into());
        } else {
            listing.folders.remove(name);
        }
        match entry {
            Some(entry) => listing.entries.insert(name.into(), entry),
            None => listing.entries.remove(name),
        }
    }
}

pub fn copied_bytes(entry: &Entry) -> u64 {
    if matches!(entry.node, Node::File(_)) && !entry.is_skipped { entry.stat.len } else { 0 }
}
