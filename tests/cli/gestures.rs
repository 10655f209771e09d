//! Steering by plain file operations.

use serde_json::{Value, json};

use crate::support::{Test, assert_has, is_alive, wait_for, wait_until};

/// Each iteration waits at the gate of its number; the third gives its promise.
const STEPWISE: &str = "echo $$ >\"$T/pid\"; gate $N; [ $N = 3 ] && promise; true";

fn edit_status(t: &Test, key: &str, value: Value) {
    t.edit(&t.live("task", "status.json"), |text| {
        let mut status: Value = serde_json::from_str(&text).unwrap();
        status[key] = value;
        status.to_string()
    });
}

/// A loop that is stopped after its first iteration, with no watcher running.
fn stopped_after_one() -> Test {
    let t = Test::new("[ $N = 1 ] && touch \"Ralph_State/$RALPH_LOOP_ID/.ralph_stop\"; [ $N = 3 ] && promise; true");
    t.note("task", "").until_idle().exits(3);
    t.assert_status("task", "stopped", 1);
    t
}

#[test]
fn an_edit_reaches_the_next_iteration() {
    let t = Test::new(STEPWISE);
    let _watcher = t.note("task", "").watch();
    t.wait_run("task 1").write("Needs_Action/task.md", "---\nmax_iterations: 2\n---\nNew words.").open("1").open("2");

    assert_eq!(t.wait_status("task", "needs_review")["iteration"], 2);
    assert_has(t.prompt("task", 2), "New words.");
}

#[test]
fn a_rename_keeps_the_loop_and_its_count() {
    let t = Test::new(STEPWISE);
    let _watcher = t.note("task", "").watch();
    t.wait_run("task 1").mv("Needs_Action/task.md", "Needs_Action/later/other.md").open("1").open("2").open("3");

    assert_eq!(t.wait_status("task", "succeeded")["task"], "Needs_Action/later/other.md");
    assert_eq!(t.runs(), ["task 1", "other 2", "other 3"]);
    assert!(t.exists("Done/later/other.md"));
}

#[test]
fn a_rename_with_no_watcher_frees_the_old_name_for_a_new_task() {
    let t = stopped_after_one();
    t.mv("Needs_Action/task.md", "Needs_Action/other.md").write("Needs_Action/task.md", "Another task.").until_idle();

    let tasks: Vec<_> = t.loops("task").iter().map(|status| status["task"].clone()).collect();
    assert_eq!(tasks, ["Needs_Action/other.md", "Needs_Action/task.md"]);
}

#[test]
fn every_stop_flag_lets_the_iteration_finish_and_its_removal_resumes() {
    for (folder, name) in
        itertools::iproduct!(["", "Needs_Action/", "Ralph_State/", "own"], [".ralph_stop", "ralph_stop.md"])
    {
        let t = Test::new(STEPWISE);
        let _watcher = t.note("task", "").watch();
        let flag = if folder == "own" { t.live("task", name) } else { format!("{folder}{name}") };
        t.wait_run("task 1").write(&flag, "").wait_status("task", "stopping");
        let stopped = t.open("1").wait_status("task", "stopped");
        assert!(stopped["iteration"] == 1 && stopped["stopped_at"].is_string(), "{stopped}");

        t.open("2").open("3").rm(&flag).wait_status("task", "succeeded");
        assert_eq!(t.runs(), ["task 1", "task 2", "task 3"]);
    }
}

#[test]
fn an_iterate_flag_runs_one_iteration_in_spite_of_a_stop() {
    let t = stopped_after_one();
    let flag = t.live("task", "ralph_iterate.md");
    t.write(&flag, "").until_idle().exits(3);

    t.assert_status("task", "stopped", 2);
    assert!(!t.exists(&flag));
}

#[test]
fn an_iterate_flag_on_a_stopped_vault_is_for_the_first_queued_note() {
    let t = Test::new("true");
    t.note("first", "").note("second", "").write(".ralph_stop", "").write(".ralph_iterate", "").until_idle();
    assert_eq!(t.runs(), ["first 1"]);
}

