//! Trouble that is no task's fault, dollars, and what the prompt remembers.

use serde_json::json;

use crate::support::{Test, assert_has, put, wait_until};

const FAR_LIMIT_UNTIL_PAID: &str =
    "[ -e $T/gates/paid ] && promise && exit; echo 'Usage limit reached, try again in 4 days'; exit 1";

/// A test whose script is run as OpenCode or Codex, and so writes that CLI's stream.
fn posing_as(kind: &str, script: &str) -> Test {
    let t = Test::new(script);
    let agent = json!({"kind": kind, "access": "full", "command": ["sh", t.outside("agent.sh")]});
    t.config(&json!({"agents": {"scripted": agent}}).to_string())
}

fn print(events: &[serde_json::Value]) -> String {
    events.iter().map(|event| format!("echo '{event}'\n")).collect()
}

fn codex_says(text: &str) -> String {
    print(&[
        json!({"type": "item.completed", "item": {"type": "agent_message", "text": text}}),
        json!({"type": "turn.completed", "usage": {"input_tokens": 1_000_000, "output_tokens": 0}}),
    ])
}

#[test]
fn an_outage_costs_no_iteration_and_asks_nothing() {
    let t = Test::new("[ -e $T/down ] && promise && exit; touch $T/down; echo 'API Error: 529 Overloaded' >&2; exit 1");
    t.note("task", "max_iterations: 1").until_idle().succeeds();

    assert_eq!(t.runs(), ["task 1", "task 1"]);
    assert_has(t.read(&t.ended("task", "report.md")), "met an outage");
}

#[test]
fn resume_lifts_the_pause_that_a_loop_waits_for() {
    let t = Test::new(FAR_LIMIT_UNTIL_PAID);
    let _watcher = t.note("task", "").watch();
    t.wait_status("task", "waiting");
    t.open("paid").ralph(&["resume", "task"]).succeeds();
    t.wait_status("task", "succeeded");
    wait_until("the flag to be spent", || !t.exists(".ralph_resume"));
}

#[test]
fn resume_lifts_a_pause_that_only_the_queue_waits_for() {
    let t = Test::new(FAR_LIMIT_UNTIL_PAID);
    let _watcher = t.note("first", "").watch();
    t.wait_status("first", "waiting");
    t.ralph(&["abort", "first"]).succeeds();
    t.wait_status("first", "aborted");

    t.note("second", "").open("paid");
    wait_until("the dashboard", || t.read("Ralph_State/Dashboard.md").contains("## Paused agents"));
    assert_has(t.ralph(&["doctor"]).exits(1).stdout, "try again in 4 days");
    assert_has(t.ralph(&["resume"]).succeeds().stdout, "The pause of scripted is lifted");
    t.wait_status("second", "succeeded");
    assert!(!t.exists(".ralph_resume"));
}

#[test]
fn runs_that_meet_trouble_after_some_work_are_given_back_only_so_often() {
    let t = Test::new("echo Edited a file.; echo 'Rate limit reached.' >&2; exit 1");
    t.note("task", "max_iterations: 1").until_idle().exits(3);

    t.assert_status("task", "needs_review", 1);
    assert_eq!(t.runs().len(), 2);
    assert_has(t.prompt("task", 1), "no fault of yours");
}

#[test]
fn when_several_tasks_fail_alike_it_is_the_agent_that_waits() {
    let t = Test::new("[ -e $T/gates/mended ] && promise && exit; echo \"Mystery $$\" >&2; exit 9")
        .config("retry_delay: 1m");
    let names = ["a", "b", "c", "d"];
    names.iter().for_each(|name| _ = t.note(name, "max_iterations: 2"));
    let _watcher = t.watch();
    wait_until("a pause", || t.overview()["paused"][0]["reason"].to_string().contains("fails for several tasks"));
    wait_until("the iterations to be given back", || {
        ["a", "b", "c"].iter().all(|name| t.status(name)["iteration"] == 0)
    });
    assert_eq!(t.runs(), ["a 1", "b 1", "c 1"]);

    t.open("mended").ralph(&["resume"]).succeeds();
    names.iter().for_each(|name| assert_eq!(t.wait_status(name, "succeeded")["iteration"], 1));
}

