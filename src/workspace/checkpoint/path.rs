//! Paths within an area: any bytes, with `/` between the names. The empty path is the area itself.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::{BStr, BString, ByteSlice};

pub fn join(folder: &[u8], name: &[u8]) -> BString {
    if folder.is_empty() { name.into() } else { [folder, b"/", name].concat().into() }
}

/// The folder and the name.
pub fn split(path: &[u8]) -> (&BStr, &BStr) {
    let (folder, name) = path.rsplit_once_str("/").unwrap_or((b"", path));
    (folder.as_bstr(), name.as_bstr())
}

pub fn names(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split_str("/").filter(|name| !name.is_empty())
}

/// The folders above the path, the nearest first.
pub fn parents(path: &[u8]) -> impl Iterator<Item = &BStr> {
    std::iter::successors(Some(path.as_bstr()), |path| (!path.is_empty()).then(|| split(path).0)).skip(1)
}

/// Whether the path is the folder, or lies below it.
pub fn is_within(path: &[u8], folder: &[u8]) -> bool {
    folder.is_empty() || path.strip_prefix(folder).is_some_and(|rest| matches!(rest.first(), None | Some(b'/')))
}

pub fn relative(path: &Path, root: &Path) -> Option<BString> {
    Some(path.strip_prefix(root).ok()?.as_os_str().as_bytes().into())
}

pub fn absolute(path: &[u8], root: &Path) -> PathBuf {
    if path.is_empty() { root.into() } else { root.join(OsStr::from_bytes(path)) }
}
