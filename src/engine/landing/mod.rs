//! Lands loops, one after another. [`crate::machine::landing`] says what comes next, and this does it.

mod ending;
mod trials;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::VaultState;
use crate::log::OrLog;
use crate::machine::filing::LoopResult;
use crate::machine::landing::{Candidate, Ending, Landing, Merge, Next, Trial};
use crate::machine::outcome::{Branch, JobResult};
use crate::machine::slot::Place;
use crate::machine::{LoopId, Time};
use crate::supervisor::{Job, JobId};
use crate::text;
use crate::vault::Tick;
use crate::workspace::worktree::landing::Target;
pub use ending::Account;
use trials::Trials;

/// All that landing needs of the world, beside the vault's disk.
pub trait Site {
    /// Waits until no other landing is under way there. With no name, it is the branch that the checkout has out.
    fn target(&mut self, repository: &Path, name: Option<&str>) -> Result<Box<dyn Target>>;
    fn start(&mut self, trial: Job) -> Result<()>;
    fn await_result(&mut self, trial: &LoopId) -> JobResult;
    /// Ends a trial, also one of a landing that was killed, and deletes its worktree.
    fn end(&mut self, trial: JobId, worktree: &Path) -> Result<()>;
    fn now(&self) -> Time;
}

pub struct Lander<'a> {
    vault_state: &'a VaultState,
    site: &'a mut dyn Site,
    /// Kept from one loop to the next, as long as they have the same target.
    turn: Option<Turn>,
    /// The loops that did not land, with their commits, if those that build on them are to be passed over.
    left_behind: Option<Vec<(LoopId, String)>>,
}

struct Turn {
    destination: Destination,
    target: Box<dyn Target>,
    trials: Trials,
}

/// A repository, and the branch that a loop began on.
type Destination = (PathBuf, Option<String>);

/// An ended loop that had a worktree.
struct Arrival {
    ended: LoopResult,
    title: String,
    branch: Branch,
    destination: Destination,
    has_landed: bool,
}

impl<'a> Lander<'a> {
    pub fn new(vault_state: &'a VaultState, site: &'a mut dyn Site, skips_followers: bool) -> Self {
        Self { vault_state, site, turn: None, left_behind: skips_followers.then(Vec::new) }
    }

    /// Lands a loop, and answers in its report. The checks of the `upcoming` ones may begin meanwhile.
    pub fn land(&mut self, id: &LoopId, upcoming: &[LoopId]) -> Result<Account> {
        let account = self.attempt(id, upcoming).unwrap_or_else(|error| Account::failure(&error));
        self.vault_state.vault.answer_tick(id, Tick::Land, &account.markdown(), self.site.now())?;
        Ok(account)
    }

    fn attempt(&mut self, id: &LoopId, upcoming: &[LoopId]) -> Result<Account> {
        let arrival = Arrival::of(self.vault_state, id)?;
        if arrival.has_no_change() {
            return Ok(Account::landed("It changed nothing, so there is nothing to land.".into()));
        }
        let mut turn = self.take_turn(&arrival.destination)?;
        let account = self.attempt_in(&mut turn, &arrival, upcoming);
        self.turn = Some(turn);
        account
    }

    fn attempt_in(&mut self, turn: &mut Turn, arrival: &Arrival, upcoming: &[LoopId]) -> Result<Account> {
        let work = match turn.target.work(&arrival.branch) {
            // Format 1 did not record the commit, and the branch went when it landed.
            Err(_) if arrival.has_landed => return Ok(Account::already_on(&*turn.target)),
            work => work?,
        };
        for (other, commit) in self.left_behind.iter().flatten() {
            // The commit of a loop in another repository is unknown here.
            if turn.target.builds_on(&work, commit).unwrap_or(false) {
                return Ok(Account::not_landed(format!("it builds on {other}, which has not landed."), ""));
            }
        }
        let ending = self.take_steps(turn, arrival, &work, upcoming);
        if let Some(left_behind) = &mut self.left_behind
            && !matches!(ending, Ok(Ending::Landed { .. } | Ending::AlreadyLanded))
        {
            left_behind.push((arrival.ended.id.clone(), work.clone()));
        }
        self.conclude(&*turn.target, arrival, &work, ending?)
    }