#[test]
fn a_withdrawn_note_stops_its_loop_and_resumes_it_on_return() {
    let t = Test::new(STEPWISE);
    let _watcher = t.note("task", "").watch();
    t.wait_run("task 1").mv("Needs_Action/task.md", "Later/task.md").open("1");
    assert_has(t.wait_status("task", "stopped")["reason"].to_string(), "moved to Later/task.md");

    t.open("2").open("3").mv("Later/task.md", "Needs_Action/task.md").wait_status("task", "succeeded");
    assert_eq!((t.runs().len(), t.loops("task").len()), (3, 1));
}

#[test]
fn another_text_under_a_withdrawn_name_is_a_new_task() {
    let t = Test::new("grep -q Other \"$RALPH_TASK\" && promise; gate go");
    let _watcher = t.note("task", "").watch();
    t.wait_run("task 1").rm("Needs_Action/task.md").open("go").wait_status("task", "stopped");
    t.write("Needs_Action/task.md", "Other words.").wait_status("task", "succeeded");

    let outcomes: Vec<_> =
        t.loops("task").iter().map(|status| (status["status"].clone(), status["iteration"].clone())).collect();
    assert_eq!(outcomes, [(json!("aborted"), json!(1)), (json!("succeeded"), json!(1))]);
}

#[test]
fn each_way_to_abort_ends_the_agent_and_keeps_the_note() {
    let ways: [fn(&Test); 4] = [
        |t| _ = t.mv("Needs_Action/task.md", "Ralph_History/task.md"),
        |t| _ = t.mv(&t.live("task", ""), &t.ended("task", "")),
        |t| _ = t.control("task", "status", "Aborted"),
        |t| edit_status(t, "status", json!("aborted")),
    ];
    for abort in ways {
        let t = Test::new(STEPWISE);
        let _watcher = t.note("task", "").watch();
        let agent = t.pid("pid");
        wait_until("the loop's files", || t.exists(&t.live("task", "state.json")));
        abort(&t);

        t.wait_status("task", "aborted");
        assert!(!is_alive(agent) && t.list("Needs_Action").is_empty());
        assert_eq!(t.read(&t.ended("task", "task.md")), "Do the task called task.\n");
        wait_until("the live folder to go", || !t.exists(&t.live("task", "")));
    }
}

#[test]
fn a_note_moved_back_gets_a_new_loop() {
    let t = Test::new("promise");
    t.note("task", "").until_idle().succeeds();
    t.mv("Done/task.md", "Needs_Action/task.md").until_idle().succeeds();
    assert_eq!((t.runs(), t.loops("task").len()), (vec!["task 1".into(), "task 1".into()], 2));
}

#[test]
fn control_stops_resumes_and_guides_and_is_never_rewritten() {
    let t = Test::new(STEPWISE);
    let _watcher = t.note("task", "").watch();
    t.wait_run("task 1").control("task", "status", "paused").open("1").wait_status("task", "stopped");
    t.edit(&t.live("task", "control.md"), |text| text + "Mind the cache.\n").control("task", "status", "running");
    let typed = t.read(&t.live("task", "control.md"));
    t.open("2").open("3").wait_status("task", "succeeded");

    assert_has(t.prompt("task", 2), "Mind the cache.");
    assert_has(t.prompt("task", 3), "Mind the cache.");
    assert_eq!(t.read(&t.ended("task", "control.md")), typed);
}

#[test]
fn a_raised_limit_resumes_the_loop_and_withdraws_its_review() {
    let ways: [fn(&Test); 2] =
        [|t| _ = t.control("task", "max_iterations", "3"), |t| edit_status(t, "max_iterations", json!(3))];
    for raise in ways {
        let t = Test::new("[ $N = 3 ] && promise; true");
        t.note("task", "max_iterations: 1").until_idle().exits(3);
        raise(&t);

        t.until_idle().succeeds();
        assert!(t.list("Ralph_State/Pending_Approval").is_empty());
    }
}

