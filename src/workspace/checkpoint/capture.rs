//! One checkpoint of one area: the scan, and a copy of what it found.

use std::fmt;
use std::io::Read;
use std::os::fd::OwnedFd;

use anyhow::{Context, Result, ensure};
use bstr::BString;
use rustix::fs::{AtFlags, CWD, FileType};

use super::area::Area;
use super::entry::{self, Entry, Id, Nanos, Node, Spare, Stat};
use super::scan::{Scan, Visit};
use super::store::{Event, Store, sync_folder};
use super::tree::{self, Tree};
use super::{index, path, repository};
use crate::log::OrLog;

const MOST_FILES: usize = 500_000;
/// Files up to the first of these sizes are copied. The next applies if the copies would pass `ROOMY_BYTES`.
const LARGEST_COPY: [u64; 3] = [32 << 20, 1 << 20, 128 << 10];
const ROOMY_BYTES: u64 = 1 << 30;
const MOST_BYTES: u64 = 4 << 30;
/// Below these sizes of an area and of a folder of notes, a watch saves less than it costs.
const WATCHED_AREA: usize = 1000;
const WATCHED_FOLDER: usize = 20;

/// The workdir is past the limit. Unlike a full disk, that does not pass by itself.
#[derive(Debug)]
pub struct TooLarge(String);

#[derive(Clone, Copy)]
pub struct Capture<'a> {
    pub area: &'a Area,
    /// Work is to follow, so it fails past a limit. Otherwise it notes what it can, so that an undo can.
    pub is_strict: bool,
    pub heeds_new_markers: bool,
    /// What is found is an undo's doing.
    pub is_undo: bool,
    /// Only the folders that pass this are looked at.
    pub only: Option<&'a dyn Fn(&BString) -> bool>,
    pub is_told_to_end: &'a dyn Fn() -> bool,
}

struct Copier<'a> {
    store: &'a mut Store,
    capture: Capture<'a>,
    began: Nanos,
    /// `None` if there is no room for copies.
    largest_copy: Option<u64>,
    /// The paths whose contents are new to the store.
    copied: Vec<BString>,
}

impl<'a> Capture<'a> {
    pub fn of(area: &'a Area) -> Self {
        Self { area, is_strict: false, heeds_new_markers: false, is_undo: false, only: None, is_told_to_end: &|| false }
    }

    /// Brings the store's index up to date. Returns the paths whose contents are new to it.
    pub fn run(self, store: &mut Store) -> Result<Vec<BString>> {
        let began = entry::now();
        let tree = Tree::open(&self.area.root)?;
        let visits = self.scan(store, &tree)?;
        let largest_copy = match self.largest_copy(store, &visits) {
            unfit @ Err(_) if !self.is_strict => unfit.or_log("copy the changed files"),
            fit => Some(fit?),
        };
        let mut copier = Copier { store, capture: self, began, largest_copy, copied: Vec::new() };
        for visit in visits {
            copier.take(&tree, visit)?;
        }
        Ok(copier.copied)
    }

    fn scan(&self, store: &mut Store, tree: &Tree) -> Result<Vec<Visit>> {
        let (area, index, watch) = (self.area, &store.state.index, &mut store.watch);
        watch.read_events();
        let mut level = vec![(BString::default(), tree.stat(b"")?.context("the workdir has gone")?)];
        let (mut visits, mut count) = (Vec::new(), index.len);
        while !level.is_empty() {
            ensure!(!(self.is_told_to_end)(), "the checkpoint was ended");
            for (path, stat) in level.iter().filter(|(path, _)| index.len >= WATCHED_AREA && area.is_among_notes(path))
            {
                if index.listing(path).is_some_and(|listing| listing.entries.len() >= WATCHED_FOLDER) {
                    watch.add(path, &area.absolute(path), stat.inode);
                }
            }
            let scan = Scan { area, tree, index, watch, heeds_new_markers: self.heeds_new_markers };
            let mut deeper = Vec::new();
            for batch in level.chunks(1024) {
                let is_full = count > MOST_FILES && !self.is_strict;
                let is_in_reach = |(path, _): &(BString, Stat)| !is_full || index.listing(path).is_some();
                let (open, closed): (Vec<_>, Vec<_>) = batch.iter().cloned().partition(is_in_reach);
                visits.extend(closed.into_iter().map(|(path, stat)| Visit::empty(path, Some((Node::Closed, stat)))));
                for mut visit in scan.visit_all(&open)? {
                    for (name, stat) in &visit.files {
                        count += usize::from(stat.is_some());
                        count -= usize::from(index.get(&path::join(&visit.path, name)).is_some());
                    }
                    count += usize::from(index.get(&visit.path).is_none());
                    deeper.append(&mut visit.folders);
                    visits.push(visit);
                }
                ensure!(
                    !self.is_strict || count <= MOST_FILES.max(index.len),
                    self.too_large(&format!("{MOST_FILES} files"))
                );
            }
            deeper.retain(|(path, _)| self.only.is_none_or(|only| only(path)));
            level = deeper;
        }
        Ok(visits)
    }

