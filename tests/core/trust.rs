//! Which values and which changes need approval.

use ralph::machine::Status;
use ralph::machine::outcome::JobResult;
use ralph::note::Key;

use crate::world::{Host, World, check, text};

fn pending(world: &World) -> String {
    world.state.settings.pending.keys().map(|key| key.name()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_new_note_may_name_but_not_command() {
    for (front, asked) in [
        ("verify: tests\nsetup: lint\nagent: plain\nmax_cost: 500", ""),
        ("verify: cargo test", "verify"),
        ("setup: ./x", "setup"),
        ("verify: ~", ""),
        ("workdir: /vault/x", ""),
        ("workdir: /code/shop/web", ""),
        ("workdir: /etc", "workdir"),
        ("workdir: /vault/.git", "workdir"),
        ("workdir: /vault/Ralph_State", "workdir"),
        ("workdir: /not/looked/up", "workdir"),
        ("from: someone\nverify: tests", ""),
        ("from: someone\nagent: plain\nworkdir: /vault/x", "agent workdir"),
    ] {
        assert_eq!(pending(&World::new(front)), asked, "{front}");
    }
}

#[test]
fn what_was_typed_on_this_machine_needs_no_approval() {
    let host = Host { typed_here: [(Key::Verify, "make".into())].into(), ..Host::default() };
    assert_eq!(pending(&World::on(host.clone(), "verify: make")), "");
    assert_eq!(pending(&World::on(host, "verify: make evil")), "verify");
}

#[test]
fn once_work_has_begun_a_note_may_tighten_but_not_loosen() {
    for (before, after, asked) in [
        ("max_iterations: 5", "max_iterations: 4", ""),
        ("max_iterations: 5", "max_iterations: 6", "max_iterations"),
        ("max_iterations: 5", "", "max_iterations"),
        ("timeout: 1m", "timeout: 2m", "timeout"),
        ("idle_timeout: 1m", "idle_timeout: 2m", "idle_timeout"),
        ("max_cost: 20", "", "max_cost"),
        ("", "max_cost: 1", ""),
        ("", "stall_after: 0", "stall_after"),
        ("stall_after: 0", "stall_after: 9", ""),
        ("", "verify: tests", ""),
        ("verify: tests", "verify: lint", "verify"),
        ("verify: tests", "", "verify"),
        ("", "workdir: /vault/x", "workdir"),
        ("", "agent: plain", "agent"),
        ("agent: plain", "", ""),
        ("", "priority: low\nmodel: other", ""),
    ] {
        let mut world = World::begun(before);
        world.text = text(after);
        world.step();
        assert_eq!(pending(&world), asked, "from `{before}` to `{after}`");
    }
}

#[test]
fn a_name_never_turns_into_a_command() {
    let mut world = World::begun("verify: tests");
    let command = world.host.checks.remove("tests").unwrap();
    world.answer("", Some(check(false)));
    assert_eq!((&*world.phase(), world.state.shown.status), ("ready", Status::Waiting));
    assert!(world.reason().contains("no longer has a check called `tests`"), "{}", world.reason());

    world.host.checks.insert("tests".into(), command);
    world.step();
    assert_eq!(world.phase(), "working iterate");
}

#[test]
fn a_loop_with_a_worktree_is_offered_no_other_workdir() {
    let mut world = World::begun("workdir: /code/shop");
    world.finish(JobResult::Prepared(Default::default()));
    let place = world.state.place().cloned();
    world.text = text("workdir: /code/plain");
    world.answer("", None);
    assert_eq!((&*world.phase(), world.state.place().cloned()), ("working iterate", place));
    assert!(world.reason().contains("new workdir is ignored"), "{}", world.reason());
}
