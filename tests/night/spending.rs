//! Dollar limits, and a limit that OpenCode would sit out in silence.

use serde_json::json;

use crate::for_each_cli;
use crate::rig::{Rig, promise, run, say};

for_each_cli!(max_cost_binds_within_an_iteration);

fn max_cost_binds_within_an_iteration(mut rig: Rig) {
    // Each call costs $0.0006 to $0.0008, at this price or at the CLI's own.
    let price = json!({"input": 3, "output": 15});
    rig.config["prices"] = json!({"mock-model": price, "gemini-2.5-flash": price});
    let model = if rig.cli == "gemini" { "model: gemini-2.5-flash" } else { "" };
    rig.task(&format!("max_cost: 0.003\nmax_iterations: 5\n{model}"));
    // Each command differs, or the CLI would take it for a loop. Its time stands for a model's.
    let mut turns: Vec<_> = (0..30).map(|number| run(&format!("echo {number}; sleep 0.2"))).collect();
    turns.push(promise());
    assert!(!rig.watch(&turns));

    let status = rig.status();
    assert_eq!((&status["status"], &status["iteration"]), (&json!("needs_review"), &json!(1)), "{status}");
    assert!(status["reason"].as_str().unwrap().contains("max_cost"), "{status}");
    let calls = rig.read("requests.jsonl").lines().filter(|line| !line.contains("\"turn\": null")).count();
    println!("{calls} calls, for ${}", status["cost_usd"]);
    assert!((4..=7).contains(&calls), "{calls} calls");
}

#[test]
fn opencodes_long_wait_is_a_usage_limit_and_the_fallback_steps_in() {
    for access in ["guarded", "full"] {
        let mut rig = Rig::new("opencode");
        rig.config["agents"] = json!({
            "opencode": {"access": access, "fallback": "spare"},
            "spare": {"command": ["echo", "<promise>TASK_COMPLETE</promise>"]},
        });
        rig.task("");
        assert!(rig.watch(&[json!({"status": 429, "headers": {"retry-after": "7200"}})]));
        assert!(rig.loop_file("report.md").contains("hit a usage limit"));
    }
}

#[test]
fn opencodes_subagents_are_paid_for() {
    let rig = Rig::new("opencode");
    rig.task("");
    let task = json!({"description": "Look", "prompt": "Look around.", "subagent_type": "general"});
    assert!(rig.watch(&[json!({"tool": "task", "input": task}), run("true"), say("Nothing here."), promise()]));
    assert!((rig.status()["cost_usd"].as_f64().unwrap() - 4.0 * 0.0006).abs() < 1e-9, "{}", rig.status());
}
