//! What the gate tells the supervisor: which approvals were spent, and which action waits for one.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use fs_err::{File, OpenOptions};
use serde_json::Deserializer;

use crate::machine::outcome::{Action, Refusal};
use crate::sandbox;

pub struct ApprovalLog {
    folder: PathBuf,
    /// A line of JSON for each approval. It exists once the gate has been consulted.
    spent: PathBuf,
    wanted: PathBuf,
}

/// The ledger as it stands, locked against the hooks of parallel tool calls.
pub struct LockedLog {
    pub spent: Vec<Action>,
    pub wanted: Option<Action>,
    file: File,
    approval_log: ApprovalLog,
}

impl ApprovalLog {
    pub fn at(folder: &Path) -> Self {
        let [spent, wanted] = ["spent.jsonl", "wanted.json"].map(|name| folder.join(name));
        Self { folder: folder.to_owned(), spent, wanted }
    }

    /// Starts a run. What a crashed run spent stays spent, as nobody has been told of it.
    pub fn begin(self) -> io::Result<Self> {
        if self.has_wanted() {
            fs_err::remove_file(&self.wanted)?;
        }
        Ok(self)
    }

    pub fn open(self) -> io::Result<LockedLog> {
        let file = OpenOptions::new().create(true).append(true).open(&self.spent)?;
        file.file().lock()?;
        let (spent, wanted) = (actions(&self.spent), actions(&self.wanted).pop());
        Ok(LockedLog { spent, wanted, file, approval_log: self })
    }

    pub fn has_wanted(&self) -> bool {
        self.wanted.exists()
    }

    pub fn was_consulted(&self) -> bool {
        self.spent.exists()
    }

    /// The calls of this run that were refused.
    pub fn refusals(&self) -> Vec<Refusal> {
        let asked = |action| Refusal { action, why: "it needs approval".into(), is_asked: true, allow: None };
        actions(&self.wanted).into_iter().map(asked).collect()
    }

    /// Ends a run, with the action that it wanted and the approvals that it spent.
    pub fn close(self) -> (Option<Action>, Vec<Action>) {
        sandbox::sweep(&self.folder);
        let entries = (actions(&self.wanted).pop(), actions(&self.spent));
        // At worst an approval is taken for spent, and is asked for again.
        let _kept = fs_err::remove_file(&self.spent);
        entries
    }
}

impl LockedLog {
    /// This is on the disk before the action begins, so that no crash makes it happen twice.
    pub fn spend(&mut self, action: &Action) -> io::Result<()> {
        self.file.write_all((serde_json::to_string(action)? + "\n").as_bytes())?;
        self.file.sync_data()
    }

    pub fn want(&mut self, action: &Action) -> io::Result<()> {
        // The supervisor ends the run as soon as it sees the file, so it must appear whole.
        crate::disk::write_atomically(&self.approval_log.wanted, serde_json::to_vec(action)?)
    }
}

fn actions(path: &Path) -> Vec<Action> {
    let bytes = fs_err::read(path).unwrap_or_default();
    Deserializer::from_slice(&bytes).into_iter().map_while(Result::ok).collect()
}
