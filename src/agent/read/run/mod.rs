//! Follows a run's events, and knows when there is no sense in letting it go on.

mod reply;

use std::collections::BTreeSet;
use std::time::Duration;

use super::Event;
use super::answer::Answer;
use super::cli::StreamFormat;
use super::ledger::Ledger;
use super::meter::Meter;
use super::transcript::Transcript;
use crate::agent::{Call, Kind, health};
use crate::machine::outcome::{OUTPUT_BYTES, Session, Trouble, Usage};
use crate::text::{self, Tail};

/// How long a CLI may take to exit once it has given its result.
const EXIT_PATIENCE: Duration = Duration::from_secs(5);
/// How long a CLI may try to reach its model. Until then that is better than a new start, since
/// the conversation is kept.
const RETRY_PATIENCE: Duration = Duration::from_secs(4 * 60);
/// Two tries may be a login that is being refreshed, or a conversation that is being compacted.
const FUTILE_TRIES: u32 = 3;
const MISSING_SERVERS: usize = 16;

pub struct Run {
    /// A tool was called that works only through the gate.
    pub needed_gate: bool,
    kind: Kind,
    transcript: Transcript,
    answer: Answer,
    meter: Meter,
    budget: Option<f64>,
    ledger: Option<Ledger>,
    session: Option<String>,
    resumed: Option<Session>,
    flat_rate: bool,
    /// It is known that no subscription pays, whatever the events suggest.
    metered: bool,
    acted: bool,
    /// The stream has said how the turn ended.
    has_result: bool,
    /// The time since the start, at the last look.
    elapsed: Duration,
    closed_at: Option<Duration>,
    /// It had given its result, and did not exit.
    lingered: bool,
    retries: Option<Retries>,
    /// Why Ralph ends the run, whatever the CLI says as it goes.
    given_up: Option<(Trouble, String)>,
    cause: Option<Trouble>,
    failure: Option<String>,
    stderr: Tail,
    sent_back: u32,
    missing_servers: BTreeSet<String>,
}

/// Failed calls of the model, with no tool call between them.
struct Retries {
    since: Duration,
    count: u32,
    cause: Trouble,
    words: String,
}

impl Run {
    pub fn new(format: &dyn StreamFormat, call: &Call) -> Self {
        let flat_rate = format.is_flat_rate(&call.agent);
        Self {
            needed_gate: false,
            kind: call.agent.kind,
            transcript: Transcript::default(),
            answer: Answer::new(),
            meter: Meter::new(call.prices.clone(), format.family(), call.model.clone().unwrap_or_default()),
            budget: call.budget_usd.filter(|_| !format.keeps_budget()),
            ledger: call.shared_budget.clone().map(Ledger::open),
            session: None,
            resumed: call.resume.clone(),
            flat_rate: flat_rate == Some(true),
            metered: flat_rate == Some(false),
            acted: false,
            has_result: false,
            elapsed: Duration::ZERO,
            closed_at: None,
            lingered: false,
            retries: None,
            given_up: None,
            cause: None,
            failure: None,
            stderr: Tail::new(OUTPUT_BYTES),
            sent_back: 0,
            missing_servers: BTreeSet::new(),
        }
    }

