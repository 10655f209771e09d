//! Collect: once the outcome is settled, end the job that is out, and secure what the loop changed.

use serde::{Deserialize, Serialize};

use super::Stage;
use crate::machine::outcome::{Interruption, JobResult};
use crate::machine::proof::Proof;
use crate::machine::state::Phase;
use crate::machine::status::FinalStatus;
use crate::machine::step::{Effect, Flow, Step};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub status: FinalStatus,
    pub reason: String,
    /// A person has put the note in `Done/`, so it stays there whatever the outcome.
    pub note_stays: bool,
    /// What a success rests on, and in sentences what speaks against it.
    #[serde(default)]
    pub proof: Vec<Proof>,
    #[serde(default)]
    pub doubts: Vec<String>,
}

impl Verdict {
    pub fn succeeded(reason: impl Into<String>) -> Self {
        Self {
            status: FinalStatus::Succeeded,
            reason: reason.into(),
            note_stays: false,
            proof: Vec::new(),
            doubts: Vec::new(),
        }
    }

    pub fn failed(reason: impl Into<String>) -> Self {
        Self { status: FinalStatus::Failed, ..Self::succeeded(reason) }
    }

    pub fn failed_in_done(reason: impl Into<String>) -> Self {
        Self { note_stays: true, ..Self::failed(reason) }
    }

    pub fn aborted(reason: impl Into<String>) -> Self {
        Self { status: FinalStatus::Aborted, ..Self::succeeded(reason) }
    }
}

impl Step<'_> {
    pub(in crate::machine) fn end(&mut self, verdict: Verdict) -> Flow {
        match self.state.stage().cloned() {
            Some(stage) => self.enter(Phase::Cancelling { verdict, stage }),
            None => self.collect(verdict),
        }
    }

    pub(in crate::machine) fn await_cancellation(&mut self, verdict: Verdict, stage: &Stage) -> Flow {
        let Some(outcome) = self.facts.outcome.take() else { return self.emit(Effect::EndJob) };
        self.account(stage, &outcome);
        self.collect(verdict)
    }

    pub(in crate::machine) fn await_collection(&mut self, mut verdict: Verdict) -> Flow {
        let Some(outcome) = self.facts.outcome.take() else { return Flow::Done };
        match outcome.result.output(JobResult::try_as_collected) {
            Ok(changes) => {
                if verdict.status == FinalStatus::Succeeded {
                    verdict.doubts.extend(self.other_doubts(&changes));
                }
                self.enter(Phase::Ended { verdict, changes })
            }
            Err(Interruption::Refused(cause)) => {
                verdict.reason += &format!("; its changes could not be collected: {cause}");
                // Work that is not on its branch is no success.
                let has_worktree = self.state.place().is_some_and(|place| place.repository().is_some());
                if has_worktree && verdict.status == FinalStatus::Succeeded {
                    verdict = Verdict::failed(verdict.reason);
                }
                self.enter(Phase::Ended { verdict, changes: Box::default() })
            }
            Err(Interruption::NeverStarted | Interruption::Lost) => self.collect(verdict),
        }
    }

    fn collect(&mut self, verdict: Verdict) -> Flow {
        if self.state.has_begun() {
            self.hand_over(Phase::Collecting { verdict })
        } else {
            self.enter(Phase::Ended { verdict, changes: Box::default() })
        }
    }
}
