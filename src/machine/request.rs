//! Requests to a person. What a loop asks follows from its state, so a moot request ends by itself.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Time;
use super::outcome::Action;
use super::pipeline::Verdict;
use super::proof::Dispute;
use super::refusals::Calls;
use super::state::Phase;
use super::status::Status;
use super::step::{Effect, Flow, Step};
use crate::note::{Keys, Settings};
use crate::text;

const FAILURES_IN_A_ROW: u32 = 3;
const REPLIES_KEPT: usize = 5;
const ANSWERS_KEPT: usize = 50;
const REPLY_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub number: u32,
    pub ask: Ask,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ask {
    /// To begin on the note with this fingerprint, and these values.
    Start {
        digest: u64,
        pending: Keys,
    },
    Change(Keys),
    Question(String),
    Action(Calls),
    Review(Limit),
    Dispute(Dispute),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Failures,
    Iterations(u32),
    Cost(f64),
    Stall(u32),
}

#[derive(Debug, Default, PartialEq)]
pub enum Answer {
    /// The request's file is nowhere.
    #[default]
    Unposted,
    Pending,
    /// It is ticked, but more may be typed until then.
    BeingTyped(Time),
    /// These calls were approved in place of those that were asked about.
    Corrected {
        actions: Vec<Action>,
        always: bool,
        text: String,
    },
    /// What was approved is not what was asked.
    Altered,
    Approved {
        always: bool,
        text: String,
    },
    Rejected {
        text: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Requests {
    /// The number of the last one.
    pub count: u32,
    /// What the agent is waiting to have asked.
    pub pending_ask: Option<Ask>,
    pub grants: Grants,
    /// The agent's request has been answered, and it has not run since.
    pub is_answered: bool,
    /// The first of the calls that were refused and not put to a person.
    pub refused: Vec<Action>,
    /// The latest answers, a line each, for the report.
    pub answers: Vec<String>,
}

/// What people have allowed and refused.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Grants {
    /// The fingerprint of the note as its start was approved.
    pub start: Option<u64>,
    pub once: Vec<Action>,
    pub always: Vec<Action>,
    pub rejected: Vec<Action>,
}

impl Ask {
    pub fn status(&self) -> Status {
        if matches!(self, Self::Review(_) | Self::Dispute(_)) { Status::NeedsReview } else { Status::NeedsApproval }
    }

    pub fn summary(&self) -> String {
        let names = |keys: &Keys| keys.keys().join(", ");
        match self {
            Self::Start { pending, .. } if pending.is_empty() => "the note requires approval to start".into(),
            Self::Start { pending, .. } => {
                format!("the note's {} must be approved", names(pending))
            }
            Self::Change(keys) => format!("the change to {} must be approved", names(keys)),
            Self::Question(question) => {
                format!("the agent asks: {}", text::one_line(question, 160))
            }
            Self::Action(calls) => calls.summary(),
            Self::Dispute(dispute) => dispute.summary(),
            Self::Review(Limit::Failures) => {
                format!("it failed {FAILURES_IN_A_ROW} times in a row")
            }
            Self::Review(Limit::Iterations(cap)) => {
                format!("it is not done after {} (max_iterations)", text::count(*cap, "iteration"))
            }
            Self::Review(Limit::Cost(most)) => format!("it has spent its ${most:.2} (max_cost)"),
            Self::Review(Limit::Stall(count)) => {
                format!("it has stalled: no progress in {} (stall_after)", text::count(*count, "iteration"))
            }
        }
    }
}

impl Step<'_> {
    /// Raises, keeps, replaces or settles the loop's request. `None` if there is nothing to ask.
    pub(super) fn ask(&mut self) -> Option<Flow> {
        let wanted = self.wanted();
        let standing = self.state.request().filter(|request| Some(&request.ask) == wanted.as_ref());
        let Some(request) = standing.cloned() else {
            return self.replace_request(wanted);
        };
        match std::mem::take(&mut self.facts.answer) {
            Answer::Pending => {}
            Answer::BeingTyped(until) => self.decision.timers.due_by(until),
            Answer::Corrected { actions, always, text } => {
                let text = format!("I have corrected the call. Make it as it is approved, not as you had it. {text}");
                let mut ask = request.ask;
                if let Ask::Action(calls) = &mut ask {
                    calls.correct(actions);
                }
                return Some(self.settle(ask, true, always, text.trim_end()));
            }
            Answer::Unposted => return Some(self.emit(Effect::PostRequest)),
            Answer::Altered => {
                self.say("the approved request had been altered, so it is asked again");
                return self.replace_request(wanted);
            }
            Answer::Approved { always, text } => {
                return Some(self.settle(request.ask, true, always, &text));
            }
            Answer::Rejected { text } => {
                return Some(self.settle(request.ask, false, false, &text));
            }
        }
        Some(Flow::Done)
    }

