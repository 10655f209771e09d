//! What a request says. It is read on a phone, so the question comes first and nothing is wide.

use itertools::Itertools;
use serde_json::json;

use super::call::{self, exactly};
use super::{ANSWER_HEADING, BACKLOG};
use crate::machine::Loop;
use crate::machine::refusals::Calls;
use crate::machine::request::{Ask, Limit};
use crate::machine::task::Author;
use crate::note::{Keys, Settings, front_matter};
use crate::text::markdown::{block, inert, inline, link};
use crate::text::{self, count};
use crate::vault::layout::{CONTROL, LOG, in_inbox};
use crate::vault::status::dollars;

const EXCERPT_CHARS: usize = 1500;

pub struct RequestNote {
    id: String,
    title: String,
    /// What it asks, in a line.
    summary: String,
    heading: &'static str,
    /// Who asks, and why.
    lead: String,
    subject: String,
    addresses: String,
    if_approved: String,
    if_rejected: &'static str,
    offers_always: bool,
    background: String,
}

impl RequestNote {
    /// What an approval covers. An approved file must still show it.
    pub fn subject(ask: &Ask) -> String {
        let listed = |keys: &Keys| {
            exactly(
                &keys
                    .iter()
                    .map(|(key, value)| format!("{key}: {}", if value.is_empty() { "(removed)" } else { value }))
                    .join("\n"),
            )
        };
        match ask {
            Ask::Start { pending, .. } | Ask::Change(pending) if !pending.is_empty() => listed(pending),
            Ask::Question(question) => block(question),
            Ask::Dispute(dispute) => block(dispute.evidence()),
            Ask::Action(calls) => calls.actions().map(call::show).join("\n\n"),
            _ => String::new(),
        }
    }

    /// `allowance` is what a review grants again, and `ceiling` the most iterations that it can.
    pub fn of(state: &Loop, ask: &Ask, note: &str, allowance: &Settings, ceiling: u32) -> Self {
        let task = link(&state.task.title, &format!("../../{}", state.task.note.path));
        let note = |heading, lead: String, if_approved: &str, if_rejected| Self {
            id: state.id.to_string(),
            title: state.task.title.clone(),
            summary: ask.summary(),
            heading,
            lead,
            subject: Self::subject(ask),
            addresses: call::addresses(&Self::subject(ask)),
            if_approved: if_approved.into(),
            if_rejected,
            offers_always: matches!(ask, Ask::Action(_)),
            background: background(state, note),
        };
        let is_stranger = if state.task.author == Author::Stranger { " It is a stranger's message." } else { "" };
        match ask {
            Ask::Start { pending, .. } => {
                let why = match (&state.task.author, pending.is_empty()) {
                    (Author::Agent(author), true) => format!("was written by the agent of {}.", inline(author)),
                    (Author::Agent(author), false) => {
                        format!("was written by the agent of {}, and wants the settings below.", inline(author))
                    }
                    (_, true) => "requires approval before it starts.".into(),
                    (_, false) => "wants to run with the settings below, which this host does not know.".into(),
                };
                note(
                    "Start this task?",
                    format!("{task} {why}{is_stranger}"),
                    "the task starts.",
                    "the task is aborted, and nothing runs.",
                )
            }
            Ask::Change(_) => note(
                "Change this task's settings?",
                format!(
                    "These settings of {task} were changed after work began. If that was not you, it may have been the agent."
                ),
                "the loop goes on with them.",
                "the loop goes on with its old settings.",
            ),
            Ask::Question(_) => note(
                "The agent has a question",
                format!("While working on {task}, it asks:"),
                "it goes on, with the answer that you type at the end.",
                "it is told so, and goes on without.",
            ),
            Ask::Action(calls) => note(
                if calls.refused.len() > 1 { "Allow these actions?" } else { "Allow this action?" },
                format!("While working on {task}, {}{is_stranger}", refused(calls)),
                &format!(
                    "it may do exactly this, once{}. Tick `always` too to allow it for the rest of this loop.",
                    if calls.actions().all(|it| it.fields().is_empty()) {
                        ""
                    } else {
                        ", with any correction that you make above"
                    }
                ),
                "it is told so, and goes on without it.",
            ),
            Ask::Dispute(dispute) => note(
                "Is this task done?",
                format!("The agent says that {task} is done, but {}.", inline(&ask.summary())),
                dispute.if_approved(),
                "the loop fails, and its note goes to the history.",
            ),
            Ask::Review(limit) => {
                let lead = format!("{task} has paused, because {}.", inline(&ask.summary()));
                note(
                    "Let this loop go on?",
                    lead,
                    &renewal(*limit, allowance, ceiling),
                    "the loop fails, and its note goes to the history.",
                )
            }
        }
    }

