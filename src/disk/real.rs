//! The real filesystem.

use std::ffi::OsStr;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use chrono::{TimeDelta, Utc};
use fs_err::os::unix::fs::{FileExt, OpenOptionsExt};
use fs_err::{self as fs, OpenOptions};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use super::{Content, Disk, FileKind, Folder, FolderEntry, Meta, Rename, WriteAt};
use crate::machine::Time;
use crate::platform;

/// Where nothing tells whether a writer has finished, a file this quiet is taken to be whole.
const QUIET: TimeDelta = TimeDelta::seconds(1);

#[derive(Default)]
pub struct RealDisk {
    /// Writers may be on other machines, where leases do not see them.
    pub is_remote: bool,
}

impl Disk for RealDisk {
    fn stat(&self, path: &Path) -> io::Result<Option<Meta>> {
        Ok(present(fs::symlink_metadata(path))?.as_ref().map(meta))
    }

    fn read(&self, path: &Path, limit: u64) -> io::Result<Option<Content>> {
        // Without O_NONBLOCK, a named pipe called `task.md` would hang the watcher.
        let opened = OpenOptions::new().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path);
        let mut file = match present(opened) {
            Ok(Some(file)) => file,
            Err(error) if self.stat(path)?.is_some_and(|meta| meta.kind == FileKind::File) => {
                return Err(error);
            }
            _ => return Ok(None),
        };
        // The lease also keeps new writers out until the file has been read.
        let is_open = if self.is_remote { None } else { platform::is_being_written(file.file()) };
        let meta = meta(&file.metadata()?);
        if meta.kind != FileKind::File {
            return Ok(None);
        }
        if meta.len > limit {
            file.seek(SeekFrom::Start(meta.len - limit))?;
        }
        let mut bytes = Vec::with_capacity(meta.len.min(limit) as usize);
        file.take(meta.len.min(limit)).read_to_end(&mut bytes)?;
        let is_being_written = is_open.unwrap_or_else(|| (Utc::now() - meta.modified).abs() < QUIET);
        Ok(Some(Content { meta, bytes, is_being_written }))
    }

    fn list(&self, path: &Path) -> io::Result<Option<Vec<FolderEntry>>> {
        let entry = |entry: io::Result<std::fs::DirEntry>| {
            let entry = entry?;
            let kind = entry.file_type().map_or(FileKind::Other, kind);
            Ok(FolderEntry { name: entry.file_name().to_string_lossy().into(), kind, inode: entry.ino() })
        };
        let listed =
            present(std::fs::read_dir(path)).and_then(|found| found.map(|all| all.map(entry).collect()).transpose());
        listed.map_err(|error| io::Error::new(error.kind(), format!("failed to list `{}`: {error}", path.display())))
    }

    fn resolve(&self, path: &Path) -> io::Result<Option<PathBuf>> {
        present(fs::canonicalize(path))
    }

    fn make_folder(&self, path: &Path) -> io::Result<()> {
        fs::create_dir_all(path)
    }

    fn write(&self, path: &Path, place: WriteAt, bytes: &[u8]) -> io::Result<()> {
        let mut options = OpenOptions::new();
        options.write(true).custom_flags(libc::O_NOFOLLOW);
        match place {
            WriteAt::Whole => options.create(true).truncate(true).open(path)?.write_all(bytes),
            WriteAt::Fresh => match options.create_new(true).open(path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    fs::remove_file(path)?;
                    options.open(path)?.write_all(bytes)
                }
                file => file?.write_all(bytes),
            },
            WriteAt::End => options.create(true).append(true).open(path)?.write_all(bytes),
            WriteAt::Offset(offset) => options.open(path)?.write_all_at(bytes, offset),
        }
    }

    fn sync(&self, path: &Path) -> io::Result<()> {
        where_possible(fs::File::open(path)?.file().sync_data())
            .map_err(|error| io::Error::new(error.kind(), format!("failed to sync `{}`: {error}", path.display())))
    }

    fn rename(&self, from: &Path, to: &Path, how: Rename) -> io::Result<()> {
        let flags = match how {
            Rename::Replace => return fs::rename(from, to),
            Rename::NoReplace => RenameFlags::NOREPLACE,
            Rename::Exchange => RenameFlags::EXCHANGE,
        };
        match renameat_with(CWD, from, CWD, to, flags) {
            // NFS and most of FUSE know neither flag. There a moment passes between look and move.
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => match (how, self.read(to, super::STORED_BYTES)?) {
                (Rename::Exchange, Some(old)) => fs::rename(from, to).and_then(|()| fs::write(from, old.bytes)),
                (Rename::Exchange, None) => Err(ErrorKind::NotFound.into()),
                _ if self.stat(to)?.is_some() => Err(ErrorKind::AlreadyExists.into()),
                _ => fs::rename(from, to),
            },
            renamed => renamed.map_err(|errno| {
                io::Error::new(
                    errno.kind(),
                    format!("failed to move `{}` to `{}`: {errno}", from.display(), to.display()),
                )
            }),
        }
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let removed = fs::remove_file(path).or_else(|error| match self.stat(path)? {
            Some(Meta { kind: FileKind::Folder, .. }) => fs::remove_dir_all(path),
            _ => Err(error),
        });
        present(removed).map(drop)
    }
}

/// The result of a sync. Some network filesystems cannot sync a folder, and on macOS not even a file.
pub fn where_possible(synced: io::Result<()>) -> io::Result<()> {
    let unsupported = [Errno::INVAL, Errno::NOSYS, Errno::NOTSUP, Errno::OPNOTSUPP];
    match synced {
        Err(error) if Errno::from_io_error(&error).is_some_and(|errno| unsupported.contains(&errno)) => Ok(()),
        synced => synced,
    }
}

fn present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use ErrorKind::{InvalidFilename, NotADirectory, NotFound};
    match result {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | InvalidFilename) => Ok(None),
        result => result.map(Some),
    }
}

fn kind(kind: std::fs::FileType) -> FileKind {
    match (kind.is_file(), kind.is_dir()) {
        (true, _) => FileKind::File,
        (_, true) => FileKind::Folder,
        _ => FileKind::Other,
    }
}

fn meta(metadata: &std::fs::Metadata) -> Meta {
    let time = |seconds, nanos: i64| Time::from_timestamp(seconds, nanos as u32).unwrap_or_default();
    Meta {
        kind: kind(metadata.file_type()),
        len: metadata.len(),
        device: metadata.dev(),
        inode: metadata.ino(),
        modified: time(metadata.mtime(), metadata.mtime_nsec()),
        changed: time(metadata.ctime(), metadata.ctime_nsec()),
        born: metadata.created().ok().map(Time::from),
    }
}

pub fn read_if_present(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some),
    }
}

/// Writes a file, and the folders above it, so that readers see the old bytes or the new.
pub fn write_atomically(path: &Path, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    let (folder, name) = made_folder_of(path)?;
    folder.replace(name, bytes)
}

/// The same for a copy of a file of any size, and a power cut cannot undo it.
pub fn copy_durably(from: &Path, to: &Path) -> io::Result<()> {
    let (folder, name) = made_folder_of(to)?;
    folder.fill_durably(name, |draft| fs_err::copy(from, folder.path(draft)).map(drop))
}

fn made_folder_of(path: &Path) -> io::Result<(Folder, &str)> {
    let (folder, name) = path.parent().zip(path.file_name().and_then(OsStr::to_str)).ok_or(ErrorKind::InvalidInput)?;
    let folder = Folder::new(Rc::new(RealDisk::default()), folder.into());
    folder.make_root()?;
    Ok((folder, name))
}
