//! Disks that fill up or go away, and state that is torn or wiped.

use std::fs;

use crate::rig::{ROOT, USER, USER_WHO_MOUNTS, shell, within};
use crate::support::{RALPH, Running, Test, assert_has, is_alive, wait_until};

const HOST: &str = "home/.local/state";

/// A vault for which `folder` is a filesystem of 2 MB. Its agent waits at a gate in each iteration.
fn on_small_disk(folder: &str) -> Test {
    let t = Test::without_vault(
        "echo $PPID >\"$T/supervisor\"; gate $N; yes | head -c 99999; echo; [ $N = 2 ] && promise; true",
    );
    shell(&t, &format!("mount --mkdir -t tmpfs -o size=2m tmpfs {folder}"));
    t.ralph(&["init"]).succeeds();
    t
}

fn fill(t: &Test, folder: &str) {
    assert_has(shell(t, &format!("! cat /dev/zero 2>&1 >{folder}/filler")), "No space left");
}

fn free(t: &Test, folder: &str) {
    fs::remove_file(t.outside(folder).join("filler")).unwrap();
}

#[test]
fn a_disk_that_fills_during_a_loop_only_delays_it() {
    within(&[ROOT, USER_WHO_MOUNTS], || {
        for folder in ["vault", HOST] {
            let t = on_small_disk(folder);
            let watcher = t.note("task", "").watch();
            t.wait_run("task 1").wait_status("task", "running");
            fill(&t, folder);
            t.open("1").open("2");
            watcher.wait_output("No space left");
            free(&t, folder);

            t.wait_status("task", "succeeded");
            assert_eq!(t.runs(), ["task 1", "task 2"]);
            assert_eq!(t.read("Done/task.md"), "Do the task called task.\n");
            assert_has(t.read(&t.ended("task", "report.md")), "**Succeeded**");
            drop(watcher);
            shell(&t, &format!("umount --lazy {folder}"));
        }
    });
}

#[test]
fn nothing_starts_that_a_full_disk_cannot_record() {
    within(&[ROOT, USER_WHO_MOUNTS], || {
        let t = on_small_disk(HOST);
        let watcher = t.open("1").open("2").watch();
        fill(&t, HOST);
        t.note("task", "");
        watcher.wait_output("No space left");
        assert_eq!(t.runs(), [""; 0]);
        free(&t, HOST);

        t.wait_status("task", "succeeded");
        assert_eq!(t.runs(), ["task 1", "task 2"]);
        drop(watcher);
        shell(&t, &format!("umount --lazy {HOST}"));
    });
}

#[test]
fn a_cap_holds_through_a_kill_on_a_full_disk() {
    within(&[ROOT], || {
        for folder in ["vault", HOST] {
            let t = on_small_disk(folder);
            let watcher = t.note("task", "max_iterations: 1").watch();
            let supervisor = t.pid("supervisor");
            fill(&t, folder);
            watcher.kill();
            t.open("1").open("2");
            wait_until("the supervisor to finish", || !is_alive(supervisor));
            let watcher = t.spawn(&["watch"]);
            watcher.wait_output("No space left");
            free(&t, folder);

            t.request("task", 1);
            assert_eq!(t.runs(), ["task 1"]);
            drop(watcher);
            shell(&t, &format!("umount --lazy {folder}"));
        }
    });
}

#[test]
fn a_vault_that_is_unmounted_is_waited_for() {
    within(&[ROOT, USER_WHO_MOUNTS], || {
        let t = on_small_disk("vault");
        shell(&t, "mount --mkdir --bind vault shelf");
        let watcher = t.note("task", "").watch();
        t.wait_run("task 1");
        shell(&t, "umount --lazy vault");
        t.open("1").open("2");
        watcher.wait_output("gone or unmounted");
        assert_eq!(shell(&t, "ls -A vault"), "");
        shell(&t, "mount --bind shelf vault");

        t.wait_status("task", "succeeded");
        assert_eq!(t.runs(), ["task 1", "task 2"]);
        t.note("later", "").wait_status("later", "succeeded");
        drop(watcher);
        shell(&t, "umount --lazy vault shelf");
    });
}

