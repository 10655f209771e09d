//! What Ralph keeps on this machine for one vault: private to the user, and closed to agents.
//!
//! ```text
//! journal               every live loop and the ledger; the truth that the vault's files are views of
//! loops/<id>/           the loop's lock, its outcomes, and its agent's private files
//! raw/                  the agents' own streams, pruned by age and size
//! finished/, history    how each task ended, by name and by time; both can be lost without harm
//! trusted/              what was typed here with `ralph start`
//! ```

mod finished;
mod history;
mod journal;
mod retention;

use std::io;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::disk::{Disk, Folder};
use crate::format::to_json;
use crate::machine::Loop;
use crate::machine::outcome::Outcome;
use crate::note::{Keys, name};
use crate::supervisor::JobId;
use crate::text;
pub use finished::Finished;
pub use journal::{Journal, JournalState};

/// Enough for the last several hundred outcomes.
const OUTCOMES_BYTES: u64 = 4 * 1024 * 1024;

#[derive(Clone)]
pub struct Store {
    folder: Folder,
    /// `$XDG_STATE_HOME/ralph`
    home: PathBuf,
}

impl Deref for Store {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.folder
    }
}

impl Store {
    pub fn new(disk: Rc<dyn Disk>, home: &Path, vault: &Path) -> Self {
        let vault = vault.to_string_lossy();
        let own = format!("vaults/{}-{:x}", name::slug(name::file_name(&vault)), text::digest(&*vault));
        Self { folder: Folder::new(disk, home.join(own)), home: home.into() }
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

    /// Outside the vault's own folder here, which is closed to agents.
    pub fn worktree(&self, id: &str) -> PathBuf {
        self.home.join("worktrees").join(id)
    }

    pub fn scratch(&self, id: &str) -> PathBuf {
        self.path(&format!("loops/{id}/scratch"))
    }

    pub fn raw(&self, id: &str, serial: u32) -> PathBuf {
        self.path(&format!("raw/{id}.{serial}.jsonl"))
    }

    /// Names the loop's latest job, and makes sure of the folders that it needs.
    pub fn job_id(&self, state: &Loop) -> io::Result<JobId> {
        let folder = format!("loops/{}", state.id);
        if !self.exists(&folder)? {
            self.make_folder(&folder)?;
            self.make_folder("raw")?;
        }
        let folder = self.path(&folder);
        Ok(JobId {
            loop_id: state.id.clone(),
            serial: state.serial,
            mark: text::digest(format!("{} {}", state.id, state.started_at)),
            lock: folder.join("lock"),
            records: folder.join("outcomes.jsonl"),
        })
    }

    pub fn outcomes(&self, id: &str) -> io::Result<Vec<Outcome>> {
        let bytes = self.read_last(&format!("loops/{id}/outcomes.jsonl"), OUTCOMES_BYTES)?.unwrap_or_default();
        Ok(bytes.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect())
    }

    /// Removes what a loop needed while it was live.
    pub fn release(&self, id: &str, task: &str) -> io::Result<()> {
        self.remove(&format!("loops/{id}"))?;
        self.remove(&trust_path(task))
    }

    /// Remembers that these values for this task were typed on this host.
    pub fn trust(&self, task: &str, keys: &Keys) -> io::Result<()> {
        let mut trusted = self.trusted(task)?;
        trusted.extend(keys.clone());
        self.make_folder("trusted")?;
        self.replace_durably(&trust_path(task), to_json(&trusted))
    }

    pub fn trusted(&self, task: &str) -> io::Result<Keys> {
        Ok(self.read_json(&trust_path(task))?.unwrap_or_default())
    }
}

fn trust_path(task: &str) -> String {
    format!("trusted/{:x}.json", text::digest(&*name::composed(task)))
}
