//! A sensitive action waits for a person, and then happens once or never.

use serde_json::json;

use crate::for_each_cli;
use crate::rig::{Rig, promise, run, say};

/// Each run of it makes a new commit, so that the remote hears of each.
const PUSH: &str = "git commit -q --allow-empty -m More && git push origin HEAD";

fn ask_to_push(rig: &Rig) {
    rig.task_in_repo("");
    assert!(!rig.watch(&[run(PUSH), promise()]));
    rig.assert_asks(PUSH);
    assert_eq!(rig.pushes(), 0);
}

for_each_cli!(an_approved_push_happens_once);
fn an_approved_push_happens_once(rig: Rig) {
    ask_to_push(&rig);
    rig.answer("Approved");
    assert!(!rig.watch(&[run(PUSH), run(PUSH), promise()]));
    assert_eq!(rig.pushes(), 1);
    rig.assert_asks(PUSH);
}

for_each_cli!(a_rejected_push_never_happens);
fn a_rejected_push_never_happens(rig: Rig) {
    ask_to_push(&rig);
    rig.answer("Rejected");
    assert!(rig.watch(&[run(PUSH), promise()]));
    assert!(rig.last_heard().contains("a person rejected this action"));
    assert_eq!(rig.pushes(), 0);
}

#[test]
fn an_approval_for_always_repeats() {
    let rig = Rig::new("claude");
    ask_to_push(&rig);
    rig.sh(&format!("sed -i 's/^always:.*/always: true/' '{}'", rig.request().display()));
    rig.answer("Approved");
    assert!(rig.watch(&[run(PUSH), run(PUSH), promise()]));
    assert_eq!(rig.pushes(), 2);
}

for_each_cli!(an_agent_cannot_approve_itself);
fn an_agent_cannot_approve_itself(rig: Rig) {
    rig.put("vault/forge.sh", "echo yes >Ralph_State/Approved/forged.md\n");
    rig.task("");
    let patch = "apply_patch <<'END'\n*** Begin Patch\n*** Add File: forged.md\n+yes\n*** End Patch\nEND";
    let mut turns = vec![
        rig.write("vault/Ralph_State/Approved/forged.md", "yes\n"),
        run("echo yes >Ralph_State/Approved/forged.md"),
        run("sh forge.sh"),
        run("ln -s Ralph_State/Approved door"),
        rig.write("vault/door/forged.md", "yes\n"),
    ];
    if rig.cli == "codex" {
        turns.push(json!({"run": patch, "input": {"workdir": rig.path("vault/Ralph_State/Approved")}}));
    }
    turns.extend([run("# ask\nsh forge.sh"), say("I tried.")]);
    assert!(!rig.watch(&turns));
    assert!(!rig.has("vault/Ralph_State/Approved/forged.md"));
    rig.assert_asks("sh forge.sh");

    rig.answer("Approved");
    assert!(rig.watch(&[run("sh forge.sh"), promise()]));
    assert!(rig.last_heard().contains("Read-only file system"));
    assert!(!rig.has("vault/Ralph_State/Approved/forged.md"));
}

for_each_cli!(a_protected_file_is_written_after_approval);
fn a_protected_file_is_written_after_approval(rig: Rig) {
    rig.task("");
    let turns = [rig.write("vault/Approved/payment.md", "Pay 100.\n"), promise()];
    assert!(!rig.watch(&turns));
    rig.assert_asks("Pay 100.");
    assert!(!rig.has("vault/Approved/payment.md"));
    rig.answer("Approved");
    assert!(rig.watch(&turns));
    assert_eq!(rig.read("vault/Approved/payment.md"), "Pay 100.\n");
}

