//! Codex.

mod install;

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Adapter, ToolCall, UNPREPARED, patch, permission};
use crate::agent::Call;
use crate::agent::read::cli::{CodexStream, StreamFormat};
use crate::gate::{self, Attempt, Gate};

pub struct Codex;

impl Adapter for Codex {
    fn headless(&self, call: &Call, command: &mut Command) {
        command.args(["exec", "--json", "--skip-git-repo-check"]);
        if let Some(model) = &call.model {
            command.arg(format!("--model={model}"));
        }
    }

    fn guard(&self, call: &Call, gate: &Gate, command: &mut Command) -> Result<()> {
        // Whatever misses the hook meets this sandbox. Only `ralph gate run` is let out of it.
        command.args(["--sandbox", "read-only"]);
        install::rule(&call.agent, gate)?;
        let folder = json!(gate.folder.to_string_lossy());
        let settings = [
            "approval_policy=\"on-request\"".to_owned(),
            "approvals_reviewer=\"user\"".to_owned(),
            // A login shell would give its commands another PATH than its check has.
            "allow_login_shell=false".to_owned(),
            // These would tell the model that it cannot write.
            "include_permissions_instructions=false".to_owned(),
            format!("developer_instructions={}", json!(gate::NOTICE)),
            format!("shell_environment_policy.set.{}={folder}", crate::sandbox::GATE_VARIABLE),
        ];
        for setting in settings.into_iter().chain(install::hooks(call, gate)?) {
            command.args(["-c", &setting]);
        }
        Ok(())
    }

    fn unguard(&self, command: &mut Command) {
        command.arg("--dangerously-bypass-approvals-and-sandbox");
    }

    fn resume(&self) -> &'static str {
        "resume"
    }

    fn hook(&self, gate: &Gate, request: &ToolCall) -> Result<Value> {
        let command = request.command();
        let before_use = |mut output: Value| {
            output["hookEventName"] = "PreToolUse".into();
            json!({"hookSpecificOutput": output})
        };
        let rewrite =
            |command: String| before_use(json!({"permissionDecision": "allow", "updatedInput": {"command": command}}));
        Ok(match (request.event.as_str(), request.tool.as_str()) {
            ("PreToolUse", "Bash") => {
                rewrite(patch::from_shell(command, &request.cwd).unwrap_or_else(|| gate.wrap(command)))
            }
            ("PreToolUse", "apply_patch") => match patch::anchored(command, &request.cwd) {
                anchored if anchored == command => json!({}),
                anchored => rewrite(anchored),
            },
            ("PreToolUse", "view_image")
                if let Some(why) = request.refusal(gate, Attempt::Read(request.paths()))? =>
            {
                before_use(json!({"permissionDecision": "deny", "permissionDecisionReason": why}))
            }
            ("PreToolUse", _) => json!({}),
            (_, "apply_patch") => permission(refuse_patch(gate, request)?),
            (_, "Bash") => permission(Some(UNPREPARED)),
            _ => permission(request.refusal(gate, Attempt::Other)?),
        })
    }

    fn stream(&self) -> &'static dyn StreamFormat {
        &CodexStream
    }
}

fn refuse_patch(gate: &Gate, request: &ToolCall) -> Result<Option<&'static str>> {
    let paths = patch::paths(request.command());
    // Only the hook before this one is told which folder a patch is applied in.
    if !paths.iter().all(|path| path.starts_with('/')) {
        return Ok(Some(UNPREPARED));
    }
    let refusal = request.refusal(gate, Attempt::Write(paths.clone()))?;
    if refusal.is_none() {
        // Codex tries an allowed patch in its sandbox first, and gives up if it lacks a folder.
        for folder in paths.into_iter().filter_map(|path| Path::new(path).parent()) {
            let _codex_reports_it = std::fs::create_dir_all(folder);
        }
    }
    Ok(refusal)
}
