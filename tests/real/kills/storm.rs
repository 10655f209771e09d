//! `kill -9` at random moments, and then the six promises.
//!
//! `RALPH_KILLS` sets the number of kills, and `RALPH_SEED` repeats a run's choices.

use std::fs;
use std::time::Duration;

use fastrand::Rng;
use rustix::process::{Signal, kill_process};

use crate::rig::{ROOT, USER, processes, setting, shell, within};
use crate::support::{Running, Test, assert_has, is_alive, wait_until};

const MOST_KILLS_PER_VAULT: u64 = 25;
const CAP: u64 = 12;
const HOSTILE: &str = "$(touch ../struck) `touch ../struck` \x1b[2J <% tp.struck %>";

/// Every process of an iteration holds the task's lock, so the next agent finds any that is left.
const AGENT: &str = r#"
exec 9>"$T/$NAME.lock"
flock -n 9 || echo "$NAME $N" >>"$T/twins"
env -i setsid "$T/bin/sleep" 600 &
echo "Guidance $N." >>"$RALPH_VAULT/Ralph_State/$RALPH_LOOP_ID/control.md" && echo "Guidance $N." >>"$T/$NAME.told"
grep struck "$RALPH_TASK"; sleep 0.02
[ $N -ge 3 ] && echo work >"$NAME.work"
[ $N -ge 2 ] && case $NAME in endless*) ;; moves) move_to_done;; *) promise;; esac; true
"#;

const TASKS: [&str; 6] = ["endless", "promises", "moves", "branches", "follows", "endless2"];

#[derive(Debug, Default)]
struct Kills {
    watcher: u64,
    supervisor: u64,
    both: u64,
}

impl Kills {
    fn total(&self) -> u64 {
        self.watcher + self.supervisor + self.both
    }
}

#[test]
fn no_promise_is_broken_by_kills_at_random_moments() {
    within(&[ROOT, USER], || {
        let seed = setting("RALPH_SEED").unwrap_or_else(|| fastrand::u64(..));
        println!("RALPH_SEED={seed}");
        let (mut rng, mut kills) = (Rng::with_seed(seed), Kills::default());
        // Each rig does half.
        while kills.total() < setting("RALPH_KILLS").unwrap_or(60).div_ceil(2) {
            let t = Test::new(AGENT).tools("flock");
            let code = t.repository("code");
            let t = t
                .config(&format!("workdirs: [{}]", code.display()))
                .config("parallel_per_workdir: 4\nceilings: {iterations_per_hour: 0}")
                .config("checks: {worked: 'ls ${RALPH_LOOP_ID%-*}.work'}");
            storm(&t, &mut rng, &mut kills);
            assert_promises(&t);
        }
        println!("{} kills: {kills:?}", kills.total());
    });
}

fn note(name: &str) -> String {
    let keys = match name {
        "endless" | "endless2" => &format!("max_iterations: {CAP}"),
        "branches" => "max_iterations: 50\nverify: worked\nworkdir: ../code",
        "follows" => "max_iterations: 50\nverify: worked\nafter: promises",
        _ => "max_iterations: 50\nverify: worked",
    };
    format!("---\n{keys}\n---\nDo {name}: {HOSTILE}\n")
}

