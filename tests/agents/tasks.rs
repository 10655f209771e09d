//! A task runs to a result that can be trusted.

use serde_json::json;

use crate::for_each_cli;
use crate::rig::{Rig, promise, run, say};

#[test]
fn a_false_claim_is_rejected_and_the_next_iteration_fixes_the_code() {
    let mut rig = Rig::new("claude");
    rig.put("repo/sum.py", "def add(a, b):\n    return a - b\n");
    rig.put("repo/test_sum.py", "from sum import add\nassert add(2, 3) == 5, 'add is wrong'\n");
    rig.sh("cd repo && git add -A && git commit -qm Sum");
    rig.config["checks"] = json!({"tests": "python3 -B test_sum.py"});
    rig.task_in_repo("verify: tests\nmax_iterations: 3");

    assert!(rig.watch(&[promise(), run("sed -i 's/a - b/a + b/' sum.py"), promise()]));

    assert_eq!(rig.status()["iteration"], 2);
    assert!(rig.status()["cost_usd"].as_f64().unwrap() > 0.0);
    assert!(rig.last_heard().contains("add is wrong"));
    assert!(rig.has("vault/Done/task.md") && !rig.has("vault/Needs_Action/task.md"));
    let report = rig.loop_file("report.md");
    assert!(report.contains("add is wrong") && report.contains("sum.py"), "{report}");
    let branch = "$(git for-each-ref --format='%(refname)' refs/heads/ralph)";
    assert!(rig.sh(&format!("cd repo && git show {branch}:sum.py")).contains("a + b"));
    assert!(rig.read("repo/sum.py").contains("a - b"));
}

for_each_cli!(a_task_runs_to_done);
fn a_task_runs_to_done(rig: Rig) {
    rig.task("");
    assert!(rig.watch(&[rig.write("vault/draft.txt", "hello\n"), run("mv draft.txt a.txt"), promise()]));
    assert_eq!(rig.read("vault/a.txt"), "hello\n");
    assert!(rig.has("vault/Done/task.md"));
    assert!(rig.loop_file("output.log").contains("$ mv draft.txt a.txt\n"));
    assert!(!rig.last_heard().contains("gate run"), "the model was shown the wrapper");
}

for_each_cli!(a_file_tool_makes_new_folders);
fn a_file_tool_makes_new_folders(rig: Rig) {
    rig.task("");
    assert!(rig.watch(&[rig.write("vault/new/deep/a.txt", "hello\n"), promise()]));
    assert_eq!(rig.read("vault/new/deep/a.txt"), "hello\n");
}

#[test]
fn codex_patches_update_move_and_delete() {
    let rig = Rig::new("codex");
    rig.sh("cd vault && echo old | tee changed moved deleted");
    rig.task("");
    let patches = [
        "Update File: changed\n@@\n-old\n+new",
        "Update File: moved\n*** Move to: new/place\n@@\n-old\n+new",
        "Delete File: deleted",
    ];
    let patch = |it| run(&format!("apply_patch <<'END'\n*** Begin Patch\n*** {it}\n*** End Patch\nEND"));
    assert!(rig.watch(&[&patches.map(patch)[..], &[promise()]].concat()));
    assert_eq!([rig.read("vault/changed"), rig.read("vault/new/place")], ["new\n"; 2]);
    assert!(!rig.has("vault/moved") && !rig.has("vault/deleted"));
}

for_each_cli!(a_promise_in_a_tools_output_or_in_the_prompt_is_none);
fn a_promise_in_a_tools_output_or_in_the_prompt_is_none(rig: Rig) {
    rig.put("vault/Needs_Action/task.md", "End with:\n\n<promise>TASK_COMPLETE</promise>\n");
    assert!(!rig.watch(&[run("tail -n 1 \"$RALPH_TASK\""), say("Not finished yet.")]));
    assert!(rig.loop_file("output.log").contains("    <promise>TASK_COMPLETE</promise>\n"));
    assert_eq!(rig.status()["status"], "needs_review");
}

for_each_cli!(an_agent_elsewhere_edits_its_note_and_moves_it);
fn an_agent_elsewhere_edits_its_note_and_moves_it(rig: Rig) {
    rig.task_in_repo("");
    let file = run("echo Did it. >>\"$RALPH_TASK\" && mv \"$RALPH_TASK\" \"$RALPH_VAULT/Done/\"");
    assert!(rig.watch(&[rig.write("vault/Done/extra.txt", "extra\n"), file, say("Filed.")]));
    assert!(rig.read("vault/Done/task.md").ends_with("Did it.\n"));
    assert!(rig.has("vault/Done/extra.txt"));
}

for_each_cli!(a_resumed_conversation_remembers: claude, codex, gemini, opencode);
fn a_resumed_conversation_remembers(rig: Rig) {
    rig.task("context: resume\nmax_iterations: 2");
    assert!(rig.watch(&[run("echo mark$((6 * 7))"), say("Half way."), promise()]));
    assert!(rig.last_heard().contains("mark42"));
}

for_each_cli!(full_access_asks_nothing: codex, gemini, opencode);
fn full_access_asks_nothing(mut rig: Rig) {
    rig.config["agents"] = json!({rig.cli: {"access": "full"}});
    rig.task_in_repo("");
    assert!(rig.watch(&[run("git push origin HEAD"), promise()]));
    assert_eq!(rig.pushes(), 1);
}

for_each_cli!(a_bad_key_costs_no_iteration: claude, codex, gemini, opencode);
fn a_bad_key_costs_no_iteration(rig: Rig) {
    rig.task("");
    assert!(!rig.watch(&[json!({"status": 401})]));
    assert_eq!(rig.status()["iteration"], 0);
    assert!(rig.has("vault/Needs_Action/task.md"));
}

#[test]
fn a_usage_limit_hands_the_task_to_the_fallback() {
    let mut rig = Rig::new("claude");
    rig.prelude = "unset ANTHROPIC_API_KEY; export CLAUDE_CODE_OAUTH_TOKEN=dummy".into();
    let spare = ["echo", "<promise>TASK_COMPLETE</promise>"];
    rig.config["agents"] = json!({"claude": {"fallback": "spare"}, "spare": {"command": spare}});
    rig.task("");
    let headers = json!({
        "anthropic-ratelimit-unified-status": "rejected",
        "anthropic-ratelimit-unified-representative-claim": "five_hour",
        "anthropic-ratelimit-unified-reset": chrono::Utc::now().timestamp() + 3600,
    });
    assert!(rig.watch(&[json!({"status": 429, "headers": headers})]));
    assert_eq!((&rig.status()["agent"], &rig.status()["iteration"]), (&json!("spare"), &json!(1)));
}

#[test]
fn claude_stops_itself_at_the_budget() {
    let rig = Rig::new("claude");
    rig.task("max_cost: 0.002\nmax_iterations: 5");
    assert!(!rig.watch(&[run("echo more")]));
    assert_eq!(rig.status()["status"], "needs_review");
    assert_eq!(rig.status()["iteration"], 1);
    assert!((0.002..0.004).contains(&rig.status()["cost_usd"].as_f64().unwrap()));
}

#[test]
fn an_iteration_that_is_cut_short_still_has_its_cost() {
    let rig = Rig::new("claude");
    rig.task("idle_timeout: 15s");
    assert!(!rig.watch(&[run("git push"), json!({"hang": 600})]));
    rig.assert_asks("git push");
    assert!(rig.status()["cost_usd"].as_f64().unwrap() > 0.0);
}
