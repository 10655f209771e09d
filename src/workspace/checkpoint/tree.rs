//! An area on disk. No link in it is ever followed, since an agent may have put it there.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use bstr::BString;
use rustix::fs::{self, AtFlags, Dir, Mode, OFlags};
use rustix::io::{Errno, Result};

use super::entry::Stat;
use super::path;

const READ: OFlags = OFlags::RDONLY.union(OFlags::CLOEXEC);

pub struct Tree(OwnedFd);

impl Tree {
    pub fn open(root: &Path) -> io::Result<Self> {
        let failed = |errno: Errno| io::Error::new(errno.kind(), format!("cannot open {}: {errno}", root.display()));
        fs::open(root, READ | OFlags::DIRECTORY, Mode::empty()).map(Self).map_err(failed)
    }

    /// `None` if the path, or one above it, is no folder.
    pub fn folder(&self, path: &[u8]) -> Result<Option<OwnedFd>> {
        let mut names = path::names(path);
        let first = subfolder(&self.0, names.next().unwrap_or(b"."));
        present(names.fold(first, |folder, name| subfolder(folder?, name)))
    }

    /// The folder that holds the path, and the path's name in it.
    pub fn parent<'a>(&self, path: &'a [u8]) -> io::Result<(OwnedFd, &'a [u8])> {
        let (folder, name) = path::split(path);
        let folder = self.folder(folder)?.ok_or(ErrorKind::NotFound)?;
        Ok((folder, if name.is_empty() { b"." } else { name }))
    }

    pub fn stat(&self, path: &[u8]) -> io::Result<Option<Stat>> {
        if path.is_empty() {
            return Ok(Some(fs::fstat(&self.0)?.into()));
        }
        match self.parent(path) {
            Ok((folder, name)) => Ok(stat(folder, name)?),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }
}

/// Opens folders one after another. It keeps the last one's parent open, since siblings come together.
pub struct Walker<'a> {
    tree: &'a Tree,
    parent: Option<(BString, OwnedFd)>,
}

impl<'a> Walker<'a> {
    pub fn new(tree: &'a Tree) -> Self {
        Self { tree, parent: None }
    }

    pub fn folder(&mut self, path: &[u8]) -> Result<Option<OwnedFd>> {
        let (above, name) = path::split(path);
        if above.is_empty() {
            return self.tree.folder(path);
        }
        if self.parent.as_ref().is_none_or(|(open, _)| open != above) {
            self.parent = self.tree.folder(above)?.map(|folder| (above.into(), folder));
        }
        self.parent.as_ref().map_or(Ok(None), |(_, parent)| present(subfolder(parent, name)))
    }
}

pub fn subfolder(folder: impl AsFd, name: &[u8]) -> Result<OwnedFd> {
    fs::openat(folder, name, READ | OFlags::DIRECTORY | OFlags::NOFOLLOW, Mode::empty())
}

pub fn stat(folder: impl AsFd, name: &[u8]) -> Result<Option<Stat>> {
    Ok(present(fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW))?.map(Stat::from))
}

/// `None` if it has gone. It may have become a named pipe, so this does not block.
pub fn file(folder: impl AsFd, name: &[u8]) -> Result<Option<File>> {
    Ok(present(fs::openat(folder, name, READ | OFlags::NOFOLLOW | OFlags::NONBLOCK, Mode::empty()))?.map(File::from))
}

pub fn list(folder: impl AsFd) -> Result<Vec<BString>> {
    let mut names = Vec::new();
    for entry in Dir::read_from(folder)? {
        match entry?.file_name().to_bytes() {
            b"." | b".." => {}
            name => names.push(name.into()),
        }
    }
    Ok(names)
}

pub fn present<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
        result => result.map(Some),
    }
}

pub fn is_denied(errno: Errno) -> bool {
    matches!(errno, Errno::ACCESS | Errno::PERM)
}
