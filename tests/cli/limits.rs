//! Breakers, ceilings, order and the host's config.

use std::os::unix::fs::PermissionsExt;

use crate::support::{Test, assert_has, put, wait_until};

#[test]
fn three_failures_in_a_row_ask_for_a_review_with_the_error() {
    let t = Test::new("[ $N = 2 ] || { echo 'disk on fire' >&2; exit 7; }");
    t.note("task", "").until_idle().exits(3);

    t.assert_status("task", "needs_review", 5);
    assert_has(t.read(&t.request("task", 1)), "disk on fire");
    assert_has(t.prompt("task", 2), "exited with code 7");
}

#[test]
fn a_failure_is_followed_by_the_retry_delay() {
    let t = Test::new("exit 1").config("retry_delay: 4 minutes");
    let _watcher = t.note("task", "").watch();
    assert!(t.wait_status("task", "waiting")["resume_at"].is_string());
    assert_eq!(t.runs().len(), 1);
}

#[test]
fn a_stall_is_iterations_without_change() {
    let cases = [
        ("true", "", 3),
        ("[ $N -le 2 ] && echo $N >>file; true", "", 5),
        ("echo $N >>file", "", 8),
        ("rm old$N", "", 8),
        ("echo $N >>\"$RALPH_TASK\"", "", 8),
        ("true", "verify: noisy", 3),
        ("true", "verify: changing", 8),
    ];
    for (script, front, iterations) in cases {
        let checks = "checks: {noisy: 'date +%s.%N >check.out; cat check.out; false', changing: 'echo $RALPH_ITERATION left; false'}";
        let t = Test::new(script).config(checks).config("defaults: {max_iterations: 8}");
        (1..=8).for_each(|n| _ = t.write(&format!("old{n}"), ""));
        t.write("check.out", "").write("file", "").note("task", front).until_idle().exits(3);
        assert_eq!(t.status("task")["iteration"], iterations, "{script} {front}");
    }
}

#[test]
fn a_usage_limit_makes_every_loop_of_that_agent_wait_across_a_restart_at_no_cost() {
    let t = Test::new("echo \"You've hit your limit · resets $(date -d '+3 hours' +%-I%P) (UTC)\"; exit 1");
    let watcher = t.note("first", "").note("second", "").watch();
    let waiting = t.wait_status("first", "waiting");
    watcher.kill();

    let _watcher = t.watch();
    assert!(waiting["iteration"] == 0 && waiting["resume_at"].as_str().unwrap().contains(":00:0"), "{waiting}");
    assert_has(t.overview()["queued"][0]["reason"].to_string(), "usage limit");
    assert_eq!(t.runs(), ["first 1"]);
}

#[test]
fn a_fallback_takes_over_during_a_usage_limit() {
    let t = Test::new("echo 'Claude usage limit reached. Your limit will reset at 7pm (Asia/Tokyo).'; exit 1");
    let (limited, spare) = (t.outside("agent.sh"), t.script("spare", "promise"));
    let t = t.config(&format!(
        "agents: {{scripted: {{command: [sh, {limited:?}], fallback: spare}}, spare: {{command: [sh, {spare:?}]}}}}"
    ));
    t.note("task", "").until_idle().succeeds();

    assert_eq!(t.assert_status("task", "succeeded", 1)["agent"], "spare");
}

#[test]
fn the_hourly_ceiling_holds_across_a_restart() {
    let t = Test::new("true").config("ceilings: {iterations_per_hour: 3}");
    let watcher = t.note("task", "").watch();
    t.wait_status("task", "waiting");
    watcher.kill();

    let _watcher = t.watch();
    t.write(".ralph_stop", "").wait_status("task", "stopped");
    assert_has(t.rm(".ralph_stop").wait_status("task", "waiting")["reason"].to_string(), "iterations_per_hour");
    assert_eq!(t.runs().len(), 3);
}

