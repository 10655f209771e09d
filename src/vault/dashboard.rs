//! `Dashboard.md`: the whole vault at a glance. Lists, not tables, so that it fits a phone.

use std::path::Path;

use itertools::Itertools;
use serde::Serialize;

use super::layout::{CONTROL, REPORT, in_inbox};
use super::status::{StatusFile, dollars};
use crate::machine::{Status, Time};
use crate::note::VaultPath;
use crate::text::markdown::{inline, link};
use crate::text::{self, count};

const LISTED: usize = 20;

/// What `ralph status` and the dashboard both tell.
#[derive(Default, Serialize)]
pub struct Overview {
    pub stopped: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paused: Vec<Paused>,
    /// The latest successes whose branches wait for a decision, those with doubts first.
    pub to_land: Vec<StatusFile>,
    /// The last day's successes that have doubts and no branch, until they are undone or sent back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub doubted: Vec<StatusFile>,
    pub loops: Vec<LiveLoop>,
    pub queued: Vec<Listed>,
    pub scheduled: Vec<Scheduled>,
    pub held: Vec<Listed>,
    /// The files in `Needs_Action/` that are no tasks.
    pub ignored: Vec<Listed>,
    /// Files in `Pending_Approval/`, with what each asks.
    pub requests: Vec<Listed>,
    /// Keys that look like typos, and what agents' runs have given the user to mend.
    pub warnings: Vec<Listed>,
}

/// An agent that has met trouble.
#[derive(Serialize)]
pub struct Paused {
    pub agent: String,
    pub until: Time,
    pub reason: String,
}

#[derive(Serialize)]
pub struct LiveLoop {
    #[serde(flatten)]
    pub status: StatusFile,
    #[serde(skip)]
    pub last_said: String,
    /// When its status will have changed at the latest.
    #[serde(skip)]
    pub due: Option<Time>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Listed {
    pub task: VaultPath,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Serialize)]
pub struct Scheduled {
    pub task: VaultPath,
    pub next: Time,
    /// Which firings were skipped.
    pub reason: Option<String>,
}

impl Scheduled {
    pub fn listed(&self) -> Listed {
        let next = self.next.with_timezone(&chrono::Local).format("%a %Y-%m-%d %H:%M");
        Listed::new(&self.task, [format!("next {next}")].iter().chain(&self.reason).join("; "))
    }
}

impl Listed {
    pub fn new(task: &VaultPath, reason: impl Into<String>) -> Self {
        Self { task: task.clone(), reason: Some(reason.into()) }
    }
}

/// The dashboard without its own time, so that an unchanged one can be told.
pub fn body(overview: &Overview, ended: &[StatusFile], is_watching: bool) -> String {
    let firings = overview.scheduled.iter().map(|scheduled| scheduled.next).filter(|_| overview.loops.is_empty());
    let due = overview.loops.iter().filter_map(|live| live.due).chain(firings).min();
    let pulse = match due {
        _ if !is_watching => "**The watcher has shut down.** Start it with `ralph watch`.".into(),
        Some(due) => {
            format!("The next change is due by {}. If that has passed, the watcher or the sync is down.", clock(due))
        }
        None => {
            "No change is due until you make one. If this page is over an hour old, the watcher or the sync is down."
                .into()
        }
    };
    let stop =
        overview.stopped.then_some("\n**All loops are stopped** by a stop flag. Delete `ralph_stop` to go on.\n");
    // A loop that asks has its line at the top.
    let working = overview.loops.iter().filter(|live| !live.status.status.asks()).collect_vec();
    let waits = |status: &StatusFile| overview.to_land.iter().chain(&overview.doubted).any(|it| it.id == status.id);
    let settled = ended.iter().filter(|status| !waits(status)).collect_vec();
    let sections = [
        section("Needs you", &overview.requests, request),
        section("Done, with doubts", &overview.doubted, to_decide),
        section("To land", &overview.to_land, to_decide),
        section("Paused agents", &overview.paused, |paused| inline(&paused.reason)),
        section("Loops", &working, |it| live(it)),
        section("Queued", &overview.queued, note),
        section("Scheduled", &overview.scheduled, |scheduled| note(&scheduled.listed())),
        section("Held", &overview.held, note),
        section("Ignored", &overview.ignored, note),
        section("Warnings", &overview.warnings, note),
        section("Finished lately", &settled, |it| finished(it)),
    ];
    let sections = match sections.concat() {
        all if all.is_empty() => "\nNothing to do. Drop a note into `Needs_Action/`.\n".into(),
        all => all,
    };
    format!("{pulse}\n{}{sections}", stop.unwrap_or_default())
}

