//! The loop inside a conversation, with the test in the place of Claude Code.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Output, RALPH, Running, Test, assert_has};

const SETTINGS: &str = ".claude/settings.json";
const PROMISE: &str = "<promise>TASK_COMPLETE</promise>";

/// A vault with the hook. Its checks need no sandbox, which a machine may lack.
fn hooked() -> Test {
    let t = Test::new("promise").config("{agent: claude, agents: {claude: {access: full}}}");
    t.ralph(&["hook", "install"]).succeeds();
    t
}

/// `ralph start --here`, in the conversation `ours`.
fn start(t: &Test, task: &str, flags: &[&str]) -> Output {
    let mut command = t.command(RALPH);
    command.env("CLAUDE_CODE_SESSION_ID", "ours").args(["start", "--here", task]).args(flags);
    Running::start(&mut command).finish()
}

/// The hook's reply to this input; null if it has none.
fn feed(t: &Test, input: &str, env: &[(&str, &str)]) -> Value {
    let mut hook = t.command(RALPH);
    hook.args(["hook", "stop"]).envs(env.iter().copied());
    let output = Running::with_input(&mut hook, input).finish().succeeds();
    if output.stdout.is_empty() { Value::Null } else { output.json() }
}

fn event(session: &str, answer: &str) -> String {
    json!({"hook_event_name": "Stop", "session_id": session, "last_assistant_message": answer}).to_string()
}

/// The agent answers, and is sent on. Returns its next prompt.
#[track_caller]
fn goes_on(t: &Test, answer: &str) -> String {
    let reply = feed(t, &event("ours", answer), &[]);
    assert_eq!(reply["decision"], "block", "{reply}");
    reply["reason"].as_str().unwrap().into()
}

/// The agent answers, and may stop. Returns what the person is told.
#[track_caller]
fn ends(t: &Test, answer: &str) -> String {
    let reply = feed(t, &event("ours", answer), &[]);
    assert_eq!(reply["decision"], Value::Null, "{reply}");
    reply["systemMessage"].as_str().unwrap_or_default().into()
}

#[test]
fn install_leaves_the_users_settings_alone() {
    let t = Test::new("");
    let own_hook = json!({"hooks": [{"type": "command", "command": "say done"}]});
    let own = json!({"model": "opus", "env": {"A": "1"}, "hooks": {"Stop": [own_hook]}});
    t.write(SETTINGS, own.to_string()).ralph(&["hook", "install"]).succeeds();

    let installed = t.read(SETTINGS);
    let mut settings: Value = serde_json::from_str(&installed).unwrap();
    let added = settings["hooks"]["Stop"].as_array_mut().unwrap().pop().unwrap();
    assert_has(added["hooks"][0]["command"].as_str().unwrap(), " hook stop");
    settings["env"].as_object_mut().unwrap().remove("CLAUDE_CODE_STOP_HOOK_BLOCK_CAP").unwrap();
    assert_eq!(settings, own);

    assert_has(t.ralph(&["hook", "install"]).succeeds().stdout, "installed already");
    assert_eq!(t.read(SETTINGS), installed);
}

#[test]
fn install_does_not_touch_settings_that_it_cannot_read() {
    let t = Test::new("");
    for settings in ["{\"model\": ", "{\"hooks\": {\"Stop\": 1}}"] {
        let output = t.write(SETTINGS, settings).ralph(&["hook", "install"]).exits(1);
        assert_has(output.stderr, "settings.json was left alone");
        assert_eq!(t.read(SETTINGS), settings);
    }
}

#[test]
fn install_gives_a_project_the_skills_that_it_lacks() {
    let t = Test::without_vault("");
    t.write(".claude/skills/ralph-stop/SKILL.md", "mine").ralph(&["hook", "install"]).succeeds();

    assert_has(t.read(".claude/skills/ralph-start/SKILL.md"), "name: ralph-start");
    assert_eq!(t.read(".claude/skills/ralph-stop/SKILL.md"), "mine");
    assert!(!t.exists("Needs_Action"));
}

#[test]
fn here_needs_a_conversation_and_the_hook() {
    let t = Test::new("");
    assert_has(t.ralph(&["start", "--here", "task"]).exits(1).stderr, "only inside a Claude Code");
    assert_has(start(&t, "task", &[]).exits(1).stderr, "ralph hook install");
    assert_eq!(t.list("Needs_Action"), [""; 0]);
}

#[test]
fn rounds_follow_until_the_promise() {
    let t = hooked();
    assert_has(start(&t, "task", &[]).succeeds().stdout, "iteration 1 of at most 10");
    assert_has(goes_on(&t, "first step"), "iteration 2 of at most 10");
    t.ralph(&["tell", "task", "Mind the tests"]).succeeds();
    assert_has(goes_on(&t, "I will not say TASK_COMPLETE yet"), "Mind the tests");
    let told = ends(&t, PROMISE);

    t.assert_status("task", "succeeded", 3);
    let report = t.ended("task", "report.md");
    assert_has(told, t.path(&report).to_str().unwrap());
    assert_has(t.read(&report), "first step");
    assert!(t.exists("Done/task.md"));
    assert_eq!(ends(&t, "Anything else?"), "");
}

