//! Keeps how far each schedule has come: on the host, and in the vault for a machine that takes over.

use std::io;

use anyhow::Result;
use chrono::TimeDelta;

use super::{Engine, VaultState};
use crate::format::Stored;
use crate::machine::schedule::Schedules;
use crate::machine::{Loop, Time};
use crate::store::Store;
use crate::supervisor::JobRunner;
use crate::vault::Vault;
use crate::vault::layout::{LOOP_STATE, SCHEDULES, STATE, STATUS, live_folder};

const ON_HOST: &str = "schedules.json";
/// A note that has been away for longer starts afresh.
const REMEMBERED: TimeDelta = TimeDelta::days(60);

impl Stored for Schedules {}

pub(super) fn read(vault: &Vault, store: &Store) -> io::Result<Schedules> {
    let mut schedules: Schedules = store.read_stored_copy(ON_HOST)?.unwrap_or_default();
    schedules.merge(vault.read_stored_copy(SCHEDULES)?.unwrap_or_default());
    Ok(schedules)
}

impl VaultState {
    pub(super) fn save_schedules(&mut self, now: Time) -> io::Result<()> {
        let Self { schedules, vault, store, .. } = self;
        schedules.notes.retain(|path, it| now - it.progress.served < REMEMBERED || vault.exists(path).unwrap_or(true));
        store.write_stored(ON_HOST, schedules)?;
        vault.make_folder(STATE)?;
        vault.write_stored(SCHEDULES, schedules)?;
        self.has_unsaved_schedules = false;
        Ok(())
    }

    /// Has to succeed before a firing is filed or forgotten. `skip` is why it was skipped.
    pub(super) fn remember_firing(&mut self, state: &Loop, skip: Option<&str>, now: Time) -> io::Result<()> {
        if state.task.firing.is_none() {
            return Ok(());
        }
        self.schedules.remember(state, skip);
        self.save_schedules(now)
    }
}

impl<C: JobRunner> Engine<C> {
    /// Forgets a firing whose `when` has failed.
    pub(super) fn skip(&mut self, state: &Loop, reason: &str) -> Result<()> {
        self.vault_state.remember_firing(state, Some(reason), self.now)?;
        let (vault, folder) = (&self.vault_state.vault, live_folder(&state.id));
        // It has a folder only if it had to wait or ask, and a person may have written there.
        if vault.exists(&folder)? {
            vault.remove(&folder.join(LOOP_STATE))?;
            vault.remove(&folder.join(STATUS))?;
            vault.archive(&state.id)?;
        }
        self.forget(state)
    }
}
