//! A throwaway copy of a loop's work, for the second check and the reviewer.

use std::ffi::OsStr;
use std::fs::Permissions;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fs_err::os::unix::fs::symlink;
use ignore::WalkBuilder;

use super::Content;
use crate::log::OrLog;
use crate::workspace::files::remove;

const GIB: u64 = 1 << 30;
const MOST_BYTES: u64 = 8 * GIB;
/// A larger cache of a build is left out, and built again.
const MOST_CACHE_BYTES: u64 = 4 * GIB;
/// How far up a path such as `../shared` still leads where it did.
const LEVELS_ABOVE: usize = 2;
const MOST_NEIGHBOURS: usize = 1000;

/// It is removed when it is dropped.
pub struct Copy {
    folder: PathBuf,
    pub original: PathBuf,
    pub top: PathBuf,
}

impl Copy {
    /// Copies `original` to somewhere in `folder`, with the times that tell a build what is up to date.
    pub fn make(
        original: &Path,
        folder: &Path,
        left_out: &[PathBuf],
        is_told_to_end: &dyn Fn() -> bool,
    ) -> Result<Self> {
        remove(folder)?;
        let root = original.ancestors().take(LEVELS_ABOVE + 1).last().unwrap_or(original);
        let copy =
            Self { folder: folder.into(), original: original.into(), top: folder.join(original.strip_prefix(root)?) };
        fs_err::create_dir_all(&copy.top)?;
        let left_out = [left_out, &[folder.into()]].concat();
        let is_wanted = move |entry: &ignore::DirEntry| {
            // Python would take its cache of a changed test for the original's, if both are as long and as old.
            entry.file_name() != "__pycache__"
                && !left_out.iter().any(|path| path == entry.path())
                && !(entry.depth() > 0
                    && is_folder(entry)
                    && is_cache(entry.path())
                    && size(entry.path()) > MOST_CACHE_BYTES)
        };
        let mut walk = WalkBuilder::new(original);
        let entries =
            walk.standard_filters(false).filter_entry(is_wanted).build().filter_map(|it| it.or_log("list a folder"));
        let entries: Vec<_> =
            entries.filter_map(|it| Some((it.metadata().or_log("look at a file")?, it.into_path()))).collect();
        let bytes: u64 = entries.iter().map(|(metadata, _)| metadata.len()).sum();
        ensure!(bytes <= MOST_BYTES, "the workdir has more than {} GiB, which is too much to copy", MOST_BYTES / GIB);
        for (metadata, from) in entries {
            ensure!(!is_told_to_end(), "it was told to end");
            let to = copy.top.join(from.strip_prefix(original)?);
            if metadata.is_dir() {
                fs_err::create_dir_all(to)?;
            } else if metadata.is_symlink() {
                let target = fs_err::read_link(&from)?;
                // A link into the original would let a write through.
                let above = "../".repeat(from.strip_prefix(original)?.iter().count() - 1);
                symlink(target.strip_prefix(original).map_or(target.clone(), |rest| Path::new(&above).join(rest)), to)?;
            } else if metadata.is_file() {
                match reflink_copy::reflink_or_copy(&from, &to) {
                    Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => continue,
                    copied => copied.with_context(|| format!("cannot copy {}", from.display()))?,
                };
                fs_err::File::open(&to)?.file().set_modified(metadata.modified()?)?;
            }
        }
        for (real, mirror) in original.ancestors().zip(copy.top.ancestors()).skip(1).take(LEVELS_ABOVE) {
            if mirror.starts_with(folder) {
                link_neighbours(real, mirror).or_log("link what lies beside the workdir");
            }
        }
        Ok(copy)
    }

    /// Puts a file there, or takes it away. No link on the way to it is followed.
    pub fn put(&self, path: &Path, content: Option<&Content>) -> Result<()> {
        let mut file = self.top.clone();
        for name in path {
            if !file.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
                if content.is_none() {
                    return Ok(());
                }
                remove(&file)?;
                fs_err::create_dir(&file)?;
            }
            file.push(name);
        }
        remove(&file)?;
        match content {
            None => {}
            Some(content) if content.is_link => symlink(OsStr::from_bytes(&content.bytes), file)?,
            Some(content) => {
                fs_err::write(&file, &content.bytes)?;
                fs_err::set_permissions(file, Permissions::from_mode(content.permissions))?;
            }
        }
        Ok(())
    }
}

impl Drop for Copy {
    fn drop(&mut self) {
        remove(&self.folder).or_log("remove the copy of the workdir");
    }
}

/// Git and builds would write through such a link, so they get none.
fn link_neighbours(real: &Path, mirror: &Path) -> Result<()> {
    for entry in fs_err::read_dir(real)?.take(MOST_NEIGHBOURS) {
        let (path, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
        if name != ".git" && !is_cache(&path) && !mirror.join(&name).exists() {
            symlink(path, mirror.join(name))?;
        }
    }
    Ok(())
}

fn is_folder(entry: &ignore::DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}

/// A virtual environment can bear the same tag, but no check makes that again.
fn is_cache(folder: &Path) -> bool {
    folder.join("CACHEDIR.TAG").exists() && !folder.join("pyvenv.cfg").exists()
}

fn size(folder: &Path) -> u64 {
    let entries = WalkBuilder::new(folder).standard_filters(false).build().flatten();
    entries.flat_map(|entry| entry.metadata()).map(|metadata| metadata.len()).sum()
}
