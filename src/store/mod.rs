//! What Ralph keeps on this machine for one vault: private to the user, and closed to agents.
//!
//! ```text
//! journal               every live loop, and the usage; the truth that the vault's files are views of
//! loops/<id>/           the loop's lock, its outcomes, and its agent's private files
//! raw/                  the agents' own streams, pruned by age and size
//! checkpoints/          the workdirs as each iteration found and left them
//! undone/               what each undo has replaced or removed
//! finished/, history    indexes of the ended loops, by name and by time
//! location.json         where the vault was last seen, so that a move is followed
//! spending              what the running agents have spent so far
//! watcher.log           the log of the watcher, its supervisors and the gate
//! trusted/              what was typed here with `ralph start`
//! proposals/            which notes in the inbox agents wrote
//! questions-<release>/  where commands ask the watcher what it knows of the notes
//! ```

mod checkpoints;
mod history;
mod journal;
mod location;
mod proposals;
mod results;
mod retention;

use std::io;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use crate::disk::Folder;
use crate::format::Stored;
use crate::log::OrLog;
use crate::machine::outcome::Outcome;
use crate::machine::{Loop, LoopId, Time};
use crate::note::{Keys, VaultPath, name};
use crate::supervisor::JobId;
use crate::text;
pub use journal::{Journal, JournalState};

/// Enough for the last several hundred outcomes.
const OUTCOMES_BYTES: u64 = 4 * 1024 * 1024;

#[derive(Clone)]
pub struct Store {
    folder: Folder,
    /// `$XDG_STATE_HOME/ralph`
    home: PathBuf,
    moved_from: Option<PathBuf>,
}

impl Deref for Store {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.folder
    }
}

impl Stored for Keys {}

impl Store {
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// Outside the vault's own folder here, which is closed to agents.
    pub fn worktree(&self, id: &LoopId) -> PathBuf {
        self.home.join("worktrees").join(id.as_str())
    }

    pub fn log(&self) -> PathBuf {
        self.path("watcher.log")
    }

    /// What the names of a workdir's locks start with. All vaults share them.
    pub fn workdir_lock(&self, workdir: &Path) -> PathBuf {
        self.home.join(format!("workdirs/{:x}", text::digest(workdir.as_os_str().as_encoded_bytes())))
    }

    pub fn scratch(&self, id: &LoopId) -> PathBuf {
        self.path(&format!("loops/{id}/scratch"))
    }

    pub fn raw(&self, id: &LoopId, serial: u32) -> PathBuf {
        self.path(&format!("raw/{id}.{serial}.jsonl"))
    }

    /// Names the loop's latest job, and makes sure of the folders that it needs.
    pub fn job_id(&self, state: &Loop) -> io::Result<JobId> {
        self.job_id_of(&state.id, state.last_job.serial, state.started_at)
    }

    pub fn job_id_of(&self, id: &LoopId, serial: u32, started_at: Time) -> io::Result<JobId> {
        let folder = format!("loops/{id}");
        if !self.exists(&folder)? {
            self.make_folder(&folder)?;
            self.make_folder("raw")?;
        }
        let folder = self.path(&folder);
        Ok(JobId {
            loop_id: id.clone(),
            serial,
            mark: text::digest(format!("{id} {started_at}")),
            lock: folder.join("lock"),
            records: folder.join("outcomes.jsonl"),
        })
    }

    pub fn outcomes(&self, id: &LoopId) -> io::Result<Vec<Outcome>> {
        let bytes = self.read_last(&format!("loops/{id}/outcomes.jsonl"), OUTCOMES_BYTES)?.unwrap_or_default();
        let lines = bytes.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
        Ok(lines.filter_map(|line| serde_json::from_slice(line).or_log("read an outcome for the report")).collect())
    }

    /// Removes what a loop needed while it was live.
    pub fn release(&self, id: &LoopId, task: &VaultPath) -> io::Result<()> {
        self.remove(&format!("loops/{id}"))?;
        self.remove(&trust_path(task))?;
        // If a power cut brought it back, the next note of that name would be trusted.
        if self.exists("trusted")? { self.sync("trusted") } else { Ok(()) }
    }

    /// Remembers that these values for this task were typed on this host.
    pub fn trust(&self, task: &VaultPath, keys: &Keys) -> io::Result<()> {
        let mut trusted = self.trusted(task)?;
        trusted.extend(keys.clone());
        self.make_folder("trusted")?;
        self.write_stored(&trust_path(task), &trusted)
    }

    pub fn trusted(&self, task: &VaultPath) -> io::Result<Keys> {
        Ok(self.read_stored_copy(&trust_path(task))?.unwrap_or_default())
    }
}

fn trust_path(task: &VaultPath) -> String {
    format!("trusted/{:x}.json", text::digest(&*name::composed(task)))
}
