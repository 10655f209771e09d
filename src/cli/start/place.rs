//! Where a task from `ralph start` works.

use anyhow::Result;

use crate::engine::VaultState;
use crate::machine::slot::Place;
use crate::note::{Key, Keys, VaultPath};
use crate::text;
use crate::workspace::worktree::{Secrets, snapshot};

/// Pins the task to what its checkout holds now, if it gets a worktree. Returns lines that say where it works.
pub fn settle(vault_state: &VaultState, note: &VaultPath, keys: &mut Keys) -> Result<Vec<String>> {
    let (repository, folder) = match vault_state.place_for(note, keys)? {
        // The note is held, and `ralph start` says why.
        Err(_) => return Ok(Vec::new()),
        Ok(Place::Vault) => return Ok(vec!["It works in the vault.".into()]),
        Ok(Place::Folder(folder)) => return Ok(vec![format!("It works in {} itself.", folder.display())]),
        Ok(Place::Worktree { repository, folder }) => (repository, folder),
    };
    let workdir: std::path::PathBuf = repository.join(folder).components().collect();
    let place = format!("It works on a branch of its own, in a worktree of {}", workdir.display());
    let settings = vault_state.settings_for(note, keys)?;
    if let Some(start) = settings.start_from {
        return Ok(vec![format!("{place}, from {start}.")]);
    }
    // Pinned, every firing would work on today's code.
    if settings.every.is_some() {
        return Ok(vec![format!("{place}, made afresh for each firing.")]);
    }
    let snapshot = snapshot::take(&repository, &Secrets::of(&vault_state.config.protect, &repository)?)?;
    keys.insert(Key::StartFrom, snapshot.base.to_string());
    let opening = match snapshot.changed {
        0 => format!("{place}."),
        files => format!("{place}, with {}.", text::count(files as u64, "uncommitted file")),
    };
    Ok([opening].into_iter().chain(snapshot.remarks).map(|line| text::printable(&line).into()).collect())
}
