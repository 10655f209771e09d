//! Runs that failed through no fault of their task's, and the iterations that are given back for them.

use crate::machine::outcome::{Exit, Iteration, Reply, Trouble};
use crate::machine::state::Phase;
use crate::machine::step::Step;

const CUT_SHORT: &str =
    "It was cut short by trouble with the model, which was no fault of yours. What it had changed is still there.";
const TOO_LONG: &str = "Its conversation grew too long for the model, or was lost. What it had changed is still there. \
    Keep large files and outputs out of the conversation.";

impl Iteration {
    /// The agent failed for no known reason, before it had done or said anything.
    pub fn is_false_start(&self) -> bool {
        let has_failed = match self.reply.trouble {
            None => matches!(self.exit, Exit::Code(1..) | Exit::Signal(_)),
            Some(trouble) => trouble == Trouble::Failed && self.exit != Exit::Ended,
        };
        has_failed && !self.reply.acted && self.reply.answer.is_empty()
    }
}

impl Step<'_> {
    /// Takes in a run that the provider, the account, the network or its conversation's length has
    /// ended. `false` leaves the run to be judged as any other.
    pub(super) fn take_trouble(&mut self, reply: &Reply, is_claimed: bool) -> bool {
        let had_conversation = self.state.handover.session.is_some();
        let (counts, error) = match reply.trouble {
            Some(
                Trouble::UsageLimit { .. } | Trouble::Outage | Trouble::Login | Trouble::Unfit | Trouble::Unreadable,
            ) => {
                if reply.session.is_some() {
                    self.state.handover.session.clone_from(&reply.session);
                }
                (is_claimed || reply.acted && !self.may_give_back(), CUT_SHORT)
            }
            // A first prompt that is too long is the task's failure.
            Some(Trouble::Overflow) if reply.acted || had_conversation => {
                self.state.handover.session = None;
                (is_claimed || reply.acted, TOO_LONG)
            }
            Some(Trouble::Overflow | Trouble::Budget | Trouble::Failed) | None => return false,
        };
        if !counts {
            self.state.usage.iteration -= 1;
        }
        if reply.acted {
            self.state.handover.last_error = Some(error.into());
            self.state.usage.stall.reset();
        }
        true
    }

    /// An agent that lacked its tools may well have got nowhere for that reason.
    pub(super) fn excuse_stall(&mut self) {
        let stall_after = self.settings().stall_after;
        if !self.state.handover.missing_servers.is_empty() && self.state.usage.stall.is_complete(stall_after) {
            for _ in 0..stall_after.min(self.state.usage.iteration) {
                self.state.usage.iteration -= u32::from(self.may_give_back());
            }
        }
    }

    /// Takes back this loop's false starts, once others have failed in the same way.
    pub(in crate::machine) fn excuse_false_starts(&mut self) {
        let state = &mut *self.state;
        let is_excused = |agent: &String| self.vault_usage.excuses(agent, &state.id);
        if state.usage.false_starts == 0 || !state.last_job.agent.as_ref().is_some_and(is_excused) {
            return;
        }
        let count = std::mem::take(&mut state.usage.false_starts);
        state.usage.iteration = state.usage.iteration.saturating_sub(count);
        state.usage.failures = state.usage.failures.saturating_sub(count);
        state.usage.is_excused = true;
        state.usage.stall.reset();
        state.handover.last_error = None;
        if matches!(state.phase, Phase::Backoff { .. }) {
            state.phase = Phase::Ready;
        }
    }

    /// Runs that have done some work have cost money, so only so many are free.
    pub(super) fn may_give_back(&mut self) -> bool {
        let is_left = self.state.usage.given_back < self.settings().max_iterations;
        self.state.usage.given_back += u32::from(is_left);
        is_left
    }
}
