//! Runs the agent, and passes its output to the reader and the logs.

use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::Result;

use super::{IterationJob, Worker};
use crate::agent::{Kind, Reader};
use crate::machine::outcome::{Exit, Reply, Trouble};
use crate::process::{Listener, Stream};
use crate::supervisor::output_log::{OutputLog, Raw};

impl Worker<'_> {
    pub(super) fn agent(&mut self, round: &IterationJob) -> Result<(Exit, Reply)> {
        let job = self.job;
        let (command, reader) = job.call.start(&round.prompt)?;
        let input = job.call.input(&round.prompt);
        let mut child = self.spawn(command, input.as_bytes())?;
        child.end_signal = job.call.agent.end_signal();
        self.log.line(&round.heading);
        self.agent_started();
        // A plain agent's stream is its log.
        let raw = Raw::new((job.call.agent.kind != Kind::Plain).then_some(&job.raw));
        let mut output = Output { reader, raw, log: self.log, lines: String::new() };
        let exit = child.follow(job.limits.timeout, job.limits.idle_timeout, self.signals, &mut output);
        let Output { reader, mut lines, .. } = output;
        let (exit, mut reply) = reader.finish(exit, chrono::Utc::now(), &mut lines);
        self.log.write(&lines);
        self.log.end_line();
        // Asking for the version takes a second, so it waits until there is cause.
        if !reply.acted
            && matches!(exit, Exit::Code(1..) | Exit::WentSilent)
            && matches!(reply.trouble, None | Some(Trouble::Failed | Trouble::Outage))
            && let Some(problem) = job.call.agent.version_problem()
        {
            reply.trouble = Some(Trouble::Unfit);
            reply.errors = problem;
        }
        for warning in &reply.warnings {
            self.log.line(&format!("── {warning}"));
        }
        Ok((exit, reply))
    }
}

struct Output<'a> {
    reader: Reader,
    raw: Raw,
    log: &'a mut OutputLog,
    /// What the reader has just written for the log.
    lines: String,
}

impl Output<'_> {
    fn flush(&mut self) {
        self.log.write(&self.lines);
        self.lines.clear();
    }
}

impl Listener for Output<'_> {
    fn hear(&mut self, stream: Stream, bytes: &[u8]) -> ControlFlow<()> {
        let flow = match stream {
            Stream::Out => self.reader.stdout(bytes, &mut self.lines),
            Stream::Err => self.reader.stderr(bytes, &mut self.lines),
        };
        self.flush();
        self.raw.write(bytes);
        flow
    }

    fn look(&mut self, elapsed: Duration) -> ControlFlow<(), bool> {
        let flow = self.reader.look(elapsed, &mut self.lines);
        self.flush();
        flow
    }

    fn keeps_looking(&self) -> bool {
        self.reader.keeps_looking()
    }
}
