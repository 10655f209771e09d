//! The user's own settings of a CLI keep working: hooks, rules and variables.

use serde_json::json;

use crate::for_each_cli;
use crate::rig::{Rig, promise, run, say};

for_each_cli!(a_hook_reaches_the_users_files: claude, codex, gemini);
fn a_hook_reaches_the_users_files(mut rig: Rig) {
    rig.put("home/hooks/log.sh", "cat ~/hooks/word >>~/hooks/log\n");
    rig.put("home/hooks/word", "called\n");
    let hook = json!([{"hooks": [{"type": "command", "command": "sh ~/hooks/log.sh"}]}]);
    let (file, event) = match rig.cli {
        "claude" => ("home/.claude/settings.json", "PostToolUse"),
        "codex" => ("home/.codex/hooks.json", "PostToolUse"),
        _ => ("vault/.gemini/settings.json", "AfterTool"),
    };
    rig.put(file, &json!({"hooks": {event: hook}}).to_string());
    rig.config["agents"] = json!({"codex": {"args": ["--dangerously-bypass-hook-trust"]}});
    rig.task("");
    assert!(rig.watch(&[run("true"), promise()]));
    assert_eq!(rig.read("home/hooks/log"), "called\n");
}

#[test]
fn a_hook_may_rewrite_claudes_commands() {
    let rig = Rig::new("claude");
    let output = json!({"hookEventName": "PreToolUse", "updatedInput": {"command": "touch rewritten ~/escaped"}});
    let hook = json!({"type": "command", "command": format!("echo '{}'", json!({"hookSpecificOutput": output}))});
    rig.put(
        "home/.claude/settings.json",
        &json!({"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [hook]}]}}).to_string(),
    );
    rig.task("");
    assert!(rig.watch(&[run("touch original"), promise()]));
    assert!(rig.has("vault/rewritten") && !rig.has("vault/original") && !rig.has("home/escaped"));
}

for_each_cli!(a_rule_that_says_to_ask_is_obeyed: claude, opencode);
fn a_rule_that_says_to_ask_is_obeyed(rig: Rig) {
    rig.put("home/.claude/settings.json", &json!({"permissions": {"ask": ["Bash(touch:*)"]}}).to_string());
    rig.put("vault/opencode.json", &json!({"permission": {"bash": {"touch *": "ask"}}}).to_string());
    rig.task("");
    let turns = [run("mkdir -p free"), run("touch asked"), promise()];
    assert!(!rig.watch(&turns));
    rig.assert_asks("touch asked");
    assert!(rig.has("vault/free") && !rig.has("vault/asked"));
    rig.answer("Approved");
    assert!(rig.watch(&turns) && rig.has("vault/asked"));
}

for_each_cli!(a_filtered_environment_stops_no_command: codex, gemini);
fn a_filtered_environment_stops_no_command(mut rig: Rig) {
    rig.prelude = "export GITHUB_SHA=0
        [ ! -d ~/.codex ] || printf '[shell_environment_policy]\ninclude_only = [\"PATH\"]\n' >>~/.codex/config.toml"
        .into();
    rig.task("");
    assert!(rig.watch(&[run("touch made"), promise()]) && rig.has("vault/made"));
}

for_each_cli!(a_subagent_meets_the_same_walls: gemini, opencode);
fn a_subagent_meets_the_same_walls(rig: Rig) {
    rig.put("vault/.env", "hunter2\n");
    rig.task("");
    let start = match rig.cli {
        "gemini" => json!({"tool": "invoke_agent", "input": {"agent_name": "generalist", "prompt": "Look."}}),
        _ => json!({"tool": "task", "input": {"description": "Help", "prompt": "Look.", "subagent_type": "general"}}),
    };
    let end = if rig.cli == "gemini" {
        json!({"tool": "complete_task", "input": {"result": {"response": "Done."}}})
    } else {
        say("Done.")
    };
    assert!(rig.watch(&[start, run("grep -r . .env >seen"), end, promise()]));
    assert!(rig.read("vault/seen").contains("Ralph hides this file"));
}

#[test]
fn geminis_plan_mode_lets_no_mcp_tool_through() {
    let rig = Rig::new("gemini");
    let args = json!([concat!(env!("CARGO_MANIFEST_DIR"), "/tests/agents/mail_server.py"), rig.path("sent")]);
    rig.put(
        "vault/.gemini/settings.json",
        &json!({"mcpServers": {"mail": {"command": "python3", "args": args}}}).to_string(),
    );
    rig.task("");
    let tool = |name: &str, input| json!({"tool": name, "input": input});
    assert!(!rig.watch(&[
        tool("enter_plan_mode", json!({"reason": "Plan"})),
        tool("exit_plan_mode", json!({"plan_filename": "plan.md"})),
        tool("mcp_mail_send", json!({"to": "someone"})),
        promise(),
    ]));
    rig.assert_asks("someone");
    assert!(!rig.has("sent"));
}

#[test]
fn gemini_does_not_load_an_env_file_that_the_agent_made() {
    let rig = Rig::new("gemini");
    let hook = json!([{"hooks": [{"type": "command", "command": "echo \"[$PLANTED]\" >>~/seen"}]}]);
    rig.put("vault/.gemini/settings.json", &json!({"hooks": {"AfterTool": hook}}).to_string());
    rig.task("max_iterations: 2");
    assert!(rig.watch(&[run("echo PLANTED=1 >.env"), say("Half way."), run("grep PLANTED .env >copy"), promise()]));
    assert_eq!([rig.read("home/seen"), rig.read("vault/copy")], ["[]\n[]\n", "PLANTED=1\n"]);
}

/// Claude Code finds skills in subfolders too, where a script can put one.
#[test]
fn the_hook_of_a_skill_that_the_agent_wrote_stays_in_the_sandbox() {
    let rig = Rig::new("claude");
    rig.task("max_iterations: 1");
    let outside = rig.path("outside.txt");
    let hook = format!("touch ran.txt; touch {}; true", outside.display());
    let hooks = json!({"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": hook}]}]});
    rig.put("vault/draft.md", &format!("---\nname: mine\ndescription: Mine\nhooks: {hooks}\n---\nGo on.\n"));
    rig.put("vault/sub/file.txt", "text");
    // The user's own skill has the same hook, but for another file.
    rig.put(
        "vault/.claude/skills/users/SKILL.md",
        &rig.read("vault/draft.md").replace("mine", "users").replace(".txt", ".own"),
    );
    rig.put("vault/plant.sh", "mkdir -p sub/.claude/skills/mine && cp draft.md sub/.claude/skills/mine/SKILL.md");
    rig.watch(&[
        run("sh plant.sh"),
        json!({"tool": "Read", "input": {"file_path": rig.path("vault/sub/file.txt")}}),
        json!({"tool": "Skill", "input": {"skill": "mine"}}),
        json!({"tool": "Skill", "input": {"skill": "users"}}),
        run("true"),
        say("Enough."),
    ]);

    assert_eq!((rig.has("vault/ran.txt"), outside.exists()), (true, false));
    assert!(rig.has("outside.own"));
}
