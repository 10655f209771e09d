//! Which notes in the inbox agents wrote. A sandbox writes each record before its note appears.

use std::io;
use std::path::PathBuf;

use super::Store;
use crate::machine::outcome::Proposal;

const FOLDER: &str = "proposals";

impl Store {
    pub fn proposals(&self) -> PathBuf {
        self.path(FOLDER)
    }

    /// `note` is a path in the inbox.
    pub fn proposal(&self, note: &str) -> io::Result<Option<Proposal>> {
        Ok(self.read(&record(note))?.map(|file| serde_json::from_slice(&file.bytes)).transpose()?)
    }

    pub fn forget_proposal(&self, note: &str) -> io::Result<()> {
        self.remove(&record(note))
    }
}

fn record(note: &str) -> String {
    format!("{FOLDER}/{}", Proposal::file_name(note))
}