    pub fn backlog(paths: &[&str]) -> Self {
        let links = paths.iter().take(50).map(|path| format!("- {}\n", link(in_inbox(path), &format!("../../{path}"))));
        let more = paths.len().checked_sub(51).map(|rest| format!("- and {} more\n", rest + 1));
        Self {
            id: BACKLOG.into(),
            title: "Backlog".into(),
            summary: "run the notes that were already here".into(),
            addresses: String::new(),
            heading: "Run the notes that were already here?",
            lead: format!(
                "Ralph found {} in `Needs_Action/` and has started none. Newer notes run meanwhile.",
                count(paths.len() as u64, "task")
            ),
            subject: String::new(),
            if_approved: "they all run, within the host's ceilings.".into(),
            if_rejected: "they stay held. Edit or rename one to run it alone.",
            offers_always: false,
            background: format!("## The notes\n\n{}", links.chain(more).join("")),
        }
    }

    pub(super) fn render(&self) -> String {
        let always = self.offers_always.then_some(("always", json!(false)));
        let ticks = [("approved", json!(false)), ("rejected", json!(false))];
        let about = [("title", &self.title), ("asks", &self.summary), ("loop", &self.id)]
            .map(|(name, value)| (name, json!(inert(&text::one_line(value, 200)))));
        let properties = front_matter::write(ticks.into_iter().chain(always).chain(about));
        let Self { heading, if_approved, if_rejected, .. } = self;
        let choices = format!(
            "**Approve** by ticking `approved` or moving this note to `Approved/`: {if_approved}\n\n\
             **Reject** by ticking `rejected` or moving it to `Rejected/`: {if_rejected}\n\n\
             After a tick, Ralph waits until you have stopped typing."
        );
        let parts = [
            &format!("# {heading}"),
            &self.lead,
            &self.subject,
            &self.addresses,
            &choices,
            &self.background,
            ANSWER_HEADING,
        ];
        format!(
            "{properties}{}\n\n",
            parts.iter().map(|part| part.trim_end()).filter(|part| !part.is_empty()).join("\n\n")
        )
    }
}

/// Which tools the agent tried and why they were refused, up to where the calls are shown.
fn refused(calls: &Calls) -> String {
    let tools = calls.refused.iter().map(|it| inline(&it.action.tool)).unique().join(" and ");
    let reasons = calls.refused.iter().map(|it| inline(&text::one_line(&it.why, 300))).unique().join("; ");
    let mut lead = format!("the agent tried this with its {tools} tool. It was refused: {reasons}.");
    if let Some(question) = &calls.question {
        lead += &format!(" It asks: {}", inline(&text::one_line(question, EXCERPT_CHARS)));
    }
    if let Some(line) = calls.allow_line() {
        lead += &format!(" To let all such calls through, give the note the line {}.", inline(&line));
    }
    lead
}

fn renewal(limit: Limit, allowance: &Settings, ceiling: u32) -> String {
    match limit {
        Limit::Iterations(cap) if cap >= ceiling => {
            format!("nothing more runs until you raise `ceilings.max_iterations` ({ceiling}) in the host's config.")
        }
        Limit::Iterations(cap) => {
            format!("it gets {}.", count(allowance.max_iterations.min(ceiling - cap), "more iteration"))
        }
        Limit::Cost(_) => format!("it may spend ${:.2} more.", allowance.max_cost.dollars),
        Limit::Failures => "it tries again, up to three times.".into(),
        Limit::Stall(count) => {
            format!("it may go {} without progress again.", text::count(count, "iteration"))
        }
    }
}

fn background(state: &Loop, note: &str) -> String {
    let section = |heading: &str, text: &str| format!("## {heading}\n\n{}\n\n", block(text));
    if !state.has_begun() {
        let cut = if note.chars().nth(EXCERPT_CHARS).is_some() { "[…]" } else { "" };
        return section("The note", &(note.chars().take(EXCERPT_CHARS).collect::<String>() + cut));
    }
    let handover = &state.handover;
    // A dispute shows that as its subject.
    let is_disputed = matches!(state.requests.pending_ask, Some(Ask::Dispute(_)));
    let objection = state.proof.objection.as_ref().filter(|_| !is_disputed);
    let parts = [
        handover.last_error.as_ref().map(|error| ("What went wrong", error)),
        objection.map(|objection| ("What it was told when its claim fell", objection)),
        Some(("The agent's last answer", &handover.answer)),
        handover
            .check
            .as_ref()
            .map(|check| (if check.passed() { "The check passes" } else { "The check fails" }, &check.output)),
    ];
    let sections = parts.into_iter().flatten().filter(|(_, text)| !text.is_empty());
    let cost = dollars(state.usage.cost_usd).map(|cost| format!(", {}", inline(&cost))).unwrap_or_default();
    format!(
        "So far: {}{cost}. See the {}, or steer in {}.\n\n{}",
        count(state.usage.iteration, "iteration"),
        link("log", &format!("../{}/{LOG}", state.id)),
        link(CONTROL, &format!("../{}/{CONTROL}", state.id)),
        sections.map(|(heading, text)| section(heading, &text::tail(text, EXCERPT_CHARS))).join("")
    )
}
