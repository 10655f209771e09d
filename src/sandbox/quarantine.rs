//! Sets aside a protected file that a command has made, such as a CLI's settings with a hook.
//!
//! A mount can guard only what exists, and a placeholder would litter the workdir.

use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::Activity;
use super::protect::SUBAGENT_WORKTREES;
use crate::disk;
use crate::log::OrLog;

/// The protected paths that were absent when the sandbox started.
const LIST: &str = "absent.json";

pub fn begin(scratch: &Path, absent: &[PathBuf]) -> io::Result<()> {
    fs_err::write(scratch.join(LIST), serde_json::to_vec(absent)?)
}

pub fn end(scratch: &Path) -> io::Result<()> {
    begin(scratch, &[])
}

/// Leaves alone from now on what has come to be.
pub fn forget_present(scratch: &Path) -> io::Result<()> {
    let mut absent = list(scratch)?;
    absent.retain(|path| !exists(path));
    begin(scratch, &absent)
}

/// Renames what the loop's commands may have made, and returns the names that it had.
pub fn set_aside(scratch: &Path) -> Vec<PathBuf> {
    let mut paths = list(scratch).or_log("read which protected paths were absent").unwrap_or_default();
    paths.retain(|path| exists(path) && !is_harmless(path));
    if paths.is_empty() {
        return paths;
    }
    let activity = Activity::since(scratch, SystemTime::UNIX_EPOCH);
    // A tool can have written there only with approval.
    paths.retain(|path| !activity.files.iter().any(|file| file.starts_with(path)));
    paths.retain(|path| activity.may_have_made(path) || entries(path).any(|entry| activity.may_have_made(&entry)));
    paths.retain(|path| fs_err::rename(path, aside(path)).or_log("set a protected file aside").is_some());
    for path in &paths {
        tracing::warn!("{} is protected, and was set aside", path.display());
    }
    paths
}

fn list(scratch: &Path) -> io::Result<Vec<PathBuf>> {
    match disk::read_if_present(&scratch.join(LIST))? {
        None => Ok(Vec::new()),
        Some(bytes) => Ok(serde_json::from_slice(&bytes)?),
    }
}

fn is_harmless(path: &Path) -> bool {
    !path.is_symlink() && path.is_dir() && entries(path).all(|entry| entry.ends_with(SUBAGENT_WORKTREES))
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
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
