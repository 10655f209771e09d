//! What the gate tells the supervisor: which approvals were spent, and which action waits for one.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use fs_err::{File, OpenOptions};
use serde_json::Deserializer;

use crate::agent::sandbox;
use crate::machine::outcome::Action;

pub struct Ledger {
    folder: PathBuf,
    /// A line of JSON for each approval. It exists once the gate has been consulted.
    spent: PathBuf,
    wanted: PathBuf,
}

/// The ledger as it stands, locked against the hooks of parallel tool calls.
pub struct Page {
    pub spent: Vec<Action>,
    pub wanted: Option<Action>,
    file: File,
    ledger: Ledger,
}

impl Ledger {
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

    pub fn open(self) -> io::Result<Page> {
        let file = OpenOptions::new().create(true).append(true).open(&self.spent)?;
        file.file().lock()?;
        let (spent, wanted) = (actions(&self.spent), actions(&self.wanted).pop());
        Ok(Page { spent, wanted, file, ledger: self })
    }

    pub fn has_wanted(&self) -> bool {
        self.wanted.exists()
    }

    pub fn was_consulted(&self) -> bool {
        self.spent.exists()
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

impl Page {
    /// This is on the disk before the action begins, so that no crash makes it happen twice.
    pub fn spend(&mut self, action: &Action) -> io::Result<()> {
        self.file.write_all((serde_json::to_string(action)? + "\n").as_bytes())?;
        self.file.sync_data()
    }

    pub fn want(&mut self, action: &Action) -> io::Result<()> {
        // The supervisor ends the run as soon as it sees the file, so it must appear whole.
        let draft = self.ledger.wanted.with_extension("draft");
        fs_err::write(&draft, serde_json::to_vec(action)?)?;
        fs_err::rename(draft, &self.ledger.wanted)
    }
}

fn actions(path: &Path) -> Vec<Action> {
    let bytes = fs_err::read(path).unwrap_or_default();
    Deserializer::from_slice(&bytes).into_iter().map_while(Result::ok).collect()
}
