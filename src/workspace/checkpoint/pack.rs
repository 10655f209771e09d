//! A store's file. It only grows, by frames that are there whole or not at all.
//!
//! ```text
//! file    MAGIC, how much of the file is known to be synced, frames
//! frame   the length of its contents, that of its events, a checksum; the contents; the events
//! ```
//!
//! The events begin with the id and length of each content. Numbers in heads are 8 bytes, little-endian.

use std::collections::HashMap;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use fs_err::os::unix::fs::{FileExt, OpenOptionsExt};
use fs_err::{File, OpenOptions};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::entry::Id;

const MAGIC: &[u8; 24] = b"ralph checkpoints, v.1\n\0";
const FILE_HEAD: u64 = 32;
const FRAME_HEAD: usize = 24;
const CHUNK: usize = 128 * 1024;

pub struct Pack {
    file: File,
    /// Where each content starts, and its length.
    contents: HashMap<Id, (u64, u64)>,
    /// The end of the last whole frame; 0 until the file has been read.
    end: u64,
    /// The frame in the making: its contents, how much of it is written, and the rest.
    added: Vec<(Id, u64)>,
    written: u64,
    buffer: Vec<u8>,
    bytes_added: u64,
}

struct Frame {
    contents: Vec<(Id, u64)>,
    events: Vec<u8>,
    end: u64,
}

