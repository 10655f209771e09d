//! A night's work, on a virtual clock.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use ralph::machine::outcome::Trouble;
use ralph::machine::{Status, Time};
use ralph::supervisor::IterationJob;

use crate::agents::{Act, COST_USD};
use crate::run::Run;
use crate::world::World;

const STUCK: usize = 7;
const CURIOUS: usize = 12;
const EXPENSIVE: usize = 20;
const JOB_TAKES: TimeDelta = TimeDelta::minutes(2);
/// Minutes after the night's start.
const USAGE_LIMITS: [(i64, i64); 2] = [(30, 120), (185, 260)];
const OUTAGE: (i64, i64) = (125, 150);
/// The CLI fails at once, in words that Ralph does not know.
const BROKEN_CLI: (i64, i64) = (270, 300);

fn at(minutes: i64) -> Time {
    "2027-01-02T22:00:00Z".parse::<Time>().unwrap() + TimeDelta::minutes(minutes)
}

fn during(now: Time, (from, to): (i64, i64)) -> bool {
    (at(from)..at(to)).contains(&now)
}

fn agent(world: &World, task: usize, round: &IterationJob) -> Act {
    let now = world.files.now;
    match task {
        _ if let Some((_, to)) = USAGE_LIMITS.into_iter().find(|&limit| during(now, limit)) => Act::HitLimit(at(to)),
        _ if during(now, OUTAGE) => Act::Meet { trouble: Trouble::Outage, acted: false },
        _ if during(now, BROKEN_CLI) => Act::FalseStart,
        STUCK => Act::Idle,
        EXPENSIVE => Act::Work,
        CURIOUS if !round.prompt.contains("You asked") => Act::Ask,
        _ if round.number == 1 => Act::Promise { is_true: false },
        _ => Act::Promise { is_true: true },
    }
}

#[test]
fn every_task_that_can_finish_does_and_no_limit_is_overrun() {
    let mut run = Run::new(0, "parallel_per_workdir: 4\ndefaults: {max_iterations: 3, stall_after: 2}");
    run.world().supervisors.script = Some(agent);
    for task in 0..50 {
        run.world()
            .drop_note(&format!("t{task:02}"), if task == EXPENSIVE { "max_cost: 0.5\n" } else { "verify: it\n" });
    }
    let mut starts = BTreeSet::new();
    while run.advance(JOB_TAKES) {
        starts.extend(run.world().witness.starts.last().copied());
        if run.world().one_in(100) {
            run.kill();
        }
    }

    // Once an agent has told of a limit, nothing starts until it is over, restarts or not.
    for (from, to) in USAGE_LIMITS {
        let within: Vec<_> = starts.range(at(from)..at(to)).collect();
        assert!(*within[within.len() - 1] - *within[0] <= JOB_TAKES, "{within:?}");
    }
    for (from, to) in [OUTAGE, BROKEN_CLI] {
        assert!(starts.range(at(from)..at(to)).count() > 3, "the night met no trouble at minute {from}");
    }
    let loops = &run.engine.as_ref().unwrap().vault_state().journaled.loops;
    let left: Vec<_> = loops
        .values()
        .map(|state| (state.shown.status, state.shown.reason.clone().unwrap(), state.usage.cost_usd))
        .collect();
    let expected = [
        (Status::NeedsReview, "stalled", 2.0),
        (Status::NeedsApproval, "asks", 1.0),
        (Status::NeedsReview, "max_cost", 2.0),
    ];
    assert_eq!(left.len(), expected.len(), "{left:?}");
    for ((status, reason, cost), (wanted, part, runs)) in left.into_iter().zip(expected) {
        assert!(
            status == wanted && reason.contains(part) && cost == Some(runs * COST_USD),
            "{status} {reason} {cost:?}"
        );
    }
    assert!(run.now() > at(USAGE_LIMITS[1].1) && run.now() < at(9 * 60), "the night ended at {}", run.now());

    let question =
        run.world().requests("Pending_Approval").into_iter().find(|file| file.starts_with("APPROVAL")).unwrap();
    run.world().answer(&question, true);
    while run.advance(JOB_TAKES) {}
    assert_eq!((0..50).filter(|&task| run.world().witness.outcomes(task) == ["succeeded"]).count(), 48);
}

/// Runs of this many tasks that all meet a rate limit after some paid work.
fn night_of_rate_limits(tasks: usize, config: &str) -> Run {
    let mut run = Run::new(0, &format!("parallel_per_workdir: 4\n{config}"));
    run.world().supervisors.script = Some(|world, _, _| {
        let until = Some(world.files.now + TimeDelta::seconds(1));
        Act::Meet { trouble: Trouble::UsageLimit { until }, acted: true }
    });
    (0..tasks).for_each(|task| _ = run.world().drop_note(&format!("t{task:02}"), ""));
    while run.now() < at(20 * 60) && run.advance(JOB_TAKES) {}
    run
}

#[test]
fn rate_limits_in_mid_run_at_most_double_a_loops_starts() {
    let run = night_of_rate_limits(5, "defaults: {max_iterations: 3}");
    assert_eq!(run.world().witness.spent, 5.0 * 2.0 * 3.0 * COST_USD);
    let loops = &run.engine.as_ref().unwrap().vault_state().journaled.loops;
    assert!(loops.values().all(|state| state.shown.status == Status::NeedsReview && state.usage.iteration == 3));
}

#[test]
fn runs_that_are_given_back_still_count_against_every_dollar_limit() {
    let run = night_of_rate_limits(5, "defaults: {max_iterations: 3, max_cost: 1}");
    assert_eq!(run.world().witness.spent, 5.0);

    // The runs that are under way when `cost_per_day` is reached still finish.
    let spent = night_of_rate_limits(60, "defaults: {max_iterations: 3}").world().witness.spent;
    assert!((50.0..50.0 + 4.0 * COST_USD).contains(&spent), "{spent}");
}
