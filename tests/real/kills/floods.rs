//! More events, folders or output than there is room for.

use std::fs;

use rustix::process::Signal;

use crate::rig::{ROOT, USER, USER_WHO_MOUNTS, measure, shell, within};
use crate::support::Test;

/// Sets a limit of the rig's user namespace, which leaves the machine's alone.
fn limit(name: &str, value: u32) {
    fs::write(format!("/proc/sys/user/{name}"), value.to_string()).unwrap();
}

#[test]
fn with_no_inotify_at_all_the_vault_is_polled() {
    within(&[USER_WHO_MOUNTS], || {
        for name in ["max_inotify_watches", "max_inotify_instances"] {
            limit(name, 0);
            let t = Test::new("promise");
            let watcher = t.watch();
            watcher.wait_output("polling every second");
            t.note("task", "").wait_status("task", "succeeded");
        }
    });
}

#[test]
fn a_watcher_that_runs_out_of_watches_turns_to_polling() {
    within(&[USER_WHO_MOUNTS], || {
        limit("max_inotify_watches", 30);
        let t = Test::new("promise");
        let watcher = t.watch();
        t.note("first", "").wait_status("first", "succeeded");
        assert!(!(watcher.stdout() + &watcher.stderr()).contains("polling"));

        (0..40).for_each(|folder| _ = t.write(&format!("Needs_Action/{folder}/.keep"), ""));
        watcher.wait_output("no inotify watches are left");
        t.note("39/later", "").wait_status("later", "succeeded");
    });
}

#[test]
fn what_an_overflowing_event_queue_drops_is_found_anyway() {
    within(&[ROOT, USER], || {
        let t = Test::new("gate go; promise");
        let watcher = t.note("running", "").watch();
        t.wait_run("running 1");
        let control = t.live("running", "control.md");

        watcher.signal(Signal::STOP);
        let room = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
        for event in 0..room.trim().parse::<u32>().unwrap() + 1000 {
            // Two names in turn, since the kernel merges an event with a like one before it.
            fs::write(t.path(&format!("Needs_Action/{}.txt", event % 2)), "").unwrap();
        }
        t.write(&control, "---\nstatus: aborted\n---\n").note("new/dropped", "");
        watcher.signal(Signal::CONT);

        t.wait_status("running", "aborted");
        t.open("go").wait_status("dropped", "succeeded");
        // The folder that came unseen is watched too.
        t.note("new/later", "").wait_status("later", "succeeded");
    });
}

#[test]
fn a_gigabyte_on_one_line_takes_little_memory_and_disk() {
    within(&[USER], || {
        let t = Test::new(
            r#"for part in 0 1 2 3 4 5 6 7 8 9; do
                head -c 100000000 /dev/zero | tr '\0' y; echo $$ >"$T/part$part"
            done
            echo $PPID >"$T/supervisor"; gate go; echo; promise"#,
        );
        let watcher = t.note("task", "").watch();
        // An unoptimised build needs longer for all of it than one wait allows.
        (0..10).for_each(|part| _ = t.pid(&format!("part{part}")));
        let peak = |pid| measure(pid, "status", "VmHWM:");
        let supervisor = peak(t.pid("supervisor"));
        t.open("go").wait_status("task", "succeeded");

        let peaks = [supervisor, peak(watcher.pid())];
        println!("peaks of the supervisor and the watcher: {peaks:?} kB");
        assert!(peaks.iter().all(|&peak| peak < 64_000));
        let used = shell(&t, "du -sm . | cut -f1");
        assert!(used.parse::<u32>().unwrap() < 16, "{used} MB");
    });
}
