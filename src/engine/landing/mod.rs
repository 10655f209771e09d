//! Lands loops, one after another. [`crate::machine::landing`] says what comes next, and this does it.

mod ending;
mod trials;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use itertools::Itertools;

use super::VaultState;
use crate::log::OrLog;
use crate::machine::filing::LoopResult;
use crate::machine::landing::{Candidate, Ending, Landing, Merge, Next, Trial};
use crate::machine::outcome::{Branch, JobResult};
use crate::machine::slot::Place;
use crate::machine::{LoopId, Time};
use crate::supervisor::{Job, JobId, TrialJob};
use crate::text;
use crate::vault::Tick;
use crate::workspace::worktree::landing::Target;
pub use ending::Account;
use trials::Trials;

/// All that landing needs of the world, beside the vault's disk.
pub trait Site {
    /// Waits until no other landing is under way there. With no name, it is the branch that the checkout has out.
    fn target(&mut self, repository: &Path, name: Option<&str>) -> Result<Box<dyn Target>>;
    fn run(&mut self, trial: Job) -> Result<JobResult>;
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
    landing: Landing,
    /// The loops that have landed in an earlier one's batch: their work, and whether it was checked.
    taken_along: BTreeMap<LoopId, (String, bool)>,
}

/// A loop of a batch, merged on top of those before it.
struct Member {
    ended: LoopResult,
    work: String,
    candidate: Candidate,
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

    /// Lands a loop, and answers in its report. The `upcoming` ones may land with it, and are answered in their turn.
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
        if let Some((work, is_checked)) = turn.taken_along.remove(&arrival.ended.id) {
            return self.conclude(&*turn.target, arrival, &work, Ending::Landed { is_checked });
        }
        let work = match turn.target.work(&arrival.branch) {
            // Format 1 did not record the commit, and the branch went when it landed.
            Err(_) if arrival.has_landed => return Ok(Account::already_on(&*turn.target)),
            work => work?,
        };
        if let Some(other) = self.left_behind_under(&*turn.target, &work) {
            return Ok(Account::not_landed(format!("it builds on {other}, which has not landed."), ""));
        }
        let ending = self.take_steps(turn, arrival, &work, upcoming);
        if let Some(left_behind) = &mut self.left_behind
            && !matches!(ending, Ok(Ending::Landed { .. } | Ending::AlreadyLanded))
        {
            left_behind.push((arrival.ended.id.clone(), work.clone()));
        }
        self.conclude(&*turn.target, arrival, &work, ending?)
    }

    fn left_behind_under(&self, target: &dyn Target, work: &str) -> Option<&LoopId> {
        // The commit of a loop in another repository is unknown here.
        let is_under = |commit: &str| target.builds_on(work, commit).unwrap_or(false);
        self.left_behind.iter().flatten().find(|(_, commit)| is_under(commit)).map(|(id, _)| id)
    }

    fn take_steps(&mut self, turn: &mut Turn, arrival: &Arrival, work: &str, upcoming: &[LoopId]) -> Result<Ending> {
        let (mut batch, mut next) = (Vec::new(), turn.landing.begin());
        loop {
            next = match next {
                Next::Merge => turn.landing.after_merge(arrival.merge(&*turn.target, &turn.target.tip()?, work)?),
                Next::Try { first, room } => {
                    batch = vec![Member { ended: arrival.ended.clone(), work: work.into(), candidate: first }];
                    // What is wrong with a later loop is told when its turn comes.
                    self.fill(&mut batch, turn, upcoming.iter().take(room - 1)).or_log("merge a later loop");
                    let trial = self.try_out(turn, &batch)?;
                    turn.landing.after_trial(batch.len(), trial)
                }
                Next::Move { is_checked } => {
                    let moved = turn.target.move_to(&batch.iter().map(|it| it.candidate.clone()).collect_vec())?;
                    turn.landing.after_move(batch.len(), moved, is_checked)
                }
                Next::End(ending) => {
                    if let Ending::Landed { is_checked } = ending {
                        turn.taken_along
                            .extend(batch.into_iter().skip(1).map(|it| (it.ended.id, (it.work, is_checked))));
                    }
                    return Ok(ending);
                }
            };
        }
    }

    /// Adds the next loops, for as long as they merge and can share the first one's trial.
    fn fill<'i>(&self, batch: &mut Vec<Member>, turn: &Turn, next: impl Iterator<Item = &'i LoopId>) -> Result<()> {
        let (target, terms) = (&*turn.target, self.vault_state.trial_terms(&batch[0].ended)?);
        // The repository's hook wants to see each merge.
        for id in next.filter(|_| !target.has_merge_hook()) {
            let arrival = Arrival::of(self.vault_state, id)?;
            if arrival.has_no_change() {
                continue;
            } else if arrival.destination != turn.destination || self.vault_state.trial_terms(&arrival.ended)? != terms
            {
                break;
            }
            let work = target.work(&arrival.branch)?;
            match arrival.merge(target, &batch[batch.len() - 1].candidate.commit, &work)? {
                Merge::Clean(candidate) if self.left_behind_under(target, &work).is_none() => {
                    batch.push(Member { ended: arrival.ended, work, candidate });
                }
                Merge::AlreadyLanded => {}
                Merge::Clean(_) | Merge::Conflicts(_) => break,
            }
        }
        Ok(())
    }

    fn try_out(&mut self, turn: &mut Turn, batch: &[Member]) -> Result<Trial> {
        let (first, last) = (&batch[0], &batch[batch.len() - 1]);
        let checks: Vec<_> = batch.iter().map(|member| self.vault_state.check_of(&member.ended)).try_collect()?;
        let trial = TrialJob {
            checks: checks.into_iter().flatten().unique().collect(),
            hook_onto: turn.target.has_merge_hook().then(|| first.candidate.onto.clone()),
        };
        if trial.checks.is_empty() && trial.hook_onto.is_none() {
            return Ok(Trial::Needless);
        }
        let job = self.vault_state.trial_job(&turn.trials.next_id(), &first.ended, &last.candidate.commit, trial)?;
        trials::run(job, self.vault_state, self.site)
    }

    fn take_turn(&mut self, destination: &Destination) -> Result<Turn> {
        // Any other turn is given up first, since holding two could deadlock.
        if let Some(turn) = self.turn.take().filter(|turn| turn.destination == *destination) {
            return Ok(turn);
        }
        let target = self.site.target(&destination.0, destination.1.as_deref())?;
        let trials = Trials::on(target.identity(), self.vault_state, self.site)?;
        let (landing, taken_along) = Default::default();
        Ok(Turn { destination: destination.clone(), target, trials, landing, taken_along })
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

    fn merge(&self, target: &dyn Target, onto: &str, work: &str) -> Result<Merge> {
        target.merge(onto, work, &self.title, &self.branch.name)
    }

    fn has_no_change(&self) -> bool {
        self.branch.commit.is_some() && self.branch.commit == self.branch.base
    }
}
