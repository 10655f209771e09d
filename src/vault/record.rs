//! Which machine runs this vault (`owner.json`), and what was in it when Ralph first came
//! (`vault.json`). They are two files, each written about once, so that git can track them in peace.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Vault;
use super::layout::{MET, OWNER};
use crate::format::Stored;
use crate::note::name;
use crate::{platform, text};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub owner: Option<Owner>,
    /// Fingerprints of the notes that are held until someone approves them all.
    pub backlog: BTreeSet<u64>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Met {
    backlog: BTreeSet<u64>,
}

/// One copy of a synced vault.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub host: String,
    machine: u64,
    pub path: PathBuf,
}

impl Stored for Met {}
impl Stored for Owner {}

impl Owner {
    pub fn here(vault: &Path) -> Self {
        let host = platform::host_name();
        // The id itself is meant to stay private, and a laptop's name may change with its network.
        let machine = text::digest(format!("ralph {}", platform::machine_id().as_ref().unwrap_or(&host)));
        Self { host, machine, path: vault.into() }
    }

    pub fn is_on_machine_of(&self, other: &Self) -> bool {
        self.machine == other.machine
    }

    /// Whether `self` may run a vault that names `owner`: it is that copy, even if it has been moved.
    pub fn succeeds(&self, owner: &Self, vault: &Vault) -> bool {
        let has_moved = || matches!(vault.disk().stat(&owner.path), Ok(None));
        self.is_on_machine_of(owner) && (self.path == owner.path || has_moved())
    }
}

impl std::fmt::Display for Owner {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}:{}", self.host, self.path.display())
    }
}

/// A note leaves the backlog when someone renames or edits it.
pub fn backlog_key(path: &str, digest: u64) -> u64 {
    text::digest(format!("{}/{digest}", name::composed(path)))
}

impl Vault {
    /// `None` if Ralph has never met this vault, or its state has been wiped.
    pub fn read_record(&self) -> io::Result<Option<Record>> {
        let (met, owner) = (self.read_stored_copy::<Met>(MET)?, self.read_owner()?);
        Ok(met.map(|met| Record { owner, backlog: met.backlog }))
    }

    pub fn refuse_torn_record(&self) -> io::Result<()> {
        self.read_stored::<Met>(MET).and(self.read_stored::<Owner>(OWNER)).map(drop)
    }

    pub fn read_owner(&self) -> io::Result<Option<Owner>> {
        self.read_stored_copy(OWNER)
    }

    /// Writes the files that differ.
    pub fn write_record(&self, record: &Record) -> io::Result<()> {
        let met = Met { backlog: record.backlog.clone() };
        if self.read_stored_copy(MET)?.as_ref() != Some(&met) {
            self.write_stored(MET, &met)?;
        }
        if record.owner.is_some() && self.read_owner()? != record.owner {
            self.write_stored(OWNER, &record.owner)?;
        }
        Ok(())
    }
}
