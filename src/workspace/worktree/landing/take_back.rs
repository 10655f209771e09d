//! Takes back a fast-forward that stopped halfway through the user's files.
//!
//! It removes only what one of the two commits holds, so nothing of the user's can be lost.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;

use super::turn::FastForward;
use crate::git::{Git, entries, path_list};
use crate::machine::outcome::Exit;
use crate::workspace::worktree::{files, replica};

/// `is_gits` says whether a file's time is one at which that git was at work.
pub fn take_back(git: &Git, change: &FastForward, is_gits: &dyn Fn(SystemTime) -> bool) -> Result<()> {
    let FastForward { folder, from, to } = change;
    let paths = |args: &[&str]| -> Result<BTreeSet<PathBuf>> {
        Ok(entries(&git.pipe(args, b"")?).map(PathBuf::from).collect())
    };
    // Of a file that is gone, the folder tells.
    let is_touched = |path: &Path| {
        path.ancestors().find_map(|it| it.symlink_metadata().ok()).is_some_and(|it| it.modified().is_ok_and(is_gits))
    };
    let changed = paths(&["diff-tree", "-r", "-z", "--name-only", from, to])?;
    let is_index_ahead = is_touched(&replica::git_dir(folder)?.join("index"))
        && paths(&["diff-index", "--cached", "-z", "--name-only", to, "--"])?.is_disjoint(&changed);
    let touched: BTreeSet<PathBuf> = changed.iter().filter(|path| is_touched(&folder.join(path))).cloned().collect();

    if is_index_ahead && !changed.is_empty() {
        let args = ["--literal-pathspecs", "reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul"];
        git.pipe(&args, &path_list(&changed))?;
    }
    for path in &touched {
        // Behind a link lies something else.
        let Ok(file) = files::beneath(folder, path) else { continue };
        if let Some(content) = content(&file)?
            && (begins(git, to, path, &content)? || begins(git, from, path, &content)?)
        {
            fs_err::remove_file(&file)?;
        }
        remove_empty_folders(folder, path);
    }
    let missing = paths(&["ls-files", "-z", "--deleted"])?;
    let missing = path_list(missing.intersection(&touched).filter(|path| !files::exists(&folder.join(path))));
    if !missing.is_empty() {
        git.pipe(&["checkout-index", "--index", "-z", "--stdin"], &missing)?;
    }
    Ok(())
}

/// One may stand where a file was.
fn remove_empty_folders(top: &Path, path: &Path) {
    for folder in path.ancestors().filter(|it| it.file_name().is_some()).map(|it| top.join(it)) {
        if files::is_folder(&folder) && std::fs::remove_dir(folder).is_err() {
            break;
        }
    }
}

/// The bytes of a file, or the target of a link.
fn content(file: &Path) -> Result<Option<Vec<u8>>> {
    Ok(if file.is_symlink() {
        Some(fs_err::read_link(file)?.into_os_string().into_vec())
    } else if file.is_file() {
        Some(fs_err::read(file)?)
    } else {
        None
    })
}

/// Whether a checkout of `commit` writes a file that begins with `content`.
fn begins(git: &Git, commit: &str, path: &Path, content: &[u8]) -> Result<bool> {
    let mut name = OsString::from(format!("{commit}:"));
    name.push(path);
    let file = git.output(&["cat-file".into(), "--filters".into(), name], b"")?.expect_any_code()?;
    Ok(file.exit == Exit::Code(0) && file.stdout.starts_with(content))
}
