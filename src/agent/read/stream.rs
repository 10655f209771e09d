//! A CLI that writes a line of JSON for each event.

use super::Event;
use super::cli::StreamFormat;
use super::lines::Lines;
use super::transcript::Transcript;
use crate::agent::Call;
use crate::gate::ApprovalLog;
use crate::machine::Time;
use crate::machine::outcome::{Exit, Reply, Trouble};

const GATE_NOT_LOADED: &str = "The agent did not load Ralph's hook, so it could change nothing. \
    Hooks or plug-ins may be turned off in its settings, or by its `args` in Ralph's config.";

pub struct Stream {
    format: &'static dyn StreamFormat,
    stdout: Lines,
    stderr: Lines,
    transcript: Transcript,
    approval_log: Option<ApprovalLog>,
}

impl Stream {
    pub fn new(format: &'static dyn StreamFormat, call: &Call, approval_log: Option<ApprovalLog>) -> Self {
        let (stdout, stderr) = Default::default();
        let transcript = Transcript::new(call.resume.clone(), format.is_metered(&call.agent));
        Self { format, stdout, stderr, transcript, approval_log }
    }

    pub fn stdout(&mut self, bytes: &[u8], log: &mut String) {
        self.stdout.split(bytes, |line| {
            let emit = &mut |event: Event| self.transcript.take(event, log);
            if line.starts_with('{') {
                // An event of another shape is one that a later version of the CLI has added.
                let _unknown = self.format.read(line, emit);
            } else {
                emit(Event::Aside(line));
            }
        });
    }

    pub fn stderr(&mut self, bytes: &[u8], log: &mut String) {
        self.stderr.split(bytes, |line| {
            if !self.format.noise().iter().any(|noise| line.starts_with(noise)) {
                self.transcript.complain(line, log);
            }
        });
    }

    pub fn should_end(&self) -> bool {
        self.transcript.hopeless || self.approval_log.as_ref().is_some_and(ApprovalLog::has_wanted)
    }

    pub fn finish(mut self, exit: Exit, now: Time, log: &mut String) -> Reply {
        self.stdout(b"\n", log);
        self.stderr(b"\n", log);
        if let Exit::Code(code) = exit
            && let Some(trouble) = self.format.trouble(code)
        {
            self.transcript.take(Event::Cause(trouble), log);
        }
        let Some(approval_log) = self.approval_log else { return self.transcript.reply(exit, now) };
        if self.transcript.needed_gate && !approval_log.was_consulted() {
            self.transcript.take(Event::Failed(GATE_NOT_LOADED), log);
        }
        let mut reply = self.transcript.reply(exit, now);
        (reply.wanted, reply.spent) = approval_log.close();
        if reply.wanted.is_some() {
            // The run was cut short, so neither its last words nor its exit mean anything.
            reply.answer.clear();
            reply.trouble.take_if(|trouble| *trouble == Trouble::Failed);
        }
        reply
    }
}
