//! The filesystem as Ralph uses it. The simulation puts a virtual one behind the same trait.
//!
//! A read has three results: present, absent (`None`) and unreadable (`Err`).

mod folder;
mod real;

use std::io;
use std::path::{Path, PathBuf};

pub use folder::{Folder, STORED_BYTES};
pub use real::{RealDisk, copy_durably, read_if_present, where_possible, write_atomically};

use crate::machine::Time;
use crate::machine::tracked::{FileFacts, FileIdentity};

pub trait Disk {
    /// Does not follow a link at the end of the path; nor does `read`.
    fn stat(&self, path: &Path) -> io::Result<Option<Meta>>;
    /// At most the last `limit` bytes of a regular file.
    fn read(&self, path: &Path, limit: u64) -> io::Result<Option<Content>>;
    fn list(&self, path: &Path) -> io::Result<Option<Vec<FolderEntry>>>;
    /// The absolute path, with every link followed.
    fn resolve(&self, path: &Path) -> io::Result<Option<PathBuf>>;
    /// Makes the folders above it too.
    fn make_folder(&self, path: &Path) -> io::Result<()>;
    fn write(&self, path: &Path, place: WriteAt, bytes: &[u8]) -> io::Result<()>;
    /// Makes a file's bytes, or a folder's entries, survive a power cut.
    fn sync(&self, path: &Path) -> io::Result<()>;
    fn rename(&self, from: &Path, to: &Path, how: Rename) -> io::Result<()>;
    /// Removes a file, or a folder with all that is in it. What is absent is no error.
    fn remove(&self, path: &Path) -> io::Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WriteAt {
    Whole,
    /// As a new file, so that a power cut cannot mix these bytes with those of a file that had the name.
    Fresh,
    End,
    /// Over the bytes of a file that exists.
    Offset(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rename {
    Replace,
    /// Fails with `AlreadyExists` instead.
    NoReplace,
    Exchange,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileKind {
    File,
    Folder,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Meta {
    pub kind: FileKind,
    pub len: u64,
    pub device: u64,
    pub inode: u64,
    pub modified: Time,
    /// When it was last changed or moved.
    pub changed: Time,
    pub born: Option<Time>,
}

#[derive(Clone, Debug)]
pub struct Content {
    pub meta: Meta,
    pub bytes: Vec<u8>,
    pub is_being_written: bool,
}

#[derive(Clone, Debug)]
pub struct FolderEntry {
    /// Bytes that are not UTF-8 show as U+FFFD.
    pub name: String,
    pub kind: FileKind,
    pub inode: u64,
}

/// The top of the git checkout that a folder lies in. A `.git` that git would pass over is none.
pub fn repository_top(disk: &dyn Disk, folder: &Path) -> io::Result<Option<PathBuf>> {
    for folder in folder.ancestors() {
        let git = folder.join(".git");
        let is_top = match disk.stat(&git)?.map(|meta| meta.kind) {
            None => false,
            Some(FileKind::File) => disk.read(&git, 4096)?.is_some_and(|file| file.bytes.starts_with(b"gitdir:")),
            // One that is closed to this user is someone's repository all the same.
            Some(FileKind::Folder | FileKind::Other) => !matches!(disk.stat(&git.join("HEAD")), Ok(None)),
        };
        if is_top {
            return Ok(Some(folder.into()));
        }
    }
    Ok(None)
}

impl Meta {
    /// Inodes are used again at once, so without a time of birth they prove nothing.
    pub fn lasting_inode(&self) -> Option<(u64, i64)> {
        Some((self.inode, self.born?.timestamp_nanos_opt()?))
    }

    /// When it came into being on this machine, or a later time.
    pub fn appeared(&self) -> Time {
        self.born.unwrap_or(self.changed)
    }
}

impl Content {
    pub fn identity(&self) -> FileIdentity {
        FileIdentity { inode: self.meta.lasting_inode(), digest: crate::text::digest(&self.bytes) }
    }

    pub fn facts(&self) -> FileFacts {
        let Meta { modified, changed, .. } = self.meta;
        let (appeared, is_being_written) = (self.meta.appeared(), self.is_being_written);
        FileFacts { identity: self.identity(), modified, changed, appeared, is_being_written }
    }
}
