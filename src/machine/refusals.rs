//! Which of an iteration's refused calls are put to a person.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::outcome::{Action, Refusal, Reply};
use super::request::{Ask, Requests};
use crate::text;

const REFUSALS_KEPT: usize = 5;

/// One answer covers them all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored")]
pub struct Calls {
    pub refused: Vec<Refusal>,
    /// What the agent has asked beside them.
    pub question: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Stored {
    Current { refused: Vec<Refusal>, question: Option<String> },
    Format1(Action),
}

impl From<Stored> for Calls {
    fn from(stored: Stored) -> Self {
        match stored {
            Stored::Current { refused, question } => Self { refused, question },
            Stored::Format1(action) => Self { refused: vec![wanted(action)], question: None },
        }
    }
}

impl Calls {
    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        self.refused.iter().map(|refusal| &refusal.action)
    }

    /// Puts the calls as a person has corrected them in the place of the agent's.
    pub(super) fn correct(&mut self, actions: Vec<Action>) {
        for (refusal, action) in self.refused.iter_mut().zip(actions) {
            refusal.action = action;
        }
    }

    /// The entries of `allow` that would let these calls through.
    pub fn allow_line(&self) -> Option<String> {
        let entries = self.refused.iter().filter_map(|refusal| refusal.allow.as_ref()).unique().join(", ");
        (!entries.is_empty()).then(|| format!("allow: [{entries}]"))
    }

    pub fn summary(&self) -> String {
        let Some((first, others)) = self.refused.split_first() else { return String::new() };
        let more = if others.is_empty() { String::new() } else { format!(", and {} more", others.len()) };
        format!("the agent wants to use {}: {}{more}", first.action.tool, text::one_line(&first.action.in_words(), 160))
    }
}

/// A supervisor of format 1 ended the run at the first call that needed approval.
fn wanted(action: Action) -> Refusal {
    Refusal { action, why: "it needs approval".into(), is_asked: true, allow: None }
}

/// Every call that was refused in this run.
pub fn all(reply: &Reply) -> Vec<Refusal> {
    reply.refused.iter().cloned().chain(reply.wanted.clone().map(wanted)).collect()
}

/// Whether a person has to answer before any claim of this run can count.
pub fn holds_claim(reply: &Reply) -> bool {
    reply.refused.iter().any(|refusal| refusal.is_asked)
}

impl Requests {
    pub(super) fn take_run(&mut self, reply: &Reply, question: Option<String>, got_nowhere: bool) {
        self.pending_ask = ask(reply, question, got_nowhere);
        self.is_answered = false;
        let asked: Vec<_> = match &self.pending_ask {
            Some(Ask::Action(calls)) => calls.actions().map(brief).collect(),
            _ => Vec::new(),
        };
        let unasked = reply.refused.iter().map(|refusal| brief(&refusal.action));
        let known = std::mem::take(&mut self.refused).into_iter().chain(unasked).unique();
        self.refused = known.filter(|action| !asked.contains(action)).take(REFUSALS_KEPT).collect();
    }

    pub(super) fn take_answer(&mut self) {
        self.pending_ask = None;
        self.is_answered = true;
    }

    /// What a success has to say about the calls that it did without.
    pub(super) fn doubt(&self) -> Option<String> {
        let mut calls = self.refused.iter().map(|action| format!("{}: {}", action.tool, action.input));
        (!self.refused.is_empty()).then(|| format!("It did without calls that were refused: {}.", calls.join("; ")))
    }
}

fn brief(action: &Action) -> Action {
    Action { tool: action.tool.clone(), input: text::one_line(&action.in_words(), 80) }
}

/// What to ask after a run. A call that the agent did without is not slipped into the approval of another.
fn ask(reply: &Reply, question: Option<String>, got_nowhere: bool) -> Option<Ask> {
    let (mut refused, others): (Vec<_>, Vec<_>) = all(reply).into_iter().partition(|refusal| refusal.is_asked);
    if question.is_some() || (refused.is_empty() && got_nowhere) {
        refused.extend(others);
    }
    if refused.is_empty() { question.map(Ask::Question) } else { Some(Ask::Action(Calls { refused, question })) }
}
