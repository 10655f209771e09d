//! Copying, walking and deleting in a tree whose links may lead anywhere.

use std::fs::{FileType, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use ignore::{WalkBuilder, WalkState};

/// Whether it is a folder, and no link to one.
pub fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|it| it.is_dir())
}

pub fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// A path below `top`, with no link on the way to it.
pub fn beneath(top: &Path, path: &Path) -> Result<PathBuf> {
    for folder in path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty()) {
        ensure!(!top.join(folder).is_symlink(), "{} is a link", top.join(folder).display());
    }
    Ok(top.join(path))
}

/// Shows each thing in a folder to `visit`, by its path from there. For a folder, `visit` says whether to go in.
pub fn walk(top: &Path, mut visit: impl FnMut(&Path, FileType) -> Result<bool>) -> Result<()> {
    let mut folders = Vec::from_iter(is_folder(top).then(PathBuf::new));
    while let Some(folder) = folders.pop() {
        for entry in fs_err::read_dir(top.join(&folder))?.collect::<io::Result<Vec<_>>>()? {
            let (path, kind) = (folder.join(entry.file_name()), entry.file_type()?);
            if visit(&path, kind)? && kind.is_dir() {
                folders.push(path);
            }
        }
    }
    Ok(())
}

/// Copies what `to` lacks of a file or folder, and returns the new paths, folders as one. Links in it stay links.
pub fn copy_missing(from: &Path, to: &Path) -> Result<Vec<PathBuf>> {
    let is_new = !exists(to);
    let mut made = Vec::new();
    if is_new && from.is_file() {
        to.parent().map(fs_err::create_dir_all).transpose()?;
        fs_err::copy(from, to)?;
    } else if from.is_dir() && (is_new || is_folder(to)) {
        fs_err::create_dir_all(to)?;
        for entry in fs_err::read_dir(from)? {
            let entry = entry?;
            let (from, to) = (entry.path(), to.join(entry.file_name()));
            if !from.is_symlink() {
                made.extend(copy_missing(&from, &to)?);
            } else if !exists(&to) {
                fs_err::os::unix::fs::symlink(fs_err::read_link(&from)?, &to)?;
                made.push(to);
            }
        }
    }
    Ok(if is_new && exists(to) { vec![to.into()] } else { made })
}

/// The same, and a copy that is new gets the original's time.
pub fn copy_with_time(from: &Path, to: &Path) -> Result<()> {
    if copy_missing(from, to)? == [to] {
        fs_err::File::open(to)?.file().set_modified(fs_err::metadata(from)?.modified()?)?;
    }
    Ok(())
}

/// The bytes of a file that need not exist.
pub fn read_if_there(path: &Path) -> Result<Vec<u8>> {
    match fs_err::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        read => Ok(read?),
    }
}

/// Lets the owner into every folder. Some tools make theirs read-only.
pub fn unlock(top: &Path) -> Result<()> {
    walk(top, |path, kind| {
        if kind.is_dir() && top.join(path).symlink_metadata()?.permissions().mode() & 0o700 != 0o700 {
            fs_err::set_permissions(top.join(path), Permissions::from_mode(0o755))?;
        }
        Ok(true)
    })
}

/// Deletes a large folder, on all cores.
pub fn remove_tree(top: &Path) -> Result<()> {
    if is_folder(top) {
        WalkBuilder::new(top).standard_filters(false).build_parallel().run(|| {
            Box::new(|entry| {
                let is_dealt_with = entry.is_ok_and(|entry| {
                    entry.file_type().is_some_and(|kind| kind.is_dir()) || std::fs::remove_file(entry.path()).is_ok()
                });
                // `remove` gets past a read-only folder, and reports any other fault.
                if is_dealt_with { WalkState::Continue } else { WalkState::Quit }
            })
        });
    }
    remove(top)
}

/// Deletes a file or a folder. What is absent is no error.
pub fn remove(path: &Path) -> Result<()> {
    let removed = if is_folder(path) { fs_err::remove_dir_all(path) } else { fs_err::remove_file(path) };
    match removed {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == ErrorKind::PermissionDenied && is_folder(path) => {
            unlock(path)?;
            Ok(fs_err::remove_dir_all(path)?)
        }
        removed => Ok(removed?),
    }
}
