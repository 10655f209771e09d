//! Checkpoints and undo under failing system calls, kills, a full disk, and on other filesystems.

use std::fs;
use std::time::Duration;

use fastrand::Rng;
use rustix::process::{Signal, kill_process};

use super::{strace, was_injected};
use crate::rig::{ROOT, USER, processes, setting, shell, within};
use crate::support::{RALPH, Running, Test, wait_for, wait_until};

const TREE: &str =
    "mkdir -p vault/work; cd vault/work; mkdir -p Journal/empty fixed closed; echo a >Journal/a; ln -s a Journal/link
    echo b >b; chmod 600 b; echo c >fixed/c; chmod 555 fixed; echo d >closed/d; echo e >e; truncate -s 40M film";
/// A second run does no more than the first.
const HARM: &str =
    "cd work; rm -rf Journal; echo new >Journal; echo harm >b; chmod 755 fixed; rm -f fixed/c; chmod 555 fixed
    chmod 0 closed; [ -d e ] || { rm e; mkdir e; echo f >e/f; chmod 500 e; }; [ -e moved ] || mv film moved";

fn vault() -> Test {
    let t = Test::new(&format!("{HARM}; promise")).config("ceilings: {iterations_per_hour: 0}");
    shell(&t, TREE);
    t
}

/// Names, kinds, modes, targets and contents.
fn picture(t: &Test) -> String {
    shell(
        t,
        "cd vault/work; find . -printf '%p %M %l\\n' -type f -printf '%p %s\\n' -size -1000 -exec cksum {} + 2>&1 | sort",
    )
}

#[test]
fn an_undo_that_fails_or_is_killed_at_any_write_has_not_begun_or_is_finished() {
    within(&[USER], || {
        let calls =
            ["write", "pwrite64", "fsync", "renameat2", "unlinkat", "mkdirat", "symlinkat", "fchmodat", "flock"];
        let (t, mut count) = (vault(), 0);
        let before = picture(&t);
        for (call, fault) in itertools::iproduct!(calls, ["signal=KILL", "error=EIO"]) {
            for nth in 1.. {
                count += 1;
                let name = &format!("harm{count}");
                t.note(name, "").until_idle().succeeds();
                let harmed = picture(&t);
                Running::start(strace(&t, call, fault, nth).args([RALPH, "undo", name])).finish();
                t.until_idle().succeeds();
                if picture(&t) == harmed {
                    t.ralph(&["undo", name]).succeeds();
                }
                assert_eq!(picture(&t), before, "{fault} at {call} {nth}");
                if !was_injected(&t) {
                    assert!(nth > 1, "an undo never calls {call}");
                    break;
                }
            }
        }
        println!("{} faults", count - 2 * calls.len());
    });
}

#[test]
fn a_checkpoint_that_fails_or_is_killed_at_any_call_loses_nothing() {
    within(&[ROOT], || {
        let writes = itertools::iproduct!(["pwrite64", "fdatasync"], ["signal=KILL", "error=ENOSPC"]);
        let mut count = 0;
        for (call, fault) in writes.chain(["getdents64", "readlinkat"].map(|call| (call, "error=EIO"))) {
            // Folders are listed often, and always in the same way.
            for nth in (1..).step_by(if call == "getdents64" { 9 } else { 1 }) {
                println!("{fault} at {call} {nth}");
                let t = vault();
                let (before, watcher) = (picture(&t), t.watch());
                let supervisor = wait_for("a supervisor", || processes("supervise").pop()).as_raw_nonzero().to_string();
                let tracer = Running::start(strace(&t, call, fault, nth).args(["-p", &supervisor]));
                tracer.wait_output("attached");
                t.note("harm", "").wait_status("harm", "succeeded");
                drop(watcher);
                tracer.finish();
                wait_until("the supervisors to exit", || processes("supervise").is_empty());
                t.ralph(&["undo", "harm"]).succeeds();
                assert_eq!(picture(&t), before, "{fault} at {call} {nth}");
                if !was_injected(&t) {
                    assert!(nth > 1, "a checkpoint never calls {call}");
                    break;
                }
                count += 1;
            }
        }
        println!("{count} faults");
    });
}

