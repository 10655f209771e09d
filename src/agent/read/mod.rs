//! Turns an agent's output into a readable log and a reply, in constant memory.

pub(super) mod cli;
mod event;
mod lines;
mod plain;
mod reset;
mod stream;
mod transcript;
mod trouble;
mod usage;

use std::ops::ControlFlow;

pub(super) use event::{Event, excerpt};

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

    pub fn finish(self, exit: Exit, now: Time, log: &mut String) -> Reply {
        match self.0 {
            Format::Plain(plain) => plain.finish(exit, now, log),
            Format::Stream(stream) => stream.finish(exit, now, log),
        }
    }

    fn flow(&self) -> ControlFlow<()> {
        match &self.0 {
            Format::Stream(stream) if stream.should_end() => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        }
    }
}
