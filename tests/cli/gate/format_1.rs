//! An iteration that the first release has started goes on when its binary is replaced.
//!
//! That release wrote `format-1.json`, and reads `wanted.json` and `spent.jsonl`.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{guarded, sandboxed};
use crate::support::{Output, RALPH, Running, Test, assert_has, put};

fn install(test: &Test, has_sandbox: bool, once: Value) -> PathBuf {
    let root = test.outside("");
    let text = include_str!("format-1.json").replace("ROOT/", root.to_str().unwrap()).replace("PROGRAM", RALPH);
    let mut terms: Value = serde_json::from_str(&text).unwrap();
    terms["has_sandbox"] = has_sandbox.into();
    terms["once"] = once;
    let folder = PathBuf::from(terms["folder"].as_str().unwrap());
    put(&folder.join("gate.json"), terms.to_string().as_bytes());
    folder
}

/// Takes a command through both hooks and runs what they make of it, as Claude Code does.
fn run(test: &Test, folder: &Path, command: &str) -> Output {
    let hook = |event: &str, command: &str| {
        let call = json!({"hook_event_name": event, "tool_name": "Bash", "tool_input": {"command": command}});
        let mut hook = test.command(RALPH);
        let answer = Running::with_input(hook.args(["gate", "hook"]).env("RALPH_GATE", folder), &call.to_string());
        answer.finish().succeeds().json()["hookSpecificOutput"].clone()
    };
    let wrapped = hook("PreToolUse", command)["updatedInput"]["command"].as_str().unwrap().to_owned();
    assert_eq!(hook("PermissionRequest", &wrapped)["decision"]["behavior"], "allow");
    assert_eq!(hook("PermissionRequest", command)["decision"]["behavior"], "deny");
    Running::start(test.command("sh").args(["-c", &wrapped]).env("RALPH_GATE", folder)).finish()
}

#[test]
fn an_approval_is_spent_and_the_next_use_is_wanted() {
    let (test, action) = (guarded(""), json!({"tool": "shell", "input": "echo ran >>ran"}));
    let folder = install(&test, false, json!([action]));
    let read = |name| serde_json::from_slice::<Value>(&std::fs::read(folder.join(name)).unwrap()).unwrap();
    run(&test, &folder, "echo ran >>ran").succeeds();
    assert!(!folder.join("wanted.json").exists());
    run(&test, &folder, "echo ran >>ran").exits(126);
    assert_eq!(test.read("ran"), "ran\n");
    assert_eq!([read("spent.jsonl"), read("wanted.json")], [action.clone(), action]);
}

#[test]
fn commands_and_checks_are_confined() {
    let Some(test) = sandboxed("") else { return };
    let folder = install(&test, true, json!([]));
    test.write(".env", "hunter2");
    let seen = run(&test, &folder, "echo made >made; grep -r . .env made").succeeds().stdout;
    assert_has(&seen, "made:made");
    assert!(!seen.contains("hunter2"));
    let mut check = test.command(RALPH);
    Running::start(check.args(["gate", "check", "grep -q made made && exit 7"]).env("RALPH_GATE", &folder))
        .finish()
        .exits(7);
}