    pub fn take(&mut self, event: Event, log: &mut String) {
        // That it was interrupted is all that a CLI can still say then.
        if self.lingered && matches!(event, Event::Failed(_) | Event::Cause(_)) {
            return;
        }
        self.transcript.take(&event, log);
        match event {
            Event::Session(id) if !id.is_empty() => self.session = Some(id.to_owned()),
            Event::Version(version) => {
                if let Some(problem) = health::too_old(self.kind, version) {
                    self.give_up(Trouble::Unfit, problem);
                }
            }
            Event::Said(text) => {
                self.answer.message(text);
                self.closed_at = None;
            }
            Event::Saying(text) => self.answer.piece(text),
            Event::SentBack => {
                self.answer.send_back();
                self.sent_back += 1;
            }
            Event::Finished => self.finish(),
            Event::Answered(text) => {
                self.answer.message(text);
                self.finish();
            }
            Event::Continued => {
                self.answer.act();
                self.closed_at = None;
            }
            Event::Closed => self.closed_at = Some(self.elapsed),
            Event::Command(_) | Event::Tool { .. } => {
                self.needed_gate |= matches!(event, Event::Command(_));
                self.acted = true;
                self.answer.act();
                self.closed_at = None;
                self.retries = None;
            }
            Event::MissingServer(name) if self.missing_servers.len() < MISSING_SERVERS => {
                self.missing_servers.insert(text::one_line(name, 100));
            }
            Event::Called { id, charge } => self.meter.call(id, charge),
            Event::Totals { charges, of_conversation } => {
                self.meter.total(charges, of_conversation.then(|| self.used_before()));
            }
            Event::FlatRate(flat_rate) => self.flat_rate = flat_rate,
            Event::Retrying { cause, words } => self.retry(cause, text::one_line(words, 500)),
            // A limit's time, once stated, outlives a later report that has none.
            Event::Cause(Trouble::UsageLimit { until: None })
                if matches!(self.cause, Some(Trouble::UsageLimit { .. })) => {}
            Event::Cause(trouble) => self.cause = Some(trouble),
            Event::Failed(text) => {
                self.has_result = true;
                self.failure = Some(text::tail(text, OUTPUT_BYTES));
            }
            Event::Session(_) | Event::MissingServer(_) | Event::Output(_) | Event::Aside(_) => {}
        }
    }

    /// Takes a line of standard error.
    pub fn complain(&mut self, line: &str, log: &mut String) {
        self.stderr.push_line(line);
        self.transcript.take(&Event::Aside(line), log);
    }

    pub fn session(&self) -> Option<&str> {
        self.session.as_deref()
    }

    pub fn advance(&mut self, elapsed: Duration) {
        self.elapsed = elapsed;
    }

    pub fn has_deadline(&self) -> bool {
        self.closed_at.is_some() || self.retries.is_some()
    }

    pub fn should_end(&mut self) -> bool {
        let (spent, is_flat_rate) = (self.meter.dollars_so_far(), self.flat_rate && !self.metered);
        let is_day_spent = self.ledger.as_mut().is_some_and(|ledger| ledger.is_used_up(spent, is_flat_rate));
        if let Some(closed_at) = self.closed_at {
            self.lingered |= self.elapsed >= closed_at + EXIT_PATIENCE;
            return self.lingered || self.given_up.is_some();
        }
        // What it is saying may be its answer, and that is paid for already.
        if !self.answer.is_under_way() {
            // Sums of cents are not exact in binary.
            if is_day_spent || self.budget.is_some_and(|budget| spent + 1e-9 >= budget) {
                self.give_up(Trouble::Budget, "It has spent what was left of its budget.".into());
            }
            if let Some(retries) = self.retries.take_if(|retries| self.elapsed >= retries.since + RETRY_PATIENCE) {
                self.give_up(retries.cause, retries.words);
            }
        }
        self.given_up.is_some()
    }

    fn finish(&mut self) {
        self.answer.finish();
        self.has_result = true;
        self.cause = None;
        self.failure = None;
        if !self.answer.text().is_empty() {
            self.closed_at = Some(self.elapsed);
        }
        // OpenCode's summary of an overflowed conversation ends as an answer does.
        self.retries.take_if(|retries| retries.cause != Trouble::Overflow);
    }

    fn retry(&mut self, cause: Trouble, words: String) {
        self.closed_at = None;
        let earlier = self.retries.take();
        let since = earlier.as_ref().map_or(self.elapsed, |retries| retries.since);
        let count = earlier.filter(|retries| retries.cause == cause).map_or(1, |retries| retries.count + 1);
        match cause {
            Trouble::Login | Trouble::Overflow if count >= FUTILE_TRIES => self.give_up(cause, words),
            Trouble::UsageLimit { until: Some(_) } => self.give_up(cause, words),
            _ => self.retries = Some(Retries { since, count, cause, words }),
        }
    }

    fn give_up(&mut self, trouble: Trouble, words: String) {
        self.given_up.get_or_insert((trouble, words));
    }

    fn used_before(&self) -> Usage {
        let same = |resumed: &&Session| self.session.as_ref() == Some(&resumed.id);
        self.resumed.as_ref().filter(same).map(|resumed| resumed.total).unwrap_or_default()
    }
}
