//! Everything at once, by the dice; then calm, in which every task that can finish must.

use std::collections::BTreeSet;
use std::io::ErrorKind;

use chrono::TimeDelta;
use ralph::machine::Status;
use ralph::machine::state::Order;

use crate::agents::Act;
use crate::run::Run;
use crate::world::{Mishap, World};

const STEPS_PER_SEED: u64 = 500;

#[test]
fn no_promise_breaks_whatever_happens() {
    let number = |name| std::env::var(name).ok().map(|value: String| value.parse::<u64>().unwrap());
    let count = number("RALPH_STEPS").unwrap_or(20_000) / STEPS_PER_SEED;
    let seeds: Vec<u64> = number("RALPH_SEED").map_or_else(|| (0..count).collect(), |seed| vec![seed]);
    let threads = std::thread::available_parallelism().unwrap().get();
    let fails =
        |&seed: &u64| std::panic::catch_unwind(|| play(seed)).inspect_err(|_| println!("seed {seed} fails")).is_err();
    let failed: Vec<u64> = std::thread::scope(|scope| {
        let shares = seeds.chunks(seeds.len().div_ceil(threads));
        let workers: Vec<_> = shares
            .map(|share| scope.spawn(move || share.iter().copied().filter(fails).take(10).collect::<Vec<_>>()))
            .collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    assert!(failed.is_empty(), "replay one of these with RALPH_SEED, to see each step: {failed:?}");
    println!("{} steps, from {} seeds, broke no promise", seeds.len() as u64 * STEPS_PER_SEED, seeds.len());
}

fn play(seed: u64) {
    let mut run =
        Run::new(seed, &format!("parallel: {}\nparallel_per_workdir: {}\nretry_delay: 1s", 1 + seed % 3, 1 + seed % 2));
    (0..STEPS_PER_SEED).for_each(|_| step(&mut run));
    calm_down(&mut run);
}

fn step(run: &mut Run) {
    let mut world = run.world();
    let (roll, pause) = (world.dice.u32(..1000), world.dice.i64(1..30));
    world.files.now += TimeDelta::milliseconds(pause);
    match roll {
        0..270 => world.gesture(),
        270..470 => world.work(),
        470..520 => garble_events(&mut world),
        520..580 => pass_time(&mut world),
        580..680 => plan_mishap(&mut world),
        _ => {
            drop(world);
            match roll {
                680..690 => run.kill(),
                690..698 => run.cut_power(),
                698..730 => land(run),
                _ => turn(run),
            }
        }
    }
}

fn turn(run: &mut Run) {
    let had_engine = run.engine.is_some();
    run.turn();
    run.world().outage = None;
    // Half of the deaths in mid-turn take the machine with them.
    if had_engine && run.engine.is_none() && run.world().dice.bool() {
        run.cut_power();
    }
}

/// By tick or by command.
fn land(run: &mut Run) {
    let mut world = run.world();
    let mut ids = world.unlanded();
    world.dice.shuffle(&mut ids);
    ids.truncate(world.dice.usize(..5));
    if world.one_in(3) {
        world.repository.user_commits();
    }
    if world.dice.bool() {
        ids.drain(..).for_each(|id| world.tick_land(&id));
    }
    drop(world);
    run.land(&ids);
    run.land_ticked();
    if run.engine.is_none() && run.world().one_in(4) {
        run.cut_power();
    }
}

fn garble_events(world: &mut World) {
    let (events, dice) = (&mut world.files.events, &mut world.dice);
    match dice.u32(..3) {
        0 => events.retain(|_| dice.bool()),
        1 => events.clear(),
        // Old ones come again, late and out of order.
        _ => {
            let old = (0..5)
                .filter_map(|_| world.files.path_of(world.dice.usize(..world.files.nodes.len())))
                .collect::<Vec<_>>();
            world.files.events.extend(old);
            world.dice.shuffle(&mut world.files.events);
        }
    }
}

fn pass_time(world: &mut World) {
    let seconds = world.dice.choice([1, 1, 1, 1, 2, 2, 5, 20, 20, 300, 4000, 90_000, -3, -4000]).unwrap();
    world.trace(format_args!("the clock moves by {seconds} s"));
    if seconds == 1 {
        world.files.now += TimeDelta::seconds(1);
    }
    world.complete_synced_moves();
    world.latest = world.latest.max(world.files.now);
    world.files.now += TimeDelta::seconds(seconds);
    if seconds < 0 {
        world.witness.starts.clear();
    }
}

fn plan_mishap(world: &mut World) {
    let kind = world.dice.choice([ErrorKind::StorageFull, ErrorKind::PermissionDenied, ErrorKind::Other]).unwrap();
    let mishap = world
        .dice
        .choice([Mishap::Kill, Mishap::Fail(kind), Mishap::Outage(kind), Mishap::Race, Mishap::Race])
        .unwrap();
    world.mishaps.insert(world.operations + world.dice.u64(1..300), mishap);
}

/// Agents now tell the truth, and people clear every stop, answer every request and land every success.
fn calm_down(run: &mut Run) {
    let mut world = run.world();
    world.trace(format_args!("CALM"));
    world.mishaps.clear();
    world.outage = None;
    world.complete_synced_moves();
    world.supervisors.script = Some(|_, _, _| Act::Promise { is_true: true });
    world.delete("/vault/.ralph_stop");
    // A lost event costs time: here, until the next look at everything.
    world.files.events.push("/vault/".into());
    drop(world);
    let (mut turns, mut tried) = (0..5000, BTreeSet::new());
    while run.advance(TimeDelta::seconds(1)) || help_out(run) || run.land_ticked() || run.land_the_rest(&mut tried) {
        assert!(turns.next().is_some(), "it never comes to rest");
    }
    assert_eq!(run.world().unlanded_successes(), [""; 0], "work has not landed");
    let vault_state = run.engine.as_ref().unwrap().vault_state();
    let overview = vault_state.overview(run.now()).unwrap();
    assert!(
        vault_state.journaled.loops.is_empty() && overview.queued.is_empty(),
        "work is left: {}",
        ralph::format::to_json(&overview)
    );
    let notes = vault_state.vault.list("Needs_Action").unwrap().into_iter().filter(|entry| entry.name.ends_with(".md"));
    for note in notes.map(|entry| format!("Needs_Action/{}", entry.name)) {
        let reason = overview.held.iter().find(|held| *held.task == note).and_then(|held| held.reason.as_deref());
        let is_explained = reason.is_some_and(|reason| reason.contains("already run") || reason.starts_with("after: "));
        assert!(is_explained, "{note} is left: {reason:?}");
    }
}

/// Does what a person has to. False if there is nothing.
fn help_out(run: &mut Run) -> bool {
    let loops = run.engine.as_ref().unwrap().vault_state().journaled.loops.clone();
    let mut world = run.world();
    for (id, state) in loops.iter().filter(|(_, state)| state.shown.status == Status::Stopped) {
        world.delete(&format!("/vault/Ralph_State/{id}/.ralph_stop"));
        world.control(id, if state.steering.order == Some(Order::Running) { "stopped" } else { "running" }, "");
    }
    for file in world.requests("Pending_Approval") {
        let is_at_ceiling = world
            .files
            .text(&format!("/vault/Ralph_State/Pending_Approval/{file}"))
            .unwrap()
            .contains("ceilings.max_iterations");
        world.answer(&file, !is_at_ceiling);
    }
    !world.files.events.is_empty()
}
