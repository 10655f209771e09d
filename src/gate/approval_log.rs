//! What the gate tells the supervisor: which approvals were spent, and which calls were refused.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use fs_err::{File, OpenOptions};
use serde::de::DeserializeOwned;
use serde_json::Deserializer;

use crate::disk::{read_if_present, write_atomically};
use crate::log::OrLog;
use crate::machine::outcome::{Action, Refusal};
use crate::sandbox;

/// A line of JSON for each approval. It exists once the gate has been consulted.
const SPENT: &str = "spent.jsonl";
const REFUSED: &str = "refused.json";
/// Approved calls that have passed a CLI's first hook, and will come to its second.
const PASSING: &str = "passing.json";
/// Where a supervisor of format 1 looks for the call to ask about.
const WANTED: &str = "wanted.json";
/// How many refusals of one run are kept, of those that are always asked and of the others.
const REFUSALS_KEPT: usize = 10;

pub struct ApprovalLog {
    folder: PathBuf,
}

/// The log, locked against the hooks of parallel tool calls.
pub struct LockedLog {
    spent: File,
    folder: PathBuf,
}

impl ApprovalLog {
    pub fn at(folder: &Path) -> Self {
        Self { folder: folder.to_owned() }
    }

    /// Starts a run. What a crashed run spent stays spent, as nobody has been told of it.
    pub fn begin(self) -> io::Result<Self> {
        [REFUSED, PASSING].iter().try_for_each(|name| remove(&self.folder.join(name)))?;
        Ok(self)
    }

    pub fn open(self) -> io::Result<LockedLog> {
        let spent = OpenOptions::new().create(true).append(true).open(self.folder.join(SPENT))?;
        spent.file().lock()?;
        Ok(LockedLog { spent, folder: self.folder })
    }

    pub fn was_consulted(&self) -> bool {
        self.folder.join(SPENT).exists()
    }

    /// The calls of this run that were refused.
    pub fn refusals(&self) -> Vec<Refusal> {
        list(&self.folder.join(REFUSED)).or_log("read the refused calls").unwrap_or_default()
    }

    /// Ends a run, with the approvals that it spent.
    pub fn finish(self) -> Vec<Action> {
        sandbox::settle(&self.folder);
        let spent = read(&self.folder.join(SPENT)).or_log("read the spent approvals").unwrap_or_default();
        // At worst an approval is taken for spent, and is asked for again.
        remove(&self.folder.join(SPENT)).or_log("clear the spent approvals");
        spent
    }
}

impl LockedLog {
    pub fn times_spent(&self, action: &Action) -> io::Result<usize> {
        Ok(read::<Action>(&self.folder.join(SPENT))?.iter().filter(|spent| *spent == action).count())
    }

    /// This is on the disk before the action begins, so that no crash makes it happen twice.
    pub fn spend(&mut self, action: &Action) -> io::Result<()> {
        self.spent.write_all((serde_json::to_string(action)? + "\n").as_bytes())?;
        self.spent.sync_data()
    }

    pub fn leave_pass(&mut self, action: &Action) -> io::Result<()> {
        let mut passing: Vec<Action> = list(&self.folder.join(PASSING))?;
        passing.push(action.clone());
        fs_err::write(self.folder.join(PASSING), serde_json::to_vec(&passing)?)
    }

    pub fn take_pass(&mut self, action: &Action) -> io::Result<bool> {
        let mut passing: Vec<Action> = list(&self.folder.join(PASSING))?;
        let Some(place) = passing.iter().position(|other| other == action) else { return Ok(false) };
        passing.remove(place);
        fs_err::write(self.folder.join(PASSING), serde_json::to_vec(&passing)?).map(|()| true)
    }

    pub fn refuse(&mut self, refusal: Refusal) -> io::Result<()> {
        let mut refusals: Vec<Refusal> = list(&self.folder.join(REFUSED))?;
        // An agent that has been refused may ask for the same call.
        refusals.retain(|other| other.action != refusal.action || other.is_asked);
        let is_new = refusals.iter().all(|other| other.action != refusal.action);
        if is_new && refusals.iter().filter(|other| other.is_asked == refusal.is_asked).count() < REFUSALS_KEPT {
            refusals.push(refusal);
            write_atomically(&self.folder.join(REFUSED), serde_json::to_vec(&refusals)?)?;
        }
        Ok(())
    }

    /// Makes a supervisor of format 1 end the run, and ask.
    pub fn want(&mut self, action: &Action) -> io::Result<()> {
        let file = self.folder.join(WANTED);
        if file.exists() { Ok(()) } else { write_atomically(&file, serde_json::to_vec(action)?) }
    }
}

fn list<T: DeserializeOwned>(path: &Path) -> io::Result<Vec<T>> {
    Ok(read(path)?.pop().unwrap_or_default())
}

/// The values in a file, up to one that a crash has cut short.
fn read<T: DeserializeOwned>(path: &Path) -> io::Result<Vec<T>> {
    let bytes = read_if_present(path)?.unwrap_or_default();
    Ok(Deserializer::from_slice(&bytes).into_iter().map_while(Result::ok).collect())
}

fn remove(path: &Path) -> io::Result<()> {
    if path.exists() { fs_err::remove_file(path) } else { Ok(()) }
}