pub fn page(body: &str, now: Time) -> String {
    format!("# Ralph\n\nAs of {}. {body}", now.with_timezone(&chrono::Local).format("%Y-%m-%d %H:%M (UTC%:z)"))
}

fn clock(time: Time) -> impl std::fmt::Display {
    (time + chrono::TimeDelta::seconds(59)).with_timezone(&chrono::Local).format("%a %H:%M")
}

fn section<T>(heading: &str, items: &[T], line: impl Fn(&T) -> String) -> String {
    if items.is_empty() {
        return String::new();
    }
    let more = items.get(LISTED).map(|_| format!("and {} more", items.len() - LISTED));
    let lines = items.iter().take(LISTED).map(line).chain(more).map(|line| format!("- {line}\n"));
    format!("\n## {heading} ({})\n\n{}", items.len(), lines.format(""))
}

fn request(item: &Listed) -> String {
    link(item.reason.as_deref().unwrap_or(&item.task), &format!("../{}", item.task))
}

fn note(item: &Listed) -> String {
    let reason = item.reason.as_ref().map(|reason| format!(": {}", inline(reason)));
    link(in_inbox(&item.task), &format!("../{}", item.task)) + &reason.unwrap_or_default()
}

fn live(live: &LiveLoop) -> String {
    let status = &live.status;
    let facts = [
        Some(format!("**{}**", inline(&status.status.to_string().replace('_', " ")))),
        Some(format!("iteration {}", status.progress())),
        dollars(status.cost_usd).map(|cost| inline(&cost)),
        Some(link("steer", &format!("{}/{CONTROL}", status.id))),
    ];
    let said = Some(text::one_line(&live.last_said, 200)).filter(|said| !said.is_empty());
    let details = [status.reason.clone(), said.map(|said| format!("Last said: {said}"))];
    format!(
        "{}\n  - {}{}",
        link(&status.title, &format!("../{}", status.task)),
        facts.iter().flatten().join(" · "),
        details.iter().flatten().map(|detail| format!("\n  - {}", inline(detail))).join("")
    )
}

fn to_decide(status: &StatusFile) -> String {
    let repository = status.repository.as_deref().and_then(Path::file_name);
    with_report(status, &[assurance(status), repository.map(|name| inline(&name.to_string_lossy()))])
}

fn finished(status: &StatusFile) -> String {
    let emphasis = if status.status == Status::Succeeded { "" } else { "**" };
    let facts = [
        Some(format!("{emphasis}{}{emphasis}", status.status)),
        status.decision().map(Into::into),
        assurance(status),
        Some(count(status.iteration, "iteration")),
        Some(status.duration()),
        dollars(status.cost_usd).map(|cost| inline(&cost)),
    ];
    with_report(status, &facts)
}

fn assurance(status: &StatusFile) -> Option<String> {
    status.assurance().map(|it| if status.doubts.is_empty() { it } else { format!("**{it}**") })
}

fn with_report(status: &StatusFile, facts: &[Option<String>]) -> String {
    let report = format!("../{}/{REPORT}", super::layout::ended_folder(&status.id));
    let doubts = status.doubts.iter().map(|doubt| format!("\n  - {}", inline(doubt))).join("");
    format!("{}: {}{doubts}", link(&status.title, &report), facts.iter().flatten().join(" · "))
}
