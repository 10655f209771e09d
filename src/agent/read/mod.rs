//! Turns an agent's output into a readable log and a reply, in constant memory.

mod answer;
pub(super) mod cli;
mod event;
mod json;
mod ledger;
mod lines;
mod meter;
mod plain;
mod price;
mod reset;
mod run;
mod session_files;
mod stream;
mod transcript;
mod trouble;

use std::ops::ControlFlow;
use std::time::Duration;

use event::Event;
pub use ledger::SharedBudget;
pub use price::Prices;

use super::Call;
use crate::gate::ApprovalLog;
use crate::machine::Time;
use crate::machine::outcome::{Exit, Reply};
use crate::text::Tail;
use cli::StreamFormat;
use plain::Plain;
use stream::Stream;

/// How much of an answer is searched for a promise, from its end.
const ANSWER_BYTES: usize = 256 * 1024;

/// Reads one run of an agent. Its output may come in pieces of any size, cut anywhere.
pub struct Reader(Format);

enum Format {
    Plain(Box<Plain>),
    Stream(Box<Stream>),
}

impl Reader {
    pub(super) fn plain(prompt: &str) -> Self {
        Self(Format::Plain(Box::new(Plain::new(prompt))))
    }

    pub(super) fn stream(cli: &'static dyn StreamFormat, call: &Call, approval_log: Option<ApprovalLog>) -> Self {
        Self(Format::Stream(Box::new(Stream::new(cli, call, approval_log))))
    }

    /// `Break` means that the iteration should end now.
    pub fn stdout(&mut self, bytes: &[u8], log: &mut String) -> ControlFlow<()> {
        match &mut self.0 {
            Format::Plain(plain) => plain.stdout.read(bytes, log),
            Format::Stream(stream) => stream.stdout(bytes, log),
        }
        self.flow()
    }

    /// `Break` means that the iteration should end now.
    pub fn stderr(&mut self, bytes: &[u8], log: &mut String) -> ControlFlow<()> {
        match &mut self.0 {
            Format::Plain(plain) => plain.stderr.read(bytes, log),
            Format::Stream(stream) => stream.stderr(bytes, log),
        }
        self.flow()
    }

    /// Is called now and then, with the time since the start. `Break` means that the iteration
    /// should end now, and `true` that the agent has been at work without a word.
    pub fn look(&mut self, elapsed: Duration, log: &mut String) -> ControlFlow<(), bool> {
        let is_busy = match &mut self.0 {
            Format::Plain(_) => false,
            Format::Stream(stream) => stream.look(elapsed, log),
        };
        self.flow().map_continue(|()| is_busy)
    }

    /// Whether `look` can find anything new without new output.
    pub fn keeps_looking(&self) -> bool {
        matches!(&self.0, Format::Stream(stream) if stream.keeps_looking())
    }

    /// How the run is to be taken to have ended, and its reply.
    pub fn finish(self, exit: Exit, now: Time, log: &mut String) -> (Exit, Reply) {
        match self.0 {
            Format::Plain(plain) => (exit, plain.finish(exit, now, log)),
            Format::Stream(stream) => stream.finish(exit, now, log),
        }
    }

    fn flow(&mut self) -> ControlFlow<()> {
        let should_end = match &mut self.0 {
            Format::Plain(_) => false,
            Format::Stream(stream) => stream.should_end(),
        };
        if should_end { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}
