//! Runs a `verify` or `setup`.

use std::ops::ControlFlow;
use std::time::Duration;

use super::Worker;
use crate::machine::outcome::{Check, Exit, OUTPUT_BYTES};
use crate::process::Child;
use crate::text;

impl Worker<'_> {
    pub(super) fn check(&mut self, name: &str, shell_command: &str) -> Check {
        self.log.line(&format!("── {name}: {shell_command}"));
        let check = match self.job.call.check(shell_command).and_then(|command| self.spawn(command, b"")) {
            Ok(child) => self.await_check(child),
            Err(error) => Check { exit: Exit::Code(127), output: format!("{error:#}") },
        };
        let result = if check.passed() { "passed".into() } else { format!("failed: it {}", check.exit) };
        self.log.line(&format!("── {name} {result}"));
        check
    }

    fn await_check(&mut self, child: Child) -> Check {
        let mut last = Vec::new();
        let exit = child.run(self.job.limits.timeout, Duration::MAX, self.signals, &mut |_, bytes| {
            self.log.write(&String::from_utf8_lossy(bytes));
            last.extend_from_slice(bytes);
            last.drain(..last.len().saturating_sub(2 * OUTPUT_BYTES));
            ControlFlow::Continue(())
        });
        let output = String::from_utf8_lossy(&last);
        Check { exit, output: text::tail(text::printable(&output).trim_end(), OUTPUT_BYTES) }
    }
}
