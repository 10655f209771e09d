//! A loop's lock, and the ticket inside it.
//!
//! The watcher writes a ticket for each job, and only the holder of the lock can take it. So a job
//! runs at most once, however late it arrives, and a ticket that is still there proves that it never
//! began. A ticket names the boot, because a power cut can undo its taking.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, SystemTime};

use rustix::fs::{Timespec, Timestamps, UTIME_NOW, futimens};

use crate::log::OrLog;
use crate::machine::Time;
use crate::process::Signals;

/// How often a waiter that has been told to end repeats its demand.
const INSIST: Duration = Duration::from_millis(500);

pub struct Lock(File);

/// Without a boot id nothing is proved, and a job that left no record counts as lost.
pub fn ticket(serial: u32, boot: &str) -> String {
    format!("{serial:>10} {:<40}", boot.trim())
}

pub fn offer(path: &Path, ticket: &str) -> io::Result<()> {
    open(path)?.write_all_at(ticket.as_bytes(), 0)
}

pub fn open(path: &Path) -> io::Result<File> {
    let file = fs_err::OpenOptions::new().read(true).write(true).create(true).truncate(false).open(path);
    file.map(Into::into)
}

impl Lock {
    /// Waits for the lock. If told to end meanwhile, calls `hurry` to end its holder.
    pub fn take(path: &Path, signals: &Signals, mut hurry: impl FnMut()) -> io::Result<Self> {
        let file = open(path)?;
        match file.try_lock() {
            Ok(()) => return Ok(Self(file)),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) => {}
        }
        let (sender, receiver) = mpsc::channel();
        let waker = signals.waker.clone();
        std::thread::spawn(move || {
            sender.send(file.lock().map(|()| Self(file))).or_log("hand over a lock");
            waker.wake();
        });
        loop {
            if let Ok(locked) = receiver.try_recv() {
                return locked;
            }
            if signals.told_to_end() {
                hurry();
            }
            signals.waker.wait(&[], signals.told_to_end().then_some(INSIST));
        }
    }

    pub fn is_held(path: &Path) -> bool {
        open(path).is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
    }

    /// Lets the processes started from now on keep the lock, for as long as any of them lives.
    pub fn hand_down(&self) -> io::Result<()> {
        Ok(rustix::io::fcntl_setfd(&self.0, rustix::io::FdFlags::empty())?)
    }

    /// Says whether the ticket was there.
    pub fn take_ticket(&self, ticket: &str) -> io::Result<bool> {
        let mut found = vec![0; ticket.len()];
        if self.0.read_at(&mut found, 0)? != ticket.len() || found != ticket.as_bytes() {
            return Ok(false);
        }
        self.0.write_all_at(b"-", 0).map(|()| true)
    }

    /// The time by the clock that stamps files, which can lag the real one by some milliseconds.
    pub fn now(&self) -> Time {
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        let touch = || {
            futimens(&self.0, &Timestamps { last_access: now, last_modification: now })?;
            self.0.metadata()?.modified()
        };
        // Recent kernels give an exact time to a file whose stamp has just been read.
        touch().and_then(|_| touch()).unwrap_or_else(|_| SystemTime::now()).into()
    }
}
