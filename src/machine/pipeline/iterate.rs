//! Iterate: one run of the agent, and then the check.

use super::{Claim, Claimant, Stage};
use crate::machine::claim::Promise;
use crate::machine::outcome::{Exit, Interruption, Iteration, JobResult, Outcome, Trouble};
use crate::machine::refusals;
use crate::machine::slot::Slot;
use crate::machine::step::{Effect, Flow, Step};

impl Step<'_> {
    /// The iteration counts from before its agent starts, so that no crash can lift a limit.
    pub(super) fn start_iteration(&mut self, slot: Slot) -> Flow {
        self.state.usage.iteration += 1;
        self.vault_usage.count_iteration(self.facts.now);
        if let Some(flag) = self.facts.iterate.take() {
            self.emit(Effect::SpendFlag(flag));
        }
        let has_reviewer = self.host.reviewer(&self.settings()).is_some();
        if let Some(note) = self.facts.readable_note() {
            self.state.hear(note, has_reviewer, self.facts.now);
        }
        self.launch(Stage::Iterate { verify: self.settings().verify }, slot)
    }

    pub(super) fn account_iteration(&mut self, outcome: &Outcome) {
        let state = &mut *self.state;
        if let JobResult::Iterated(iteration) = &outcome.result {
            let reply = &iteration.reply;
            state.usage.first_began.get_or_insert(outcome.started_at);
            state.usage.charge(reply);
            state.requests.grants.once.retain(|action| !reply.spent.contains(action));
            state.usage.count_false_start(iteration.is_false_start());
            self.vault_usage.charge(&iteration.agent, reply, self.facts.now);
            self.vault_usage.take_trouble(&state.id, iteration, self.host.retry_delay, self.facts.now);
        } else if matches!(outcome.result, JobResult::Refused(_) | JobResult::NeverStarted) {
            state.usage.iteration -= 1;
            self.vault_usage.uncount_iteration(state.last_job.since);
        } else {
            state.usage.first_began.get_or_insert(state.started_at);
            // Nobody knows which approvals were used, and none may be used twice.
            state.requests.grants.once.clear();
        }
    }

    /// `verify` is the check that the job ran.
    pub(super) fn iterated(&mut self, output: Result<Box<Iteration>, Interruption>, verify: &Option<String>) -> Flow {
        let is_held = output.as_ref().is_ok_and(|iteration| refusals::holds_claim(&iteration.reply));
        let (promised, check) = match output {
            Ok(iteration) => {
                let check = iteration.check.clone().filter(|_| *verify == self.settings().verify);
                let promised = iteration.signals.promise == Promise::Given;
                self.take_iteration(*iteration, self.is_claimed(promised) && !is_held);
                (promised, check)
            }
            Err(Interruption::Lost) => {
                self.state.handover.last_error = Some("It was cut short by a crash of Ralph.".into());
                (false, None)
            }
            Err(Interruption::Refused(cause)) => return self.could_not_start(&cause),
            Err(Interruption::NeverStarted) => return Flow::Again,
        };
        let claim = Claim::by(Claimant::Agent);
        match check {
            _ if is_held || !self.is_claimed(promised) => self.drop_claim(),
            Some(check) => self.checked(claim, check),
            None => self.prove(claim, None),
        }
    }

    fn take_iteration(&mut self, iteration: Iteration, is_claimed: bool) {
        if let Some(commits) = &iteration.commits {
            self.state.handover.commits.clone_from(commits);
        }
        let Iteration { exit, reply, signals, check, has_changed, .. } = iteration;
        if self.take_trouble(&reply, is_claimed) {
            return;
        }
        let stall_after = self.settings().stall_after;
        let state = &mut *self.state;
        let number = state.usage.iteration;
        state.requests.take_run(&reply, signals.question, !is_claimed && has_changed == Some(false));
        state.handover.session = reply.session;
        if state.requests.pending_ask.is_none() || is_claimed {
            state.usage.stall.record(has_changed, check.as_ref(), stall_after);
        } else {
            state.usage.iteration -= 1;
        }
        let handover = &mut state.handover;
        handover.take_answer(number, reply.answer);
        handover.missing_servers = reply.missing_servers;
        handover.near_miss = signals.promise == Promise::NearMiss;
        handover.false_claim = false;
        state.proof.objection = None;
        handover.check = check.filter(|check| check.exit != Exit::Ended);
        handover.last_error = None;
        let how = match (exit, reply.trouble) {
            (_, Some(Trouble::Budget)) => {
                handover.last_error =
                    Some("It was ended at its dollar limit. What it had changed is still there.".into());
                return;
            }
            (Exit::Ended, _) => return,
            (Exit::Code(0), None) => {
                state.usage.failures = 0;
                if !is_claimed {
                    self.excuse_stall();
                }
                return;
            }
            (Exit::Code(0), _) => "reported an error".into(),
            (exit, _) => exit.to_string(),
        };
        self.fail(format!("The agent {how}.\n{}", reply.errors));
    }
}
