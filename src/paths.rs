//! Where Ralph finds itself on this machine: the vault, the config and the host's state.

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use etcetera::base_strategy::{BaseStrategy, Xdg};

use crate::config::Config;
use crate::disk::{Disk, Folder, RealDisk};
use crate::engine::VaultState;
use crate::store::Store;
use crate::vault::Vault;
use crate::vault::layout::INBOX;

/// The name under which projects keep a vault beside their code.
const VAULT_IN_PROJECT: &str = "AI_Employee_Vault";

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Paths {
    pub vault: PathBuf,
    pub config: PathBuf,
    /// The `PATH` on which agents are looked for, if it is not this process's own.
    #[serde(default)]
    pub search_path: Option<String>,
}

impl Paths {
    /// The vault must exist. A config that was named must too: a slip must not drop its limits.
    pub fn new(vault: &Path, config: Option<&Path>) -> Result<Self> {
        let config = match config {
            Some(named) => {
                fs_err::metadata(named).and_then(|_| std::path::absolute(named)).context("cannot use the config")?
            }
            None => Xdg::new()?.config_dir().join("ralph/config.yaml"),
        };
        let paths = Self { vault: fs_err::canonicalize(vault)?, config, search_path: None };
        for path in [&paths.vault, &paths.config, &state_home()?] {
            ensure!(path.to_str().is_some(), "{} is not UTF-8; rename it", path.display());
        }
        Ok(paths)
    }

    /// Reads the config and the loops.
    pub fn vault_state(&self, conversation: Option<String>) -> Result<VaultState> {
        self.vault_state_with(Config::load(&self.config)?, conversation, RealDisk::default())
    }

    pub fn vault_state_with(&self, config: Config, conversation: Option<String>, disk: RealDisk) -> Result<VaultState> {
        let (vault, store) = self.folders_on(Rc::new(disk))?;
        let mut vault_state = VaultState::load(vault, store, config, self.config.clone(), conversation)?;
        if let Some(search_path) = self.search_path.clone() {
            vault_state.has_program =
                Box::new(move |program| which::which_in(program, Some(&search_path), "/").is_ok());
        }
        Ok(vault_state)
    }

    pub fn folders(&self) -> Result<(Vault, Store)> {
        self.folders_on(Rc::new(RealDisk::default()))
    }

    fn folders_on(&self, disk: Rc<dyn Disk>) -> Result<(Vault, Store)> {
        let vault = Vault::new(Folder::new(disk.clone(), self.vault.clone()));
        let store = Store::of(&vault, &disk, &state_home()?)?;
        Ok((vault, store))
    }
}

/// The vault that this folder is, or holds.
pub fn vault_at(folder: &Path) -> Option<PathBuf> {
    let inner = Some(folder.join(VAULT_IN_PROJECT)).filter(|inner| inner.is_dir());
    if folder.join(INBOX).is_dir() { Some(folder.into()) } else { inner }
}

pub fn state_home() -> Result<PathBuf> {
    Ok(Xdg::new()?.state_dir().context("there is no home folder")?.join("ralph"))
}

/// Makes the host's state folder, for this user's eyes only.
pub fn make_state_home() -> Result<PathBuf> {
    let home = state_home()?;
    let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&home);
    made.with_context(|| format!("cannot make {}", home.display()))?;
    Ok(home)
}