    fn take_steps(&mut self, turn: &mut Turn, arrival: &Arrival, work: &str, upcoming: &[LoopId]) -> Result<Ending> {
        let (mut landing, mut next) = (Landing::default(), Next::Merge);
        loop {
            next = match next {
                Next::Merge => {
                    let tip = turn.target.tip()?;
                    match turn.trials.first().filter(|(id, it)| **id == arrival.ended.id && it.onto == tip) {
                        Some((_, foreseen)) => landing.after_merge(Merge::Clean(foreseen.clone())),
                        None => {
                            turn.trials.end_all(self.vault_state, self.site)?;
                            landing.after_merge(turn.target.merge(&tip, work, &arrival.title, &arrival.branch.name)?)
                        }
                    }
                }
                Next::Try { candidate, must_be_alone } => {
                    if must_be_alone {
                        turn.trials.end_all(self.vault_state, self.site)?;
                    }
                    let trial = self.try_out(turn, arrival, &candidate, if must_be_alone { &[] } else { upcoming })?;
                    landing.after_trial(candidate, trial)
                }
                Next::Move { candidate, is_checked } => {
                    landing.after_move(turn.target.move_to(&candidate)?, is_checked)
                }
                Next::End(ending) => return Ok(ending),
            };
        }
    }

    fn try_out(&mut self, turn: &mut Turn, own: &Arrival, candidate: &Candidate, upcoming: &[LoopId]) -> Result<Trial> {
        if turn.trials.first().is_none() && !self.begin_trial(turn, own, candidate)? {
            return Ok(Trial::Needless);
        }
        // What is wrong with a later loop is told when its turn comes.
        self.look_ahead(turn, upcoming).or_log("begin the check of a later landing");
        turn.trials.await_first(self.vault_state, self.site)
    }

    /// Begins the trials of the next loops, each merged as if all before it had landed.
    fn look_ahead(&mut self, turn: &mut Turn, upcoming: &[LoopId]) -> Result<()> {
        for id in upcoming.iter().take(self.vault_state.config.parallel.get() - 1).skip(turn.trials.count() - 1) {
            // A commit gets another name when it is signed.
            let Some(last) = turn.trials.last().filter(|last| last.to_sign.is_none()) else { break };
            let arrival = Arrival::of(self.vault_state, id)?;
            if arrival.destination != turn.destination || arrival.has_no_change() {
                break;
            }
            let work = turn.target.work(&arrival.branch)?;
            match turn.target.merge(&last.commit, &work, &arrival.title, &arrival.branch.name)? {
                Merge::Clean(candidate) if self.begin_trial(turn, &arrival, &candidate)? => {}
                _ => break,
            }
        }
        Ok(())
    }

    /// Says whether there is anything to try.
    fn begin_trial(&mut self, turn: &mut Turn, Arrival { ended, .. }: &Arrival, candidate: &Candidate) -> Result<bool> {
        let has_hook = turn.target.has_merge_hook();
        let is_needed = has_hook || self.vault_state.settings_for(&ended.task, &ended.settings)?.verify.is_some();
        if is_needed {
            turn.trials.begin(self.vault_state, self.site, ended, candidate, has_hook)?;
        }
        Ok(is_needed)
    }

    fn take_turn(&mut self, destination: &Destination) -> Result<Turn> {
        if let Some(turn) = self.turn.take_if(|turn| turn.destination == *destination) {
            return Ok(turn);
        }
        // Holding two turns could deadlock.
        self.leave_turn();
        let target = self.site.target(&destination.0, destination.1.as_deref())?;
        let trials = Trials::on(target.identity(), self.vault_state, self.site)?;
        Ok(Turn { destination: destination.clone(), target, trials })
    }

    fn leave_turn(&mut self) {
        if let Some(mut turn) = self.turn.take() {
            turn.trials.end_all(self.vault_state, self.site).or_log("end the checks of later landings");
        }
    }
}

impl Drop for Lander<'_> {
    fn drop(&mut self) {
        self.leave_turn();
    }
}

impl Arrival {
    fn of(vault_state: &VaultState, id: &LoopId) -> Result<Self> {
        let (status, ended) = vault_state.ended_loop(id)?;
        let found = ended.place.as_ref().and_then(Place::repository).zip(ended.branch.clone());
        let (repository, branch) = found.context("it had no worktree, so its work is where it was done")?;
        Ok(Self {
            destination: (repository.into(), branch.target.clone()),
            title: text::one_line(&status.title, 72),
            has_landed: status.landed.is_some(),
            branch,
            ended,
        })
    }

    fn has_no_change(&self) -> bool {
        self.branch.commit.is_some() && self.branch.commit == self.branch.base
    }
}
