//! A filesystem in memory that can lose what was not synced.
//!
//! Each top folder is a disk of its own, with a journal like ext4's: changes to names last in order,
//! up to the latest sync of a folder at least. A file's bytes last only once that file is synced.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};

use ralph::disk::{FileKind, FolderEntry, Meta, Rename, WriteAt};
use ralph::machine::Time;

pub type Inode = usize;
/// A folder, a name in it, and what that name stood for before.
type Undo = (Inode, String, Option<Inode>);

#[derive(Default)]
pub struct Node {
    pub children: Option<BTreeMap<String, Inode>>,
    pub bytes: Vec<u8>,
    pub synced: Vec<u8>,
    link: Option<(Inode, String)>,
    born: Time,
    pub modified: Time,
    changed: Time,
    /// A person wrote it.
    pub is_precious: bool,
}

pub struct Files {
    pub nodes: Vec<Node>,
    pub now: Time,
    /// The paths that have changed, as inotify would report them.
    pub events: Vec<String>,
    unsynced: BTreeMap<String, Vec<Vec<Undo>>>,
}

fn disk_of(path: &str) -> String {
    path.split('/').nth(1).unwrap_or_default().into()
}

impl Files {
    pub fn new(now: Time) -> Self {
        let root = Node { children: Some(BTreeMap::new()), ..Node::default() };
        Self { nodes: vec![root], now, events: Vec::new(), unsynced: BTreeMap::new() }
    }

    pub fn find(&self, path: &str) -> Option<Inode> {
        let mut parts = path.split('/').filter(|part| !part.is_empty());
        parts.try_fold(0, |folder: Inode, name| self.nodes[folder].children.as_ref()?.get(name).copied())
    }

    pub fn path_of(&self, inode: Inode) -> Option<String> {
        match &self.nodes[inode].link {
            Some((folder, name)) => Some(format!("{}/{name}", self.path_of(*folder)?)),
            None => (inode == 0).then(String::new),
        }
    }

    pub fn text(&self, path: &str) -> Option<String> {
        Some(String::from_utf8_lossy(&self.nodes[self.find(path)?].bytes).into())
    }

    pub fn meta(&self, inode: Inode) -> Meta {
        let Node { children, bytes, born, modified, changed, .. } = &self.nodes[inode];
        let kind = if children.is_some() { FileKind::Folder } else { FileKind::File };
        Meta {
            kind,
            len: bytes.len() as u64,
            device: 1,
            inode: inode as u64,
            modified: *modified,
            changed: *changed,
            born: Some(*born),
        }
    }

    pub fn list(&self, path: &str) -> Option<Vec<FolderEntry>> {
        let entry = |(name, &inode): (&String, &Inode)| FolderEntry {
            name: name.clone(),
            kind: self.meta(inode).kind,
            inode: inode as u64,
        };
        Some(self.nodes[self.find(path)?].children.as_ref()?.iter().map(entry).collect())
    }

    /// The files at or below an inode.
    pub fn files_in(&self, inode: Inode) -> Vec<Inode> {
        match &self.nodes[inode].children {
            Some(children) => children.values().flat_map(|&child| self.files_in(child)).collect(),
            None => vec![inode],
        }
    }

    pub fn make_folder(&mut self, path: &str) -> io::Result<Inode> {
        let path = path.trim_end_matches('/');
        if let Some(inode) = self.find(path) {
            return Ok(inode);
        }
        self.make_folder(path.rsplit_once('/').unwrap().0)?;
        self.create(path, Some(BTreeMap::new()))
    }

    pub fn write(&mut self, path: &str, place: WriteAt, bytes: &[u8]) -> io::Result<Inode> {
        let inode = match (self.find(path), place) {
            (_, WriteAt::Fresh) => self.create(path, None)?,
            (Some(inode), _) => inode,
            (None, WriteAt::Offset(_)) => return Err(ErrorKind::NotFound.into()),
            (None, _) => self.create(path, None)?,
        };
        let node = &mut self.nodes[inode];
        match place {
            WriteAt::Whole | WriteAt::Fresh => node.bytes = bytes.into(),
            WriteAt::End => node.bytes.extend(bytes),
            WriteAt::Offset(offset) => node.bytes[offset as usize..][..bytes.len()].copy_from_slice(bytes),
        }
        (node.modified, node.changed) = (self.now, self.now);
        self.events.push(path.into());
        Ok(inode)
    }