    fn replace_request(&mut self, wanted: Option<Ask>) -> Option<Flow> {
        let Some(ask) = wanted else {
            self.withdraw_request();
            return None;
        };
        let number = self.facts.next_request;
        self.state.requests.count = number;
        self.state.phase = Phase::Asking(Request { number, ask });
        Some(self.emit(Effect::PostRequest))
    }

    pub(super) fn withdraw_request(&mut self) {
        if self.state.request().is_some() {
            self.state.phase = Phase::Ready;
        }
    }

    fn wanted(&self) -> Option<Ask> {
        let (state, settings) = (&self.state, self.settings());
        let pending = state.settings.pending.clone();
        let digest = state.task.note.identity?.digest;
        let is_unapproved = state.requests.grants.start != Some(digest);
        let needs_approval = (settings.requires_approval || self.host.proposal.is_some()) && is_unapproved;
        // Another loop's agent may rewrite a note after its own work has begun.
        let is_rewritten = is_unapproved && self.host.proposal.as_ref().is_some_and(|it| it.digest == digest);
        if is_rewritten || (!state.has_begun() && (needs_approval || !pending.is_empty())) {
            Some(Ask::Start { digest, pending })
        } else if !pending.is_empty() {
            Some(Ask::Change(pending))
        } else {
            state.requests.pending_ask.clone().or_else(|| self.limits_reached(&settings).next().map(Ask::Review))
        }
    }

    fn limits_reached(&self, settings: &Settings) -> impl Iterator<Item = Limit> + use<> {
        let (usage, cap) = (&self.state.usage, settings.max_iterations);
        let limits = [
            (usage.failures >= FAILURES_IN_A_ROW, Limit::Failures),
            (usage.iteration >= cap, Limit::Iterations(cap)),
            (usage.dollars_left(settings) <= 0.0, Limit::Cost(settings.max_cost.dollars)),
            (usage.stall.is_complete(settings.stall_after), Limit::Stall(settings.stall_after)),
        ];
        limits.into_iter().filter_map(|(reached, limit)| reached.then_some(limit))
    }

    fn settle(&mut self, ask: Ask, approved: bool, always: bool, typed: &str) -> Flow {
        let word = if approved { "approved" } else { "rejected" };
        let line = format!("{word}: {}", ask.summary());
        let answers = &mut self.state.requests.answers;
        answers.push(line.clone());
        answers.drain(..answers.len().saturating_sub(ANSWERS_KEPT));
        self.say(line);
        self.state.phase = Phase::Ready;
        self.pass_on(&ask, word, typed);
        let limits = self.limits_reached(&self.settings());
        let state = &mut *self.state;
        match (ask, approved) {
            (Ask::Start { .. }, false) => {
                return self.end(Verdict::aborted("its start was rejected"));
            }
            (ask @ (Ask::Review(_) | Ask::Dispute(_)), false) => {
                let reason = format!("its review was rejected: {}", ask.summary());
                return self.end(Verdict::failed(reason));
            }
            (Ask::Start { digest, .. }, true) => {
                state.requests.grants.start = Some(digest);
                state.settings.approve_pending();
            }
            (Ask::Change(_), true) => state.settings.approve_pending(),
            (Ask::Change(_), false) => state.settings.pending.clear(),
            (Ask::Question(_), _) => state.requests.take_answer(),
            (Ask::Action(calls), _) => {
                state.requests.take_answer();
                match (approved, always) {
                    (true, true) => state.requests.grants.always.extend(calls.actions().cloned()),
                    (true, false) => state.requests.grants.once.extend(calls.actions().cloned()),
                    (false, _) => state.requests.grants.rejected.extend(calls.actions().cloned()),
                }
            }
            (Ask::Dispute(dispute), true) => return self.settle_dispute(&dispute),
            (Ask::Review(_), true) => limits.for_each(|limit| match limit {
                Limit::Failures => state.usage.failures = 0,
                Limit::Iterations(_) => state.settings.grant_iterations(self.host),
                Limit::Cost(_) => state.settings.grant_cost(self.host),
                Limit::Stall(_) => state.usage.stall.reset(),
            }),
        }
        // A schedule that has only now been approved still has its `when` to pass.
        self.follow_schedule();
        Flow::Again
    }

    /// Keeps an answer for later prompts, each of which starts without memory.
    fn pass_on(&mut self, ask: &Ask, word: &str, typed: &str) {
        let reply = match ask {
            Ask::Question(question) | Ask::Action(Calls { question: Some(question), .. }) => {
                format!("You asked: {question}\nThe user {word} it.")
            }
            _ if typed.is_empty() => return,
            _ => format!("The user {word} this request: {}.", ask.summary()),
        };
        let typed = if typed.is_empty() { String::new() } else { format!(" They wrote: {typed}") };
        let replies = &mut self.state.handover.replies;
        replies.push(reply + &text::tail(&typed, REPLY_BYTES));
        replies.drain(..replies.len().saturating_sub(REPLIES_KEPT));
    }
}
