//! Sends an ended loop back with a wish: `ralph tell`, and `again` in a report.

use anyhow::Result;
use chrono::Utc;

use super::output::say;
use super::target::{self, Location};
use super::{steer, watch};
use crate::engine::VaultState;
use crate::machine::LoopId;
use crate::text::markdown;
use crate::vault::Tick;

/// What `again` in a report stands for
#[derive(clap::Args)]
pub struct Again {
    id: String,
}

impl Again {
    pub fn run(self, location: &Location) -> Result<()> {
        let vault_state = location.vault_state()?;
        let (vault, id) = (&vault_state.vault, &target::any(&vault_state, &self.id)?.id);
        let answer = match vault.follow_up_text(id)?.as_str() {
            "" => "Nothing is written under the last heading. Say there what to do, and tick it again.".into(),
            wish => match vault_state.follow_up_wish(id, wish, Utc::now()) {
                Ok(note) => {
                    vault.edit_follow_up_text(id, "")?;
                    format!("{} continues this loop:\n\n{}", markdown::inline(&note), markdown::block(wish))
                }
                Err(error) => format!("It failed: {}.", markdown::inline(&format!("{error:#}"))),
            },
        };
        vault.answer_tick(id, Tick::Again, &answer, Utc::now())?;
        Ok(say(answer.lines().next().unwrap_or_default())?)
    }
}

/// `ralph tell`, for a loop that has ended.
pub fn tell(vault_state: &VaultState, id: &LoopId, wish: &str) -> Result<()> {
    if let Some(owner) = watch::other_owner(vault_state) {
        let earlier = vault_state.vault.follow_up_text(id)?;
        vault_state.vault.edit_follow_up_text(id, format!("{earlier}\n\n{wish}").trim())?;
        vault_state.vault.tick(id, Tick::Again)?;
        return Ok(say(format!("Ticked `again` in the report of {id}; {owner} will answer there."))?);
    }
    let note = vault_state.follow_up_wish(id, wish, Utc::now())?;
    say(format!("{id} has ended, so {} continues it.", vault_state.vault.path(&note).display()))?;
    steer::mention_watcher(vault_state, None)
}
