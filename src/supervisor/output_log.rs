//! The files that a job's output goes to. Both are bounded, and neither can fail a job.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use crate::log::{self, OrLog, RotatingFile};
use crate::text;
use crate::workspace::worktree::Mask;

const RAW_BYTES: usize = 16 * 1024 * 1024;

/// A loop's `output.log`.
pub struct OutputLog {
    file: RotatingFile,
    mask: Mask,
    /// The end of the output so far, if that may be the beginning of a masked value.
    held: String,
    mid_line: bool,
    has_failed: bool,
}

impl OutputLog {
    pub fn new(path: &Path, mask: Mask) -> Self {
        Self { file: RotatingFile::new(path), mask, held: String::new(), mid_line: false, has_failed: false }
    }

    pub fn write(&mut self, text: &str) {
        let text = text::printable(text);
        if self.mask.is_empty() {
            return self.append(&text);
        }
        let mut text = self.mask.apply(&(std::mem::take(&mut self.held) + &text)).into_owned();
        self.held = text.split_off(text.len() - self.mask.undecided(&text));
        self.append(&text);
    }

    fn append(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        let written = self.file.write_all(text.as_bytes());
        // A flood of output must not become a flood of errors.
        if !self.has_failed {
            self.has_failed = written.or_log("write the loop's log").is_none();
        }
        self.mid_line = !text.ends_with('\n');
    }

    /// Writes a line of Ralph's own.
    pub fn line(&mut self, line: &str) {
        self.end_line();
        self.write(&format!("{line}\n"));
    }

    pub fn end_line(&mut self) {
        if self.mid_line || !self.held.is_empty() {
            self.write("\n");
        }
    }
}

/// The start of an agent's own stream, for finding out later what went wrong.
pub struct Raw {
    file: Option<File>,
    room: usize,
}

impl Raw {
    pub fn new(path: Option<&Path>) -> Self {
        Self { file: path.and_then(|path| log::append_to(path).or_log("keep the raw stream")), room: RAW_BYTES }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        let Some(file) = &mut self.file else { return };
        self.room = self.room.saturating_sub(bytes.len());
        if file.write_all(bytes).or_log("keep the raw stream").is_none() || self.room == 0 {
            self.file = None;
        }
    }
}
