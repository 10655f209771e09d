//! Knowing a file again after it has moved, from what is there and without events.

use serde::{Deserialize, Serialize};

use super::Time;
use crate::note::VaultPath;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileIdentity {
    /// The inode and the nanosecond of its birth, which survive `mv` and edits in place.
    pub inode: Option<(u64, i64)>,
    /// A fingerprint of the bytes, which survives a copy, and so a sync tool's move.
    pub digest: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrackedFile {
    /// Where the file belongs while it is not done.
    pub path: VaultPath,
    /// How it looked when it was last seen there.
    pub identity: Option<FileIdentity>,
    /// The files that already lay where it would arrive. They prove nothing.
    pub namesakes: Vec<FileIdentity>,
}

/// What is known of a file without reading it as a note.
#[derive(Clone, Copy, Debug)]
pub struct FileFacts {
    pub identity: FileIdentity,
    pub modified: Time,
    /// When it was last changed or moved.
    pub changed: Time,
    /// When it came into being on this machine, or a later time.
    pub appeared: Time,
    pub is_being_written: bool,
}

impl FileIdentity {
    pub fn is_same_file(self, other: Self) -> bool {
        self.inode.is_some() && self.inode == other.inode
    }

    pub fn resembles(self, other: Self) -> bool {
        self.is_same_file(other) || self.digest == other.digest
    }
}

impl TrackedFile {
    pub fn new(path: &VaultPath, identity: Option<FileIdentity>, namesakes: Vec<FileIdentity>) -> Self {
        Self { path: path.clone(), identity, namesakes }
    }

    /// Notes that the file is in its place, and what lies under its name where it would arrive.
    pub fn saw(&mut self, identity: FileIdentity, mut namesakes: Vec<FileIdentity>) {
        // A new copy of this very text is the first half of a move, not a namesake.
        let is_known = |found: &FileIdentity| self.namesakes.iter().any(|old| old.digest == found.digest);
        namesakes.retain(|found| !found.resembles(identity) || is_known(found));
        self.identity = Some(identity);
        self.namesakes = namesakes;
    }

    /// Whether `found` is the file as it was last seen, or has its text.
    pub fn resembles(&self, found: FileIdentity) -> bool {
        self.identity.is_some_and(|own| own.resembles(found))
    }

    /// Whether `found`, somewhere else, is this file.
    pub fn recognises(&self, found: FileIdentity) -> bool {
        let lay_there = self.namesakes.iter().any(|old| old.digest == found.digest);
        self.identity
            .is_some_and(|identity| identity.is_same_file(found) || (identity.digest == found.digest && !lay_there))
    }

    /// Whether `found`, under this file's name, is new there: this file, rewritten on its way.
    pub fn is_newcomer(&self, found: FileIdentity) -> bool {
        self.identity.is_some() && !self.namesakes.iter().any(|old| old.resembles(found))
    }
}