    pub fn sync(&mut self, path: &str) -> io::Result<()> {
        let inode = self.find(path).ok_or(ErrorKind::NotFound)?;
        let Node { children, bytes, synced, .. } = &mut self.nodes[inode];
        match children {
            Some(_) => drop(self.unsynced.remove(&disk_of(path))),
            None => synced.clone_from(bytes),
        }
        Ok(())
    }

    pub fn rename(&mut self, from: &str, to: &str, how: Rename) -> io::Result<()> {
        let (moved, displaced) = (self.find(from).ok_or(ErrorKind::NotFound)?, self.find(to));
        let left = match (how, displaced) {
            (Rename::NoReplace, Some(_)) => return Err(ErrorKind::AlreadyExists.into()),
            (Rename::Exchange, None) => return Err(ErrorKind::NotFound.into()),
            (Rename::Exchange, displaced) => displaced,
            _ => None,
        };
        self.relink(&[(from, left), (to, Some(moved))])
    }

    pub fn remove(&mut self, path: &str) {
        if self.find(path).is_some() {
            self.relink(&[(path, None)]).unwrap();
        }
    }

    /// Loses the latest changes to names, and leaves unsynced bytes old, new or torn.
    pub fn cut_power(&mut self, dice: &mut fastrand::Rng) {
        for (_, mut changes) in std::mem::take(&mut self.unsynced) {
            for (folder, name, old) in changes.split_off(dice.usize(..=changes.len())).into_iter().flatten().rev() {
                self.link(folder, &name, old);
            }
        }
        for node in self.nodes.iter_mut().filter(|node| node.link.is_some() && node.bytes != node.synced) {
            let same = node.bytes.iter().zip(&node.synced).take_while(|(new, old)| new == old).count();
            let kept = [same, node.bytes.len(), (same + dice.usize(..500)).min(node.bytes.len())][dice.usize(..3)];
            node.bytes.truncate(kept);
            node.bytes.extend(node.synced.get(kept..).unwrap_or_default());
            node.synced.clone_from(&node.bytes);
        }
    }

    fn create(&mut self, path: &str, children: Option<BTreeMap<String, Inode>>) -> io::Result<Inode> {
        self.nodes.push(Node { children, born: self.now, modified: self.now, ..Node::default() });
        let inode = self.nodes.len() - 1;
        self.relink(&[(path, Some(inode))]).map(|()| inode)
    }

    /// Changes some names together.
    fn relink(&mut self, links: &[(&str, Option<Inode>)]) -> io::Result<()> {
        let place =
            |path: &str| path.rsplit_once('/').and_then(|(folder, name)| Some((self.find(folder)?, name.to_owned())));
        let places =
            links.iter().map(|(path, _)| place(path)).collect::<Option<Vec<_>>>().ok_or(ErrorKind::NotFound)?;
        let mut undo = Vec::new();
        for ((folder, name), &(path, inode)) in places.into_iter().zip(links) {
            undo.push((folder, name.clone(), self.link(folder, &name, inode)));
            inode.into_iter().chain([folder]).for_each(|changed| self.nodes[changed].changed = self.now);
            self.events.push(path.into());
        }
        self.unsynced.entry(disk_of(links[0].0)).or_default().push(undo);
        Ok(())
    }

    fn link(&mut self, folder: Inode, name: &str, inode: Option<Inode>) -> Option<Inode> {
        let children = self.nodes[folder].children.as_mut().unwrap();
        let old = match inode {
            Some(inode) => children.insert(name.into(), inode),
            None => children.remove(name),
        };
        let here = Some((folder, name.to_owned()));
        if let Some(old) = old.filter(|&old| self.nodes[old].link == here) {
            self.nodes[old].link = None;
        }
        if let Some(inode) = inode {
            self.nodes[inode].link = here;
        }
        old
    }
}