#[test]
fn a_storm_of_kills_around_checkpoints_and_undos_loses_nothing() {
    within(&[ROOT, USER], || {
        let seed = setting("RALPH_SEED").unwrap_or_else(|| fastrand::u64(..));
        println!("RALPH_SEED={seed}");
        let (mut rng, mut kills, t) = (Rng::with_seed(seed), 0, vault());
        t.script(
            "agent",
            "cd work; rm -rf many/$((N % 10)); echo $N >>b; echo >new$N; [ -e $T/gates/$NAME ] && promise; true",
        );
        shell(
            &t,
            "cd vault/work; for n in $(seq 0 9); do mkdir -p many/$n; seq ${n}00 ${n}19 | split -l1 - many/$n/; done",
        );
        let before = picture(&t);
        while kills < setting("RALPH_KILLS").unwrap_or(60).div_ceil(2) {
            let name = &format!("harm{kills}");
            let mut watcher = t.note(name, "max_iterations: 100").spawn(&["watch"]);
            t.wait_run(&format!("{name} 1"));
            for _ in 0..5 {
                std::thread::sleep(Duration::from_micros(rng.u64(..30_000)));
                let supervisors = processes("supervise").into_iter();
                kills += u64::from(supervisors.filter(|&pid| kill_process(pid, Signal::KILL).is_ok()).count() > 0);
                if rng.bool() {
                    watcher.kill();
                    watcher = t.spawn(&["watch"]);
                }
            }
            t.open(name).wait_status(name, "succeeded");
            drop(watcher);
            for _ in 0..5 {
                let undo = t.spawn(&["undo", name]);
                std::thread::sleep(Duration::from_micros(rng.u64(..60_000)));
                undo.signal(Signal::KILL);
                kills += u64::from(undo.finish().code.is_none());
            }
            t.ralph(&["undo", name]).succeeds();
            assert_eq!(picture(&t), before);
        }
        println!("{kills} kills");
    });
}

#[test]
fn a_disk_with_no_room_for_a_checkpoint_starts_no_agent() {
    within(&[ROOT], || {
        // One is refused at once, and the other meets the end of the disk.
        for (room, data) in [("2m", "3M"), ("512k", "900K")] {
            let t = Test::without_vault("rm data; echo new >new; promise");
            shell(
                &t,
                &format!(
                    "mount --mkdir -t tmpfs -o size={room} tmpfs home/.local/state; head -c {data} /dev/urandom >vault/data"
                ),
            );
            t.ralph(&["init"]).succeeds();
            let (sum, watcher) = (shell(&t, "cksum vault/data"), t.note("task", "").watch());
            // That is more tries than a task may fail in a row.
            wait_until("five tries", || {
                let log = t.loops("task").first().map(|_| fs::read_to_string(t.path(&t.live("task", "output.log"))));
                log.is_some_and(|log| log.is_ok_and(|log| log.matches("No space left").count() >= 5))
            });
            watcher.wait_output("No space left");
            assert_eq!(t.runs(), [""; 0]);

            shell(&t, "mount -o remount,size=8m home/.local/state");
            t.wait_status("task", "succeeded");
            t.ralph(&["undo", "task"]).succeeds();
            assert_eq!(shell(&t, "cksum vault/data; cat home/.local/state/ralph/vaults/*/undone/*/new"), sum + "\nnew");
            drop(watcher);
            shell(&t, "umount --lazy home/.local/state");
        }
    });
}

#[test]
fn where_files_can_be_cloned_a_large_one_is_restored_and_takes_no_room() {
    within(&[ROOT], || {
        let t = Test::without_vault("echo harm >film; promise");
        shell(&t, "truncate -s 320M image; mkfs.xfs -q image; mount --mkdir -o loop image disk; mkdir disk/vault disk/state
            mount --bind disk/vault vault; mount --mkdir --bind disk/state home/.local/state; head -c 150M /dev/urandom >vault/film");
        t.ralph(&["init"]).succeeds();
        let sum = shell(&t, "cksum vault/film");
        t.note("task", "").until_idle().succeeds();
        assert_eq!(t.read("film"), "harm\n");
        t.ralph(&["undo", "task"]).succeeds();
        assert_eq!(shell(&t, "cksum vault/film"), sum);
        shell(&t, "umount --lazy vault home/.local/state disk");
    });
}
