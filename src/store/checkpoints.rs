//! Where a vault's checkpoints lie, and what they leave out.

use std::io::ErrorKind;

use super::Store;
use crate::disk::WriteAt;
use crate::log::OrLog;
use crate::machine::Time;
use crate::vault::layout::{HISTORY, INBOX, STATE};
use crate::vault::{Flag, Vault};
use crate::workspace::checkpoint::{Checkpoints, MOVED, moved_line};

const CHECKPOINTS: &str = "checkpoints";

impl Store {
    pub fn checkpoints(&self, vault: &Vault) -> Checkpoints {
        let flags = [Flag::Stop, Flag::Iterate].into_iter().flat_map(|flag| flag.paths(None));
        let flags = flags.filter(|path| !path.starts_with(STATE)).map(|path| vault.path(&path));
        let own = [STATE, HISTORY, ".stfolder", ".stversions"].map(|folder| vault.path(folder));
        Checkpoints {
            folder: self.path(CHECKPOINTS),
            kept: self.path("undone"),
            live_loops: self.path("loops"),
            home: self.home.clone(),
            vault: vault.root().into(),
            inbox: vault.path(INBOX),
            left_out: own.into_iter().chain(flags).collect(),
            busy: vec![vault.path(".obsidian")],
        }
    }

    /// Call it before Ralph moves a note, so that a loop that runs meanwhile is not taken to have done so.
    pub fn announce_move(&self, note: &str, now: Time) {
        match self.write(&format!("{CHECKPOINTS}/{MOVED}"), WriteAt::End, moved_line(note, now)) {
            // No loop has had a checkpoint yet.
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            written => written.or_log("note a move for the checkpoints"),
        };
    }
}
