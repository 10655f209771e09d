//! Keeps a live loop's folder in step with its state.

use anyhow::Result;

use super::{Engine, Live};
use crate::format::to_json;
use crate::machine::{GRACE, Loop, RECHECK};
use crate::vault::layout::{CONTROL, live_folder};
use crate::vault::status::StatusFile;
use crate::vault::{LoopFolder, StatusOnDisk, control};

impl<C> Engine<C> {
    /// Brings Ralph's files in the loop's folder up to date, and back if they have been wiped.
    pub(super) fn publish(&mut self, state: &Loop, seen: &LoopFolder, live: &mut Live) -> Result<()> {
        let (vault, folder) = (&self.vault_state.vault, live_folder(&state.id));
        if seen.is_being_written {
            live.timers.recheck_by(self.now + RECHECK);
        }
        let is_damaged = !seen.has_control || !seen.has_state || seen.status == StatusOnDisk::Missing;
        // Whoever is deleting or replacing these files is left to finish.
        live.damaged_since = is_damaged.then(|| live.damaged_since.unwrap_or(self.now).min(self.now));
        let is_time_to_restore =
            live.published.is_none() || live.damaged_since.is_some_and(|since| self.now >= since + GRACE);
        if is_damaged && is_time_to_restore {
            vault.make_folder(&folder)?;
            vault.create(&format!("{folder}/{CONTROL}"), control::render(state))?;
            live.damaged_since = None;
        } else if let Some(since) = live.damaged_since {
            live.timers.due_by(since + GRACE);
            return Ok(());
        }
        let json = to_json(&StatusFile::of(state));
        if seen.status != StatusOnDisk::BeingWritten && (seen.has_swap || !seen.status.is(&json)) {
            let has_displaced_an_edit = vault.write_status(&folder, &json, &seen.status)?;
            if has_displaced_an_edit {
                self.dirty.insert(state.id.clone());
            }
        }
        // The copy is for other machines, and no sync tool follows a burst of quick iterations.
        match live.published.filter(|_| seen.has_state) {
            Some((revision, _)) if revision == state.revision => {}
            Some((_, at)) if state.has_job() && (at..at + GRACE).contains(&self.now) => {
                live.timers.recheck_by(at + GRACE);
            }
            _ => {
                vault.write_loop_state(state)?;
                live.published = Some((state.revision, self.now));
            }
        }
        Ok(())
    }
}
