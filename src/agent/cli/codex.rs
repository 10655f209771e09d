//! Codex.

mod install;

use std::borrow::Cow;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Adapter, Emit, Request, UNPREPARED, patch, permission};
use crate::agent::Call;
use crate::agent::gate::{self, Attempt, Gate};
use crate::agent::read::{Event, excerpt};
use crate::machine::outcome::Usage;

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
            format!("shell_environment_policy.set.{}={folder}", gate::FOLDER_VARIABLE),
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

    fn hook(&self, gate: &Gate, request: &Request) -> Result<Value> {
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

    fn read(&self, line: &str, emit: Emit) -> serde_json::Result<()> {
        let Line { r#type, thread_id, item, message, error, usage } = serde_json::from_str(line)?;
        match (r#type, item.r#type) {
            ("thread.started", _) => emit(Event::Session(&thread_id)),
            ("item.completed", "agent_message") => emit(Event::Said(&item.text)),
            ("item.started", "command_execution") => emit(Event::Command(&item.command)),
            ("item.completed", "command_execution") => {
                emit(Event::Output(&item.aggregated_output.map(excerpt).unwrap_or_default()));
            }
            ("item.completed", "file_change") => {
                let input = item.changes.iter().map(|change| &change.path).join(", ");
                emit(Event::Tool { name: "apply_patch", input: &input });
            }
            ("item.started", "mcp_tool_call") => {
                let input = item.arguments.map(excerpt).unwrap_or_default();
                emit(Event::Tool { name: &item.tool, input: &input });
            }
            ("item.completed", "web_search") => emit(Event::Tool { name: "search", input: &item.query }),
            ("item.completed", "error") => emit(Event::Aside(&item.message)),
            ("error", _) => emit(Event::Aside(&message)),
            ("turn.failed", _) => emit(Event::Failed(&error.message)),
            ("turn.completed", _) => {
                emit(Event::UsedInAll(Usage::tokens([usage.input_tokens], [usage.output_tokens])));
                emit(Event::Finished);
            }
            _ => {}
        }
        Ok(())
    }

    fn noise(&self) -> &'static [&'static str] {
        &["WARNING: This thread is configured to ask", "- To ", "Reading prompt from stdin"]
    }
}

fn refuse_patch(gate: &Gate, request: &Request) -> Result<Option<&'static str>> {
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

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line<'a> {
    r#type: &'a str,
    thread_id: String,
    item: Item<'a>,
    message: String,
    error: Failure,
    usage: Tokens,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Item<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    text: Cow<'a, str>,
    command: String,
    aggregated_output: Option<&'a RawValue>,
    changes: Vec<Change>,
    tool: String,
    arguments: Option<&'a RawValue>,
    query: String,
    message: String,
}

#[derive(Deserialize)]
struct Change {
    path: String,
}

#[derive(Default, Deserialize)]
struct Failure {
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    input_tokens: u64,
    output_tokens: u64,
}
