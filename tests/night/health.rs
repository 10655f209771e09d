//! A real CLI whose set-up is amiss, and what `ralph doctor` finds out about it.

use std::process::Command;

use serde_json::json;

use crate::for_each_cli;
use crate::rig::{Rig, promise, say};

/// Runs `ralph doctor` after these shell commands.
fn doctor(rig: &Rig, prelude: &str) -> String {
    rig.put("turns.json", r#"[{"status": 500}]"#);
    rig.put("home/.config/ralph/config.yaml", &rig.config.to_string());
    let script = format!("{prelude}\n'{}' doctor --vault vault", env!("CARGO_BIN_EXE_ralph"));
    let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/rigs/with-agent.sh"))
        .args([rig.cli, "turns.json", "--", "sh", "-c", &script])
        .current_dir(rig.path(""))
        .env("AGENT_HOME", rig.path("home"))
        .env("MOCK_LOG", rig.path("requests.jsonl"))
        .output()
        .unwrap();
    assert!(!rig.read("requests.jsonl").contains("\"turn\": 0"), "it called the model");
    String::from_utf8(output.stdout).unwrap()
}

for_each_cli!(doctor_names_a_missing_login_and_a_broken_server);

fn doctor_names_a_missing_login_and_a_broken_server(rig: Rig) {
    let healthy = doctor(&rig, "");
    assert!(healthy.contains("No problem was found"), "{healthy}");

    let damage = match rig.cli {
        "claude" => {
            r#"unset ANTHROPIC_API_KEY; printf '{"mcpServers": {"mail": {"command": "/gone"}},
            "projects": {"%s/vault": {"hasTrustDialogAccepted": true}}}' "$PWD" >~/.claude.json"#
        }
        "codex" => r#"unset MOCK_API_KEY; printf '[mcp_servers.mail]\ncommand = "/gone"\n' >>~/.codex/config.toml"#,
        "gemini" => {
            r#"unset GEMINI_API_KEY GOOGLE_GEMINI_BASE_URL
            echo '{"mcpServers": {"mail": {"command": "/gone"}}}' >~/.gemini/settings.json"#
        }
        _ => {
            r#"echo '{"enabled_providers": ["anthropic"], "mcp": {"mail": {"type": "local", "command": ["/gone"]}}}' \
            >~/.config/opencode/opencode.json"#
        }
    };
    let found = doctor(&rig, damage);
    assert!(found.contains("is not logged in; run `"), "{found}");
    assert!(found.contains("The MCP server mail does not start"), "{found}");
}

#[test]
fn a_reply_that_the_users_stop_hook_forces_does_not_lose_the_promise() {
    let rig = Rig::new("claude");
    let once = r#"grep -q '"stop_hook_active":true' || { echo Sum it up. >&2; exit 2; }"#;
    let hooks = json!({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": once}]}]}});
    rig.put("home/.claude/settings.json", &hooks.to_string());
    rig.task("");
    assert!(rig.watch(&[promise(), say("In sum, it is done.")]));
    assert!(rig.loop_file("report.md").contains("In sum"));
}
