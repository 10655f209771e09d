//! `ralph land`

mod lander;

use anyhow::{Result, ensure};
use chrono::Utc;
use itertools::Itertools;

use super::output::say;
use super::target::{self, Location};
use super::{ExitStatus, steer, watch};
use crate::engine::VaultState;
use crate::machine::LoopId;
use crate::text::{self, markdown};
use crate::vault::Tick;
use lander::{Account, Lander};

/// `--all` looks this far back.
const HISTORY_SEARCHED: usize = 1000;

/// Merge ended loops' work into the branch that each began on, if its check passes there
#[derive(clap::Args)]
#[command(after_help = "\
A conflict or a failing check goes to a follow-up loop. Nothing is pushed.
It exits 0 if all have landed, and else 3.

Examples:
  ralph land fix-login
  ralph land --all")]
#[command(group = clap::ArgGroup::new("which").args(["ids", "all"]).required(true))]
pub struct Land {
    /// A loop's id, the start of it, or its task's name
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Every success that has a check and no doubt, oldest first
    #[arg(long)]
    all: bool,
}

impl Land {
    pub fn run(self, location: &Location) -> Result<ExitStatus> {
        let vault_state = location.vault_state()?;
        let ids = if self.all { safe_to_land(&vault_state)? } else { self.named(&vault_state)? };
        if ids.is_empty() {
            say("No success with a check and no doubt waits to land.")?;
        }
        if let Some(owner) = watch::other_owner(&vault_state) {
            for id in &ids {
                vault_state.vault.tick(id, Tick::Land)?;
                say(format!("Ticked `land` in the report of {id}; {owner} will answer there."))?;
            }
            return Ok(ExitStatus::Done);
        }
        let (mut lander, mut accounts) = (Lander::new(&vault_state, self.all)?, Vec::new());
        for id in &ids {
            let account = lander.land(id).unwrap_or_else(|error| Account::failure(&error));
            vault_state.vault.answer_tick(id, Tick::Land, &account.markdown(), Utc::now())?;
            accounts.push((account.has_landed, account.has_follow_up));
            say(format!("{id}: {}", account.words))?;
            account.details.lines().try_for_each(|line| say(format!("    {line}")))?;
        }
        if accounts.iter().any(|&(_, has_follow_up)| has_follow_up) {
            steer::mention_watcher(&vault_state, None)?;
        }
        Ok(ExitStatus::of(accounts.iter().all(|&(has_landed, _)| has_landed)))
    }

    fn named(&self, vault_state: &VaultState) -> Result<Vec<LoopId>> {
        let ended = |typed: &String| {
            let id = target::any(vault_state, typed)?.id;
            ensure!(vault_state.vault.ended_status(&id)?.is_some(), "{id} has not ended, so there is nothing to land");
            Ok(id)
        };
        self.ids.iter().map(ended).process_results(|ids| ids.unique().collect())
    }
}

/// A task ends after those that it waited for, so this order respects `after`.
fn safe_to_land(vault_state: &VaultState) -> Result<Vec<LoopId>> {
    let ended = vault_state.store.history(&vault_state.vault, HISTORY_SEARCHED)?;
    Ok(ended.into_iter().rev().filter(|it| it.awaits_landing() && it.is_beyond_doubt()).map(|it| it.id).collect())
}

impl Account {
    fn markdown(&self) -> String {
        let words = markdown::inline(&text::one_line(&self.words.replace('`', ""), 1000));
        if self.details.is_empty() { words } else { format!("{words}\n\n{}", markdown::block(&self.details)) }
    }
}
