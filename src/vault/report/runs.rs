//! What happened along the way. The report shows it folded.

use itertools::Itertools;

use crate::machine::Loop;
use crate::machine::claim::Promise;
use crate::machine::outcome::{Audit, Check, Exit, Iteration, JobResult, Outcome, Review, Trouble};
use crate::machine::refusals;
use crate::text;
use crate::text::markdown::{block, inline};
use crate::vault::status::dollars;

const REFUSED_BYTES: usize = 2048;
const BARS_SHOWN: usize = 30;

/// Only numbers and fixed words go into the diagram, so nothing in it needs escaping.
pub fn timeline(outcomes: &[Outcome]) -> String {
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
    format!("```mermaid\n{options}\n{head}\n{}```\n", bars.concat())
}

pub fn runs(state: &Loop, outcomes: &[Outcome]) -> String {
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
    remark.into_iter().chain(outcomes.iter().filter_map(run).dedup()).join("\n")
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

pub fn replies(state: &Loop) -> String {
    match &state.handover.replies[..] {
        [] => String::new(),
        replies => format!("{}\n", replies.iter().map(|reply| block(reply)).join("\n\n")),
    }
}

fn iteration(iteration: &Iteration, took: &str) -> String {
    let Iteration { exit, reply, signals, .. } = iteration;
    let refused = refusals::all(reply);
    let facts = [
        Some(took.into()),
        dollars(reply.usage.cost_usd).map(|cost| inline(&cost)),
        (*exit != Exit::Code(0)).then(|| inline(&format!("the agent {exit}"))),
        reply.trouble.and_then(trouble).map(Into::into),
        (refused.iter().any(|it| it.is_asked) || signals.question.is_some()).then(|| "ended to ask".into()),
        (signals.promise == Promise::Given).then(|| "gave its promise".into()),
    ];
    let has_failed = *exit != Exit::Code(0) || reply.trouble.is_some();
    let texts = [Some(&reply.answer), has_failed.then_some(&reply.errors)];
    let blocks = texts.into_iter().flatten().filter(|text| !text.is_empty()).map(|text| format!("\n{}\n", block(text)));
    let blocks = blocks.chain(refused.iter().map(|it| {
        let call = text::spelt_out(&text::tail(&it.action.in_words(), REFUSED_BYTES));
        format!("\nRefused ({}): {}.\n\n{}\n", inline(&it.action.tool), inline(&it.why), block(&call))
    }));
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

fn check(name: &str, check: &Check) -> String {
    let result = if check.passed() { "**passed**".into() } else { format!("**failed**: it {}", check.exit) };
    let output =
        if check.passed() || check.output.is_empty() { String::new() } else { format!("\n{}\n", block(&check.output)) };
    format!("{name} {result}.\n{output}")
}
