//! A year of schedules, through sleep, crashes, power cuts, changes of the clock and take-overs.

use std::collections::BTreeMap;
use std::io::ErrorKind;

use chrono::{Datelike, Local, NaiveDate, TimeDelta};
use ralph::machine::{LoopId, Status, Time};
use ralph::supervisor::Work;

use crate::agents::Act;
use crate::run::Run;
use crate::world::Mishap;

/// Summer time skips 02:30 once a year, and repeats it once.
const ZONE: &str = "CET-1CEST,M3.5.0,M10.5.0/3";
const JOB_TAKES: TimeDelta = TimeDelta::seconds(20);
/// Enough for the other firings to go first, and for a few crashes.
const PROMPTLY: TimeDelta = TimeDelta::minutes(10);

struct Year {
    run: Run,
    /// Each loop's task, and when its agent first started.
    firings: BTreeMap<LoopId, (usize, Time)>,
    sleeps: Vec<(Time, Time)>,
}

impl Year {
    fn new(schedules: &[&str]) -> Self {
        let run = Run::new(std::env::var("RALPH_SEED").map_or(0, |seed| seed.parse().unwrap()), "");
        let mut world = run.world();
        world.supervisors.script =
            Some(
                |_, task, _| if task == 1 { Act::MoveToDone { is_true: true } } else { Act::Promise { is_true: true } },
            );
        for (task, schedule) in schedules.iter().enumerate() {
            world.drop_note(&format!("t{task}"), &format!("every: {schedule}\n"));
            world.tasks[task].entries = u32::MAX;
        }
        drop(world);
        let mut year = Self { run, firings: BTreeMap::new(), sleeps: Vec::new() };
        year.run.turn();
        year
    }

    fn step(&mut self) {
        assert!(self.run.advance(JOB_TAKES), "nothing will ever fire again");
        let world = self.run.world();
        for running in world.supervisors.running.iter().filter(|it| matches!(it.job.work, Work::Iterate(_))) {
            let id = &running.job.id.loop_id;
            self.firings.entry(id.clone()).or_insert((world.witness.task_of(id).unwrap(), running.since));
        }
    }

    fn run_for(&mut self, span: TimeDelta) {
        let end = self.run.now() + span;
        while self.run.now() < end {
            self.step();
        }
    }

    fn set_clock(&mut self, by: TimeDelta) {
        let mut world = self.run.world();
        let now = world.files.now;
        world.files.now += by;
        world.witness.starts.clear();
        // A job takes no longer for it.
        world.supervisors.running.iter_mut().for_each(|job| job.since += by.min(TimeDelta::zero()));
        world.files.events.push("/vault/woken".into());
        self.sleeps.push((now, now + by));
    }

    /// Says what it did.
    fn disturb(&mut self) -> &'static str {
        let mut world = self.run.world();
        let (roll, minutes) = (world.dice.u32(..400), world.dice.i64(1..4000));
        let soon = world.operations + world.dice.u64(1..200);
        match roll {
            0..4 => world.mishaps.insert(soon, Mishap::Kill),
            4..8 => world.mishaps.insert(soon, Mishap::Fail(ErrorKind::StorageFull)),
            _ => None,
        };
        drop(world);
        match roll {
            0..4 => "kills in mid-turn",
            4..8 => "disk faults",
            8 | 9 => {
                self.run.cut_power();
                "power cuts"
            }
            10 => {
                self.set_clock(TimeDelta::minutes(minutes));
                "sleeps"
            }
            11 => {
                self.set_clock(-TimeDelta::minutes(minutes % 180));
                "clocks set back"
            }
            // The other machine has all of the vault, and nothing of this host's.
            12 if self.run.engine.is_some() && self.run.world().mishaps.is_empty() => {
                self.run.kill();
                let mut world = self.run.world();
                world.supervisors.running.clear();
                world.files.remove("/host");
                world.files.make_folder("/host").and_then(|_| world.files.sync("/host")).unwrap();
                world.files.files_in(0).into_iter().for_each(|file| {
                    world.files.nodes[file].synced = world.files.nodes[file].bytes.clone();
                });
                world.files.sync("/vault").unwrap();
                "take-overs"
            }
            _ => "calm steps",
        }
    }

    fn times_of(&self, task: usize) -> Vec<Time> {
        let mut times: Vec<Time> = self.firings.values().filter(|it| it.0 == task).map(|it| it.1).collect();
        times.sort();
        times
    }

    /// The earliest that something which is due then can be asked to have happened.
    fn deadline(&self, due: Time) -> Time {
        let after =
            |time: Time, &(from, to): &(Time, Time)| if (from - PROMPTLY..to).contains(&time) { to } else { time };
        self.sleeps.iter().fold(due, after) + PROMPTLY
    }
}

