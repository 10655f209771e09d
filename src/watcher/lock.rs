//! One watcher for a vault. A held lock means alive, and the kernel says who holds it.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::process::{Flock, FlockType, Pid, fcntl_getlk};
use serde::{Deserialize, Serialize};

use crate::format::{Stored, Versioned, to_json};
use crate::log::OrLog;
use crate::paths::Paths;
use crate::store::Store;

const SETUP: &str = "watcher.json";

pub struct WatcherLock {
    /// The vault's folder itself, in case another watcher keeps its state elsewhere. It is
    /// released first, so that whoever waits for the file finds it free.
    vault_folder: File,
    file: fs_err::File,
}

#[derive(Clone, Copy)]
pub struct Presence {
    pub pid: Pid,
    /// It will take no more work.
    pub is_leaving: bool,
}

fn path(store: &Store) -> PathBuf {
    store.path("watcher.lock")
}

/// The watcher that runs on this machine. A watcher must not ask: closing the file drops its lock.
pub fn presence(store: &Store) -> Option<Presence> {
    holder(&File::open(path(store)).ok()?)
}

/// What a watcher runs with, so that commands typed in another shell see what it sees.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pid: u32,
    pub config: PathBuf,
    pub search_path: Option<String>,
}

impl Stored for Setup {}

impl Setup {
    pub fn publish(store: &Store, paths: &Paths) {
        let setup =
            Self { pid: std::process::id(), config: paths.config.clone(), search_path: std::env::var("PATH").ok() };
        store.replace(SETUP, to_json(&Versioned::new(setup))).or_log("say what the watcher runs with");
    }

    /// That of the watcher that runs now.
    pub fn of_watcher(store: &Store) -> Option<Self> {
        let watcher = presence(store)?;
        let setup: Self = store.read_stored(SETUP).or_log("read what the watcher runs with")??;
        (setup.pid.cast_signed() == watcher.pid.as_raw_pid()).then_some(setup)
    }
}

fn holder(file: &File) -> Option<Presence> {
    let lock = fcntl_getlk(file, &Flock::from(FlockType::WriteLock)).ok()??;
    Some(Presence { pid: lock.pid?, is_leaving: file.metadata().ok()?.len() > 0 })
}

/// A watcher that was killed while starting a supervisor leaves the lock with that child for a moment.
fn lock_folder(folder: File) -> Option<File> {
    // Where folders cannot be locked at all, as on NFS, the host's lock has to do.
    if !matches!(folder.try_lock(), Err(TryLockError::WouldBlock)) {
        return Some(folder);
    }
    let (locked, heard) = std::sync::mpsc::channel();
    std::thread::spawn(move || folder.lock().map(|()| locked.send(folder)));
    heard.recv_timeout(std::time::Duration::from_secs(2)).ok()
}

impl WatcherLock {
    pub fn take(store: &Store, vault: &Path, succeed: bool) -> Result<Self> {
        store.make_root()?;
        let file = fs_err::OpenOptions::new().append(true).create(true).open(path(store))?;
        let waits = succeed && holder(file.file()).is_some_and(|other| other.is_leaving);
        let how = if waits { FlockOperation::LockExclusive } else { FlockOperation::NonBlockingLockExclusive };
        let folder = fs_err::File::open(vault)?.into();
        let Some(folder) = fcntl_lock(file.file(), how).ok().and_then(|()| lock_folder(folder)) else {
            let pid =
                holder(file.file()).map(|other| format!(" (pid {})", other.pid.as_raw_nonzero())).unwrap_or_default();
            bail!(
                "a watcher already runs on {}{pid}; `ralph status` shows its work, and `ralph shutdown` ends it",
                vault.display()
            );
        };
        file.set_len(0)?;
        Ok(Self { vault_folder: folder, file })
    }

    pub fn announce_leaving(&mut self) {
        self.file.write_all(b"leaving\n").or_log("say that the watcher is leaving");
    }

    /// Where the vault's folder is now, whatever it has been renamed to.
    pub fn vault_path(&self) -> Option<PathBuf> {
        crate::platform::path_of(&self.vault_folder).or_log("find the vault's folder")
    }
}
