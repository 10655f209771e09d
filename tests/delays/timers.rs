//! What the watcher does by the clock, since no event tells it to.

use std::fs;

use crate::support::{RALPH, Running, Test, assert_has, wait_for};

fn wait_dashboard(t: &Test, part: &str) -> String {
    wait_for(part, || fs::read_to_string(t.path("Ralph_State/Dashboard.md")).ok().filter(|text| text.contains(part)))
}

#[test]
fn the_dashboard_tells_everything_with_links_that_work() {
    let t = Test::new("echo \"$NAME says hello\"; case $NAME in finished) promise;; busy*) gate never;; esac");
    t.note("finished", "").note("asks", "max_iterations: 1").until_idle();
    let watcher = t.note("busy (now) #1", "").note("waits", "priority: low").note("sketch", "draft: true").watch();

    let dashboard = wait_dashboard(&t, "1 says hello");
    for part in [
        "## Needs you (1)",
        "## Loops (1)",
        "## Queued (1)",
        "it is a draft",
        "## Finished lately (1)",
        "next change is due by",
    ] {
        assert_has(&dashboard, part);
    }
    let is_link = |event| {
        if let pulldown_cmark::Event::Start(pulldown_cmark::Tag::Link { dest_url, .. }) = event {
            Some(dest_url)
        } else {
            None
        }
    };
    let links: Vec<_> = pulldown_cmark::Parser::new(&dashboard).filter_map(is_link).collect();
    assert_eq!(links.len(), 6, "{dashboard}");
    for link in links {
        assert!(
            t.exists(&format!("Ralph_State/{}", percent_encoding::percent_decode_str(&link).decode_utf8_lossy())),
            "{link}"
        );
    }
    drop(watcher);
    wait_dashboard(&t, "has shut down");
}

#[test]
fn a_note_that_was_first_saved_empty_is_being_typed_even_when_renamed() {
    let t = Test::new("promise").without_config_key("typing_pause");
    let _watcher = t.write("Needs_Action/Untitled.md", "").watch();
    wait_dashboard(&t, "it is empty");
    t.note("marker", "").wait_status("marker", "succeeded");
    fs::write(t.path("Needs_Action/Untitled.md"), "Delete").unwrap();
    t.mv("Needs_Action/Untitled.md", "Needs_Action/Tidy.md");

    wait_dashboard(&t, "Tidy.md): it is being typed");
    assert_eq!(t.runs(), ["marker 1"]);
}

#[test]
fn polling_finds_notes_and_flags() {
    let t = Test::new("gate go; [ $N = 2 ] && promise; true");
    let watcher = t.spawn(&["watch", "--poll"]);
    watcher.wait_output("polling");
    t.note("task", "").wait_run("task 1").write("ralph_stop.md", "").wait_status("task", "stopping");
    t.open("go").rm("ralph_stop.md").wait_status("task", "succeeded");
}

#[test]
fn a_second_watcher_is_refused_wherever_it_keeps_its_state() {
    let t = Test::new("");
    let _watcher = t.watch();
    assert_has(t.until_idle().exits(1).stderr, "already runs");
    let other =
        t.command(crate::support::RALPH).arg("watch").env("XDG_STATE_HOME", t.outside("other")).output().unwrap();
    assert_eq!(other.status.code(), Some(1));
}

#[test]
fn a_missing_agent_or_workdir_stops_only_its_own_note_until_it_is_there() {
    let t = Test::new("promise");
    let script = t.outside("agent.sh");
    let t = t.config(&format!(
        "agents: {{scripted: {{command: [sh, {script:?}]}}, late: {{command: [late-sh, {script:?}]}}}}"
    ));
    t.note("unknown", "agent: nobody")
        .note("homeless", "workdir: nowhere")
        .note("late", "agent: late")
        .note("fine", "");
    let watcher = t.watch();
    t.wait_status("fine", "succeeded");
    watcher.wait_output("`late-sh`, was not found");
    assert_has(t.held("unknown").unwrap(), "none called `nobody`");
    assert_has(t.held("homeless").unwrap(), "nowhere does not exist");

    std::os::unix::fs::symlink("sh", t.outside("bin/late-sh")).unwrap();
    t.write("nowhere/file", "").wait_status("homeless", "succeeded");
    t.wait_status("late", "succeeded");
}

#[test]
fn not_before_waits_for_its_time() {
    let t = Test::new("promise");
    let soon = chrono::Utc::now() + chrono::TimeDelta::seconds(1);
    let _watcher =
        t.note("soon", &format!("not_before: {}", soon.to_rfc3339())).note("far", "not_before: 2999-01-01").watch();

    let started: chrono::DateTime<chrono::Utc> =
        t.wait_status("soon", "succeeded")["started_at"].as_str().unwrap().parse().unwrap();
    assert!(started >= soon);
    assert_eq!(t.overview()["queued"][0]["reason"], "not before 2999-01-01 00:00:00");
}

#[test]
fn a_vault_that_is_renamed_under_its_watcher_is_followed_steered_and_shut_down() {
    let t = Test::new("echo \"$NAME was here.\"; [ $NAME != busy ] || gate never; promise");
    let watcher = t.note("first", "").watch();
    t.wait_status("first", "succeeded");
    t.note("busy", "").wait_run("busy 1");
    fs::rename(t.path(""), t.outside("moved")).unwrap();
    let ralph = |args: &[&str]| Running::start(t.command(RALPH).current_dir(t.outside("moved")).args(args)).finish();

    assert_eq!(ralph(&["status", "--json"]).json()["watcher"]["pid"], watcher.pid());
    ralph(&["abort", "busy"]).succeeds();
    ralph(&["start", "second", "--after", "first", "--wait"]).succeeds();
    assert_has(t.prompt("second", 1), "first was here.");
    assert_has(ralph(&["shutdown"]).succeeds().stdout, "has shut down");
    watcher.finish().succeeds();
    assert_eq!(ralph(&["history", "--json"]).json()[1]["status"], "aborted");
    assert!(!t.path("").exists());
}
