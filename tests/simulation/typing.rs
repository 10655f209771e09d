//! People who pause while they type.

use chrono::TimeDelta;
use ralph::supervisor::Work;

use crate::agents::Act;
use crate::run::Run;

const NOTE: &str = "/vault/Needs_Action/cancel.md";

/// Lets time pass with a turn each second, in which no job ends.
fn pause(run: &mut Run, seconds: u32) {
    for _ in 0..seconds {
        run.turn();
        run.world().files.now += TimeDelta::seconds(1);
    }
}

/// As Syncthing delivers it.
fn type_on(run: &Run, path: &str, words: &str) {
    let (mut world, (folder, file)) = (run.world(), path.rsplit_once('/').unwrap());
    let text = world.files.text(path).unwrap() + words;
    let saved = world.save(path, &text, true);
    if path == NOTE {
        world.tasks[0].note = saved;
    }
    world.files.events.push(format!("{folder}/.syncthing.{file}.tmp"));
}

/// The prompt of the agent that is running.
fn prompt(run: &Run) -> Option<String> {
    let world = run.world();
    world.supervisors.running.iter().find_map(|running| match &running.job.work {
        Work::Iterate(round) => Some(round.prompt.clone()),
        _ => None,
    })
}

#[track_caller]
fn assert_starts_after_the_pause_with(run: &mut Run, words: &str) {
    pause(run, 29);
    assert_eq!(prompt(run), None);
    pause(run, 3);
    assert!(prompt(run).unwrap().contains(words));
}

#[test]
fn a_sentence_and_then_guidance_reach_the_agent_whole() {
    let mut run = Run::new(0, "");
    run.world().supervisors.script = Some(|_, _, _| Act::Work);
    run.world().drop_note("cancel", "");
    type_on(&run, NOTE, "Cancel my subscriptions");
    pause(&mut run, 15);
    type_on(&run, NOTE, ", but keep the mail one");
    assert_starts_after_the_pause_with(&mut run, "Cancel my subscriptions, but keep the mail one");

    let control = format!("/vault/Ralph_State/{}/control.md", run.world().tasks[0].live_loop.clone().unwrap());
    type_on(&run, &control, "Delete the drafts");
    run.world().finish(0);
    pause(&mut run, 15);
    type_on(&run, &control, " of last year");
    assert_starts_after_the_pause_with(&mut run, "Delete the drafts of last year");
}

#[test]
fn a_condition_that_is_typed_after_the_tick_reaches_the_agent_before_it_acts() {
    let mut run = Run::new(0, "");
    run.world().drop_note("cancel", "requires_approval: true\n");
    run.turn();
    let request = format!("/vault/Ralph_State/Pending_Approval/{}", run.world().requests("Pending_Approval")[0]);
    let ticked = run.world().files.text(&request).unwrap().replace("approved: false", "approved: true");
    run.world().save(&request, &ticked, false);
    pause(&mut run, 2);
    run.world().save(&request, &(ticked + "Only the yearly ones."), false);
    assert_starts_after_the_pause_with(&mut run, "Only the yearly ones.");
}