#[test]
fn an_idle_watcher_sees_its_vault_come_back_on_a_new_mount() {
    within(&[ROOT], || {
        let t = Test::without_vault("promise");
        shell(&t, "mount -t tmpfs tmpfs vault");
        // Started elsewhere, it does not keep the mount busy.
        let mut watch = t.command(RALPH);
        let watcher = Running::start(watch.args(["watch", "vault"]).current_dir(t.outside("")));
        t.note("first", "").wait_status("first", "succeeded");
        wait_until("the dashboard", || {
            fs::read_to_string(t.path("Ralph_State/Dashboard.md")).is_ok_and(|page| page.contains("report"))
        });
        shell(&t, "cp -a vault shelf; umount --lazy vault");
        shell(&t, "mount --mkdir -t tmpfs tmpfs new; cp -a shelf/. new; mount --bind new vault");

        t.note("later", "").wait_status("later", "succeeded");
        drop(watcher);
        shell(&t, "umount --lazy vault new");
    });
}

#[test]
fn the_count_survives_torn_or_wiped_state() {
    let damages = [
        "rm -r home/.local/state",
        "rm -r vault/Ralph_State",
        "find home/.local/state -type f -exec truncate -s 0 {} +",
        "find home/.local/state -type f -exec truncate -s 30 {} +",
        "find home/.local/state -type f -exec shred -n 0 -z {} +",
        "find vault/Ralph_State -name '*.json' -exec truncate -s 30 {} +",
        "find vault/Ralph_State -name '*.json' -exec shred -n 0 -z {} +",
    ];
    within(&[ROOT, USER], || {
        for damage in damages {
            println!("{damage}");
            let t = Test::new("[ $N = 2 ] && gate go; true");
            let watcher = t.note("task", "max_iterations: 3").watch();
            let state = t.wait_run("task 2").live("task", "state.json");
            wait_until("the vault to have the count", || {
                fs::read_to_string(t.path(&state)).is_ok_and(|json| json.contains("\"iteration\": 2"))
            });
            watcher.kill();
            shell(&t, damage);
            t.open("go").until_idle().exits(3);

            t.assert_status("task", "needs_review", 3);
            assert_eq!(t.runs(), ["task 1", "task 2", "task 3"]);
        }
    });
}

#[test]
fn a_fuse_vault_is_polled() {
    within(&[ROOT], || {
        let t = Test::without_vault("gate go; [ $N = 2 ] && move_to_done; true");
        shell(&t, "mkdir behind; bindfs behind vault >/dev/null 2>&1");
        t.ralph(&["init"]).succeeds();
        let watcher = t.watch();
        watcher.wait_output("polling every second, because FUSE");

        // Changes behind the mount raise no events in it.
        shell(&t, "echo Do it. >task.md; mv task.md behind/Needs_Action/");
        t.wait_run("task 1");
        shell(&t, "touch behind/.ralph_stop");
        t.wait_status("task", "stopping");
        t.open("go").wait_status("task", "stopped");
        shell(&t, "rm behind/.ralph_stop");

        t.wait_status("task", "succeeded");
        assert_eq!(t.runs(), ["task 1", "task 2"]);
        drop(watcher);
        shell(&t, "umount --lazy vault");
    });
}

#[test]
fn the_jq_recipe_stops_a_loop() {
    const RECIPE: &str = r#"touch .ralph_stop; jq '.status="stopped" | .last_updated=now | .stopped_at=now' status.json >/tmp/s && mv /tmp/s status.json"#;
    within(&[ROOT], || {
        let t = Test::new("gate go; [ $N = 2 ] && promise; true");
        let _watcher = t.note("task", "").watch();
        t.wait_run("task 1");
        let folder = t.live("task", "");
        // With a /tmp of its own, from which the move is a copy.
        let private = "unshare --mount sh -ec 'mount -t tmpfs tmpfs /tmp; eval \"$0\"'";
        shell(&t, &format!("cd vault/{folder}; {private} {}", shlex::try_quote(RECIPE).unwrap()));
        t.wait_status("task", "stopping");
        t.open("go").wait_status("task", "stopped");
        assert_eq!(t.runs(), ["task 1"]);

        t.rm(&format!("{folder}.ralph_stop")).wait_status("task", "succeeded");
    });
}