    /// The size up to which files are copied this time. Fails before it would copy too much.
    fn largest_copy(&self, store: &Store, visits: &[Visit]) -> Result<u64> {
        let index = &store.state.index;
        let (mut staying, mut coming) = (index.copied_bytes, [0; LARGEST_COPY.len()]);
        for visit in visits.iter().filter(|visit| self.area.copies(&visit.path)) {
            for (name, stat) in &visit.files {
                staying -= index.get(&path::join(&visit.path, name)).map_or(0, index::copied_bytes);
                let len = stat.map_or(0, |stat| stat.len);
                coming.iter_mut().zip(LARGEST_COPY).filter(|&(_, most)| len <= most).for_each(|(sum, _)| *sum += len);
            }
        }
        let choice = coming.iter().position(|bytes| staying + bytes <= ROOMY_BYTES).unwrap_or(coming.len() - 1);
        let bytes = coming[choice];
        ensure!(staying + bytes <= MOST_BYTES, self.too_large(&format!("{} GB in small files", MOST_BYTES >> 30)));
        if bytes > LARGEST_COPY[1] {
            let (folder, free) = (store.pack.path().display(), store.pack.free_bytes()?);
            ensure!(bytes < free, "No space left for {} MB more in {folder}", bytes >> 20);
        }
        Ok(LARGEST_COPY[choice])
    }

    fn too_large(&self, limit: &str) -> TooLarge {
        TooLarge(format!("{} has more than {limit}", self.area.root.display()))
    }
}

