//! The stages of a loop. Each is a job, with a file here that takes in the job's own type of output.
//!
//! ```text
//! prepare ─► iterate ─► prove ─► collect
//!               ▲─────────┘ a claim that falls
//! ```

#![deny(clippy::wildcard_enum_match_arm)]

mod collect;
mod condition;
mod iterate;
mod objections;
mod prepare;
mod prove;
mod review;
mod trouble;

use serde::{Deserialize, Serialize};

pub use collect::Verdict;
pub use prove::{Claim, Claimant, ProofStep};

use super::outcome::{JobResult, Outcome};
use super::slot::{self, Slot, Until, Wait, Workspace};
use super::state::Phase;
use super::step::{Effect, Flow, Step};
use super::vault_usage::backoff;
use crate::note::Priority;
use crate::text;

/// How the system, and git after it, tell of a full disk. That is no failure of the task's.
const NO_ROOM: [&str; 2] = ["No space left", "quota exceeded"];

/// A job that runs while the outcome is still open.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// A firing's `when`.
    Condition,
    Prepare,
    /// `verify` is the check that follows the agent in the same job.
    Iterate {
        verify: Option<String>,
    },
    Prove {
        claim: Claim,
        step: ProofStep,
    },
}

impl Step<'_> {
    /// Hands over the next job, unless the loop is stopped or has to wait.
    pub(super) fn start_work(&mut self) -> Flow {
        let is_stopped = self.stop_reason().is_some() && self.facts.iterate.is_none();
        if is_stopped || self.facts.shutdown.is_some() {
            return Flow::Done;
        }
        if let Some(until) = self.facts.typed_until {
            return self.wait(Wait::new("its note or its guidance is being typed", Until::Time(until)));
        }
        if self.facts.is_urgent_note_queued && self.settings().priority != Priority::Urgent {
            // The queue has its turn before the loop's next one.
            self.decision.timers.due_by(self.facts.now);
            return Flow::Done;
        }
        match self.find_slot() {
            Err(wait) => self.wait(wait),
            Ok(slot) if self.needs_preparing(&slot.place) => self.launch(Stage::Prepare, slot),
            Ok(slot) => self.start_iteration(slot),
        }
    }

    pub(super) fn await_job(&mut self, stage: Stage) -> Flow {
        let Some(outcome) = self.facts.outcome.take() else { return Flow::Done };
        self.state.phase = Phase::Ready;
        self.account(&stage, &outcome);
        let result = outcome.result;
        match stage {
            Stage::Condition => self.condition_tested(result.output(JobResult::try_as_checked)),
            Stage::Prepare => self.prepared(result.output(JobResult::try_as_prepared)),
            Stage::Iterate { verify } => self.iterated(result.output(JobResult::try_as_iterated), &verify),
            Stage::Prove { claim, step } => self.proved(claim, step, result),
        }
    }

    /// Counts what a job has used up, whatever becomes of the loop.
    fn account(&mut self, stage: &Stage, outcome: &Outcome) {
        match stage {
            Stage::Iterate { .. } => self.account_iteration(outcome),
            Stage::Prove { .. } if let JobResult::Reviewed(review) = &outcome.result => self.account_review(review),
            Stage::Condition | Stage::Prepare | Stage::Prove { .. } => {}
        }
    }

    fn find_slot(&mut self) -> Result<Slot, Wait> {
        let now = self.facts.now;
        if let Phase::Backoff { until } = &mut self.state.phase {
            // The delay may have been set while the clock was ahead.
            *until = (*until).min(now + backoff(self.host.retry_delay, self.state.usage.failures));
            if *until > now {
                let error = text::one_line(self.state.handover.last_error.as_deref().unwrap_or_default(), 200);
                return Err(Wait::new(format!("it will try again. {error}"), Until::Time(*until)));
            }
            self.state.phase = Phase::Ready;
        }
        self.require_checks()?;
        slot::find(&self.settings(), Some(self.state), self.vault_usage, self.host, now)
    }

    fn require_checks(&self) -> Result<(), Wait> {
        self.state.settings.missing_check(self.host).map_or(Ok(()), |fault| Err(Wait::new(fault, Until::Edited)))
    }

    fn launch(&mut self, stage: Stage, Slot { agent, place }: Slot) -> Flow {
        if self.state.place() != Some(&place) {
            let settings = self.settings();
            let (workdir, worktree) = (settings.workdir, settings.worktree);
            self.state.workspace = Some(Workspace { place, workdir, worktree, is_prepared: false });
        }
        if self.state.last_job.agent.as_ref() != Some(&agent) {
            self.state.handover.session = None;
        }
        self.state.last_job.agent = Some(agent);
        self.hand_over(Phase::Working(stage))
    }

    fn hand_over(&mut self, phase: Phase) -> Flow {
        self.state.last_job.serial += 1;
        self.state.last_job.since = self.facts.now;
        self.state.phase = phase;
        self.facts.queued = None;
        self.emit(Effect::StartJob)
    }

    /// Counts a failed job, and delays the next.
    fn fail(&mut self, error: String) -> Flow {
        self.state.usage.failures += 1;
        self.retry_later(error)
    }

    fn retry_later(&mut self, error: String) -> Flow {
        self.state.handover.last_error = Some(error.trim().into());
        let delay = backoff(self.host.retry_delay, self.state.usage.failures);
        self.enter(Phase::Backoff { until: self.facts.now + delay })
    }

    fn could_not_start(&mut self, cause: &str) -> Flow {
        let error = format!("It could not start: {cause}");
        if !NO_ROOM.iter().any(|words| cause.contains(words)) {
            return self.fail(error);
        }
        if self.state.handover.last_error.as_deref() != Some(error.trim()) {
            self.say(format!("it waits for room: {cause}"));
        }
        self.retry_later(error)
    }
}
