//! The last release hands over to this build, with all that it has in hand.
//!
//! `RALPH_FORMAT_1` names that release's binary; `just test-upgrade` builds it.

mod support;

use std::collections::BTreeSet;
use std::fs;

use ralph::format;
use ralph::machine::Loop;
use support::{RALPH, Running, Test, assert_has, wait_until};

/// Puts a build where the user's `ralph` is, as an installer does.
fn install(t: &Test, build: &str) {
    Running::start(t.command("cp").arg(build).arg(t.outside("new"))).finish().succeeds();
    fs::rename(t.outside("new"), t.outside("bin/ralph")).unwrap();
}

fn old_watcher(t: &Test) -> Running {
    install(t, &std::env::var("RALPH_FORMAT_1").expect("run `just test-upgrade`"));
    let watcher = Running::start(t.command(t.outside("bin/ralph")).arg("watch"));
    watcher.wait_output("watching");
    watcher
}

fn upgrade(t: &Test, old: Running) {
    old.kill();
    install(t, RALPH);
}

fn for_old_build(script: &str) -> Test {
    Test::without_vault(script).without_config_key("typing_pause")
}

fn with_repository(script: &str) -> (Test, String) {
    let t = for_old_build(script);
    let repository = t.repository("shop");
    (t.config(&format!("workdirs: [{repository:?}]")), format!("workdir: {}", repository.display()))
}

#[test]
fn an_iteration_that_is_running_in_a_linked_worktree_carries_on_to_its_branch() {
    let (t, front) = with_repository("echo $N >$N.txt; case $N in 2) gate go; echo Two is done.;; 3) promise;; esac");
    let old = old_watcher(&t);
    t.note("task", &front).wait_run("task 2");
    upgrade(&t, old);

    let watcher = t.spawn(&["watch", "--until-idle"]);
    watcher.wait_output("watching");
    t.open("go");
    watcher.finish().succeeds();
    assert_eq!(t.runs(), ["task 1", "task 2", "task 3"]);
    assert_has(t.prompt("task", 3), "Two is done.");
    let (shop, branch) = (t.outside("shop"), format!("ralph/{}", t.id("task")));
    assert_eq!(t.git(&shop, &format!("ls-tree --name-only {branch}")), "1.txt\n2.txt\n3.txt\nfile.txt");
    assert_eq!(t.git(&shop, "worktree list").lines().count(), 1);
}

#[test]
fn a_promise_that_an_old_supervisor_recorded_counts() {
    let t = for_old_build("echo $PPID >\"$T/supervisor\"; gate go; promise");
    let old = old_watcher(&t);
    let supervisor = t.note("task", "").pid("supervisor");
    upgrade(&t, old);
    t.open("go");
    wait_until("the old supervisor to finish", || !support::is_alive(supervisor));

    t.until_idle().succeeds();
    t.assert_status("task", "succeeded", 1);
}

#[test]
fn history_answers_and_branches_serve_later_tasks_also_after_a_move() {
    let (t, front) = with_repository("touch $NAME.txt; echo \"$NAME was here.\"; promise");
    let old = old_watcher(&t);
    t.note("first", &front).wait_status("first", "succeeded");
    upgrade(&t, old);
    t.note("second", &format!("{front}\nafter: first")).note("first", &front);
    fs::rename(t.path(""), t.outside("moved")).unwrap();
    let ralph = |args: &[&str]| Running::start(t.command(RALPH).current_dir(t.outside("moved")).args(args)).finish();

    ralph(&["watch", "--until-idle"]).succeeds();
    assert_eq!(t.runs(), ["first 1", "second 1"]);
    assert_has(t.prompt("second", 1), "first was here.");
    let history = ralph(&["history", "--json"]).succeeds().json();
    assert_eq!((&history[0]["title"], &history[1]["title"]), (&"second".into(), &"first".into()));
    let branch = format!("ralph/{}", history[0]["id"].as_str().unwrap());
    assert_has(t.git(&t.outside("shop"), &format!("ls-tree --name-only {branch}")), "first.txt\nsecond.txt");
}

