//! From a phase and a job's result to the next phase.

use chrono::TimeDelta;
use ralph::machine::facts::Whereabouts;
use ralph::machine::outcome::{Exit, JobResult, Prepared};
use ralph::machine::request::Answer;
use ralph::machine::status::FinalStatus;
use ralph::machine::{Effect, Status};
use ralph::note::VaultPath;

use crate::world::{PROMISE, World, check, noon, path};

fn in_done() -> Whereabouts {
    Whereabouts::Done(VaultPath::new("Done/task.md"))
}

#[test]
fn the_first_step_follows_from_the_note() {
    for (front, phase, iteration) in [
        ("", "working iterate", 1),
        ("setup: tests", "working prepare", 0),
        ("workdir: /code/shop", "working prepare", 0),
        ("workdir: /code/shop\nworktree: false", "working iterate", 1),
        ("requires_approval: true", "asking", 0),
        ("verify: rm -rf x", "asking", 0),
    ] {
        let world = World::begun(front);
        assert_eq!((&*world.phase(), world.state.usage.iteration), (phase, iteration), "{front}");
    }
}

#[test]
fn an_iteration_counts_unless_it_never_ran_or_ended_to_ask() {
    let ran = |answer, exit| World::begun("").iteration(answer, exit, None);
    for (result, phase, iteration, failures) in [
        (ran("More to do.", Exit::Code(0)), "working iterate", 2, 0),
        (ran("<ask>Which?</ask>", Exit::Code(0)), "asking", 0, 0),
        (ran("", Exit::Code(1)), "backoff", 1, 1),
        (ran("", Exit::TimedOut), "backoff", 1, 1),
        (JobResult::Lost, "working iterate", 2, 0),
        (JobResult::NeverStarted, "working iterate", 1, 0),
        (JobResult::Refused("no".into()), "backoff", 0, 1),
        (JobResult::Refused("no checkpoint: No space left on device (os error 28)".into()), "backoff", 0, 0),
        (JobResult::Refused("git: unable to write: Disk quota exceeded".into()), "backoff", 0, 0),
        // The output of another kind of job proves nothing.
        (JobResult::Checked(check(true)), "working iterate", 2, 0),
    ] {
        let mut world = World::begun("");
        world.finish(result.clone());
        let usage = &world.state.usage;
        assert_eq!((&*world.phase(), usage.iteration, usage.failures), (phase, iteration, failures), "{result:?}");
    }
}

#[test]
fn a_night_on_a_full_disk_uses_up_no_ceiling() {
    let mut world = World::begun("");
    for _ in 0..200 {
        world.finish(JobResult::Refused("No space left on device".into()));
        world.now += chrono::TimeDelta::seconds(10);
        world.step();
        assert_eq!(world.phase(), "working iterate");
    }
}

#[test]
fn no_iteration_starts_until_setup_has_passed() {
    let prepared = |passes| {
        let mut prepared = Prepared::default();
        prepared.setup.replace(check(passes));
        JobResult::Prepared(prepared)
    };
    for (result, phase) in
        [(prepared(true), "working iterate"), (prepared(false), "backoff"), (JobResult::Lost, "working prepare")]
    {
        let mut world = World::begun("setup: tests");
        world.finish(result);
        assert_eq!(world.phase(), phase);
    }
}

#[test]
fn a_claim_goes_on_only_with_a_check_that_passes() {
    for (answer, passes, phase) in [
        (PROMISE, Some(false), "working iterate"),
        (PROMISE, None, "working prove"),
        ("The check passes.", Some(true), "working iterate"),
    ] {
        let mut world = World::begun("verify: tests");
        world.answer(answer, passes.map(check));
        assert_eq!(world.phase(), phase, "{answer} {passes:?}");
    }
    let mut world = World::begun("verify: tests");
    world.answer(PROMISE, Some(check(true)));
    world.finish(JobResult::Audited(Box::default()));
    assert_eq!(world.state.verdict().unwrap().status, FinalStatus::Succeeded);
}

#[test]
fn an_agents_false_move_is_taken_back_and_a_persons_fails_the_loop() {
    let mut world = World::begun("verify: tests");
    let outcome = world.outcome(world.iteration("", Exit::Code(0), Some(check(false))));
    let decision = world.step_with(|facts| (facts.note, facts.outcome) = (in_done(), outcome));
    assert!(decision.effects.contains(&Effect::Return { from: VaultPath::new("Done/task.md"), to: path() }));

    let mut world = World::begun("verify: tests\nmax_iterations: 1");
    world.answer("", Some(check(false)));
    world.step_with(|facts| facts.note = in_done());
    let outcome = world.outcome(JobResult::Checked(check(false)));
    world.step_with(|facts| (facts.note, facts.outcome) = (in_done(), outcome));
    let verdict = world.state.verdict().unwrap();
    assert_eq!((verdict.status, verdict.note_stays), (FinalStatus::Failed, true));
}

#[test]
fn an_abort_ends_the_job_then_collects_then_files() {
    let mut world = World::begun("");
    assert_eq!(world.step_with(|facts| facts.filed_away = true).effects, [Effect::EndJob]);
    assert_eq!(world.step().effects, [Effect::EndJob], "an effect that a crash swallowed is asked for again");
    assert_eq!(world.finish(JobResult::Lost).effects, [Effect::StartJob]);
    assert_eq!(world.finish(JobResult::Lost).effects, [Effect::StartJob]);
    assert_eq!(world.finish(JobResult::Collected(Default::default())).effects, [Effect::File]);
    assert_eq!(world.state.shown.status, Status::Aborted);
}

#[test]
fn an_approved_review_grants_the_same_allowance_again() {
    let mut world = World::begun("max_iterations: 1");
    world.answer("", None);
    assert_eq!(world.state.shown.status, Status::NeedsReview);
    world.step_with(|facts| facts.answer = Answer::Approved { always: false, text: String::new() });
    assert_eq!((&*world.phase(), world.state.shown.max_iterations), ("working iterate", 2));
}

#[test]
fn a_resume_flag_passes_only_a_stop_that_is_no_newer() {
    let at = |minutes| Some(noon() + TimeDelta::minutes(minutes));
    for (stop, resume, status) in [
        (at(-2), None, Status::Stopped),
        (at(-2), at(-1), Status::Running),
        (at(-1), at(-2), Status::Stopped),
        (None, at(-1), Status::Running),
    ] {
        let mut world = World::new("");
        world.step_with(|facts| (facts.vault_stop, facts.own_resume) = (stop, resume));
        assert_eq!(world.state.shown.status, status, "{stop:?} {resume:?}");
    }
}

#[test]
fn a_delay_from_a_clock_that_was_ahead_is_no_longer_than_any_other() {
    let mut world = World::begun("");
    world.now += TimeDelta::days(30);
    world.finish(world.iteration("", Exit::Code(1), None));
    world.now = noon();
    assert_eq!(world.step().timers.due, Some(noon() + TimeDelta::seconds(10)));
}
