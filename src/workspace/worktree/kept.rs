//! Keeps what a loop made and no commit holds: ignored results, and the files in its `/tmp`.

use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::Result;

use super::files;
use crate::machine::outcome::Kept;
use crate::workspace::checkpoint::is_build_folder;

const FILES_LISTED: usize = 20;
/// Every run of npm leaves this in `/tmp`, with no marker.
const NODE_CACHE: &str = "node-compile-cache";

/// Moves the files and links of a folder to the same paths in another, but for build output and what is secured.
pub(super) fn keep(from: &Path, to: &Path, is_secured: impl Fn(&Path) -> bool) -> Result<()> {
    files::unlock(from)?;
    let mut found = Vec::new();
    files::walk(from, |path, kind| {
        if is_secured(path) || (kind.is_dir() && is_build_folder(&from.join(path))) {
            return Ok(false);
        }
        // A repository needs its empty folders.
        let is_whole = kind.is_file() || kind.is_symlink() || path.ends_with(".git");
        if is_whole {
            found.push(path.to_owned());
        }
        Ok(!is_whole)
    })?;
    found.iter().try_for_each(|path| move_to(&from.join(path), &to.join(path)))
}

/// Keeps the files in a loop's `/tmp`. The empty ones are where a sandbox has mounted something.
pub fn keep_temporary(tmp: &Path, kept: &Path) -> Result<()> {
    let is_empty = |path: &Path| tmp.join(path).symlink_metadata().is_ok_and(|it| it.is_file() && it.len() == 0);
    keep(tmp, &kept.join("tmp"), |path| is_empty(path) || path.ends_with(NODE_CACHE))
}

pub(super) fn move_to(from: &Path, to: &Path) -> Result<()> {
    to.parent().map(fs_err::create_dir_all).transpose()?;
    Ok(fs_err::rename(from, to)?)
}

/// What lies in a loop's folder of kept files, the shallowest first.
pub fn list(folder: &Path) -> Result<Option<Kept>> {
    let mut found = Vec::new();
    files::walk(folder, |path, kind| {
        if !kind.is_dir() {
            found.push((path.iter().count(), path.display().to_string()));
        }
        Ok(!path.ends_with(".git"))
    })?;
    found.sort();
    let more_files = found.len().saturating_sub(FILES_LISTED) as u64;
    let files: Vec<String> = found.into_iter().take(FILES_LISTED).map(|(_, path)| path).collect();
    Ok((!files.is_empty()).then(|| Kept { folder: folder.into(), files, more_files }))
}

/// Whether a copy is still as its original is. What cannot be read is not.
pub(super) fn are_equal(copy: &Path, original: &Path) -> bool {
    if let Ok(target) = copy.read_link() {
        return original.read_link().is_ok_and(|other| other == target);
    }
    let open = |path: &Path| std::fs::File::open(path).map(|file| BufReader::new(file).bytes().map(Result::ok));
    copy.is_file() && open(copy).is_ok_and(|one| open(original).is_ok_and(|other| one.eq(other)))
}