#[test]
fn a_bad_value_in_control_is_shown_and_the_last_good_one_holds() {
    let t = stopped_after_one();
    t.control("task", "max_iterations", "2").until_idle();
    t.control("task", "max_iterations", "many").until_idle();

    assert_eq!(t.status("task")["max_iterations"], 2);
    assert_has(t.overview()["held"].to_string(), "max_iterations: `many`");
}

#[test]
fn the_latest_change_wins() {
    let t = stopped_after_one();
    let cap = |t: &Test| t.until_idle().code.map(|_| t.status("task")["max_iterations"].clone()).unwrap();
    assert_eq!(cap(t.control("task", "max_iterations", "8")), 8);
    edit_status(&t, "max_iterations", json!(9));
    assert_eq!(cap(&t), 9);
    assert_eq!(cap(t.note("task", "max_iterations: 4")), 4);
    assert_eq!(cap(t.control("task", "max_iterations", "500")), 100);
}

#[test]
fn a_stop_in_status_json_with_a_flag_is_undone_by_removing_the_flag() {
    let t = Test::new(STEPWISE);
    let _watcher = t.note("task", "").watch();
    t.wait_run("task 1").write(&t.live("task", ".ralph_stop"), "").wait_status("task", "stopping");
    edit_status(&t, "status", json!("stopped"));
    t.wait_status("task", "stopping");
    t.open("1").wait_status("task", "stopped");

    t.open("2").open("3").rm(&t.live("task", ".ralph_stop")).wait_status("task", "succeeded");
}

#[test]
fn a_search_and_replace_in_status_json_is_an_edit() {
    let t = stopped_after_one();
    t.edit(&t.live("task", "status.json"), |text| text.replace("stopped", "aborted")).until_idle();
    t.assert_status("task", "aborted", 1);
}

#[test]
fn a_folder_that_a_person_has_marked_aborted_and_moved_is_still_filed() {
    let t = stopped_after_one();
    let (live, ended) = (t.live("task", ""), t.ended("task", ""));
    edit_status(&t, "status", json!("aborted"));
    t.mv(&live, &ended).until_idle().exits(3);
    assert!(t.exists(&t.ended("task", "task.md")) && t.runs().len() == 1);
}

#[test]
fn an_older_status_json_is_no_edit() {
    let t = stopped_after_one();
    let path = t.live("task", "status.json");
    let old = t.read(&path);
    t.control("task", "max_iterations", "2").rm(&t.live("task", ".ralph_stop")).until_idle();
    t.write(&path, old).until_idle();

    assert_eq!(t.assert_status("task", "needs_review", 2)["max_iterations"], 2);
}

#[test]
fn an_edit_that_cannot_be_obeyed_is_answered() {
    let t = stopped_after_one();
    edit_status(&t, "status", json!("succeeded"));
    assert_has(t.until_idle().exits(3).stdout, "`succeeded` is none of");
    t.assert_status("task", "stopped", 1);
}

#[test]
fn a_wiped_or_torn_folder_is_restored_with_its_count_and_guidance() {
    let t = Test::new("true");
    t.note("task", "max_iterations: 1").until_idle();
    t.control("task", "max_iterations", "2")
        .edit(&t.live("task", "control.md"), |text| text + "Go slowly.")
        .until_idle();
    let (status, control) = (t.live("task", "status.json"), t.live("task", "control.md"));

    t.write(&status, "{\"format\": 1, \"id").until_idle();
    t.assert_status("task", "needs_review", 2);
    t.rm("Ralph_State").until_idle();
    t.assert_status("task", "needs_review", 2);
    let _watcher = t.watch();
    wait_for("the wipe", || std::fs::rename(t.path("Ralph_State"), t.outside("wiped")).ok());
    t.assert_status("task", "needs_review", 2);

    t.request("task", 2);
    assert_has(t.read(&control), "max_iterations: 2");
    assert_has(t.read(&control), "Go slowly.");
    assert_eq!(t.runs().len(), 2);
}
