//! The files that a job's output goes to. Both are bounded, and neither can fail a job.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::text;

const LOG_BYTES: u64 = 4 * 1024 * 1024;
const RAW_BYTES: usize = 16 * 1024 * 1024;

/// Where the older half of a full log goes.
pub fn rotated(log: &Path) -> PathBuf {
    log.with_extension("1.log")
}

/// The readable log.
pub struct Log<'a> {
    path: &'a Path,
    file: Option<File>,
    mid_line: bool,
}

impl<'a> Log<'a> {
    pub fn new(path: &'a Path) -> Self {
        Self { path, file: None, mid_line: false }
    }

    pub fn write(&mut self, text: &str) {
        let text = text::printable(text);
        if text.is_empty() {
            return;
        }
        if let Some(mut file) = self.open() {
            _ = file.write_all(text.as_bytes());
        }
        self.mid_line = !text.ends_with('\n');
    }

    /// Writes a line of Ralph's own.
    pub fn line(&mut self, line: &str) {
        self.end_line();
        self.write(&format!("{line}\n"));
    }

    pub fn end_line(&mut self) {
        if self.mid_line {
            self.write("\n");
        }
    }

    fn open(&mut self) -> Option<&File> {
        let open = || append_to(self.path);
        let metadata = self.file.take().or_else(open).and_then(|file| Some((file.metadata().ok()?, file)));
        self.file = match metadata? {
            (metadata, _) if metadata.nlink() == 0 => open(),
            (metadata, _) if metadata.len() >= LOG_BYTES => {
                // A rename onto an existing file makes ext4 write the whole log to the disk first.
                _ = fs::remove_file(rotated(self.path));
                fs::rename(self.path, rotated(self.path)).ok().and_then(|()| open())
            }
            (_, file) => Some(file),
        };
        self.file.as_ref()
    }
}

/// The start of an agent's own stream, for finding out later what went wrong.
pub struct Raw(Option<(File, usize)>);

impl Raw {
    pub fn new(path: Option<&Path>) -> Self {
        Self(path.and_then(append_to).map(|file| (file, RAW_BYTES)))
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.0.take_if(|(file, room)| {
            *room = room.saturating_sub(bytes.len());
            file.write_all(bytes).is_err() || *room == 0
        });
    }
}

fn append_to(path: &Path) -> Option<File> {
    File::options().append(true).create(true).custom_flags(libc::O_NOFOLLOW).open(path).ok()
}
