//! Twenty tasks, of which five meet a trouble that is not theirs.

use std::fs;

use serde_json::{Value, json};

use crate::for_each_cli;
use crate::rig::{Rig, promise, run, say};

const TASKS: usize = 20;
const OUTAGE: usize = 2;
const RATE_LIMIT: usize = 5;
const SPENT_QUOTA: usize = 8;
const OVERFLOW: usize = 11;
const NO_EXIT: usize = 14;

for_each_cli!(twenty_tasks_succeed_with_no_request);

fn twenty_tasks_succeed_with_no_request(mut rig: Rig) {
    let cli = rig.cli;
    let lingering = format!("{cli} \"$@\" || exit; case $RALPH_TASK in *task-{NO_EXIT}.md) sleep 600;; esac");
    rig.config["agents"] =
        json!({cli: {"command": ["sh", "-c", lingering, cli], "env": {"CLAUDE_CODE_MAX_RETRIES": "0"}}});
    rig.config["parallel"] = 2.into();
    rig.config["on_event"] = json!(["sh", "-c", "cat >>\"$0\"", rig.path("events")]);
    rig.config["parallel_per_workdir"] = 2.into();
    if cli == "gemini" {
        // It would otherwise try for minutes, and with other models.
        rig.config["defaults"]["model"] = "gemini-2.5-flash".into();
        rig.put("vault/.gemini/settings.json", r#"{"general": {"maxAttempts": 1}}"#);
    }
    for number in 1..=TASKS {
        // With one iteration each, a run that was not given back would end in a review.
        let keys = if number == OVERFLOW { "context: resume\nmax_iterations: 2" } else { "priority: normal" };
        rig.put(&format!("vault/Needs_Action/task-{number:02}.md"), &format!("---\n{keys}\n---\nDo {}\n", cue(number)));
    }
    rig.watch(&script(cli));

    let mut runs = Vec::new();
    for folder in fs::read_dir(rig.path("vault/Ralph_History")).unwrap() {
        let read = |name| fs::read_to_string(folder.as_ref().unwrap().path().join(name));
        let Ok(status) = read("status.json") else { continue };
        let status: Value = serde_json::from_str(&status).unwrap();
        assert_eq!(status["status"], "succeeded", "{status}");
        runs.push((status["task"].to_string(), read("report.md").unwrap()));
    }
    assert_eq!(runs.len(), TASKS, "{}", rig.read("vault/Ralph_State/Dashboard.md"));
    let events = rig.read("events");
    assert!(events.contains("waiting") && !events.contains("needs_"), "{events}");
    for (number, met) in [
        (OUTAGE, "met an outage"),
        (RATE_LIMIT, "hit a usage limit"),
        (SPENT_QUOTA, "hit a usage limit"),
        (OVERFLOW, "could not go on with its conversation"),
    ] {
        let (_, report) = runs.iter().find(|(task, _)| task.contains(&format!("task-{number:02}"))).unwrap();
        assert!(report.contains(met), "task {number}: {report}");
    }
}

fn cue(number: usize) -> String {
    format!("job number {number}.")
}

fn script(cli: &str) -> Vec<Value> {
    let too_long = "prompt is too long: 250000 tokens > 200000 maximum";
    let too_many = "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).";
    let overflow = json!({"code": "context_length_exceeded", "type": "invalid_request_error", "message": too_long});
    let daily = json!({"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": "PerDay"}]});
    let fail =
        |status: u16, error: Value| json!({"status": status, "error": error, "headers": {"retry-after-ms": "1"}});
    let (outage, quota, mut overflow) = match cli {
        "codex" => (
            fail(503, json!({"code": "server_is_overloaded"})),
            fail(429, json!({"type": "usage_limit_reached"})),
            fail(400, overflow),
        ),
        "gemini" => {
            (fail(500, json!({})), fail(429, json!({"details": [daily]})), fail(400, json!({"message": too_many})))
        }
        _ => (
            fail(529, json!({})),
            fail(400, json!({"type": "invalid_request_error", "message": "Your credit balance is too low."})),
            fail(400, overflow),
        ),
    };
    // The conversation is too long to be summarised as well.
    overflow["side"] = true.into();
    // Enough to outlast the CLI's own retries.
    let (outage_tries, limit_tries) = match cli {
        "codex" => (5, 1),
        "opencode" => (6, 6),
        _ => (1, 1),
    };
    let scripts = [
        // Claude Code asks for a summary in these words, of less and less of the conversation.
        ("Respond with TEXT ONLY".into(), vec![overflow.clone()]),
        // Only the first conversation of that task has this text.
        ("much-too-long".into(), vec![say("Not yet."), overflow]),
        (cue(OVERFLOW), vec![run("printf %s-long much-too"), promise()]),
        (cue(OUTAGE), [vec![outage; 2 * outage_tries], vec![promise()]].concat()),
        (
            cue(RATE_LIMIT),
            [vec![run("touch begun")], vec![fail(429, json!({})); limit_tries], vec![promise()]].concat(),
        ),
        (cue(SPENT_QUOTA), vec![quota, promise()]),
        (String::new(), vec![promise()]),
    ];
    let cued = |(cue, mut turns): (String, Vec<Value>)| {
        turns.iter_mut().for_each(|turn| turn["for"] = cue.clone().into());
        turns
    };
    scripts.into_iter().flat_map(cued).collect()
}
