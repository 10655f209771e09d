//! Spares a checkpoint the look at every note in a large `Done/`.
//!
//! The kernel queues an event before the call that caused it returns. So the queue is simply read
//! at each checkpoint: there is no thread, and no event can be under way. Where there is no such
//! queue, or it has overflowed, every file is looked at.

use std::collections::{BTreeSet, HashMap};
use std::os::fd::OwnedFd;
use std::path::Path;

use bstr::{BString, ByteSlice};

use crate::log::OrLog;

/// Watches are few, and shared with all of the user's programs.
const MOST_WATCHES: usize = 1024;

#[derive(Default)]
pub struct Watch {
    queue: Option<OwnedFd>,
    is_unavailable: bool,
    paths: HashMap<i32, BString>,
    folders: HashMap<BString, Watched>,
}

struct Watched {
    inode: u64,
    /// The names with events since the last checkpoint; `None` until one has looked at them all.
    touched: Option<BTreeSet<BString>>,
}

impl Watch {
    /// The only names in the folder that can have changed, if that is known.
    pub fn touched(&self, folder: &[u8], inode: u64) -> Option<&BTreeSet<BString>> {
        self.folders.get(folder.as_bstr()).filter(|watched| watched.inode == inode)?.touched.as_ref()
    }

    /// Call it before the folder is looked at.
    pub fn add(&mut self, folder: &BString, absolute: &Path, inode: u64) {
        let is_watched = self.folders.get(folder).is_some_and(|watched| watched.inode == inode);
        if is_watched || self.is_unavailable || self.paths.len() >= MOST_WATCHES {
            return;
        }
        match system::add(&mut self.queue, absolute).or_log("watch a folder of notes").flatten() {
            Some(watch) => {
                // A folder that was renamed keeps its watch.
                if let Some(old) = self.paths.insert(watch, folder.clone()) {
                    self.folders.remove(&old);
                }
                self.folders.insert(folder.clone(), Watched { inode, touched: None });
            }
            None => self.is_unavailable = true,
        }
    }

    pub fn read_events(&mut self) {
        let Some(queue) = &self.queue else { return };
        let read = system::read(queue, |watch, name| {
            let watched = self.paths.get(&watch).and_then(|folder| self.folders.get_mut(folder));
            if let Some(touched) = watched.and_then(|watched| watched.touched.as_mut()) {
                touched.insert(name.into());
            }
        });
        if read.or_log("read the notes' events") != Some(true) {
            *self = Self::default();
        }
    }

    /// Call it when the index has all that happened in the folder before `read_events`.
    pub fn settle(&mut self, folder: &[u8]) {
        if let Some(watched) = self.folders.get_mut(folder.as_bstr()) {
            watched.touched = Some(BTreeSet::new());
        }
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::mem::MaybeUninit;

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags as On};
    use rustix::io::{Errno, Result};

    use super::{OwnedFd, Path};

    pub fn add(queue: &mut Option<OwnedFd>, folder: &Path) -> Result<Option<i32>> {
        if crate::platform::silent_filesystem(folder).is_some() {
            return Ok(None);
        }
        let queue = match queue {
            Some(queue) => queue,
            None => queue.insert(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?),
        };
        let changes = On::MODIFY | On::CLOSE_WRITE | On::ATTRIB | On::CREATE | On::DELETE | On::MOVE | On::MOVE_SELF;
        inotify::add_watch(queue, folder, changes | On::DONT_FOLLOW | On::ONLYDIR).map(Some)
    }

    /// Says whether the events tell all.
    pub fn read(queue: &OwnedFd, mut touch: impl FnMut(i32, &[u8])) -> Result<bool> {
        let mut buffer = [MaybeUninit::uninit(); 8192];
        let mut events = inotify::Reader::new(queue, &mut buffer);
        let lost = ReadFlags::QUEUE_OVERFLOW | ReadFlags::IGNORED | ReadFlags::MOVE_SELF;
        loop {
            match events.next() {
                Ok(event) if event.events().intersects(lost) => return Ok(false),
                Ok(event) => event.file_name().into_iter().for_each(|name| touch(event.wd(), name.to_bytes())),
                Err(Errno::AGAIN) => return Ok(true),
                Err(errno) => return Err(errno),
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use rustix::io::Result;

    use super::{OwnedFd, Path};

    pub fn add(_: &mut Option<OwnedFd>, _: &Path) -> Result<Option<i32>> {
        Ok(None)
    }

    pub fn read(_: &OwnedFd, _: impl FnMut(i32, &[u8])) -> Result<bool> {
        Ok(false)
    }
}
