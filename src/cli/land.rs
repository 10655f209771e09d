//! `ralph land`

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use chrono::Utc;
use itertools::Itertools;

use super::output::say;
use super::target::{self, Location};
use super::{ExitStatus, steer, watch};
use crate::engine::VaultState;
use crate::engine::landing::{Lander, Site};
use crate::machine::outcome::JobResult;
use crate::machine::{LoopId, Time};
use crate::process::Waker;
use crate::supervisor::{Job, JobEvent, JobId, JobRunner, Pool};
use crate::vault::Tick;
use crate::workspace::worktree;
use crate::workspace::worktree::landing::{GitTarget, Target};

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
        let mut host = Host::new(&vault_state)?;
        let mut lander = Lander::new(&vault_state, &mut host, self.all);
        // A report that cannot be written must not hold up the other loops.
        let mut unanswered = Ok(());
        let (mut have_all_landed, mut has_follow_up) = (true, false);
        for (index, id) in ids.iter().enumerate() {
            let landed = lander.land(id, &ids[index + 1..]);
            let Ok(account) = landed.map_err(|error| unanswered = Err(error)) else { continue };
            have_all_landed &= account.has_landed;
            has_follow_up |= account.has_follow_up;
            say(format!("{id}: {}", account.words))?;
            account.details.lines().try_for_each(|line| say(format!("    {line}")))?;
        }
        if has_follow_up {
            steer::mention_watcher(&vault_state, None)?;
        }
        unanswered.map(|()| ExitStatus::of(have_all_landed))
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

/// Real git, and real supervisors.
struct Host {
    turns: PathBuf,
    pool: Pool,
    waker: Waker,
}

impl Host {
    fn new(vault_state: &VaultState) -> Result<Self> {
        crate::paths::make_state_home()?;
        let turns = vault_state.store.home().join("landings");
        Ok(Self { turns, pool: Pool::default(), waker: Waker::new()? })
    }

    /// No more than one trial runs at a time.
    fn await_result(&mut self) -> JobResult {
        loop {
            for event in self.pool.wait(&self.waker, None) {
                if let JobEvent::Ended { outcome, .. } = event {
                    return outcome.result;
                }
            }
        }
    }
}

impl Site for Host {
    fn target(&mut self, repository: &Path, name: Option<&str>) -> Result<Box<dyn Target>> {
        Ok(Box::new(GitTarget::take(repository, name, &self.turns)?))
    }

    fn run(&mut self, trial: Job) -> Result<JobResult> {
        self.pool.offer(&trial.id)?;
        self.pool.start(trial);
        Ok(self.await_result())
    }

    fn end(&mut self, trial: JobId, worktree: &Path) -> Result<()> {
        let id = trial.loop_id.clone();
        self.pool.recover(trial);
        self.pool.end(&id);
        self.await_result();
        worktree::remove_with_records(worktree)
    }

    fn now(&self) -> Time {
        Utc::now()
    }
}
