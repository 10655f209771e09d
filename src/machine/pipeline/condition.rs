//! Condition: a firing goes ahead only if its `when` passes.

use super::Stage;
use crate::machine::outcome::{Check, Exit, Interruption};
use crate::machine::slot;
use crate::machine::state::{Loop, Phase};
use crate::machine::step::{Flow, Step};
use crate::note::Settings;
use crate::text;

impl Loop {
    /// Whether it may yet be skipped without a trace, and so is not shown.
    pub fn is_tentative(&self) -> bool {
        matches!(self.phase, Phase::Working(Stage::Condition) | Phase::Skipped { .. }) && self.requests.count == 0
    }
}

impl Step<'_> {
    /// `None` if there is no condition to test now. Values that need approval come first.
    pub(in crate::machine) fn test_condition(&mut self) -> Option<Flow> {
        let is_open = self.state.task.firing.as_ref().is_some_and(|firing| !firing.is_wanted);
        if !is_open || self.state.has_begun() || !self.state.settings.pending.is_empty() {
            return None;
        }
        let settings = self.settings();
        settings.when.as_ref()?;
        // The request for those values may have become moot.
        self.withdraw_request();
        if self.stop_reason().is_some() && self.facts.iterate.is_none() || self.facts.shutdown.is_some() {
            return Some(Flow::Done);
        }
        // No worktree is made for a firing that may be skipped.
        let in_place = Settings { worktree: Some(false), ..settings };
        let slot = slot::find(&in_place, Some(self.state), self.vault_usage, self.host, self.facts.now);
        Some(match self.require_checks().and(slot) {
            Ok(slot) => {
                self.state.last_job.conditions += 1;
                self.launch(Stage::Condition, slot)
            }
            Err(wait) => self.wait(wait),
        })
    }

    pub(super) fn condition_tested(&mut self, output: Result<Check, Interruption>) -> Flow {
        self.state.workspace = None;
        let reason = match output {
            Ok(check) if check.passed() => {
                self.state.task.firing.iter_mut().for_each(|firing| firing.is_wanted = true);
                return Flow::Again;
            }
            Ok(Check { exit: Exit::Ended, .. }) | Err(Interruption::NeverStarted | Interruption::Lost) => {
                return Flow::Again;
            }
            Ok(Check { exit, output }) => format!("its `when` {exit}. {output}"),
            Err(Interruption::Refused(cause)) => format!("its `when` could not start: {cause}"),
        };
        self.enter(Phase::Skipped { reason: text::one_line(&reason, 200) })
    }
}
