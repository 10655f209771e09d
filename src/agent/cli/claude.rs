//! Claude Code.

use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Adapter, ToolCall, UNPREPARED, permission};
use crate::agent::Call;
use crate::agent::read::cli::{ClaudeStream, StreamFormat};
use crate::gate::{self, Attempt, Gate};

const READERS: [&str; 3] = ["Read", "Glob", "Grep"];
const WRITERS: [&str; 3] = ["Edit", "Write", "NotebookEdit"];
/// Tools that run commands past the gate, leave the workdir, or wait for a later time.
const UNFIT: [&str; 6] = ["Monitor", "PowerShell", "EnterWorktree", "CronCreate", "ScheduleWakeup", "AskUserQuestion"];

pub struct Claude;

impl Adapter for Claude {
    fn headless(&self, call: &Call, command: &mut Command) {
        command.args(["-p", "--output-format", "stream-json", "--verbose"]);
        // A background task would keep it alive after its answer.
        command.env("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1");
        // Ralph may have been started from a conversation, but this run is no part of that.
        command.env_remove("CLAUDECODE");
        if let Some(model) = &call.model {
            command.arg(format!("--model={model}"));
        }
        if let Some(budget) = call.budget_usd {
            command.arg(format!("--max-budget-usd={:.4}", budget.max(0.0001)));
        }
    }

    fn guard(&self, _call: &Call, gate: &Gate, command: &mut Command) -> Result<()> {
        let hook = json!([{"type": "command", "command": gate.hook_command()}]);
        let settings = json!({
            // These beat every allow rule, and with nobody to ask they deny.
            "permissions": {"ask": ([&["Bash"], &READERS[..], &WRITERS].concat()), "deny": UNFIT},
            // Ralph's sandbox takes its place, and cannot start inside it.
            "sandbox": {"enabled": false},
            "disableAllHooks": false,
            "hooks": {
                "PreToolUse": [{"matcher": "Bash", "hooks": hook}],
                "PermissionRequest": [{"hooks": hook}],
                // A command could otherwise plant a hook, and have it loaded at once.
                "ConfigChange": [{"hooks": [{"type": "command", "command": "exit 2"}]}],
            },
        });
        command.args(["--permission-mode", "default", "--append-system-prompt", gate::NOTICE]);
        command.args(["--settings", &settings.to_string()]);
        // Its memory lies outside the workdir, so each note to itself would need approval.
        command.env("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1");
        Ok(())
    }

    fn unguard(&self, command: &mut Command) {
        command.arg("--dangerously-skip-permissions");
    }

    fn resume(&self) -> &'static str {
        "--resume"
    }

    fn hook(&self, gate: &Gate, request: &ToolCall) -> Result<Value> {
        let command = request.command();
        if request.event == "PreToolUse" {
            let mut input = request.input.clone();
            input["command"] = gate.wrap_visibly(command).into();
            let output = json!({"hookEventName": "PreToolUse", "updatedInput": input});
            return Ok(json!({"hookSpecificOutput": output}));
        }
        let attempt = match request.tool.as_str() {
            "Bash" => {
                let rewrapped = gate::unwrap(command).map(|inner| gate.wrap_visibly(&inner));
                let is_wrapped = rewrapped.as_deref() == Some(command);
                return Ok(permission((!is_wrapped).then_some(UNPREPARED)));
            }
            tool if READERS.contains(&tool) => Attempt::Read(request.paths()),
            tool if WRITERS.contains(&tool) => Attempt::Write(request.paths()),
            _ => Attempt::Other,
        };
        Ok(permission(request.refusal(gate, attempt)?))
    }

    fn stream(&self) -> &'static dyn StreamFormat {
        &ClaudeStream
    }
}
