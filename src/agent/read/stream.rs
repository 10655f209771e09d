//! A CLI that writes a line of JSON for each event.

use std::time::Duration;

use super::Event;
use super::cli::StreamFormat;
use super::json::Object;
use super::lines::Lines;
use super::run::Run;
use super::session_files::SessionFiles;
use crate::agent::Call;
use crate::gate::ApprovalLog;
use crate::machine::Time;
use crate::machine::outcome::{Exit, Reply};

const GATE_NOT_LOADED: &str = "The agent did not load Ralph's hook, so it could change nothing. \
    Hooks or plug-ins may be turned off in its settings, or by its `args` in Ralph's config.";

pub struct Stream {
    format: &'static dyn StreamFormat,
    stdout: Lines,
    stderr: Lines,
    session_files: Option<SessionFiles>,
    run: Run,
    approval_log: Option<ApprovalLog>,
}

impl Stream {
    pub fn new(format: &'static dyn StreamFormat, call: &Call, approval_log: Option<ApprovalLog>) -> Self {
        let (stdout, stderr) = Default::default();
        let session_files = format.sessions(&call.agent).map(SessionFiles::new);
        Self { format, stdout, stderr, session_files, run: Run::new(format, call), approval_log }
    }

    pub fn stdout(&mut self, bytes: &[u8], log: &mut String) {
        self.stdout.split(bytes, |line| {
            let emit = &mut |event: Event| self.run.take(event, log);
            match Object::parse(line) {
                Some(line) => self.format.read(&line, emit),
                None if line.starts_with('{') => emit(Event::Aside("[a line that is no JSON was skipped]")),
                None => emit(Event::Aside(line)),
            }
        });
        self.read_session(log);
    }

    pub fn stderr(&mut self, bytes: &[u8], log: &mut String) {
        self.stderr.split(bytes, |line| {
            if !self.format.read_error(line, &mut |event| self.run.take(event, log)) {
                self.run.complain(line, log);
            }
        });
    }

    /// Says whether the conversation has grown.
    pub fn look(&mut self, elapsed: Duration, log: &mut String) -> bool {
        self.run.advance(elapsed);
        self.search_session();
        self.read_session(log)
    }

    pub fn keeps_looking(&self) -> bool {
        self.session_files.is_some() || self.run.has_deadline()
    }

    pub fn should_end(&mut self) -> bool {
        self.run.should_end()
    }

    pub fn finish(mut self, exit: Exit, now: Time, log: &mut String) -> (Exit, Reply) {
        self.search_session();
        self.stdout(b"\n", log);
        self.stderr(b"\n", log);
        if let Exit::Code(code) = exit
            && let Some(trouble) = self.format.trouble(code)
        {
            self.run.take(Event::Cause(trouble), log);
        }
        let exit = self.run.exit(exit);
        let Some(approval_log) = self.approval_log else { return (exit, self.run.reply(exit, now)) };
        if self.run.needed_gate && !approval_log.was_consulted() {
            self.run.take(Event::Failed(GATE_NOT_LOADED), log);
        }
        let mut reply = self.run.reply(exit, now);
        reply.refused = approval_log.refusals();
        reply.spent = approval_log.finish();
        (exit, reply)
    }

    fn search_session(&mut self) {
        if let Some((files, id)) = self.session_files.as_mut().zip(self.run.session()) {
            files.search(id);
        }
    }

    fn read_session(&mut self, log: &mut String) -> bool {
        let Some(files) = &mut self.session_files else { return false };
        files.read(|record| self.format.read_session(record, &mut |event| self.run.take(event, log)))
    }
}
