//! Looks at the host that many notes share. During one pass over the notes, each is made only once.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use super::VaultState;
use crate::config::expand_home;
use crate::disk::{self, FileKind};
use crate::machine::LoopId;
use crate::machine::host::{AgentFacts, FolderFacts};
use crate::note::name;
use crate::vault::layout::{HISTORY, STATE};

#[derive(Default)]
pub struct Lookups {
    is_on: bool,
    folders: Cache<PathBuf, Result<FolderFacts, String>>,
    vault_repository: Cache<(), Result<Option<PathBuf>, String>>,
    agents: Cache<Option<String>, Result<AgentFacts, String>>,
    inner_vaults: Cache<String, bool>,
    is_synced: Cache<(), bool>,
    history: RefCell<Option<Vec<LoopId>>>,
}

type Cache<K, V> = RefCell<BTreeMap<K, V>>;

impl Lookups {
    pub fn for_one_pass() -> Self {
        Self { is_on: true, ..Self::default() }
    }

    fn cached<K: Ord, V: Clone>(&self, cache: &Cache<K, V>, key: K, look: impl FnOnce() -> V) -> V {
        if self.is_on { cache.borrow_mut().entry(key).or_insert_with(look).clone() } else { look() }
    }
}

impl VaultState {
    /// A workdir as it is typed in a note.
    pub(super) fn folder_facts(&self, typed: &Path) -> Result<FolderFacts, String> {
        self.lookups.cached(&self.lookups.folders, typed.into(), || {
            let (disk, path) = (self.vault.disk(), self.vault.root().join(expand_home(typed)));
            let fault = |error| format!("workdir: {error}");
            let real = disk.resolve(&path).map_err(fault)?;
            let real = real.ok_or_else(|| format!("workdir: {} does not exist", path.display()))?;
            if !(disk.stat(&real).map_err(fault)?.is_some_and(|it| it.kind == FileKind::Folder)
                && real.to_str().is_some())
            {
                return Err(format!("workdir: {} is not a folder with a UTF-8 name", path.display()));
            }
            Ok(FolderFacts { repository: self.project_repository(&real).map_err(fault)?, path: real })
        })
    }

    /// The repository that a folder lies in, unless that holds the home folder, as one of dotfiles does.
    pub fn project_repository(&self, folder: &Path) -> io::Result<Option<PathBuf>> {
        let disk = self.vault.disk();
        let Some(top) = disk::repository_top(disk, folder)? else { return Ok(None) };
        let home = std::env::home_dir().map(|home| disk.resolve(&home)).transpose()?.flatten();
        Ok(Some(top).filter(|top| !home.is_some_and(|home| home.starts_with(top))))
    }

    /// The top of the checkout that the vault lies in.
    pub(super) fn vault_repository(&self) -> Result<Option<PathBuf>, String> {
        let look = || disk::repository_top(self.vault.disk(), self.vault.root()).map_err(|error| error.to_string());
        self.lookups.cached(&self.lookups.vault_repository, (), look)
    }

    pub(super) fn agent_facts(&self, name: &Option<String>) -> Result<AgentFacts, String> {
        let look = || self.config.agent_facts(name.as_deref(), &self.has_program);
        self.lookups.cached(&self.lookups.agents, name.clone(), look)
    }

    /// Whether Syncthing has marked the vault as one of its folders.
    pub(super) fn is_synced(&self) -> bool {
        self.lookups.cached(&self.lookups.is_synced, (), || self.vault.exists(".stfolder").unwrap_or(false))
    }

    /// Whether a path in `Needs_Action/` lies in another vault, whose notes and reports are its own.
    pub(super) fn is_in_inner_vault(&self, path: &str) -> bool {
        let folders = std::iter::successors(Some(name::parent(path)), |folder| Some(name::parent(folder)));
        folders.take_while(|folder| folder.contains('/')).any(|folder| {
            let look = || self.vault.exists(&format!("{folder}/{STATE}")).unwrap_or(true);
            self.lookups.cached(&self.lookups.inner_vaults, folder.into(), look)
        })
    }

    /// The ended loops whose ids were made from this task's name.
    pub(super) fn ended_loops_named(&self, task: &str) -> io::Result<Vec<LoopId>> {
        let ids = match self.lookups.history.take() {
            Some(ids) => ids,
            None => self.vault.list(HISTORY)?.iter().filter_map(|entry| LoopId::parse(&entry.name)).collect(),
        };
        let slug = name::slug(name::stem(task));
        let named = ids.iter().filter(|id| id.rsplit_once('-').is_some_and(|(start, _)| start == slug));
        let named = named.cloned().collect();
        self.lookups.history.replace(self.lookups.is_on.then_some(ids));
        Ok(named)
    }
}
