//! Prepare: make the worktree, and run `setup`.

use crate::machine::outcome::{Exit, Interruption, Prepared};
use crate::machine::slot::Place;
use crate::machine::step::{Flow, Step};

impl Step<'_> {
    pub(super) fn needs_preparing(&self, place: &Place) -> bool {
        let is_prepared = self.state.workspace.as_ref().is_some_and(|own| own.is_prepared && own.place == *place);
        !is_prepared && (place.repository().is_some() || self.settings().setup.is_some())
    }

    pub(super) fn prepared(&mut self, output: Result<Prepared, Interruption>) -> Flow {
        let prepared = match output {
            Ok(prepared) => prepared,
            Err(Interruption::Refused(cause)) => return self.could_not_start(&cause),
            Err(Interruption::NeverStarted | Interruption::Lost) => return Flow::Again,
        };
        match prepared.setup.filter(|setup| !setup.passed()) {
            Some(setup) if setup.exit == Exit::Ended => {}
            Some(setup) => return self.fail(format!("`setup` {}.\n{}", setup.exit, setup.output)),
            None => {
                if let Some(workspace) = &mut self.state.workspace {
                    workspace.is_prepared = true;
                }
                if let Some(start) = prepared.start {
                    self.state.handover.base = Some(start.commit);
                    self.state.handover.remarks = start.remarks;
                }
                self.state.usage.failures = 0;
                self.state.handover.last_error = None;
            }
        }
        Flow::Again
    }
}
