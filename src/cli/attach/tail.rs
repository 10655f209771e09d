//! Follows a log through rotation and moves, with a time before each line.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::cli::output::{self, DIM, clock, paint};
use crate::text;

pub struct Tail {
    file: Option<File>,
    decoder: encoding_rs::Decoder,
    mid_line: bool,
}

impl Default for Tail {
    fn default() -> Self {
        Self { file: None, decoder: encoding_rs::UTF_8.new_decoder(), mid_line: false }
    }
}

impl Tail {
    pub fn from_end(path: &Path, is_expected: bool) -> io::Result<Self> {
        let mut file = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound && !is_expected => {
                return Ok(Self::default());
            }
            file => file?,
        };
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it is not a file"));
        }
        file.seek(SeekFrom::End(0))?;
        Ok(Self { file: Some(file), ..Self::default() })
    }

    /// Prints what has been added. `path` is where the log is now.
    pub fn print_new(&mut self, path: &Path) -> io::Result<()> {
        self.drain()?;
        let Ok(mut current) = File::open(path) else { return Ok(()) };
        let old = self.file.as_ref().map(File::metadata).transpose()?;
        if old.as_ref().map(MetadataExt::ino) != Some(current.metadata()?.ino()) {
            // Between the first look and the rotation, more may have been written.
            self.drain()?;
            // A sync tool replaces the file with a longer one. After a rotation the old one lives on.
            if let Some(old) =
                old.filter(|old| old.nlink() == 0 && current.metadata().is_ok_and(|new| new.len() >= old.len()))
            {
                current.seek(SeekFrom::Start(old.len()))?;
            }
            self.file = Some(current);
            self.drain()?;
        }
        Ok(())
    }

    /// What to print before a line of one's own.
    pub fn end_line(&mut self) -> &'static str {
        if std::mem::take(&mut self.mid_line) { "\n" } else { "" }
    }

    fn drain(&mut self) -> io::Result<()> {
        let mut buffer = [0; 64 * 1024];
        while let Some(count @ 1..) = self.file.as_mut().map(|file| file.read(&mut buffer)).transpose()? {
            let mut text = String::with_capacity(self.decoder.max_utf8_buffer_length(count).unwrap_or_default());
            let _all_read = self.decoder.decode_to_string(&buffer[..count], &mut text, false);
            let (stamp, mut stamped) = (paint(DIM, &clock().to_string()) + " ", String::new());
            for line in text::printable(&text).split_inclusive('\n') {
                stamped.extend([if self.mid_line { "" } else { &stamp }, line]);
                self.mid_line = !line.ends_with('\n');
            }
            output::styled(&stamped)?;
        }
        Ok(())
    }
}
