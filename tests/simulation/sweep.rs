//! One full story, with its Nth file operation failing, for every N.

use std::io::ErrorKind;

use chrono::TimeDelta;

use crate::agents::Act;
use crate::run::Run;
use crate::world::Mishap;

const FAULTS: [ErrorKind; 3] = [ErrorKind::Other, ErrorKind::StorageFull, ErrorKind::PermissionDenied];

/// One task is approved, lies once and then succeeds; another is aborted while its agent runs.
/// Returns the run if it came as far as the mishap.
fn story(at: u64, mishap: Mishap, cuts_power: bool) -> Option<Run> {
    let mut run = Run::new(0, "defaults: {max_iterations: 3}");
    let mut world = run.world();
    world.supervisors.script =
        Some(|_, task, round| if task == 0 { Act::MoveToDone { is_true: round.number > 1 } } else { Act::Work });
    let at = world.operations + at;
    world.mishaps.insert(at, mishap);
    world.drop_note("good", "verify: it\nrequires_approval: true\n");
    world.drop_note("doomed", "");
    drop(world);

    let (mut outage_turns, mut turns) = (0..5, 0..1000);
    while run.advance(TimeDelta::seconds(10)) {
        assert!(turns.next().is_some(), "{mishap:?} at {at}: it never comes to rest");
        if cuts_power && run.engine.is_none() {
            run.cut_power();
        }
        let mut world = run.world();
        if world.outage.is_some() && outage_turns.next().is_none() {
            world.outage = None;
        }
        world.requests("Pending_Approval").iter().for_each(|file| world.answer(file, true));
        if let Some(path) = world.note_in(1, "Needs_Action").filter(|_| world.witness.iterations(1) > 0) {
            world.mv(&path, "/vault/Ralph_History/doomed.md");
        }
    }
    let world = run.world();
    assert_eq!(
        [world.witness.outcomes(0), world.witness.outcomes(1)],
        [["succeeded"], ["aborted"]],
        "{mishap:?} at {at}"
    );
    let has_report = |entry: &ralph::disk::FolderEntry| {
        world.files.find(&format!("/vault/Ralph_History/{}/report.md", entry.name)).is_some()
    };
    assert_eq!(
        world.files.list("/vault/Ralph_History").unwrap().into_iter().filter(has_report).count(),
        2,
        "{mishap:?} at {at}"
    );
    assert!(world.note_in(0, "Done").is_some() && world.note_in(1, "Ralph_History").is_some(), "{mishap:?} at {at}");
    let has_happened = world.mishaps.is_empty();
    drop(world);
    has_happened.then_some(run)
}

fn sweep(mishap: Mishap, cuts_power: bool) -> impl Iterator<Item = Run> {
    (1..).map_while(move |at| story(at, mishap, cuts_power))
}

#[test]
fn any_one_operation_may_fail() {
    for kind in FAULTS {
        let count = sweep(Mishap::Fail(kind), false).count();
        println!("{kind}: {count} operations");
        assert!(count > 100);
    }
}

#[test]
fn an_outage_from_any_operation_on_is_reported_and_outlived() {
    for (index, run) in sweep(Mishap::Outage(ErrorKind::StorageFull), false).enumerate() {
        assert!(
            run.problems.iter().any(|problem| problem.contains("no storage space")),
            "nothing was said of an outage at {}",
            index + 1
        );
    }
}

#[test]
fn the_power_may_fail_before_any_operation() {
    assert!(sweep(Mishap::Kill, true).count() > 100);
}