impl Pack {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)?;
        Ok(Self {
            file,
            contents: HashMap::new(),
            end: 0,
            added: Vec::new(),
            written: 0,
            buffer: Vec::new(),
            bytes_added: 0,
        })
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// Waits for the lock. Says whether what was read still holds: pruning gives the name to another file, and a
    /// file that has been cut short must not be written past its end.
    pub fn lock(&self) -> io::Result<bool> {
        self.file.file().lock()?;
        let file = self.file.metadata()?;
        Ok(file.len() >= self.end && self.path().metadata().is_ok_and(|named| named.ino() == file.ino()))
    }

    pub fn unlock(&self) -> io::Result<()> {
        self.file.file().unlock()
    }

    /// Gives the place and the events of each frame that others have added, and cuts off a torn one.
    pub fn catch_up(&mut self, mut take: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
        let len = self.file.metadata()?.len();
        // Only a power cut can spoil the contents of a frame whose head is whole, and no process outlives one.
        let synced = if self.end == 0 { Some(self.read_head(len)?) } else { None };
        while let Some(frame) = self.frame(self.end, len)? {
            let mut at = self.end + FRAME_HEAD as u64;
            let places = frame.contents.iter().map(|&(id, len)| {
                at += len;
                (id, (at - len, len))
            });
            let places: Vec<_> = places.collect();
            if synced.is_some_and(|synced| frame.end > synced) && !self.are_whole(&places)? {
                break;
            }
            self.contents.extend(places);
            take(self.end, &frame.events)?;
            self.end = frame.end;
        }
        ensure!(Some(self.end) >= synced, "{} is damaged; move it away to record afresh", self.path().display());
        if len > self.end {
            self.file.set_len(self.end)?;
        }
        Ok(())
    }

    pub fn events_at(&self, at: u64) -> Result<Vec<u8>> {
        Ok(self.frame(at, self.end)?.with_context(|| format!("{} is damaged", self.path().display()))?.events)
    }

    pub fn len_of(&self, id: Id) -> Option<u64> {
        self.contents.get(&id).map(|&(_, len)| len)
    }

    /// Fails at the end if the bytes are not those that were stored.
    pub fn copy(&self, id: Id, to: &mut dyn Write) -> io::Result<()> {
        let place = *self.contents.get(&id).ok_or(ErrorKind::NotFound)?;
        if self.copy_place(place, to)? != id {
            return Err(io::Error::new(ErrorKind::InvalidData, format!("{} is damaged", self.path().display())));
        }
        Ok(())
    }

    /// Adds a content to the next frame, unless the pack has it. Says whether it was new.
    pub fn add(&mut self, mut from: impl Read) -> io::Result<(Id, bool)> {
        let (start, mut hasher) = (self.begin_frame(), blake3::Hasher::new());
        loop {
            let old = self.buffer.len();
            let count = from.by_ref().take(CHUNK as u64).read_to_end(&mut self.buffer)?;
            hasher.update(&self.buffer[old..]);
            if self.buffer.len() >= CHUNK {
                self.flush()?;
            }
            if count < CHUNK {
                break;
            }
        }
        let (id, len) = (Id::from(hasher.finalize()), hasher.count());
        if self.contents.contains_key(&id) {
            self.buffer.truncate(start.saturating_sub(self.written) as usize);
            self.written = self.written.min(start);
            return Ok((id, false));
        }
        self.contents.insert(id, (self.end + start, len));
        self.added.push((id, len));
        Ok((id, true))
    }

    /// Where the next frame will be.
    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn commit(&mut self, events: &[u8]) -> Result<()> {
        let contents_len = self.begin_frame() - FRAME_HEAD as u64;
        let start = self.buffer.len();
        postcard::to_io(&std::mem::take(&mut self.added), &mut self.buffer)?;
        self.buffer.extend(events);
        let tail = &self.buffer[start..];
        let head = [contents_len, tail.len() as u64, xxh3_64_with_seed(tail, contents_len)].map(u64::to_le_bytes);
        if self.written == 0 {
            self.buffer[..FRAME_HEAD].copy_from_slice(head.as_flattened());
            self.flush()?;
        } else {
            self.flush()?;
            // A large content that the pack turned out to have may have left bytes past the end.
            self.file.set_len(self.end + self.written)?;
            self.file.write_all_at(head.as_flattened(), self.end)?;
        }
        self.bytes_added += self.written;
        self.end += std::mem::take(&mut self.written);
        self.buffer = Vec::new();
        Ok(())
    }

    /// How much this process has added since the last call.
    pub fn take_bytes_added(&mut self) -> u64 {
        std::mem::take(&mut self.bytes_added)
    }

    /// Gives back the room of a frame that will not be committed.
    pub fn abandon(&self) -> io::Result<()> {
        if self.buffer.is_empty() && self.written == 0 { Ok(()) } else { self.file.set_len(self.end) }
    }

    /// Makes all frames so far survive a power cut. It needs no lock.
    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()?;
        self.file.write_all_at(&self.end.to_le_bytes(), MAGIC.len() as u64)
    }

    pub fn free_bytes(&self) -> io::Result<u64> {
        let disk = rustix::fs::fstatvfs(self.file.file())?;
        Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    /// Returns how much is synced.
    fn read_head(&mut self, len: u64) -> Result<u64> {
        let mut head = [0; FILE_HEAD as usize];
        if len >= FILE_HEAD {
            self.file.read_exact_at(&mut head, 0)?;
        }
        if head == [0; FILE_HEAD as usize] {
            head[..MAGIC.len()].copy_from_slice(MAGIC);
            self.file.write_all_at(&head, 0)?;
            super::store::sync_folder(self.path().parent().context("a pack lies in a folder")?)?;
        }
        ensure!(head.starts_with(MAGIC), "{} is of a later format; upgrade Ralph to use it", self.path().display());
        self.end = FILE_HEAD;
        Ok(u64::from_le_bytes(head[MAGIC.len()..].try_into()?))
    }

    /// `None` if no whole frame starts there.
    fn frame(&self, at: u64, file_len: u64) -> Result<Option<Frame>> {
        let (mut head, start) = ([[0; 8]; 3], at + FRAME_HEAD as u64);
        if start > file_len {
            return Ok(None);
        }
        self.file.read_exact_at(head.as_flattened_mut(), at)?;
        let [contents_len, tail_len, checksum] = head.map(u64::from_le_bytes);
        let end = start.saturating_add(contents_len).saturating_add(tail_len);
        if end > file_len {
            return Ok(None);
        }
        let mut tail = vec![0; tail_len as usize];
        self.file.read_exact_at(&mut tail, start + contents_len)?;
        if xxh3_64_with_seed(&tail, contents_len) != checksum {
            return Ok(None);
        }
        let (contents, events) = postcard::take_from_bytes(&tail)?;
        tail.drain(..tail.len() - events.len());
        Ok(Some(Frame { contents, events: tail, end }))
    }

    fn are_whole(&self, places: &[(Id, (u64, u64))]) -> io::Result<bool> {
        for &(id, place) in places {
            if self.copy_place(place, &mut io::sink())? != id {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn copy_place(&self, (start, len): (u64, u64), to: &mut dyn Write) -> io::Result<Id> {
        let (mut hasher, mut buffer) = (blake3::Hasher::new(), vec![0; CHUNK.min(len as usize)]);
        while hasher.count() < len {
            let chunk = &mut buffer[..CHUNK.min((len - hasher.count()) as usize)];
            self.file.read_exact_at(chunk, start + hasher.count())?;
            hasher.update(chunk);
            to.write_all(chunk)?;
        }
        Ok(hasher.finalize().into())
    }

    /// Returns the frame's length so far.
    fn begin_frame(&mut self) -> u64 {
        if self.written == 0 && self.buffer.is_empty() {
            self.buffer.resize(FRAME_HEAD, 0);
        }
        self.written + self.buffer.len() as u64
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.write_all_at(&self.buffer, self.end + self.written)?;
        self.written += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }
}
