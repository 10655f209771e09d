//! What Backlog.md and TaskNotes write about whether and when a task starts.

use itertools::Itertools;

use super::front_matter::FrontMatter;
use super::value::{self, NotBefore};
use super::{Key, Keys, links, name};

/// Keys that are not obeyed but sound as if they were, with the one that would be.
const LOOKALIKES: [(Key, &str); 4] = [
    (Key::After, "dependencies dependency depends depends_on prerequisites requires waiting_for waiting_on"),
    (Key::NotBefore, "defer defer_until deferred hide_until run_at snooze start start_at start_date wait wait_until"),
    (Key::Every, "cron frequency interval recur recurring repeat repeats rrule schedule"),
    (Key::Draft, "blocked disabled hold on_hold paused skip"),
];

#[derive(Default)]
pub struct Foreign {
    pub on_hold: Option<String>,
    /// It has been done, so the tasks after it need not wait.
    pub is_done: bool,
    /// Its place on Backlog.md's board.
    pub ordinal: Option<u64>,
    pub hints: Vec<String>,
}

/// Adds to `keys` what has a meaning in Ralph's own.
pub fn read(front: &FrontMatter, keys: &mut Keys) -> Result<Foreign, String> {
    let dependencies = front.value("dependencies").map(|list| value::task_names(&list)).unwrap_or_default();
    // In other notes they are libraries.
    let are_tasks = dependencies.iter().all(|task| name::is_ticket(task));
    let before = dependencies.into_iter().filter(|_| are_tasks).chain(blockers(front)).collect_vec();
    if !before.is_empty() {
        let own = keys.get(&Key::After).map(|own| value::task_names(own)).unwrap_or_default();
        keys.insert(Key::After, own.into_iter().chain(before).unique().join("\n"));
    }
    if let Some(time) = front.value("scheduled").filter(|_| !keys.contains_key(&Key::NotBefore)) {
        NotBefore::parse(&time).map_err(|fault| format!("scheduled: {fault}"))?;
        keys.insert(Key::NotBefore, time);
    }

    let is_true = |key| front.value(key).is_some_and(|text| value::boolean(&text) == Ok(true));
    let is_archived =
        front.value("tags").is_some_and(|tags| tags.lines().any(|tag| tag.trim_matches('#') == "archived"));
    let is_done = front.value("completedDate").is_some() || is_true("completed") || is_true("done");
    let on_hold = if is_done {
        Some("it is marked as completed")
    } else if is_archived || is_true("archived") {
        Some("it is archived")
    } else if front.value("recurrence").is_some_and(|rule| rule != "none") && !keys.contains_key(&Key::Every) {
        Some("Ralph does not read `recurrence`; add a line such as `every: weekday 08:00`")
    } else {
        None
    };
    let lookalikes = LOOKALIKES.iter().flat_map(|(own, others)| others.split(' ').map(move |other| (own, other)));
    let hints = lookalikes
        .filter(|&(_, other)| !(are_tasks && other == "dependencies") && front.value(other).is_some())
        .map(|(own, other)| format!("`{other}` is ignored; did you mean `{own}`?"));
    Ok(Foreign {
        on_hold: on_hold.map(Into::into),
        is_done,
        ordinal: front.value("ordinal").and_then(|place| place.split('.').next()?.parse().ok()),
        hints: hints.collect(),
    })
}

/// `blockedBy` lists links, each alone or as a `uid`. Like TaskNotes, Ralph passes over `reltype` and `gap`.
fn blockers(front: &FrontMatter) -> Vec<String> {
    let list = front.value("blockedBy").unwrap_or_default();
    let linked = links::in_text(&list.replace("- uid:", ""));
    if !linked.is_empty() {
        return linked;
    }
    let uids = list.split("uid:").skip(1).filter_map(|rest| rest.split(" reltype:").next()).join("\n");
    value::task_names(if uids.is_empty() { &list } else { &uids })
}