#[test]
fn notes_start_by_priority_and_then_by_age() {
    let t = Test::new("promise");
    for (age, name, front) in [
        (5, "low", "priority: P3"),
        (4, "older", ""),
        (3, "newer", "priority: soon"),
        (2, "high", "priority: '🔥 High'"),
        (1, "urgent", "priority: critical"),
    ] {
        let file = std::fs::File::open(t.note(name, front).path(&format!("Needs_Action/{name}.md"))).unwrap();
        file.set_modified(std::time::SystemTime::now() - std::time::Duration::from_secs(age * 60)).unwrap();
    }
    t.until_idle().succeeds();
    assert_eq!(t.runs(), ["urgent 1", "high 1", "older 1", "newer 1", "low 1"]);
}

#[test]
fn a_loop_keeps_its_workdir_between_iterations_and_slots_are_bounded() {
    let t = Test::new("gate go; [ $N = 2 ] && promise; true").config("parallel: 2");
    t.write("x/f", "").write("y/f", "").note("a", "").note("b", "").note("c", "workdir: x").note("d", "workdir: y");
    let _watcher = t.watch();
    t.wait_run("a 1").wait_run("c 1");
    assert_eq!(t.overview()["queued"].as_array().unwrap().len(), 2);

    t.open("go").wait_status("b", "succeeded");
    let in_vault: Vec<_> = t.runs().into_iter().filter(|run| run.starts_with(['a', 'b'])).collect();
    assert_eq!(in_vault, ["a 1", "a 2", "b 1", "b 2"]);
}

#[test]
fn a_task_follows_its_predecessors_and_gets_their_answers() {
    let t = Test::new("echo \"result of $NAME.\"; promise").config("parallel_per_workdir: 4");
    t.note("third", "after:\n  - \"[[first]]\"\n  - Second.md")
        .note("second", "after: [[first|the first]]")
        .note("first", "priority: low");
    t.until_idle().succeeds();

    assert_eq!(t.runs(), ["first 1", "second 1", "third 1"]);
    assert_has(t.prompt("third", 1), "result of second.");
}

#[test]
fn an_after_that_can_never_be_met_holds_the_note() {
    let t = Test::new("true");
    t.note("hen", "after: egg").note("egg", "after: hen").note("lost", "after: nobody");
    t.note("sketch", "draft: true")
        .note("behind", "after: sketch")
        .note("bad", "max_iterations: 1")
        .note("next", "after: bad")
        .until_idle();
    t.answer(&t.request("bad", 1), "Rejected").until_idle();

    for (name, reason) in [
        ("hen", "cycle"),
        ("egg", "cycle"),
        ("lost", "no task called nobody"),
        ("behind", "sketch is held"),
        ("next", "bad has failed"),
    ] {
        assert_has(t.held(name).unwrap(), reason);
    }
    assert_eq!(t.runs(), ["bad 1"]);
}

#[test]
fn with_no_agent_it_says_how_to_get_one_and_touches_nothing() {
    let t = Test::new("promise");
    std::fs::remove_file(t.config_path()).unwrap();
    assert_has(t.note("task", "requires_approval: true").until_idle().exits(1).stderr, "npm install");
    assert_has(t.ralph(&["start", "Another"]).succeeds().stderr, "npm install");
    assert_has(t.ralph(&["attach", "another"]).exits(1).stderr, "has no loop yet");
    assert!(t.loops("task").is_empty() && t.exists("Needs_Action/task.md"));
}

#[test]
fn a_bad_config_is_refused_with_its_file_and_line() {
    let cases = [
        ("parallel: 2\nparalel: 3", "unknown field `paralel`"),
        ("parallel: 2\nparallel_per_workdir: 0", "parallel_per_workdir"),
        ("defaults:\n  max_iteration: 3", "did you mean `max_iterations`"),
        ("rules:\n  - {match: a, outsde: true}", "unknown key `outsde`"),
        ("parallel: 2\nretry_delay: soon", "`soon` is not a duration"),
    ];
    let t = Test::new("promise");
    for (yaml, message) in cases {
        put(&t.config_path(), yaml.as_bytes());
        let stderr = t.until_idle().exits(1).stderr;
        [message, "config.yaml", "line 2"].iter().for_each(|part| assert_has(&stderr, part));
    }
    put(&t.config_path(), b"checks:\n  tests:");
    assert_has(t.until_idle().exits(1).stderr, "checks.tests: it has no command");
    assert_has(t.ralph(&["watch", "--config", "missing.yaml"]).exits(1).stderr, "missing.yaml");
}