#[test]
fn tasks_that_fail_alike_keep_no_other_waiting_and_end_in_review_if_that_one_works() {
    let t = Test::new("[ $NAME = sound ] && promise && exit; exit 9");
    t.note("a", "").note("b", "").note("c", "").note("sound", "priority: low").until_idle().exits(3);

    t.assert_status("sound", "succeeded", 1);
    ["a", "b", "c"].iter().for_each(|name| _ = t.assert_status(name, "needs_review", 3));
}

#[test]
fn a_stream_that_cannot_be_read_or_an_old_version_stops_the_agent_at_no_cost() {
    let old = "[ \"$1\" = --version ] && echo 1.17.11 && exit; exit 1";
    for (script, remedy) in [("echo '{\"kind\": \"new\"}'", "Update Ralph"), (old, "npm install --global opencode-ai")]
    {
        let t = posing_as("opencode", script);
        let _watcher = t.note("first", "").note("second", "").watch();
        let waiting = t.wait_status("first", "waiting");
        assert_eq!(waiting["iteration"], 0);
        assert_has(waiting["reason"].to_string(), remedy);
        assert!(t.loops("second").is_empty());
    }
}

#[test]
fn a_fallback_steps_in_for_a_missing_login_which_still_shows() {
    let t = Test::new(&print(&[json!({"type": "error", "error": {"name": "ProviderAuthError"}})]));
    let first =
        json!({"kind": "opencode", "access": "full", "command": ["sh", t.outside("agent.sh")], "fallback": "spare"});
    let spare = json!({"command": ["sh", t.script("spare", "promise")]});
    let t = t.config(&json!({"agents": {"scripted": first, "spare": spare}}).to_string());
    t.note("task", "").until_idle().succeeds();
    assert_has(t.ralph(&["status"]).succeeds().stdout, "scripted is not logged in");
}

#[test]
fn tokens_are_priced_and_the_report_says_how() {
    let t = posing_as("codex", &codex_says("<promise>TASK_COMPLETE</promise>"))
        .config("prices: {mine: {input: 3, output: 9}}");
    t.note("priced", "model: mine").note("unpriced", "model: other\nmax_cost: 500").until_idle().succeeds();

    assert_eq!(t.status("priced")["cost_usd"], 3.0);
    assert_has(t.read(&t.ended("priced", "report.md")), "an estimate");
    assert!(t.status("unpriced")["cost_usd"].as_f64() > Some(3.0));
    assert_has(t.read(&t.ended("unpriced", "report.md")), "has no known price");
}

#[test]
fn a_stall_for_want_of_an_mcp_server_names_it_and_costs_no_iteration() {
    let events = [
        json!({"type": "mcp_failed", "name": "mail"}),
        json!({"type": "text", "part": {"text": "I have no tool for that."}}),
        json!({"type": "step_finish", "part": {"reason": "stop", "cost": 0}}),
    ];
    let t = posing_as("opencode", &print(&events));
    t.note("task", "stall_after: 2").until_idle().exits(3);

    t.assert_status("task", "needs_review", 0);
    assert_has(t.overview()["warnings"][0]["reason"].to_string(), "The MCP server mail does not start");
    assert_has(t.prompt("task", 2), "did not start (mail)");
}

#[test]
fn the_prompt_has_every_earlier_answer_and_none_of_ralphs_keys() {
    let t = Test::new("echo Answer $N.; [ $N = 4 ] && promise; true");
    t.note("task", "max_iterations: 7\ncustomer: Acme\nafter:\n  - first").note("first", "").until_idle().succeeds();

    let prompt = t.prompt("task", 4);
    let answers: Vec<_> =
        prompt.split("# Your answers").nth(1).unwrap().lines().filter(|line| line.starts_with("Answer")).collect();
    assert_eq!(answers, ["Answer 3.", "Answer 2.", "Answer 1."]);
    assert_has(&prompt, "---\ncustomer: Acme\n---\n");
}

#[test]
fn a_template_that_was_saved_from_the_first_release_still_works() {
    let t = Test::new("echo Answer $N.; [ $N = 2 ] && promise; true").config("prompt_template: saved.jinja");
    put(&t.config_path().with_file_name("saved.jinja"), include_bytes!("../data/prompt-0.1.0.jinja"));
    t.note("task", "").until_idle().succeeds();
    assert_has(t.prompt("task", 2), "Answer 1.");
}
