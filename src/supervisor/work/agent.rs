//! Runs the agent, and passes its output to the reader and the logs.

use anyhow::Result;

use super::{IterationJob, Worker};
use crate::agent::Kind;
use crate::machine::outcome::{Exit, Reply};
use crate::process::Stream;
use crate::supervisor::output_log::Raw;

impl Worker<'_> {
    pub(super) fn agent(&mut self, round: &IterationJob) -> Result<(Exit, Reply)> {
        let job = self.job;
        let (command, mut reader) = job.call.start(&round.prompt)?;
        let mut child = self.spawn(command, round.prompt.as_bytes())?;
        child.end_signal = job.call.agent.end_signal();
        self.log.line(&round.heading);
        // A plain agent's stream is its log.
        let mut raw = Raw::new((job.call.agent.kind != Kind::Plain).then_some(&job.raw));
        let mut lines = String::new();
        let exit = child.run(job.limits.timeout, job.limits.idle_timeout, self.signals, &mut |stream, bytes| {
            let flow = match stream {
                Stream::Out => reader.stdout(bytes, &mut lines),
                Stream::Err => reader.stderr(bytes, &mut lines),
            };
            self.log.write(&lines);
            lines.clear();
            raw.write(bytes);
            flow
        });
        let reply = reader.finish(exit, chrono::Utc::now(), &mut lines);
        self.log.write(&lines);
        self.log.end_line();
        Ok((exit, reply))
    }
}
