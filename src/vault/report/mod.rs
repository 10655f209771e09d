//! `report.md`: what a loop did, for the person who reads it the next morning.

mod changes;

use itertools::Itertools;
use serde_json::json;

use super::Tick;
use super::layout::LOG;
use super::status::{StatusFile, dollars};
use crate::machine::claim::Promise;
use crate::machine::outcome::{Audit, Changes, Check, Exit, Iteration, JobResult, Outcome, Review, Trouble};
use crate::machine::{Loop, Status, Time};
use crate::note::front_matter;
use crate::text::markdown::{block, inert, inline, link};
use crate::text::{self, count};

const RUNS_SHOWN: usize = 200;
const BARS_SHOWN: usize = 30;

/// `note` is where the note lies now, relative to the vault.
pub fn render(state: &Loop, changes: &Changes, outcomes: &[Outcome], note: Option<&str>) -> String {
    let status = StatusFile::of(state);
    let outcomes = &outcomes[outcomes.len().saturating_sub(RUNS_SHOWN)..];
    let parts = [
        summary(state, &status, note),
        doubts(&status),
        changes::changed(&state.id, changes),
        changes::kept(changes),
        warnings(state),
        timeline(outcomes),
        runs(state, outcomes),
        replies(state),
    ];
    properties(&status, changes) + &parts.iter().filter(|part| !part.is_empty()).join("\n")
}

fn properties(status: &StatusFile, changes: &Changes) -> String {
    // Obsidian shows a time as a date property only without a zone.
    let local = |time: Time| time.with_timezone(&chrono::Local).format("%Y-%m-%dT%H:%M:%S").to_string();
    let finished = status.finished_at.unwrap_or(status.last_updated);
    front_matter::write([
        ("loop", json!(status.id)),
        ("title", json!(inert(&text::one_line(&status.title, 120)))),
        ("status", json!(status.status)),
        (Tick::Undo.name(), json!(changes::can_undo(changes).then_some(false))),
        ("proof", json!(status.proof)),
        ("doubts", json!(status.doubts.iter().map(|doubt| inert(doubt)).collect_vec())),
        ("iterations", json!(status.iteration)),
        ("duration_seconds", json!((finished - status.started_at).num_seconds())),
        ("cost_usd", json!(status.cost_usd)),
        ("agent", json!(status.agent)),
        ("branch", json!(changes.branch.as_ref().map(|branch| &branch.name))),
        ("started", json!(local(status.started_at))),
        ("finished", json!(local(finished))),
    ])
}

fn summary(state: &Loop, status: &StatusFile, note: Option<&str>) -> String {
    let outcome = match status.status {
        Status::Succeeded => "Succeeded",
        Status::Failed => "Failed",
        _ => "Aborted",
    };
    let estimate = if state.usage.is_estimate { " (an estimate)" } else { "" };
    let facts = [
        status.assurance(),
        Some(format!("{} in {}", count(status.iteration, "iteration"), status.duration())),
        status.agent.as_deref().map(|agent| format!("agent {}", inline(agent))),
        dollars(status.cost_usd).map(|cost| format!("cost {}{estimate}", inline(&cost))),
        (state.usage.tokens > 0).then(|| count(state.usage.tokens, "token")),
        note.map(|path| link("note", &format!("../../{path}"))),
        state.has_begun().then(|| link("log", LOG)),
    ];
    format!(
        "# {}\n\n**{outcome}**: {}.\n\n{}\n",
        inline(&status.title),
        inline(status.reason.as_deref().unwrap_or_default()),
        facts.iter().flatten().join(" · ")
    )
}

/// Only numbers and fixed words go into the diagram, so nothing in it needs escaping.
fn timeline(outcomes: &[Outcome]) -> String {
    let bar = |outcome: &Outcome| {
        let JobResult::Iterated(iteration) = &outcome.result else { return None };
        let is_good = iteration.exit == Exit::Code(0) && iteration.check.as_ref().is_none_or(Check::passed);
        let (from, to) = (outcome.started_at.timestamp_millis(), outcome.ended_at.timestamp_millis());
        Some(format!("    {} :{}{from}, {}\n", iteration.number, if is_good { "" } else { "crit, " }, to.max(from + 1)))
    };
    let bars: Vec<String> = outcomes.iter().filter_map(bar).tail(BARS_SHOWN).collect();
    if bars.is_empty() {
        return String::new();
    }
    let options = "%%{init: {\"gantt\": {\"useWidth\": 360, \"leftPadding\": 20, \"rightPadding\": 20}}}%%";
    let head = "gantt\n    dateFormat x\n    axisFormat %H:%M\n    todayMarker off";
    format!("## Timeline\n\n```mermaid\n{options}\n{head}\n{}```\n", bars.concat())
}

