//! Keeps the agents of different vaults out of one folder. Within a vault, the core sees to that.

use std::fs::{File, TryLockError};
use std::io;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::serve::{self, Message};
use crate::machine::facts::JobQueue;
use crate::process::Signals;

/// No call waits for the first of several locks, so they are tried at this pace.
const TRY_AGAIN: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkdirLock {
    /// There is a file for each slot, named by this and its number.
    pub stem: PathBuf,
    pub slots: NonZeroUsize,
}

impl WorkdirLock {
    /// Waits for a slot. `None` if the job is told to end first.
    pub(super) fn take(&self, signals: &Signals) -> io::Result<Option<File>> {
        let mut slot = self.try_take()?;
        if slot.is_none() {
            serve::tell(&Message::Queued(JobQueue::Workdir));
            while slot.is_none() && !signals.told_to_end() {
                signals.waker.wait(&[], Some(TRY_AGAIN));
                slot = self.try_take()?;
            }
            serve::tell(&Message::Began);
        }
        Ok(slot)
    }

    fn try_take(&self) -> io::Result<Option<File>> {
        self.stem.parent().map(fs_err::create_dir_all).transpose()?;
        for slot in 0..self.slots.get() {
            let file = super::lock::open(&self.stem.with_extension(slot.to_string()))?;
            match file.try_lock() {
                Ok(()) => return Ok(Some(file)),
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        Ok(None)
    }
}