#[test]
fn an_old_report_is_landed_and_followed_up_by_command() {
    let (t, front) = with_repository("touch $NAME.txt; echo \"$NAME was here.\"; promise");
    let t = t.config("checks: {apart: '! ls one.txt rival.txt'}");
    let (old, shop) = (old_watcher(&t), t.outside("shop"));
    for name in ["one", "two", "rival"] {
        t.note(name, &format!("{front}\nverify: apart")).wait_status(name, "succeeded");
    }
    upgrade(&t, old);
    assert_eq!(t.status("one")["format"], 1);

    assert_has(t.ralph(&["land", "one"]).succeeds().stdout, "Checked, and landed on main");
    assert_has(t.ralph(&["land", "one"]).succeeds().stdout, "already");
    assert_has(t.read(&t.ended("one", "report.md")), "Checked, and landed on main");
    t.ralph(&["tell", "two", "Also handle X"]).succeeds();
    t.until_idle().succeeds();
    for part in ["Also handle X", "Do the task called two.", "two was here.", "! ls one.txt rival.txt"] {
        assert_has(t.prompt("two-again", 1), part);
    }
    t.ralph(&["land", "two-again"]).succeeds();
    assert!(t.status("two")["landed"].is_string());
    assert_has(t.ralph(&["land", "rival"]).exits(3).stdout, "land-rival.md takes that on");
    assert_eq!(t.git(&shop, "ls-tree --name-only main"), "file.txt\none.txt\ntwo-again.txt\ntwo.txt");
    assert_eq!(t.git(&shop, "branch"), format!("* main\n  ralph/{}", t.id("rival")));
}

#[test]
fn an_approved_command_stays_approved_and_a_name_stays_a_name() {
    let t = for_old_build("[ $N = 1 ] || touch result; promise").config("checks: {ls: ls result}");
    let old = old_watcher(&t);
    t.note("approved", "verify: cat result\nmax_iterations: 1").note("named", "verify: ls\nmax_iterations: 1");
    t.answer(&t.request("approved", 1), "Approved");
    let reviews = [t.request("approved", 2), t.request("named", 1)];
    upgrade(&t, old);
    let t = t.config("checks: {renamed: ls result}");

    reviews.iter().for_each(|review| _ = t.answer(review, "Approved"));
    t.until_idle().exits(3);
    t.assert_status("approved", "succeeded", 2);
    assert_has(t.assert_status("named", "waiting", 1)["reason"].to_string(), "no longer has a check called `ls`");
}

#[test]
fn every_phase_that_the_old_build_records_is_read() {
    let script = "case $NAME in lies) move_to_done;; fails) exit 1;; hangs) gate never;; esac";
    let (t, front) = with_repository(script);
    let agent = format!("{{command: [gone, {:?}]}}", t.outside("agent.sh"));
    let t = t.config(&format!(
        "agents: {{scripted: {agent}}}\nchecks: {{no: 'false'}}\nretry_delay: 1h\nparallel_per_workdir: 9"
    ));
    std::os::unix::fs::symlink("sh", t.outside("bin/gone")).unwrap();
    t.write("Done/lies.md", "A namesake.").write("watched.txt", "");
    let _old = old_watcher(&t);
    t.note("lies", "verify: no\nmax_iterations: 1").wait_status("lies", "needs_review");
    t.note("fails", "watch_file: watched.txt").wait_status("fails", "waiting");
    t.note("hangs", &front).wait_run("hangs 1").control("hangs", "status", "aborted").wait_status("hangs", "aborted");
    fs::remove_file(t.outside("bin/gone")).unwrap();
    t.mv("Needs_Action/lies.md", "Done/lies.md").wait_status("lies", "waiting");
    std::os::unix::fs::symlink("sh", t.outside("bin/gone")).unwrap();
    t.wait_status("lies", "failed");

    let mut phases = BTreeSet::new();
    for line in fs::read_to_string(t.host_state().join("journal")).unwrap().trim_end().lines() {
        let Some(old) = serde_json::from_str::<serde_json::Value>(line).unwrap().get("state").cloned() else {
            continue;
        };
        let new: Loop = format::decode(old.to_string().as_bytes(), 1).unwrap();
        assert_eq!(
            (old["tally"]["iteration"].as_u64(), old["serial"].as_u64()),
            (Some(new.usage.iteration.into()), Some(new.last_job.serial.into()))
        );
        let phase = format!("{:?}", new.phase);
        let words = phase.split(|c: char| !c.is_alphabetic());
        phases.insert(words.take(if phase.starts_with("Working") { 2 } else { 1 }).collect::<String>());
    }
    let all = "Asking Backoff Cancelling Claimed Collecting Ended Returning WorkingIterate WorkingPrepare WorkingProve";
    assert_eq!(phases.into_iter().filter(|phase| phase != "Ready").collect::<Vec<_>>().join(" "), all);
}
