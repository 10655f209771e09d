//! The host under a vault: its config, its state, its log, and other vaults beside it.

use std::fs;

use rustix::process::Signal;

use crate::support::{RALPH, Running, Test, assert_has, wait_until};

fn log(t: &Test) -> String {
    fs::read_to_string(t.host_state().join("watcher.log")).unwrap()
}

/// Runs Ralph on a vault other than the test's.
fn ralph_in(t: &Test, vault: &str, args: &[&str]) -> Running {
    Running::start(t.command(RALPH).current_dir(t.outside(vault)).args(args))
}

#[test]
fn a_check_that_is_renamed_in_the_config_is_not_run_as_a_command() {
    let starts: [fn(&Test); 2] = [
        |t| _ = t.note("task", "verify: ls\nmax_iterations: 1"),
        |t| {
            t.ralph(&["start", "task", "--verify", "ls", "--max-iterations", "1", "--wait"]).exits(3);
            t.ralph(&["shutdown"]).succeeds();
        },
    ];
    for start in starts {
        let t = Test::new("promise").config("checks: {ls: ls result}");
        start(&t);
        t.until_idle().exits(3);
        let t = t.config("checks: {renamed: ls result}");
        t.ralph(&["approve"]).succeeds();
        t.until_idle().exits(3);

        assert_has(t.assert_status("task", "waiting", 1)["reason"].to_string(), "no longer has a check called `ls`");
    }
}

#[test]
fn resuming_one_loop_leaves_the_queue_stopped() {
    let t = Test::new("gate go; [ $NAME$N = one1 ] || promise").config("parallel_per_workdir: 4");
    let watcher = t.note("one", "").spawn(&["watch", "--until-idle"]);
    t.wait_run("one 1").ralph(&["stop"]).succeeds();
    t.note("a", "").note("b", "").note("c", "").open("go");
    watcher.finish().exits(3);

    t.ralph(&["resume", "one"]).succeeds();
    t.until_idle().succeeds();
    assert_eq!(t.runs(), ["one 1", "one 2"]);
    t.ralph(&["resume"]).succeeds();
    t.until_idle().succeeds();
    assert_eq!(t.runs().len(), 5);
}

#[test]
fn text_typed_in_a_flag_outlives_the_flag() {
    let t = Test::new("true");
    t.write("ralph_stop.md", "Ask Sam first.").write("ralph_iterate.md", "Just one.").note("task", "").until_idle();
    t.ralph(&["resume"]).succeeds();

    assert_eq!(t.runs(), ["task 1"]);
    assert_eq!(t.read("Ralph_History/Typed in ralph_iterate.md"), "Just one.");
    assert_eq!(t.read("Ralph_History/Typed in ralph_stop.md"), "Ask Sam first.");
    assert!(!t.exists("ralph_stop.md") && !t.exists("ralph_iterate.md"));
}

#[test]
fn history_after_and_live_loops_survive_a_move_of_the_vault() {
    let moves: [fn(&Test); 3] = [
        |t| fs::rename(t.path(""), t.outside("moved")).unwrap(),
        // To another disk.
        |t| {
            Running::start(t.command("cp").arg("-a").arg(t.path("")).arg(t.outside("moved"))).finish().succeeds();
            fs::remove_dir_all(t.path("")).unwrap();
        },
        // To a host that knows nothing of it.
        |t| {
            fs::remove_dir_all(t.host_state()).unwrap();
            fs::rename(t.path(""), t.outside("moved")).unwrap();
        },
    ];
    for move_vault in moves {
        let t = Test::new("echo \"$NAME was here.\"; [ $NAME$N = live1 ] || promise");
        t.note("first", "").note("live", "max_iterations: 1").until_idle().exits(3);
        t.note("second", "after: first");
        move_vault(&t);

        ralph_in(&t, "moved", &["approve"]).finish().succeeds();
        ralph_in(&t, "moved", &["watch", "--until-idle"]).finish().succeeds();
        assert_has(t.prompt("second", 1), "first was here.");
        assert_eq!(t.runs().iter().filter(|run| run.starts_with("live")).collect::<Vec<_>>(), ["live 1", "live 2"]);
        let history = ralph_in(&t, "moved", &["history", "--json"]).finish().succeeds().json();
        assert_eq!(history.as_array().unwrap().len(), 3);
    }
}

#[test]
fn a_new_vault_in_the_place_of_a_moved_one_has_state_of_its_own() {
    let t = Test::new("true");
    t.note("task", "max_iterations: 1").until_idle().exits(3);
    fs::rename(t.path(""), t.outside("moved")).unwrap();
    ralph_in(&t, "moved", &["watch", "--until-idle"]).finish().exits(3);

    t.write("Needs_Action/.keep", "").until_idle().succeeds();
    assert!(t.loops("task").is_empty());
    assert_eq!(ralph_in(&t, "moved", &["status", "--json"]).finish().json()["loops"][0]["iteration"], 1);
}

#[test]
fn a_watcher_whose_vault_is_gone_can_be_ended() {
    let t = Test::new("");
    let watcher = t.watch();
    wait_until("the first turn to end", || t.exists("Ralph_State/Dashboard.md"));
    fs::create_dir(t.outside("Trash")).unwrap();
    fs::rename(t.path(""), t.outside("Trash/vault")).unwrap();
    watcher.wait_output("is gone").signal(Signal::TERM);
    watcher.finish().succeeds();
}