/// Worked out without the engine's library: the first such time of each day, or the end of the gap that skips it.
fn daily(hour: u32, minute: u32, is_wanted: fn(NaiveDate) -> bool) -> Vec<Time> {
    let at = |day: NaiveDate, hour, minute| {
        let times = day.and_hms_opt(hour, minute, 0).unwrap().and_local_timezone(Local);
        times.earliest().min(times.latest())
    };
    let days = NaiveDate::from_ymd_opt(2027, 1, 3).unwrap().iter_days().take(400).filter(|&day| is_wanted(day));
    days.map(|day| at(day, hour, minute).or_else(|| at(day, hour + 1, 0)).unwrap().to_utc()).collect()
}

#[test]
fn in_a_year_no_firing_is_doubled_or_lost() {
    if std::env::var("TZ").as_deref() != Ok(ZONE) {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        again.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
        return assert!(again.env("TZ", ZONE).status().unwrap().success());
    }
    let mut year = Year::new(&["day 02:30", "weekday 08:00", "0 9 1 * *", "31h"]);
    let start = year.run.now();
    let expected = [
        daily(2, 30, |_| true),
        daily(8, 0, |day| day.weekday().number_from_monday() <= 5),
        daily(9, 0, |day| day.day() == 1),
        (1..320).map(|count| start - TimeDelta::seconds(1) + TimeDelta::hours(31 * count)).collect(),
    ];
    let mut counts = BTreeMap::<_, u32>::new();
    while year.run.now() < start + TimeDelta::days(366) {
        year.step();
        *counts.entry(year.disturb()).or_default() += 1;
    }

    for (task, due) in expected.iter().enumerate() {
        let fired = year.times_of(task);
        for (&last, &time) in std::iter::once(&start).chain(&fired).zip(&fired) {
            let is_for_it = |&due: &Time| last < due && due <= time;
            assert!(due.iter().any(is_for_it), "task {task} fires at {last}, and again at {time}");
        }
        for &due in due.iter().filter(|&&due| year.deadline(due) < year.run.now()) {
            assert!(fired.iter().any(|time| (due..year.deadline(due)).contains(time)), "task {task} misses {due}");
        }
    }
    assert_eq!(counts.len(), 7, "{counts:?}");
    println!("{} firings, among {counts:?}", year.firings.len());
}

#[test]
fn a_clock_that_was_a_month_ahead_does_not_silence_a_schedule() {
    let mut year = Year::new(&["day 12:00", "day 13:00", "24h"]);
    year.set_clock(TimeDelta::days(30));
    year.run_for(TimeDelta::days(1));
    year.set_clock(-TimeDelta::days(30));
    let back = year.run.now();
    year.run_for(TimeDelta::days(5));
    for task in 0..3 {
        let soon = year.times_of(task).into_iter().filter(|time| (back..back + TimeDelta::days(5)).contains(time));
        assert!((4..=6).contains(&soon.count()), "task {task}");
    }
}

#[test]
fn one_that_keeps_failing_asks_once_and_piles_nothing_up() {
    let mut year = Year::new(&["1h"]);
    year.run.world().supervisors.script = Some(|_, _, _| Act::Fail);
    year.run_for(TimeDelta::minutes(48 * 60 + 30));
    let loops = year.run.engine.as_ref().unwrap().vault_state().journaled.loops.clone();
    assert_eq!(Vec::from_iter(loops.values().map(|state| state.shown.status)), [Status::NeedsReview]);
    let mut world = year.run.world();
    assert!(world.files.text("/vault/Ralph_State/Dashboard.md").unwrap().contains("47 later firings skipped"));
    let [request] = &world.requests("Pending_Approval")[..] else { panic!("it asks more than once") };

    world.supervisors.script = Some(|_, _, _| Act::Promise { is_true: true });
    world.answer(request, true);
    drop(world);
    let answered = year.run.now();
    year.run_for(TimeDelta::minutes(30));
    assert_eq!(year.firings.len(), 2);
    assert!(year.times_of(0)[1] > answered + TimeDelta::minutes(50));
}
