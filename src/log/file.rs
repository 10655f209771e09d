//! A log file of bounded size, which several processes may write at once.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use fs_err::os::unix::fs::OpenOptionsExt;

const FULL_AT_BYTES: u64 = 4 * 1024 * 1024;

pub struct RotatingFile {
    path: PathBuf,
    file: Option<File>,
}

/// Where a full log goes, in place of the one before it.
pub fn rotated(log: &Path) -> PathBuf {
    log.with_extension("1.log")
}

pub fn append_to(path: &Path) -> io::Result<File> {
    fs_err::OpenOptions::new().append(true).create(true).custom_flags(libc::O_NOFOLLOW).open(path).map(Into::into)
}

impl RotatingFile {
    /// The file is opened with the first write.
    pub fn new(path: &Path) -> Self {
        Self { path: path.into(), file: None }
    }

    fn current(&mut self) -> io::Result<File> {
        let file = self.file.take().map_or_else(|| append_to(&self.path), Ok)?;
        let metadata = file.metadata()?;
        let is_deleted = metadata.nlink() == 0;
        if metadata.len() < FULL_AT_BYTES && !is_deleted {
            return Ok(file);
        }
        // Another writer may have rotated it already.
        if self.path.metadata().is_ok_and(|named| named.ino() == metadata.ino()) {
            // A rename onto an existing file makes ext4 write the whole log to the disk first.
            match fs_err::remove_file(rotated(&self.path)) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => fs_err::rename(&self.path, rotated(&self.path))?,
            }
        }
        append_to(&self.path)
    }
}

impl Write for RotatingFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let file = self.current()?;
        self.file.insert(file).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