#[test]
fn a_stored_file_of_3_gb_is_refused_unread() {
    for file in ["status.json", "state.json", "../owner.json", "../vault.json"] {
        let t = Test::new("true");
        t.note("task", "max_iterations: 1").until_idle();
        fs::File::options().write(true).open(t.path(&t.live("task", file))).unwrap().set_len(3 << 30).unwrap();
        for command in ["status", "watch"] {
            let script = format!("ulimit -v 2000000; exec {RALPH} {command}");
            let output = Running::start(t.command("sh").args(["-c", &script])).finish().exits(1);
            assert_has(output.stderr, &format!("{} has more than 16 MiB", file.trim_start_matches("../")));
        }
    }
}

#[test]
fn a_git_folder_that_is_empty_makes_no_repository() {
    let t = Test::new("touch here; promise");
    fs::create_dir_all(t.outside("code/.git")).unwrap();
    fs::create_dir(t.outside("code/plain")).unwrap();
    let code = t.outside("code");
    let t = t.config(&format!("workdirs: [{code:?}]"));
    t.note("task", &format!("workdir: {}/plain", code.display())).until_idle().succeeds();
    assert!(t.outside("code/plain/here").exists());
}

#[test]
fn commands_see_the_agents_and_the_config_that_the_watcher_has() {
    let t = Test::new("gate never");
    fs::rename(t.config_path(), t.outside("other.yaml")).unwrap();
    t.note("first", "priority: high").note("second", "agent: scripted");
    let _watcher = t.spawn(&["watch", "--config", t.outside("other.yaml").to_str().unwrap()]);
    t.wait_status("first", "running");

    let status = Running::start(t.command(RALPH).args(["status", "--json"]).env("PATH", "/nowhere")).finish();
    assert_has(status.succeeds().json()["queued"][0]["reason"].to_string(), "waiting for its workdir");
}

#[test]
fn two_vaults_take_turns_in_one_folder() {
    let t = Test::new("mkdir busy || touch clash; gate go; rm -r busy; promise");
    let shared = t.outside("shared");
    fs::create_dir(&shared).unwrap();
    let (t, front) = (t.config(&format!("workdirs: [{shared:?}]")), format!("workdir: {}", shared.display()));
    let first = t.note("first", &front).spawn(&["watch", "--until-idle"]);
    t.wait_run("first 1").write("../other/Needs_Action/second.md", format!("---\n{front}\n---\nGo."));
    let second = ralph_in(&t, "other", &["watch", "--until-idle"]);
    second.wait_output("a loop of another vault");
    t.open("go");

    first.finish().succeeds();
    second.finish().succeeds();
    assert_eq!(t.runs(), ["first 1", "second 1"]);
    assert!(!shared.join("clash").exists());
}

#[test]
fn a_vault_inside_needs_action_keeps_its_notes_and_reports() {
    let t = Test::new("promise");
    t.ralph(&["init", "Needs_Action/inner"]).succeeds();
    t.note("inner/Needs_Action/theirs", "").note("ours", "").until_idle().succeeds();
    ralph_in(&t, "vault/Needs_Action/inner", &["watch", "--until-idle"]).finish().succeeds();
    t.until_idle().succeeds();
    assert_eq!(t.runs(), ["ours 1", "theirs 1"]);
}

#[test]
fn an_ended_loop_leaves_its_result() {
    let t = Test::new("echo All done.; promise").config("checks: {it: 'true'}");
    t.note("task", "verify: it").until_idle().succeeds();

    let result: serde_json::Value = serde_json::from_str(&t.read(&t.ended("task", "result.json"))).unwrap();
    assert_eq!((&result["status"], &result["settings"]["verify"]), (&"succeeded".into(), &"it".into()));
    assert_has(result["answer"].to_string(), "All done.");
}

#[test]
fn the_log_has_the_watchers_and_the_supervisors_lines_by_loop_and_outlasts_a_restart() {
    let t = Test::new("promise");
    t.note("first", "").until_idle().succeeds();
    t.note("second", "").until_idle().succeeds();

    let log = log(&t);
    for (name, part) in itertools::iproduct!(["first", "second"], ["ralph::engine", "ralph::supervisor"]) {
        assert_has(&log, &format!("loop{{id={}}}: {part}", t.id(name)));
    }
    assert_has(t.ralph(&["doctor"]).stdout, t.host_state().join("watcher.log").to_str().unwrap());
}

#[test]
fn the_log_is_bounded_and_tells_of_an_error_that_stopped_nothing() {
    let t = Test::new("gate go; echo lost; promise");
    t.until_idle().succeeds();
    fs::write(t.host_state().join("watcher.log"), "old line\n".repeat(500_000)).unwrap();
    let watcher = t.note("task", "requires_approval: true").watch();
    let request = t.request("task", 1);
    fs::create_dir(t.path(&t.live("task", "output.log"))).unwrap();
    t.answer(&request, "Approved").open("go").wait_status("task", "succeeded");
    drop(watcher);

    wait_until("the error's line", || log(&t).contains("cannot write the loop's log"));
    assert!(!log(&t).contains("old line") && t.host_state().join("watcher.1.log").exists());
}