impl Copier<'_> {
    fn take(&mut self, tree: &Tree, visit: Visit) -> Result<()> {
        let area = self.capture.area;
        let itself = visit.itself.map(|(node, stat)| {
            // If only some of its names were looked at, the next full checkpoint has to list it.
            let is_partial = area.is_beside_notes(&visit.path) || self.capture.only.is_some();
            let is_racy = stat.is_racy(self.began) || is_partial;
            Entry { is_racy, ..self.entry(node, stat) }
        });
        self.set(visit.path.clone(), itself)?;
        let folder = if visit.files.is_empty() { None } else { tree.folder(&visit.path)? };
        for (name, stat) in visit.files {
            ensure!(!(self.capture.is_told_to_end)(), "the checkpoint was ended");
            let path = path::join(&visit.path, &name);
            let entry = match folder.as_ref().zip(stat) {
                Some((folder, stat)) => self
                    .read(folder, &path, stat)
                    .with_context(|| format!("cannot record {:?}", area.absolute(&path)))?,
                None => None,
            };
            self.set(path, entry)?;
        }
        if visit.itself.is_some_and(|(node, _)| node == Node::Folder) {
            self.store.watch.settle(&visit.path);
        }
        Ok(())
    }

    fn set(&mut self, path: BString, mut entry: Option<Entry>) -> Result<()> {
        let known = self.store.state.index.get(&path);
        if let Some((entry, known)) = entry.as_mut().zip(known) {
            entry.since = known.since;
        }
        match known {
            _ if known == entry.as_ref() => Ok(()),
            _ if self.capture.is_undo => self.store.add(Event::Restored(path, entry)),
            _ => self.store.add(Event::Found(path, entry)),
        }
    }

    fn entry(&self, node: Node, stat: Stat) -> Entry {
        Entry { node, stat, is_racy: stat.is_racy(self.began), is_skipped: false, since: self.store.state.serial }
    }

    /// The entry has the `stat` from before the reading, so a write meanwhile shows next time.
    fn read(&mut self, folder: &OwnedFd, path: &BString, stat: Stat) -> Result<Option<Entry>> {
        let (name, copies) = (path::split(path).1, self.capture.area.copies(path) && self.largest_copy.is_some());
        let known = self.store.state.index.get(path).copied();
        let node = match stat.kind() {
            FileType::Symlink => match tree::present(rustix::fs::readlinkat(folder, &**name, Vec::new()))? {
                Some(target) => Node::Link(self.copy(path, target.as_bytes())?),
                None => return Ok(None),
            },
            // With checkpoints off, only a file that is seen to change is worth reading.
            FileType::RegularFile if !copies && known.is_none_or(|known| known.stat == stat && is_unread(&known)) => {
                Node::Unread(unread_id(path, stat), Spare::None)
            }
            FileType::RegularFile
                if stat.len > self.largest_copy.unwrap_or(LARGEST_COPY[0]) && !self.was_copied(known, stat) =>
            {
                return self.spare(folder, path, stat, copies).map(Some);
            }
            FileType::RegularFile => match tree::file(folder, name) {
                Ok(Some(file)) if copies => Node::File(self.copy(path, file.take(stat.len))?),
                Ok(Some(file)) => {
                    Node::File(blake3::Hasher::new().update_reader(file.take(stat.len))?.finalize().into())
                }
                Ok(None) => return Ok(None),
                Err(errno) if tree::is_denied(errno) => Node::Unread(unread_id(path, stat), Spare::None),
                Err(errno) => return Err(errno.into()),
            },
            _ => Node::Special,
        };
        Ok(Some(Entry { is_skipped: !copies, ..self.entry(node, stat) }))
    }

    /// A file that is only read again must not seem to change because the area has filled up.
    fn was_copied(&self, known: Option<Entry>, stat: Stat) -> bool {
        known.is_some_and(|known| matches!(known.node, Node::File(_)) && known.stat.len == stat.len)
    }

    fn copy(&mut self, path: &BString, content: impl Read) -> Result<Id> {
        let (id, is_new) = self.store.pack.add(content)?;
        if is_new {
            self.copied.push(path.clone());
        }
        Ok(id)
    }

    /// Keeps a large file without copying its bytes, where that can be done.
    fn spare(&mut self, folder: &OwnedFd, path: &BString, stat: Stat, copies: bool) -> Result<Entry> {
        let id = unread_id(path, stat);
        let entry = Entry { is_racy: false, is_skipped: !copies, ..self.entry(Node::Unread(id, Spare::None), stat) };
        if !copies {
            return Ok(entry);
        }
        fs_err::create_dir_all(self.store.spares())?;
        let (spare, draft) = (self.store.spare(id), self.store.spares().join("draft"));
        tree::present(rustix::fs::unlink(&draft))?;
        let link = || rustix::fs::linkat(folder, &**path::split(path).1, CWD, &draft, AtFlags::empty());
        // Either fails where the filesystem cannot do it, and then the file is protected instead.
        let kind = if reflink_copy::reflink(self.capture.area.absolute(path), &draft).is_ok() {
            fs_err::File::open(&draft)?.sync_all()?;
            Spare::Reflink
        } else if repository::is_pack(&self.capture.area.absolute(path)) && (spare.exists() || link().is_ok()) {
            Spare::HardLink
        } else {
            return Ok(entry);
        };
        tree::present(rustix::fs::rename(&draft, &spare))?;
        sync_folder(&self.store.spares())?;
        self.copied.push(path.clone());
        Ok(Entry { node: Node::Unread(id, kind), ..entry })
    }
}

fn is_unread(entry: &Entry) -> bool {
    matches!(entry.node, Node::Unread(..))
}

fn unread_id(path: &BString, stat: Stat) -> Id {
    let name = path::split(path).1;
    // Git names a pack by its content, and touches it to show that it is in use.
    let text = match name.starts_with(b"pack-") && repository::is_pack(&path::absolute(path, ".git".as_ref())) {
        true => format!("{name} {}", stat.len),
        false => format!("{} {} {} {}", stat.inode, stat.len, stat.modified, stat.changed),
    };
    blake3::Hasher::new_derive_key("ralph: a file that was not read").update(text.as_bytes()).finalize().into()
}

impl fmt::Display for TooLarge {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, too much to record; choose a smaller `workdir`, or set `checkpoints: false`", self.0)
    }
}

impl std::error::Error for TooLarge {}
