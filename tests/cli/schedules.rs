//! Notes that recur. What needs a clock is in the simulation.

use crate::support::{Test, assert_has, wait_until};

const SCHEDULES: &str = "Ralph_State/schedules.json";

/// Runs the firing that is due as if no watcher had run for a long time.
fn after_a_long_sleep(t: &Test) -> crate::support::Output {
    let mut schedules: serde_json::Value = serde_json::from_str(&t.read(SCHEDULES)).unwrap();
    for note in schedules["notes"].as_object_mut().unwrap().values_mut() {
        note["progress"]["served"] = "2020-01-01T00:00:00Z".into();
    }
    std::fs::remove_file(t.host_state().join("schedules.json")).unwrap();
    t.write(SCHEDULES, schedules.to_string()).until_idle()
}

#[test]
fn missed_firings_become_one_which_gets_the_last_answer_and_leaves_the_note() {
    let t = Test::new("echo \"briefed in $RALPH_LOOP_ID\"; move_to_done");
    t.note("brief", "every: 0 8 1 1 *").until_idle().succeeds();
    assert!(t.runs().is_empty());
    let next = t.ralph(&["inspect", "--json", "brief.md"]).json()["next"].clone();
    assert_has(next.to_string(), "-01-01T08:00:00Z");
    assert_eq!(t.overview()["scheduled"][0]["next"], next);
    assert_has(t.read("Ralph_State/Dashboard.md"), "-01-01 08:00");

    after_a_long_sleep(&t).succeeds();
    let first = t.id("brief");
    after_a_long_sleep(&t).succeeds();
    t.until_idle().succeeds();

    assert_eq!((t.loops("brief").len(), t.runs().len()), (2, 2));
    assert_has(t.prompt("brief", 1), &format!("briefed in {first}"));
    assert_eq!((t.list("Needs_Action"), t.list("Done")), (vec!["brief.md".into()], vec![]));
}

#[test]
fn a_watcher_wakes_for_each_firing() {
    let t = Test::new("promise");
    let _watcher = t.note("tick", "every: 1s").watch();
    wait_until("two firings", || t.list("Ralph_History").len() >= 2);
}

#[test]
fn a_failing_when_skips_without_a_trace_and_says_why() {
    let t = Test::new("promise").config("checks: {mail: 'cat mail'}");
    t.note("poll", "every: 0 8 1 1 *\nwhen: mail").until_idle();
    after_a_long_sleep(&t).succeeds();
    assert!(t.runs().is_empty() && t.loops("poll").is_empty() && t.list("Ralph_History").is_empty());
    assert_has(t.overview()["scheduled"][0]["reason"].to_string(), "No such file");

    after_a_long_sleep(t.write("mail", "")).succeeds();
    t.assert_status("poll", "succeeded", 1);
}

#[test]
fn a_literal_command_is_approved_once_for_all_firings() {
    let t = Test::new("promise");
    t.note("poll", "every: 0 8 1 1 *\nwhen: touch tested\nverify: 'true'").until_idle();
    after_a_long_sleep(&t).exits(3);
    assert!(!t.exists("tested"));
    t.answer(&t.request("poll", 1), "Approved").until_idle().succeeds();
    after_a_long_sleep(t.rm("tested")).succeeds();
    assert!(t.exists("tested") && t.runs().len() == 2);
}

#[test]
fn an_agent_cannot_drop_the_check_of_later_firings() {
    let t = Test::new("sed -i.bak /verify/d \"$RALPH_TASK\"; promise").config("checks: {ok: 'true'}");
    t.note("brief", "every: 0 8 1 1 *\nverify: ok").until_idle();
    after_a_long_sleep(&t);
    after_a_long_sleep(&t).exits(3);
    assert_has(t.read(&t.request("brief", 1)), "verify: (removed)");
}

#[test]
fn a_strangers_schedule_needs_approval_and_a_bad_one_is_held_with_examples() {
    let t = Test::new("promise");
    t.note("mail", "from: someone\nevery: 0 8 1 1 *").note("vague", "every: now and then").until_idle();
    assert_has(t.held("vague").unwrap(), "`weekday 08:00`");
    after_a_long_sleep(&t).exits(3);
    t.assert_status("mail", "needs_approval", 0);
    t.answer(&t.request("mail", 1), "Approved").until_idle().succeeds();
    assert_has(t.prompt("mail", 1), "stranger");
}

#[test]
fn a_person_ends_a_schedule_by_moving_its_note_to_done_and_one_firing_by_an_abort() {
    let t = Test::new("true");
    t.note("brief", "every: 0 8 1 1 *\nmax_iterations: 1").until_idle();
    after_a_long_sleep(&t).exits(3);
    t.control("brief", "status", "aborted").until_idle();
    assert!(t.exists("Needs_Action/brief.md"));

    after_a_long_sleep(&t).exits(3);
    t.mv("Needs_Action/brief.md", "Done/brief.md").until_idle();
    assert!(t.list("Needs_Action").is_empty());
}

#[test]
fn a_schedule_from_the_command_line_fires_on_the_code_of_its_day() {
    let t = Test::new("cat file.txt; promise");
    let shop = t.repository("shop");
    t.ralph(&["start", "Brief", "--every", "0 8 1 1 *", "--workdir", "../shop"]).succeeds();
    wait_until("the schedule's record", || t.exists(SCHEDULES) && t.host_state().join("schedules.json").exists());
    t.ralph(&["shutdown"]).succeeds();
    wait_until("the watcher's end", || t.overview()["watcher"].is_null());
    crate::support::put(&shop.join("file.txt"), b"a later version\n");
    t.git(&shop, "commit -qam later");
    after_a_long_sleep(&t).succeeds();
    assert_has(t.read(&t.ended("brief", "output.log")), "a later version");
}
