//! Sums up events as a reply, and writes them as a log.

use super::event::EXCERPT_BYTES;
use super::{ANSWER_BYTES, Event, Tail, trouble};
use crate::gate;
use crate::machine::Time;
use crate::machine::outcome::{Exit, OUTPUT_BYTES, Reply, Session, Trouble, Usage};

const EXCERPT_LINES: usize = 5;

pub struct Transcript {
    pub hopeless: bool,
    /// A tool was called that works only through the gate.
    pub needed_gate: bool,
    /// What the agent has said since its last tool call.
    said: Tail,
    answer: Tail,
    mid_line: bool,
    session: Option<String>,
    resumed: Option<Session>,
    usage: Usage,
    flat_rate: bool,
    /// It is known that no subscription pays, whatever the events suggest.
    metered: bool,
    cause: Option<Trouble>,
    failure: Option<String>,
    stderr: Tail,
}

impl Transcript {
    pub fn new(resumed: Option<Session>, metered: bool) -> Self {
        Self {
            hopeless: false,
            needed_gate: false,
            said: Tail::new(ANSWER_BYTES),
            answer: Tail::new(ANSWER_BYTES),
            mid_line: false,
            session: None,
            resumed,
            usage: Usage::default(),
            flat_rate: false,
            metered,
            cause: None,
            failure: None,
            stderr: Tail::new(OUTPUT_BYTES),
        }
    }

    pub fn take(&mut self, event: Event, log: &mut String) {
        match event {
            Event::Session(id) => self.session = Some(id.to_owned()),
            Event::Said(text) => {
                self.said.clear();
                self.said.push(text);
                self.write(&[text.trim_end()], log);
            }
            Event::Saying(text) => {
                self.said.push(text);
                log.push_str(text);
                self.mid_line = !text.ends_with('\n');
            }
            Event::Finished => {
                std::mem::swap(&mut self.answer, &mut self.said);
                self.said.clear();
                (self.cause, self.failure) = (None, None);
                self.end_line(log);
            }
            Event::Answered(text) => {
                self.said.clear();
                self.said.push(text);
                self.take(Event::Finished, log);
            }
            Event::Command(command) => {
                self.needed_gate = true;
                self.act(&["$ "], gate::unwrap(command).as_deref().unwrap_or(command), log);
            }
            Event::Tool { name, input } => self.act(&["→ ", name, " "], input, log),
            Event::Output(text) if text.trim().is_empty() => {}
            Event::Output(text) => self.write_excerpt(&["    "], text.trim_end().trim_start_matches('\n'), log),
            Event::Aside(text) => self.write(&[text.trim_end()], log),
            Event::Used(usage) => self.usage = self.usage.plus(usage),
            Event::UsedInAll(total) => self.usage = total.since(self.used_before()),
            Event::FlatRate(flat_rate) => self.flat_rate = flat_rate,
            // A limit's time, once stated, outlives a later report that has none.
            Event::Cause(Trouble::UsageLimit { until: None })
                if matches!(self.cause, Some(Trouble::UsageLimit { .. })) => {}
            Event::Cause(trouble) => self.cause = Some(trouble),
            Event::Failed(text) => {
                self.failure = Some(crate::text::tail(text, OUTPUT_BYTES));
                self.write(&["Error: ", text.trim_end()], log);
            }
            Event::Hopeless => self.hopeless = true,
        }
    }

    /// Takes a line of standard error.
    pub fn complain(&mut self, line: &str, log: &mut String) {
        self.stderr.push_line(line);
        self.write(&[line], log);
    }

    pub fn reply(self, exit: Exit, now: Time) -> Reply {
        let total = self.used_before().plus(self.usage);
        let reported = self.failure.is_some();
        let errors = self.failure.unwrap_or_else(|| self.stderr.as_str().to_owned());
        let words = if reported { &errors } else { trouble::last_words(&errors) };
        let failed = reported || matches!(exit, Exit::Code(1..));
        let trouble = match self.cause {
            Some(Trouble::UsageLimit { until: None }) => Some(trouble::limit_until(words, now)),
            Some(cause) => Some(cause),
            None if failed => trouble::usage_limit(words, now)
                .or_else(|| trouble::login(words))
                .or(reported.then_some(Trouble::Failed)),
            None => None,
        };
        Reply {
            answer: self.answer.as_str().to_owned(),
            errors,
            usage: self.usage,
            flat_rate: self.flat_rate && !self.metered,
            session: self.session.map(|id| Session { id, total }),
            trouble,
            ..Reply::default()
        }
    }

    /// What was said before an action is no final answer.
    fn act(&mut self, heading: &[&str], input: &str, log: &mut String) {
        self.said.clear();
        self.answer.clear();
        self.write_excerpt(heading, input.trim(), log);
    }

    fn used_before(&self) -> Usage {
        let same = |resumed: &&Session| self.session.as_ref() == Some(&resumed.id);
        self.resumed.as_ref().filter(same).map(|resumed| resumed.total).unwrap_or_default()
    }

    fn end_line(&mut self, log: &mut String) {
        if std::mem::take(&mut self.mid_line) {
            log.push('\n');
        }
    }

    fn write(&mut self, parts: &[&str], log: &mut String) {
        self.end_line(log);
        log.extend(parts.iter().copied());
        log.push('\n');
    }

    fn write_excerpt(&mut self, heading: &[&str], text: &str, log: &mut String) {
        self.end_line(log);
        let start = &text[..text.floor_char_boundary(EXCERPT_BYTES)];
        let mut lines = start.lines();
        log.extend(heading.iter().copied());
        log.extend(itertools::intersperse(lines.by_ref().take(EXCERPT_LINES), "\n    "));
        log.push_str(if start.len() < text.len() || lines.next().is_some() { " …\n" } else { "\n" });
    }
}
