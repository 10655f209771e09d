//! Finds where an area differs from its index, by `stat` alone.

use std::collections::HashSet;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};
use bstr::{BStr, BString, ByteSlice};

use super::area::Area;
use super::entry::{Entry, Node, Stat};
use super::index::{Index, Listing};
use super::path;
use super::tree::{self, Tree, Walker};
use super::watch::Watch;

/// A thread pays for itself with this many files.
const FILES_PER_THREAD: usize = 500;
const MOST_THREADS: usize = 8;
/// Hardly any program can reach a folder with a longer path.
const LONGEST_PATH: usize = 4096;
const MARKERS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

pub struct Scan<'a> {
    pub area: &'a Area,
    pub tree: &'a Tree,
    pub index: &'a Index,
    pub watch: &'a Watch,
    /// Whether a marker also counts in a folder whose files are recorded. While a loop is under way
    /// it does not, or the loop could put them out of an undo's reach.
    pub heeds_new_markers: bool,
}

/// What a look at one folder found.
pub struct Visit {
    pub path: BString,
    /// `None` if it is no longer there.
    pub itself: Option<(Node, Stat)>,
    /// The entries that differ from the index, other than folders. `None` is one that has gone.
    pub files: Vec<(BString, Option<Stat>)>,
    pub folders: Vec<(BString, Stat)>,
}

impl Visit {
    pub fn empty(path: BString, itself: Option<(Node, Stat)>) -> Self {
        Self { path, itself, files: Vec::new(), folders: Vec::new() }
    }
}

/// Whether a build makes this folder again.
pub fn is_build_folder(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().as_encoded_bytes();
    has_marker(name, |marker| folder.join(marker).symlink_metadata().is_ok())
}

/// Python leaves no marker, but it reserves the name, and uses nothing in there without its source.
fn has_marker(name: &[u8], exists: impl Fn(&str) -> bool) -> bool {
    let manifest = (name == b"node_modules").then_some("../package.json");
    name == b"__pycache__" || MARKERS.into_iter().chain(manifest).any(exists)
}

/// A file that a sync tool or Ralph is about to rename.
fn is_draft(name: &[u8]) -> bool {
    name.ends_with(b".tmp") && (name.starts_with(b".ralph-") || name.starts_with(b".syncthing."))
}

impl Scan<'_> {
    /// Looks at some folders, on several threads if they are large.
    pub fn visit_all(&self, folders: &[(BString, Stat)]) -> Result<Vec<Visit>> {
        let next = AtomicUsize::new(0);
        let work = || -> Result<Vec<Visit>> {
            let mine = std::iter::from_fn(|| folders.get(next.fetch_add(1, Ordering::Relaxed)));
            let mut walker = Walker::new(self.tree);
            let named = |path: &BString| format!("cannot look at {}", self.area.absolute(path).display());
            mine.map(|(path, stat)| self.visit(&mut walker, path, *stat).with_context(|| named(path))).collect()
        };
        let unwatched = folders.iter().filter(|(path, stat)| self.watch.touched(path, stat.inode).is_none());
        let sizes: Vec<_> = unwatched.filter_map(|(path, _)| Some(self.index.listing(path)?.entries.len())).collect();
        let wanted = (sizes.iter().sum::<usize>() / FILES_PER_THREAD).min(sizes.len()).min(MOST_THREADS);
        if wanted < 2 {
            return work();
        }
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(wanted);
        std::thread::scope(|scope| {
            let others: Vec<_> = (1..threads).map(|_| scope.spawn(work)).collect();
            let mut visits = work()?;
            for other in others {
                visits.extend(other.join().expect("a scan does not panic")?);
            }
            Ok(visits)
        })
    }

    fn visit(&self, walker: &mut Walker, path: &BString, stat: Stat) -> rustix::io::Result<Visit> {
        let empty = |node: Option<Node>| Visit::empty(path.clone(), node.map(|node| (node, stat)));
        let unchanged = self.index.get(path).filter(|known| self.is_current(path, known, stat)).map(|known| known.node);
        if unchanged == Some(Node::Built) {
            return Ok(empty(unchanged));
        }
        if path.len() > LONGEST_PATH {
            return Ok(empty(Some(Node::Closed)));
        }
        let is_listed = unchanged == Some(Node::Folder) && !path.is_empty();
        let mut look = || match walker.folder(path)? {
            None => Ok(empty(None)),
            Some(folder) if self.is_built(&folder, path, is_listed) => Ok(empty(Some(Node::Built))),
            Some(folder) => self.compare(&folder, empty(Some(Node::Folder)), stat, is_listed),
        };
        match look() {
            Err(errno) if tree::is_denied(errno) => Ok(empty(Some(Node::Closed))),
            looked => looked,
        }
    }

    fn is_built(&self, folder: &OwnedFd, path: &BString, is_listed: bool) -> bool {
        let known = self.index.listing(path).filter(|listing| !listing.entries.is_empty());
        if path.is_empty() || self.area.is_among_notes(path) || (known.is_some() && !self.heeds_new_markers) {
            return false;
        }
        has_marker(path::split(path).1, |marker| match known {
            Some(known) if is_listed && !marker.contains('/') => known.entries.contains_key(BStr::new(marker)),
            _ => matches!(tree::stat(folder, marker.as_bytes()), Ok(Some(_))),
        })
    }

    /// If the folder `is_listed`, the index has its names already.
    fn compare(&self, folder: &OwnedFd, mut visit: Visit, stat: Stat, is_listed: bool) -> rustix::io::Result<Visit> {
        let (path, empty) = (visit.path.clone(), Listing::default());
        let known = self.index.listing(&path).unwrap_or(&empty);
        let names_here = |paths: &'_ [BString]| -> Vec<BString> {
            paths.iter().map(|it| path::split(it)).filter(|(at, _)| *at == path).map(|(_, name)| name.into()).collect()
        };
        let left_out = names_here(&self.area.left_out);
        let mut look = |name: &BString, entry: Option<&Entry>| {
            let found = if is_draft(name) || left_out.contains(name) { None } else { tree::stat(folder, name)? };
            match (found, entry) {
                (Some(found), _) if found.is_folder() => visit.folders.push((path::join(&path, name), found)),
                (Some(found), Some(entry)) if self.is_current(&path, entry, found) => {}
                (None, None) => {}
                _ => visit.files.push((name.clone(), found)),
            }
            Ok(())
        };
        let mut look_up = |name: &BString| look(name, known.entries.get(name));
        if self.area.is_beside_notes(&path) {
            let ways = self.area.note_folders.iter().flat_map(|it| path::parents(it).chain([it.as_bstr()]));
            let ways: Vec<BString> = ways.filter(|way| !way.is_empty()).map(Into::into).collect();
            names_here(&ways).iter().collect::<HashSet<_>>().into_iter().try_for_each(look_up)?;
        } else if let Some(touched) = self.watch.touched(&path, stat.inode) {
            touched.union(&known.folders).try_for_each(look_up)?;
        } else if is_listed {
            known.entries.iter().try_for_each(|(name, entry)| look(name, Some(entry)))?;
        } else {
            let mut names = tree::list(folder)?;
            names.sort_unstable();
            names.dedup();
            names.iter().try_for_each(&mut look_up)?;
            known.entries.keys().filter(|name| names.binary_search(name).is_err()).try_for_each(look_up)?;
        }
        Ok(visit)
    }

    fn is_current(&self, folder: &[u8], known: &Entry, found: Stat) -> bool {
        known.stat == found && !known.is_racy && !(known.is_skipped && self.area.copies(folder))
    }
}
