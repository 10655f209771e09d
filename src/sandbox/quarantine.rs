//! Sets aside a protected file that a command has made, such as a CLI's settings with a hook.
//!
//! A mount can guard only what exists, and a placeholder would litter the workdir.

use std::io;
use std::path::{Path, PathBuf};

/// Holds a list for each running command, in case that command's gate is killed.
const LISTS: &str = "absent";

pub struct Quarantine {
    list: PathBuf,
}

impl Quarantine {
    pub fn begin(scratch: &Path, absent: &[PathBuf]) -> io::Result<Self> {
        fs_err::create_dir_all(scratch.join(LISTS))?;
        let list = scratch.join(LISTS).join(std::process::id().to_string());
        fs_err::write(&list, serde_json::to_vec(absent)?)?;
        Ok(Self { list })
    }

    /// Renames what has appeared, and returns the names that it had. Nothing is deleted, since
    /// it may be a person who made it.
    pub fn set_aside(self) -> Vec<PathBuf> {
        let list = std::fs::read(&self.list).unwrap_or_default();
        let mut paths: Vec<PathBuf> = serde_json::from_slice(&list).unwrap_or_default();
        paths.retain(|path| exists(path) && std::fs::rename(path, aside(path)).is_ok());
        let _swept_again_later = std::fs::remove_file(self.list);
        paths
    }
}

/// Does the work of the gates that were killed.
pub fn sweep(scratch: &Path) {
    for list in scratch.join(LISTS).read_dir().into_iter().flatten().flatten() {
        Quarantine { list: list.path() }.set_aside();
    }
}

fn aside(path: &Path) -> PathBuf {
    let mut aside = path.with_added_extension("unapproved");
    while exists(&aside) {
        aside = path.with_added_extension(format!("unapproved-{}", fastrand::u32(..)));
    }
    aside
}

fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}
