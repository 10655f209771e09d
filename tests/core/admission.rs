//! Which notes may start, and in what order.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use ralph::machine::filing::LoopResult;
use ralph::machine::inbox::{Candidate, EarlierRun, Fate, GitFacts, Inbox, InboxEntry, Predecessor, Standing};
use ralph::machine::pipeline::Verdict;
use ralph::machine::tracked::FileFacts;
use ralph::note::{Note, VaultPath};

use crate::world::{Host, World, identity, noon, path, text};

fn assess(front: &str, change: impl FnOnce(&mut Candidate)) -> InboxEntry {
    let (text, then) = (text(front), noon() - TimeDelta::minutes(1));
    let file =
        FileFacts { identity: identity(&text), modified: then, changed: then, appeared: then, is_being_written: false };
    let mut candidate = Candidate {
        now: noon(),
        path: &path(),
        file,
        note: &Note::read(text.as_bytes()),
        conversation: None,
        is_backlog: false,
        has_composed_double: false,
        missing_instructions: None,
        missing_earlier: None,
        schedules: &Default::default(),
        earlier: EarlierRun::default(),
        predecessors: Vec::new(),
    };
    change(&mut candidate);
    Inbox::default().assess(&candidate, &Host::default().facts())
}

#[track_caller]
fn assert_stands(entry: &InboxEntry, start: &str) {
    let standing = format!("{:?}", entry.standing);
    assert!(standing.starts_with(start), "{standing} is not {start}");
}

/// A loop of the note without front matter, which ended an hour ago.
fn ended(verdict: Verdict) -> LoopResult {
    let result = World::new("").state.result(&verdict, &Default::default(), None);
    LoopResult { at: noon() - TimeDelta::hours(1), ..result }
}

#[test]
fn a_notes_keys_decide_its_standing() {
    for (front, standing) in [
        ("", "Queued(Working"),
        ("requires_approval: true", "Queued(Asking"),
        ("verify: make", "Queued(Asking"),
        ("draft: true", "Held(\"it is a draft"),
        ("max_iterations: many", "Held(\"max_iterations"),
        ("worktree: true", "Held(\"worktree"),
        ("not_before: 2999-01-01", "Later(\"not before"),
        ("not_before: 2020-01-01", "Queued("),
        ("ralph_conversation: abc", "Held(\"it belongs to a Claude Code conversation"),
    ] {
        assert_stands(&assess(front, |_| {}), standing);
    }
}

#[test]
fn what_lies_around_it_can_hold_a_note() {
    let rows: [(fn(&mut Candidate), _); 7] = [
        (|it| it.file.is_being_written = true, "Later(\"it is still being written"),
        (|it| it.is_backlog = true, "Backlog"),
        (|it| it.has_composed_double = true, "Held(\"another note has the same name"),
        (|it| it.missing_instructions = Some("Handbook.md"), "Held(\"its rule's instructions"),
        (|it| it.earlier.in_done.push((VaultPath::new("Done/task.md"), it.file.identity)), "AlreadyRun"),
        (|it| it.earlier.in_done.push((VaultPath::new("Done/task.md"), identity("another text"))), "Queued("),
        (
            |it| {
                it.earlier.last = Some(ended(Verdict::succeeded("")));
                it.earlier.git = Some(GitFacts { has_report: false, done_changed: None });
            },
            "AlreadyRun",
        ),
    ];
    for (change, standing) in rows {
        assert_stands(&assess("", change), standing);
    }
}

#[test]
fn a_note_follows_only_predecessors_that_have_succeeded() {
    for (fate, standing) in [
        (Fate::Open, "After"),
        (Fate::InDone, "Queued("),
        (Fate::Ended(Box::new(ended(Verdict::succeeded("")))), "Queued("),
        (Fate::Ended(Box::new(ended(Verdict::failed("")))), "Held(\"after: api has failed"),
        (Fate::Ended(Box::new(ended(Verdict::aborted("")))), "Held(\"after: api has been aborted"),
        (Fate::Unknown, "Held(\"after: there is no task called api"),
    ] {
        let entry = assess("after: api", |it| it.predecessors.push(Predecessor { name: "api".into(), fate }));
        assert_stands(&entry, standing);
    }
}

#[test]
fn the_queue_goes_by_priority_and_then_by_age() {
    let rows = [("jump_queue: true\npriority: low", 0), ("priority: high", 0), ("", 9), ("", 5), ("priority: low", 99)];
    let mut inbox = Inbox::default();
    for (place, (front, minutes)) in rows.into_iter().enumerate() {
        let mut entry = assess(front, |it| it.file.modified -= TimeDelta::minutes(minutes));
        let Standing::Queued(_, rank) = &mut entry.standing else { panic!("{entry:?}") };
        // The names sort the other way round.
        rank.path = VaultPath::new(format!("Needs_Action/{}.md", 9 - place));
        inbox.put(&rank.path.clone(), Some(entry));
    }
    let order = std::iter::from_fn(|| {
        let first = inbox.queue.first(&BTreeSet::new())?.1.path.clone();
        inbox.put(&first, None).map(|_| ralph::note::name::stem(&first).to_owned())
    });
    assert_eq!(order.collect::<String>(), "98765");
}
