//! Losses that are too rare for the dice to find in a short run.

use std::io::ErrorKind;

use chrono::TimeDelta;

use crate::agents::Act;
use crate::run::Run;
use crate::world::Mishap;

const OLD: &str = "/vault/Needs_Action/old.md";
const NEW: &str = "/vault/Needs_Action/new.md";

#[test]
fn a_rename_is_followed_whichever_of_its_events_are_lost() {
    for (is_copied, heard) in itertools::iproduct!([false, true], [&[][..], &[OLD], &[NEW]]) {
        let mut run = Run::new(0, "parallel_per_workdir: 2");
        run.world().supervisors.script =
            Some(|_, _, round| if round.number == 1 { Act::Work } else { Act::Promise { is_true: true } });
        run.world().drop_note("old", "");
        run.turn();

        let mut world = run.world();
        if is_copied {
            let text = world.files.text(OLD).unwrap();
            world.tasks[0].note = world.save(NEW, &text, true);
            world.delete(OLD);
        } else {
            world.mv(OLD, NEW);
        }
        world.files.events = heard.iter().map(|&path| path.into()).collect();
        drop(world);
        run.turn();
        while run.advance(TimeDelta::seconds(10)) {}

        assert_eq!(run.world().witness.outcomes(0), ["succeeded"], "copied: {is_copied}, heard: {heard:?}");
        assert_eq!(run.world().note_in(0, "Done").as_deref(), Some("/vault/Done/new.md"));
    }
}

/// A note is renamed unheard and its loop aborted. Then the clock jumps, and the disk fails at this operation.
fn abort_renamed(seconds: i64, fails_at: u64, kind: ErrorKind) -> bool {
    let mut run = Run::new(0, "");
    run.world().supervisors.script = Some(|_, _, _| Act::Work);
    run.world().drop_note("old", "max_iterations: 1\n");
    while run.advance(TimeDelta::seconds(1)) {}

    let id = run.engine.as_ref().unwrap().vault_state().journaled.loops.keys().next().unwrap().clone();
    let mut world = run.world();
    world.mv(OLD, NEW);
    world.files.events.clear();
    world.control(&id, "aborted", "");
    drop(world);
    run.turn();
    let mut world = run.world();
    world.work();
    world.files.now += TimeDelta::seconds(seconds);
    let at = world.operations + fails_at;
    world.mishaps.insert(at, Mishap::Fail(kind));
    drop(world);
    run.turn();
    let has_failed = std::mem::take(&mut run.world().mishaps).is_empty();
    while run.advance(TimeDelta::seconds(10)) {}

    assert_eq!(run.world().note_in(0, "Needs_Action"), None, "{seconds} s, {kind} at {fails_at}");
    has_failed
}

#[test]
fn an_aborted_loop_takes_its_renamed_note_along_whatever_the_clock_and_the_disk_do() {
    for (seconds, kind) in itertools::iproduct!([-3, 1], [ErrorKind::StorageFull, ErrorKind::PermissionDenied]) {
        assert!((1..).take_while(|&at| abort_renamed(seconds, at, kind)).count() > 20);
    }
}
