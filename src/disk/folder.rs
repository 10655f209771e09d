//! A folder on a disk, addressed by relative paths, with the careful ways of writing to it.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::Serialize;

use super::{Content, Disk, FolderEntry, Meta, Rename, WriteAt};
use crate::format::{self, FORMAT, Stored, Unreadable, Versioned};
use crate::log::OrLog;
use crate::note::{self, name};

/// Far above any JSON file that Ralph writes.
pub const STORED_BYTES: u64 = 16 << 20;

#[derive(Clone)]
pub struct Folder {
    disk: Rc<dyn Disk>,
    root: PathBuf,
}

impl Folder {
    pub fn new(disk: Rc<dyn Disk>, root: PathBuf) -> Self {
        Self { disk, root }
    }

    pub fn disk(&self) -> &dyn Disk {
        &*self.disk
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn path(&self, path: &str) -> PathBuf {
        if path.is_empty() { self.root.clone() } else { self.root.join(path) }
    }

    pub fn stat(&self, path: &str) -> io::Result<Option<Meta>> {
        self.disk.stat(&self.path(path))
    }

    pub fn stat_root(&self) -> io::Result<Option<Meta>> {
        self.disk.stat(&self.root)
    }

    pub fn make_root(&self) -> io::Result<()> {
        self.disk.make_folder(&self.root)
    }

    pub fn exists(&self, path: &str) -> io::Result<bool> {
        Ok(self.stat(path)?.is_some())
    }

    /// Reads a file of up to a note's size. Of a larger one it gives one byte more, so that it shows.
    pub fn read(&self, path: &str) -> io::Result<Option<Content>> {
        self.disk.read(&self.path(path), note::MAX_BYTES + 1)
    }

    pub fn read_last(&self, path: &str, bytes: u64) -> io::Result<Option<Vec<u8>>> {
        Ok(self.disk.read(&self.path(path), bytes)?.map(|content| content.bytes))
    }

    /// Reads a whole file, and refuses one of more than `limit` bytes unread.
    pub fn read_whole(&self, path: &str, limit: u64) -> io::Result<Option<Vec<u8>>> {
        match self.stat(path)? {
            None => Ok(None),
            Some(meta) if meta.len <= limit => self.read_last(path, limit),
            Some(_) => {
                let (path, limit) = (self.path(path), limit >> 20);
                let fault =
                    format!("{} has more than {limit} MiB, so Ralph did not write it; move it away", path.display());
                Err(io::Error::new(ErrorKind::FileTooLarge, fault))
            }
        }
    }

    /// Reads a file that Ralph has stored. One that cannot be read is an error, never absent.
    pub fn read_stored<T: Stored>(&self, path: &str) -> io::Result<Option<T>> {
        self.try_stored(path)?.transpose().map_err(|fault| fault.in_file(&self.path(path)))
    }

    /// The same for a copy of what is kept elsewhere, which counts as absent if it is torn.
    pub fn read_stored_copy<T: Stored>(&self, path: &str) -> io::Result<Option<T>> {
        match self.try_stored(path)? {
            Some(Err(Unreadable::Torn(error))) => Ok(Err(error).or_log(&format!("read {path}"))),
            stored => stored.transpose().map_err(|fault| fault.in_file(&self.path(path))),
        }
    }

    fn try_stored<T: Stored>(&self, path: &str) -> io::Result<Option<Result<T, Unreadable>>> {
        Ok(self.read_whole(path, STORED_BYTES)?.map(|bytes| format::decode(&bytes, FORMAT)))
    }

    /// Stores a value under today's format, so that a power cut cannot undo it.
    pub fn write_stored(&self, path: &str, value: &impl Serialize) -> io::Result<()> {
        self.replace_durably(path, format::to_json(&Versioned::new(value)))
    }

    /// A folder that is absent has no entries.
    pub fn list(&self, path: &str) -> io::Result<Vec<FolderEntry>> {
        Ok(self.disk.list(&self.path(path))?.unwrap_or_default())
    }

    pub fn make_folder(&self, path: &str) -> io::Result<()> {
        self.disk.make_folder(&self.path(path))
    }

    pub fn write(&self, path: &str, place: WriteAt, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.disk.write(&self.path(path), place, bytes.as_ref())
    }

    pub fn sync(&self, path: &str) -> io::Result<()> {
        self.disk.sync(&self.path(path))
    }

    pub fn rename(&self, from: &str, to: &str, how: Rename) -> io::Result<()> {
        self.disk.rename(&self.path(from), &self.path(to), how)
    }

    pub fn remove(&self, path: &str) -> io::Result<()> {
        self.disk.remove(&self.path(path))
    }

    /// Writes a file so that readers see the old bytes or the new, never a part.
    pub fn replace(&self, path: &str, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.through_draft(path, |draft| {
            self.write(draft, WriteAt::Fresh, bytes)?;
            self.rename(draft, path, Rename::Replace)
        })
    }

    /// The same, and a power cut cannot undo it.
    pub fn replace_durably(&self, path: &str, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.fill_durably(path, |draft| self.write(draft, WriteAt::Fresh, bytes))
    }

    /// The same for a file that `fill` makes at the path that it is given.
    pub(super) fn fill_durably(&self, path: &str, fill: impl FnOnce(&str) -> io::Result<()>) -> io::Result<()> {
        self.through_draft(path, |draft| {
            fill(draft)?;
            self.sync(draft)?;
            self.rename(draft, path, Rename::Replace)?;
            self.sync(name::parent(path))
        })
    }

    /// Writes a file, unless there is one, so that no power cut leaves a part of it. Says whether it did.
    pub fn create(&self, path: &str, bytes: impl AsRef<[u8]>) -> io::Result<bool> {
        match self.through_draft(path, |draft| {
            self.write(draft, WriteAt::Fresh, bytes)?;
            self.sync(draft)?;
            self.rename(draft, path, Rename::NoReplace)
        }) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            created => created.map(|()| true),
        }
    }

    /// Moves a file, durably, and never over another: a name that is taken gets a suffix.
    pub fn move_aside(&self, from: &str, to: &str) -> io::Result<String> {
        self.make_folder(name::parent(to))?;
        for to in name::alternatives(to) {
            match self.rename(from, &to, Rename::NoReplace) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                moved => return moved.and_then(|()| self.sync(name::parent(&to))).map(|()| to),
            }
        }
        Err(ErrorKind::AlreadyExists.into())
    }

    fn through_draft(&self, path: &str, write: impl FnOnce(&str) -> io::Result<()>) -> io::Result<()> {
        let draft = format!("./{}/.ralph-{}.tmp", name::parent(path), std::process::id()).replace("//", "/");
        let draft = draft.trim_start_matches("./");
        let written = write(draft);
        if written.is_err() {
            self.remove(draft).or_log("remove a draft");
        }
        written
    }
}