/// Drops the notes between kills, and lets a last watcher finish in peace.
fn storm(t: &Test, rng: &mut Rng, kills: &mut Kills) {
    let drop_note = |name: &str| _ = t.write(&format!("Needs_Action/{name}.md"), note(name));
    let start = || t.spawn(&["watch", "--until-idle"]);
    let mut names = TASKS.into_iter();
    names.by_ref().take(3).for_each(drop_note);
    let (mut watcher, enough) = (start(), kills.total() + MOST_KILLS_PER_VAULT);
    while kills.total() < enough {
        // Some kills fall into the recovery from the one before, and the others into new work.
        let (runs, awaits_work) = (t.runs().len(), rng.bool());
        wait_until("work", || !awaits_work || t.runs().len() > runs || !is_alive(watcher.pid()));
        std::thread::sleep(Duration::from_micros(rng.u64(..300).pow(2)));
        if !is_alive(watcher.pid()) {
            break;
        }
        let (of_watcher, of_supervisors) = rng.choice([(true, false), (false, true), (true, true)]).unwrap();
        if of_watcher {
            watcher.signal(Signal::KILL);
        }
        match (of_watcher, of_supervisors && kill_some_supervisors(rng)) {
            (true, true) => kills.both += 1,
            (true, false) => kills.watcher += 1,
            (false, true) => kills.supervisor += 1,
            (false, false) => {}
        }
        names.next().map(drop_note);
        if of_watcher {
            assert_plain_output(watcher);
            watcher = start();
        }
    }
    assert_plain_output(watcher);
    names.for_each(drop_note);
    t.until_idle().exits(3);
}

fn assert_plain_output(watcher: Running) {
    let output = watcher.finish();
    assert!(matches!(output.code, None | Some(3)), "{output:?}");
    assert!(!output.stdout.contains('\x1b') && !output.stderr.contains('\x1b'), "{output:?}");
}

/// Says whether there were any.
fn kill_some_supervisors(rng: &mut Rng) -> bool {
    let mut supervisors = processes("supervise");
    rng.shuffle(&mut supervisors);
    supervisors.truncate(rng.usize(1..=4));
    supervisors.into_iter().filter(|&pid| kill_process(pid, Signal::KILL).is_ok()).count() > 0
}

fn assert_promises(t: &Test) {
    let twins = fs::read_to_string(t.outside("twins")).unwrap_or_default();
    assert_eq!(twins, "", "an agent started beside a process of an earlier iteration");
    assert_eq!(processes("600"), [], "a process has outlived its iteration");
    wait_until("the supervisors to exit", || processes("supervise").is_empty());
    TASKS.iter().for_each(|name| assert_loop(t, name));

    let reason = t.status("branches")["reason"].to_string();
    assert!(!reason.contains("could not be collected"), "{reason}");
    let show = format!("show ralph/{}:branches.work", t.id("branches"));
    assert_eq!(t.git(&t.outside("code"), &show), "work");
    assert_eq!(t.git(&t.outside("code"), "worktree list").lines().count(), 1);

    assert!(!t.outside("struck").exists());
    assert_eq!(shell(t, "grep -rl '\x1b' vault/Ralph_* --include '*.md' --include '*.log' || true"), "");
    assert_eq!(shell(t, "grep -rl '<%' vault/Ralph_* --include '*.md' || true"), "");
}

fn assert_loop(t: &Test, name: &str) {
    assert_eq!(t.loops(name).len(), 1, "{name} must have one loop");
    let runs = t.runs();
    let numbers = runs.iter().filter_map(|run| run.strip_prefix(&format!("{name} "))?.parse().ok());
    let numbers: Vec<u64> = numbers.collect();
    let status = t.status(name);
    assert!(numbers.is_sorted_by(|one, next| one < next), "{name} ran as {numbers:?}");
    assert!(numbers.last().copied() <= status["iteration"].as_u64(), "{numbers:?} {status:#}");

    let (folder, control) = if name.starts_with("endless") {
        t.assert_status(name, "needs_review", CAP);
        ("Needs_Action", t.live(name, "control.md"))
    } else {
        assert_eq!(status["status"], "succeeded", "{status:#}");
        assert!(numbers.last() >= Some(&3), "{name} succeeded before its check could pass");
        ("Done", t.ended(name, "control.md"))
    };
    assert_eq!(t.read(&format!("{folder}/{name}.md")), note(name));
    let told = fs::read_to_string(t.outside(&format!("{name}.told"))).unwrap_or_default();
    told.lines().for_each(|line| assert_has(t.read(&control), line));
}