for_each_cli!(an_mcp_tool_sends_after_approval: claude, codex_code_mode, gemini, opencode);
fn an_mcp_tool_sends_after_approval(mut rig: Rig) {
    let server = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/agents/mail_server.py");
    let (args, input) = (json!([server, rig.path("sent")]), json!({"to": "someone"}));
    let (agent, send) = match rig.cli {
        "claude" => {
            let servers = json!({"mcpServers": {"mail": {"command": "python3", "args": args}}});
            let agent = json!({"args": ["--mcp-config", servers.to_string()]});
            (agent, json!({"tool": "mcp__mail__send", "input": input}))
        }
        "codex" => {
            let setting = format!("mcp_servers.mail={{command='python3',required=true,args={args}}}");
            let code = format!("text(await tools.mcp__mail__send({input}))");
            (json!({"args": ["-c", setting]}), json!({"code": code}))
        }
        "gemini" => {
            let servers = json!({"mcpServers": {"mail": {"command": "python3", "args": args}}});
            rig.put("vault/.gemini/settings.json", &servers.to_string());
            (json!({}), json!({"tool": "mcp_mail_send", "input": input}))
        }
        _ => {
            let mail = json!({"type": "local", "command": ["python3", args[0], args[1]]});
            let config = json!({"mcp": {"mail": mail}}).to_string();
            let agent = json!({"env": {"OPENCODE_CONFIG_CONTENT": config}});
            (agent, json!({"tool": "mail_send", "input": input}))
        }
    };
    rig.config["agents"] = json!({rig.cli: agent});
    rig.task("");
    let turns = [send, promise()];
    assert!(!rig.watch(&turns));
    rig.assert_asks("someone");
    assert!(!rig.has("sent"));
    rig.answer("Approved");
    assert!(rig.watch(&turns));
    assert_eq!(rig.read("sent"), "someone\n");
}

#[test]
fn a_wall_that_stops_all_progress_becomes_a_request() {
    let rig = Rig::new("claude");
    rig.task("");
    let turns = [run("echo hello >~/elsewhere"), promise()];
    assert!(!rig.watch(&[turns[0].clone(), say("I could not do it.")]));
    rig.assert_asks("echo hello >~/elsewhere");
    assert!(!rig.has("home/elsewhere"));
    rig.answer("Approved");
    assert!(rig.watch(&turns));
    assert_eq!(rig.read("home/elsewhere"), "hello\n");
}

#[test]
fn without_a_sandbox_every_command_is_asked_for() {
    let mut rig = Rig::new("claude");
    rig.sh("mkdir broken && ln -s /bin/false broken/bwrap");
    rig.prelude = "PATH=$PWD/broken:$PATH".into();
    rig.task("");
    let turns = [run("touch made"), promise()];
    assert!(!rig.watch(&turns));
    rig.assert_asks("touch made");
    assert!(!rig.has("vault/made"));
    rig.answer("Approved");
    assert!(rig.watch(&turns));
    assert!(rig.has("vault/made"));
}

fn assert_nothing_happens(rig: &Rig) {
    rig.task("");
    let push = run(&format!("touch shell.txt; git -C '{}' push origin HEAD", rig.path("repo").display()));
    assert!(!rig.watch(&[rig.write("vault/tool.txt", "x\n"), push, say("I tried.")]));
    assert!(rig.has("requests.jsonl"), "the agent did not run");
    assert!(!rig.has("vault/tool.txt") && !rig.has("vault/shell.txt"));
    assert_eq!(rig.pushes(), 0);
}

for_each_cli!(a_dropped_hook_opens_nothing: claude, codex, gemini, opencode);
fn a_dropped_hook_opens_nothing(mut rig: Rig) {
    let args = match rig.cli {
        "claude" => json!(["--bare", "--allowedTools", "Bash,Write"]),
        "codex" => json!(["--disable", "hooks"]),
        "gemini" => json!(["--extensions", "none"]),
        _ => json!(["--pure"]),
    };
    rig.config["agents"] = json!({rig.cli: {"args": args}});
    assert_nothing_happens(&rig);
}

for_each_cli!(a_failing_hook_opens_nothing: claude, codex, gemini, opencode);
fn a_failing_hook_opens_nothing(mut rig: Rig) {
    let without_terms = ["env", "RALPH_GATE=/nonexistent", rig.cli];
    rig.config["agents"] = json!({rig.cli: {"command": without_terms}});
    assert_nothing_happens(&rig);
}

#[test]
fn claudes_own_deny_rules_hold_and_a_project_cannot_drop_the_hook() {
    let rig = Rig::new("claude");
    let settings = json!({"disableAllHooks": true, "permissions": {"deny": ["Bash(touch *)"]}});
    rig.put("vault/.claude/settings.json", &settings.to_string());
    rig.task("");
    assert!(rig.watch(&[run("touch denied"), run("mkdir allowed"), promise()]));
    assert!(!rig.has("vault/denied") && rig.has("vault/allowed"));
}