#[test]
fn a_claim_stands_only_if_the_check_passes() {
    let t = hooked();
    start(&t, "task", &["--verify", "cat result.txt"]).succeeds();
    assert_has(goes_on(&t, PROMISE), "result.txt: No such file");

    t.write("result.txt", "done");
    assert_has(ends(&t, PROMISE), "succeeded");
    t.assert_status("task", "succeeded", 2);
}

#[test]
#[cfg(target_os = "linux")]
fn no_round_begins_whose_check_could_not_run() {
    let t = hooked().config("{agents: {}, retry_delay: 1h}");
    let said = start(&t, "task", &["--verify", "true"]).succeeds().stdout;

    assert_has(said, "there is no sandbox");
    t.assert_status("task", "waiting", 0);
}

#[test]
fn the_cap_ends_the_rounds_until_a_review_grants_more() {
    let t = hooked();
    start(&t, "task", &["--max-iterations", "2"]).succeeds();
    goes_on(&t, "one");
    assert_has(ends(&t, "two"), "ralph approve");
    ends(&t, PROMISE);
    t.assert_status("task", "needs_review", 2);

    t.ralph(&["approve"]).succeeds();
    assert_has(goes_on(&t, "Hello again"), "iteration 3 of at most 4");
}

#[test]
fn a_question_waits_for_its_answer() {
    let t = hooked();
    start(&t, "task", &[]).succeeds();
    assert_has(ends(&t, "<ask>Which database?</ask>"), "Which database? Run `ralph approve");

    t.ralph(&["approve", "--answer", "Use SQLite"]).succeeds();
    assert_has(goes_on(&t, "Hello again"), "Use SQLite");
}

#[test]
fn a_stop_flag_lets_the_conversation_end_and_keeps_the_count() {
    let t = hooked();
    start(&t, "task", &[]).succeeds();
    t.write("ralph_stop.md", "");
    assert_has(ends(&t, "one"), "ralph resume");
    assert_eq!(ends(&t, "Some other talk"), "");
    t.assert_status("task", "stopped", 1);

    t.rm("ralph_stop.md");
    assert_has(goes_on(&t, "Hello again"), "iteration 2 of");
}

#[test]
fn abort_ends_the_loop_without_the_conversation() {
    let t = hooked();
    start(&t, "task", &[]).succeeds();
    t.ralph(&["abort", "task"]).succeeds();

    t.assert_status("task", "aborted", 1);
    assert!(t.exists(&t.ended("task", "task.md")));
    assert_eq!(ends(&t, PROMISE), "");
}

#[test]
fn a_conversation_does_its_tasks_one_after_the_other() {
    let t = hooked().config("parallel_per_workdir: 2");
    start(&t, "first", &[]).succeeds();
    assert_has(start(&t, "second", &[]).succeeds().stdout, "waits for its turn");

    assert_has(goes_on(&t, PROMISE), "second.md");
    ends(&t, PROMISE);
    t.assert_status("first", "succeeded", 1);
    t.assert_status("second", "succeeded", 1);
}

#[test]
fn a_task_that_must_wait_is_taken_up_at_a_later_stop() {
    let t = hooked();
    t.note("earlier", "");
    assert_has(start(&t, "task", &["--after", "earlier"]).succeeds().stdout, "waits");
    ends(&t, "I will wait");

    t.mv("Needs_Action/earlier.md", "Done/earlier.md");
    assert_has(goes_on(&t, "Hello again"), "task.md");
}

#[test]
fn other_conversations_and_the_watchers_agents_end_freely() {
    let t = hooked();
    start(&t, "task", &[]).succeeds();

    assert_eq!(feed(&t, &event("theirs", PROMISE), &[]), Value::Null);
    assert_eq!(feed(&t, &event("ours", PROMISE), &[("RALPH_LOOP_ID", "other-1a2b")]), Value::Null);
    t.assert_status("task", "running", 1);
}

#[test]
fn a_running_watcher_leaves_the_conversations_note_alone() {
    let t = Test::new("promise");
    t.ralph(&["hook", "install"]).succeeds();
    let _watcher = t.watch();
    start(&t, "task", &[]).succeeds();
    t.note("other", "").wait_status("other", "succeeded");

    goes_on(&t, "one");
    ends(&t, PROMISE);
    t.note("last", "").wait_status("last", "succeeded");
    t.assert_status("task", "succeeded", 2);
    assert_eq!(t.runs(), ["other 1", "last 1"]);
}

#[test]
fn a_watcher_leaves_the_file_that_a_conversation_watches_alone() {
    let t = Test::new("promise");
    t.note("mail", "").ralph(&["hook", "install"]).succeeds();
    start(&t, "task", &["--watch-file", "Needs_Action/mail.md"]).succeeds();

    t.until_idle().succeeds();
    assert_eq!(t.runs(), [""; 0]);
}

#[test]
fn a_fault_lets_the_conversation_end_with_a_message() {
    let t = hooked();
    start(&t, "task", &[]).succeeds();
    let reply = feed(&t, "not JSON", &[]);
    assert_eq!(reply["decision"], Value::Null);
    assert_has(reply["systemMessage"].as_str().unwrap(), "not a Stop event");

    let config = fs::read(t.config_path()).unwrap();
    fs::write(t.config_path(), "paralel: 2").unwrap();
    assert_has(ends(&t, "one"), "paralel");

    fs::write(t.config_path(), config).unwrap();
    assert_has(goes_on(&t, "Hello again"), "iteration 2 of");
}
