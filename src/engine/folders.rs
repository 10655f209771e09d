//! Looking up workdirs and the repositories that they lie in.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::VaultState;
use crate::config::expand_home;
use crate::disk::FileKind;

/// Thousands of notes name the same few folders, so during one pass over them answers are kept.
#[derive(Default)]
pub struct Lookups {
    folders: Answers<Result<PathBuf, String>>,
    repositories: Answers<Option<PathBuf>>,
}

type Answers<T> = Option<RefCell<BTreeMap<PathBuf, T>>>;

impl Lookups {
    pub fn keep(&mut self, keeps: bool) {
        *self = Self { folders: keeps.then(Default::default), repositories: keeps.then(Default::default) };
    }
}

fn kept<T: Clone>(answers: &Answers<T>, path: &Path, look: impl FnOnce() -> T) -> T {
    match answers {
        Some(answers) => answers.borrow_mut().entry(path.into()).or_insert_with(look).clone(),
        None => look(),
    }
}

impl VaultState {
    /// The real path of a workdir as it is typed in a note.
    pub(super) fn folder(&self, typed: &Path) -> Result<PathBuf, String> {
        kept(&self.lookups.folders, typed, || {
            let (disk, path) = (self.vault.disk(), self.vault.root().join(expand_home(typed)));
            let fault = |error| format!("workdir: {error}");
            let real = disk
                .resolve(&path)
                .map_err(fault)?
                .ok_or_else(|| format!("workdir: {} does not exist", path.display()))?;
            match disk.stat(&real).map_err(fault)? {
                Some(meta) if meta.kind == FileKind::Folder && real.to_str().is_some() => Ok(real),
                _ => Err(format!("workdir: {} is not a folder with a UTF-8 name", path.display())),
            }
        })
    }

    /// The top of the git checkout that a folder lies in.
    pub fn repository(&self, folder: &Path) -> Option<PathBuf> {
        let has_git = |folder: &&Path| matches!(self.vault.disk().stat(&folder.join(".git")), Ok(Some(_)));
        kept(&self.lookups.repositories, folder, || folder.ancestors().find(has_git).map(Into::into))
    }
}