fn runs(state: &Loop, outcomes: &[Outcome]) -> String {
    let mut last_number = None;
    let run = |outcome: &Outcome| {
        let took = text::duration((outcome.ended_at - outcome.started_at).to_std().unwrap_or_default());
        Some(match &outcome.result {
            JobResult::Iterated(one) => {
                let is_repeat = last_number.replace(one.number) == Some(one.number);
                format!(
                    "## Iteration {}{}\n\n{}",
                    one.number,
                    if is_repeat { ", again" } else { "" },
                    iteration(one, &took)
                )
            }
            JobResult::Audited(it) => audit(it)?,
            JobResult::Reviewed(it) => review(it, &took),
            JobResult::Checked(result) => format!("## Final check\n\n{}", check("The check", result)),
            JobResult::Prepared(crate::machine::outcome::Prepared { setup, .. }) => {
                format!("## Setup\n\n{}", check("The setup", setup.as_ref()?))
            }
            JobResult::Refused(cause) => format!("## Could not start\n\n{}\n", block(cause)),
            JobResult::Lost => "## Cut short\n\nA job ended without a record: Ralph or its machine went down.\n".into(),
            JobResult::NeverStarted | JobResult::Collected(_) => return None,
        })
    };
    let is_partial = state.has_begun() && outcomes.first().is_none_or(|first| first.serial > 1);
    let remark = is_partial.then(|| "Earlier iterations are not shown here; the log may still have them.\n".into());
    remark.into_iter().chain(outcomes.iter().filter_map(run)).join("\n")
}

fn doubts(status: &StatusFile) -> String {
    match status.doubts.iter().map(|doubt| format!("- {}\n", inline(doubt))).join("") {
        list if list.is_empty() => list,
        list => format!("## Doubts\n\n{list}"),
    }
}

fn audit(audit: &Audit) -> Option<String> {
    if let Some(flaw) = &audit.flaw {
        return Some(format!("## The claim fell\n\n{}\n", block(flaw)));
    }
    let altered = audit.altered.as_ref()?;
    let result = altered.check.as_ref().map(|result| format!("\n{}", check("With the originals, the check", result)));
    Some(format!("## Changed tests\n\n{}\n{}", block(&altered.diff), result.unwrap_or_default()))
}

fn review(Review { run, passes }: &Review, took: &str) -> String {
    let verdict = passes.map_or("no verdict", |passes| if passes { "pass" } else { "fail" });
    format!("## Review by {}: {verdict}\n\n{}", inline(&run.agent), iteration(run, took))
}

fn replies(state: &Loop) -> String {
    match &state.handover.replies[..] {
        [] => String::new(),
        replies => format!(
            "## Your answers, as the agent got them\n\n{}\n",
            replies.iter().map(|reply| block(reply)).join("\n\n")
        ),
    }
}

fn iteration(iteration: &Iteration, took: &str) -> String {
    let Iteration { exit, reply, signals, .. } = iteration;
    let facts = [
        Some(took.into()),
        dollars(reply.usage.cost_usd).map(|cost| inline(&cost)),
        (*exit != Exit::Code(0)).then(|| inline(&format!("the agent {exit}"))),
        reply.trouble.and_then(trouble).map(Into::into),
        (reply.wanted.is_some() || signals.question.is_some()).then(|| "ended to ask".into()),
        (signals.promise == Promise::Given).then(|| "gave its promise".into()),
    ];
    let has_failed = *exit != Exit::Code(0) || reply.trouble.is_some();
    let texts =
        [Some(&reply.answer), reply.wanted.as_ref().map(|action| &action.input), has_failed.then_some(&reply.errors)];
    let blocks = texts.into_iter().flatten().filter(|text| !text.is_empty()).map(|text| format!("\n{}\n", block(text)));
    let result = iteration.check.as_ref().map(|result| format!("\n{}", check("The check", result)));
    format!("{}\n{}", facts.iter().flatten().join(" · "), blocks.chain(result).join(""))
}

fn trouble(trouble: Trouble) -> Option<&'static str> {
    Some(match trouble {
        Trouble::UsageLimit { .. } => "hit a usage limit",
        Trouble::Outage => "met an outage",
        Trouble::Login => "was not logged in",
        Trouble::Unfit => "was too old",
        Trouble::Unreadable => "could not be read",
        Trouble::Overflow => "could not go on with its conversation",
        Trouble::Budget => "reached its dollar limit",
        Trouble::Failed => return None,
    })
}

fn warnings(state: &Loop) -> String {
    match &state.usage.warnings[..] {
        [] => String::new(),
        all => format!("## Warnings\n\n{}\n", all.iter().map(|warning| format!("- {}", inline(warning))).join("\n")),
    }
}

fn check(name: &str, check: &Check) -> String {
    let result = if check.passed() { "**passed**".into() } else { format!("**failed**: it {}", check.exit) };
    let output = if check.output.is_empty() { String::new() } else { format!("\n{}\n", block(&check.output)) };
    format!("{name} {result}.\n{output}")
}
