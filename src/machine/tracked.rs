//! Knowing a file again after it has moved, from what is there and without events.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileIdentity {
    /// The inode and the nanosecond of its birth, which survive `mv` and edits in place.
    pub identity: Option<(u64, i64)>,
    /// A fingerprint of the bytes, which survives a copy, and so a sync tool's move.
    pub digest: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TrackedFile {
    /// Where the file belongs while it is not done.
    pub path: String,
    /// How it looked when it was last seen there.
    pub mark: Option<FileIdentity>,
    /// The files that already lay where it would arrive. They prove nothing.
    pub namesakes: Vec<FileIdentity>,
}

impl FileIdentity {
    pub fn is_same_file(self, other: Self) -> bool {
        self.identity.is_some() && self.identity == other.identity
    }

    pub fn resembles(self, other: Self) -> bool {
        self.is_same_file(other) || self.digest == other.digest
    }
}

impl TrackedFile {
    pub fn new(path: &str, mark: Option<FileIdentity>, namesakes: Vec<FileIdentity>) -> Self {
        Self { path: path.into(), mark, namesakes }
    }

    /// Notes that the file is in its place, and what lies under its name where it would arrive.
    pub fn saw(&mut self, mark: FileIdentity, mut namesakes: Vec<FileIdentity>) {
        // A new copy of this very text is the first half of a move, not a namesake.
        let is_known = |found: &FileIdentity| self.namesakes.iter().any(|old| old.digest == found.digest);
        namesakes.retain(|found| !found.resembles(mark) || is_known(found));
        (self.mark, self.namesakes) = (Some(mark), namesakes);
    }

    /// Whether `found`, somewhere else, is this file.
    pub fn recognises(&self, found: FileIdentity) -> bool {
        let lay_there = self.namesakes.iter().any(|old| old.digest == found.digest);
        self.mark.is_some_and(|mark| mark.is_same_file(found) || (mark.digest == found.digest && !lay_there))
    }

    /// Whether `found`, under this file's name, is new there: this file, rewritten on its way.
    pub fn is_newcomer(&self, found: FileIdentity) -> bool {
        self.mark.is_some() && !self.namesakes.iter().any(|old| old.resembles(found))
    }
}