#[test]
fn the_config_is_reloaded_and_a_broken_one_changes_nothing() {
    let t = Test::new("true").config("ceilings: {max_iterations: 1}");
    let watcher = t.note("task", "max_iterations: 2").watch();
    t.wait_status("task", "needs_review");
    put(&t.config_path(), b"ceilings: [");
    watcher.wait_output("the last good config stays in force");

    let t = t.config("ceilings: {max_iterations: 9}");
    t.wait_run("task 2");
    drop(watcher);
}

#[test]
fn the_prompt_template_can_be_replaced() {
    let t = Test::new("promise").config("prompt_template: mine.jinja");
    put(&t.config_path().with_file_name("mine.jinja"), b"Round {{ iteration }}: {{ note }}");
    t.write("Needs_Action/task.md", "Keep {{ braces }}.").until_idle().succeeds();
    assert_eq!(t.prompt("task", 1), "Round 1: Keep {{ braces }}.");
}

#[test]
fn on_event_gets_each_status_in_order_and_delays_nothing() {
    let t = Test::new("promise").config("on_event: [./notify.sh]");
    let notify = t.config_path().with_file_name("notify.sh");
    put(
        &notify,
        format!(
            "#!/bin/sh\nuntil [ -e {:?} ]; do sleep 0.01; done; cat >>{:?}; exit 1",
            t.outside("gates/go"),
            t.outside("events")
        )
        .as_bytes(),
    );
    std::fs::set_permissions(&notify, std::fs::Permissions::from_mode(0o755)).unwrap();
    let watcher = t.note("task", "").watch();
    t.wait_status("task", "succeeded");

    t.open("go");
    let events = || std::fs::read_to_string(t.outside("events")).unwrap_or_default();
    wait_until("two events", || events().matches('\n').count() == 2);
    let statuses: Vec<_> = events()
        .lines()
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["status"].clone())
        .collect();
    assert_eq!(statuses, ["running", "succeeded"]);
    watcher.wait_output("on_event:");
}

#[test]
fn raw_streams_are_pruned_by_age_and_size() {
    let t = Test::new("promise").config("retention: {days: 2, megabytes: 1}");
    let raw = t.note("first", "").until_idle().code.map(|_| t.host_state().join("raw")).unwrap();
    for (name, hours, bytes) in [("old", 72, 1), ("large", 2, 900_000), ("new", 1, 900_000)] {
        put(&raw.join(name), &vec![b'x'; bytes]);
        std::fs::File::open(raw.join(name))
            .unwrap()
            .set_modified(std::time::SystemTime::now() - std::time::Duration::from_secs(hours * 3600))
            .unwrap();
    }
    t.note("second", "").until_idle().succeeds();

    assert_eq!(["old", "large", "new"].map(|name| raw.join(name).exists()), [false, false, true]);
    assert_eq!(raw.ancestors().nth(3).unwrap().metadata().unwrap().permissions().mode() & 0o077, 0);
}

#[test]
fn runs_side_by_side_share_what_is_left_of_the_days_dollars() {
    // Each makes calls that cost $3 in all, and `second` only after `first` has.
    let script = r#"call() { echo "{\"type\":\"assistant\",\"message\":{\"id\":\"$1\",\"model\":\"m\",\"usage\":{\"input_tokens\":1000000},
        \"content\":[{\"type\":\"tool_use\",\"name\":\"Read\",\"input\":{\"file_path\":\"$1\"}}]}}" | tr -d '\n'; echo; }
        gate $NAME; call a; call b; call last-call; gate never"#;
    let t = Test::new(script).config("prices: {m: {input: 1, output: 0}}\nceilings: {cost_per_day: 5}");
    let agents = format!("{{scripted: {{kind: claude, access: full, command: [sh, {:?}]}}}}", t.outside("agent.sh"));
    let t = t.config(&format!("agents: {agents}\nparallel_per_workdir: 2\ndefaults: {{max_iterations: 1}}"));
    let _watcher = t.note("first", "").note("second", "").watch();
    t.wait_run("first 1").wait_run("second 1").open("first");
    wait_until("the calls", || t.read(&t.live("first", "output.log")).contains("last-call"));
    t.open("second").wait_status("second", "needs_review");
    assert_eq!(t.status("first")["status"], "running");
}
