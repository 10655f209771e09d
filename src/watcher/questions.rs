//! Commands ask the watcher what it knows of the notes, which is quicker than reading thousands.
//!
//! A question is an empty file on the host, in a folder that is watched together with the vault. Events
//! keep their order, so the watcher has heard of every earlier change when it writes the answer into that file.

use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use chrono::Utc;

use super::{Events, presence};
use crate::engine::VaultState;
use crate::log::OrLog;
use crate::store::Store;

/// A fresh look at fewer notes takes no time.
const WORTH_TELLING: usize = 500;
/// The watcher may be suspended, or stuck on its disk.
const PATIENCE: Duration = Duration::from_secs(1);
const LOOK_EVERY: Duration = Duration::from_micros(250);

/// Each release has its own, since an answer's form may change.
fn folder(store: &Store) -> PathBuf {
    store.path(concat!("questions-", env!("CARGO_PKG_VERSION")))
}

/// Brings the notes into a state that no engine keeps up to date.
pub fn read_notes(vault_state: &mut VaultState) {
    let answer = ask(&vault_state.store).or_log("ask the watcher").flatten();
    let known = answer.and_then(|bytes| postcard::from_bytes(&bytes).or_log("read the watcher's answer")?);
    if !known.is_some_and(|known| vault_state.adopt_notes(known)) {
        vault_state.read_notes(Utc::now());
    }
}

fn ask(store: &Store) -> Result<Option<Vec<u8>>> {
    if presence(store).is_none() || !folder(store).is_dir() {
        return Ok(None);
    }
    let (mut question, began) = (tempfile::NamedTempFile::new_in(folder(store))?, Instant::now());
    let mut bytes = Vec::new();
    // The answer begins with its length.
    while bytes.split_first_chunk().is_none_or(|(length, rest)| rest.len() < usize::from_ne_bytes(*length)) {
        ensure!(began.elapsed() < PATIENCE, "it does not answer");
        std::thread::sleep(LOOK_EVERY);
        question.read_to_end(&mut bytes)?;
    }
    Ok(Some(bytes.split_off(size_of::<usize>())))
}

/// Invites questions, if these events keep their order.
pub(super) fn listen(store: &Store, events: &mut Events) -> Result<()> {
    let folder = folder(store);
    if folder.is_dir() {
        fs_err::remove_dir_all(&folder)?;
    }
    if events.are_in_order() {
        fs_err::create_dir(&folder)?;
        events.add_outside(folder);
    }
    Ok(())
}

pub(super) fn answer(question: &Path, vault_state: &VaultState, events: &Events) -> Result<()> {
    let mut file = match fs_err::OpenOptions::new().write(true).open(question) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::IsADirectory) => return Ok(()),
        file => file?,
    };
    // Closing it is an event too.
    fs_err::remove_file(question)?;
    let known = vault_state.known_notes(WORTH_TELLING).filter(|_| events.are_in_order());
    let bytes = postcard::to_stdvec(&known)?;
    Ok(file.write_all(&bytes.len().to_ne_bytes()).and_then(|()| file.write_all(&bytes))?)
}
