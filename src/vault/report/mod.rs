//! `report.md`: what a loop did, for the person who reads it the next morning.

mod changes;
mod runs;

use std::path::{Component, Path};

use itertools::Itertools;
use serde_json::json;

use super::Tick;
use super::layout::LOG;
use super::status::{StatusFile, dollars};
use super::tick::FOLLOW_UP;
use crate::machine::outcome::{Changes, Outcome};
use crate::machine::slot::Place;
use crate::machine::{Loop, Status, Time};
use crate::note::front_matter;
use crate::text::markdown::{inert, inline, link};
use crate::text::readable::{prefixed, readable, words};
use crate::text::{self, count};

const RUNS_SHOWN: usize = 200;
/// How much of the answer stands among the properties.
const ANSWER_WIDTH: usize = 200;

/// `note` is where the note lies now, relative to the vault.
pub fn render(state: &Loop, changes: &Changes, outcomes: &[Outcome], note: Option<&str>, vault: &Path) -> String {
    let status = StatusFile::of(state);
    let outcomes = &outcomes[outcomes.len().saturating_sub(RUNS_SHOWN)..];
    let parts = [
        summary(state, &status, note),
        doubts(&status),
        answer(state, vault),
        changes::changed(&state.id, changes, state.place() == Some(&Place::Vault)),
        changes::kept(changes),
        warnings(state),
        "## Along the way\n".into(),
        folded("Approvals", &state.requests.answers.iter().map(|line| format!("- {}", inline(line))).join("\n")),
        folded("Your answers, as the agent got them", &runs::replies(state)),
        folded("Timeline", &runs::timeline(outcomes)),
        folded("Iterations", &runs::runs(state, outcomes)),
        format!("To send it back, write below what is still to do, and tick `again` at the top.\n{FOLLOW_UP}\n"),
    ];
    properties(state, &status, changes) + &parts.iter().filter(|part| !part.is_empty()).join("\n")
}

/// On a phone they fill the first screen. So what a decision rests on comes first, and then its boxes.
fn properties(state: &Loop, status: &StatusFile, changes: &Changes) -> String {
    // Obsidian shows a time as a date property only without a zone.
    let local = |time: Time| time.with_timezone(&chrono::Local).format("%Y-%m-%dT%H:%M:%S").to_string();
    let finished = status.finished_at.unwrap_or(status.last_updated);
    let line = |text: &str, width| json!(inert(&text::one_line(text, width)));
    let mut entries = vec![
        ("title", line(&status.title, 120)),
        ("status", json!(status.status)),
        ("proof", json!(status.proof)),
        ("doubts", json!(status.doubts.iter().map(|doubt| inert(doubt)).collect_vec())),
        ("answer", line(&words(&without_promise(state)), ANSWER_WIDTH)),
        ("changes", json!(changes::in_brief(changes, status.repository.as_deref()).map(|it| inert(&it)))),
    ];
    let ticks = [(Tick::Land, status.commit.is_some()), (Tick::Again, true), (Tick::Undo, changes::can_undo(changes))];
    for (tick, applies) in ticks {
        if applies {
            entries.push((tick.name(), json!(false)));
        }
    }
    entries.extend([
        ("cost_usd", json!(status.cost_usd)),
        ("iterations", json!(status.iteration)),
        ("duration_seconds", json!((finished - status.started_at).num_seconds())),
        ("agent", json!(status.agent)),
        ("loop", json!(status.id)),
        ("branch", json!(changes.branch.as_ref().map(|branch| &branch.name))),
        ("started", json!(local(status.started_at))),
        ("finished", json!(local(finished))),
    ]);
    front_matter::write(entries)
}

fn without_promise(state: &Loop) -> String {
    let is_promise = |line: &&str| line.trim().starts_with("<promise>") && line.trim().ends_with("</promise>");
    state.handover.answer.lines().filter(|line| !is_promise(line)).join("\n")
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

fn answer(state: &Loop, vault: &Path) -> String {
    let workdir = match state.place() {
        Some(Place::Folder(folder)) => Some(folder.as_path()),
        Some(Place::Worktree { .. }) => None,
        Some(Place::Vault) | None => Some(vault),
    };
    let locate = |named: &str| {
        let path = workdir.unwrap_or(Path::new("/")).join(named.split('#').next()?);
        let inside = path.strip_prefix(vault).ok().filter(|_| !named.contains(':') && !named.starts_with('#'))?;
        inside
            .components()
            .all(|part| matches!(part, Component::Normal(_)))
            .then(|| format!("../../{}", inside.display()))
    };
    match readable(&without_promise(state), &locate) {
        answer if answer.is_empty() => answer,
        answer => format!("## Answer\n\n{answer}\n"),
    }
}

/// A callout that Obsidian shows closed, and other readers as a quotation.
fn folded(title: &str, text: &str) -> String {
    if text.is_empty() {
        String::new()
    } else {
        format!("> [!note]- {title}\n{}\n", prefixed(text.trim_end(), "> ", "> "))
    }
}

fn warnings(state: &Loop) -> String {
    match &state.usage.warnings[..] {
        [] => String::new(),
        all => format!("## Warnings\n\n{}\n", all.iter().map(|warning| format!("- {}", inline(warning))).join("\n")),
    }
}

fn doubts(status: &StatusFile) -> String {
    match status.doubts.iter().map(|doubt| format!("- {}\n", inline(doubt))).join("") {
        list if list.is_empty() => list,
        list => format!("## Doubts\n\n{list}"),
    }
}
