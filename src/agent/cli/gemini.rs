//! Gemini CLI.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Adapter, ToolCall, needs, put};
use crate::agent::read::cli::{GeminiStream, StreamFormat};
use crate::agent::{Agent, Call};
use crate::gate::{self, Attempt, CLI_ONLY, Gate};
use crate::sandbox::{self, CliNeeds};

const SHELL: &str = "run_shell_command";
const JUDGED: [&str; 7] =
    [SHELL, "read_file", "grep_search", "write_file", "replace", "web_fetch", "google_web_search"];
#[rustfmt::skip]
const HARMLESS: [&str; 9] = [
    "glob", "list_directory", "write_todos", "update_topic", "activate_skill", "invoke_agent", "complete_task",
    "get_internal_docs", "list_mcp_resources",
];
/// Leaving the plan mode would switch off its questions.
const UNFIT: [&str; 3] = ["enter_plan_mode", "exit_plan_mode", "ask_user"];
/// An argument that the hook adds and the policy demands, since a failed hook blocks nothing.
const STAMP: &str = "ralph_stamp";
const STAMP_VARIABLE: &str = "RALPH_STAMP";
const HOOK_VARIABLE: &str = "RALPH_HOOK";
/// Gemini CLI denies a command with a path that a tool has printed, as `ps` may print Ralph's. A variable passes.
const PROGRAM_VARIABLE: &str = "RALPH_PROGRAM";

pub struct Gemini;

impl Adapter for Gemini {
    fn headless(&self, call: &Call, command: &mut Command) -> Result<()> {
        // It does not start in a folder that is not trusted, and `--skip-trust` drops all hooks.
        command.args(["--output-format", "stream-json"]).env("GEMINI_CLI_TRUST_WORKSPACE", "true");
        if let Some(model) = &call.model {
            command.arg(format!("--model={model}"));
        }
        for folder in call.policy.note_folders.iter().filter(|folder| folder.is_dir()) {
            command.arg(format!("--include-directories={}", folder.display()));
        }
        install_extension(&own_folder(&call.agent, &needs::home(&call.agent)?))
    }

    /// After a command's name, it takes `@` for text. Elsewhere it attaches files, and breaks up addresses.
    fn first_line(&self) -> &'static str {
        "/ralph-task\n"
    }

    fn needs(&self, call: &Call, home: &Path) -> CliNeeds {
        let own = own_folder(&call.agent, home);
        let mut readable = needs::cloud_keys(&call.agent, home, &needs::settings_text(&own.join("settings.json")));
        readable.extend(sandbox::imports(&own.join("GEMINI.md"), home));
        readable.extend(needs::in_project(call, &[".gemini/settings.json"]));
        CliNeeds { skills: vec![own.join("skills")], homes: vec![own], readable, ..CliNeeds::default() }
    }

    fn guard(&self, call: &Call, gate: &Gate, command: &mut Command) -> Result<()> {
        let stamp = format!("{:x}", fastrand::u128(..));
        // An MCP server would be sent the stamp, so such a tool is let through by its name.
        let approved = call.approvals.once.iter().chain(&call.approvals.always).map(|action| &action.tool);
        let named = approved.chain(&call.policy.allow).map(|name| name.replace("__", "_"));
        let unstamped = HARMLESS.map(String::from).into_iter().chain(named).filter(|it| !JUDGED.contains(&it.as_str()));
        // The model is offered a tool only if some rule may allow it.
        let rules = [
            (json!(UNFIT), String::new(), "deny"),
            (
                json!([&JUDGED[..], &["mcp_*"]].concat()),
                format!("argsPattern = '\\x00\"{STAMP}\":\"{stamp}\"'\n"),
                "allow",
            ),
            (json!(unstamped.collect::<Vec<_>>()), String::new(), "allow"),
            (json!("*"), "argsPattern = '.'\n".into(), "deny"),
        ];
        let rule = |((tools, pattern, decision), priority)| {
            format!("[[rule]]\ntoolName = {tools}\n{pattern}decision = \"{decision}\"\npriority = {priority}\n\n")
        };
        let policy: String = rules.into_iter().zip((0..1000).rev()).map(rule).collect();
        command.env(HOOK_VARIABLE, gate.command_line("hook")).env(STAMP_VARIABLE, stamp);
        command.env(PROGRAM_VARIABLE, &gate.program);
        command.args(["--approval-mode", "default", "--admin-policy"]).arg(gate.write("gemini.toml", &policy)?);
        // With these it drops the gate's variables. Commands get only what Ralph allows anyway.
        command.env_remove("GITHUB_SHA").env_remove("SURFACE");
        if gate.has_sandbox {
            let preload = gate.write(
                "gemini.cjs",
                &include_str!("gemini.cjs").replace("RALPH_PROGRAM", &json!(gate.program).to_string()),
            )?;
            let users = call.agent.variable("NODE_OPTIONS").unwrap_or_default();
            command.env(format!("{CLI_ONLY}NODE_OPTIONS"), format!("{users} --require={}", json!(preload)));
            command.arg("--include-directories=/tmp");
        }
        Ok(())
    }

    fn unguard(&self, _call: &Call, command: &mut Command) -> Result<()> {
        command.args(["--approval-mode", "yolo"]);
        Ok(())
    }

    fn resume(&self) -> &'static str {
        "--resume"
    }

    fn hook(&self, gate: &Gate, request: &ToolCall) -> Result<Value> {
        let mut input = request.input.clone();
        if request.tool == SHELL {
            input["command"] = gate::wrap(&format!("\"${PROGRAM_VARIABLE}\""), request.command()).into();
        } else if let Some(reason) = gate.refusal(request.as_use(attempt(request)))? {
            return Ok(json!({"decision": "deny", "reason": reason}));
        }
        if !JUDGED.contains(&request.tool.as_str()) {
            return Ok(json!({}));
        }
        input[STAMP] = std::env::var(STAMP_VARIABLE)?.into();
        Ok(json!({"hookSpecificOutput": {"hookEventName": "BeforeTool", "tool_input": input}}))
    }

    fn stream(&self) -> &'static dyn StreamFormat {
        &GeminiStream
    }
}

fn attempt(request: &ToolCall) -> Attempt<'_> {
    match request.tool.as_str() {
        "read_file" => Attempt::Read(request.paths()),
        "grep_search" => Attempt::Search(request.paths()),
        "write_file" | "replace" => Attempt::Write(request.paths()),
        "google_web_search" => Attempt::WebSearch,
        "web_fetch" => Attempt::Fetch(request.input["url"].as_str().unwrap_or(request.text("prompt"))),
        tool if HARMLESS.contains(&tool) => Attempt::Harmless,
        tool if tool.starts_with("mcp_") || tool == "read_mcp_resource" => Attempt::Mcp,
        _ => Attempt::Unknown,
    }
}

fn own_folder(agent: &Agent, home: &Path) -> PathBuf {
    needs::folder(agent, "GEMINI_CLI_HOME", home.into()).join(".gemini")
}

/// No flag gives Gemini CLI a hook or a command, so an extension does. Outside Ralph's runs its hook does nothing.
fn install_extension(own_folder: &Path) -> Result<()> {
    let folder = own_folder.join("extensions/ralph");
    let command = format!("eval \"$(printenv {HOOK_VARIABLE})\"");
    let hooks = json!([{"hooks": [{"type": "command", "name": "ralph", "command": command}]}]);
    put(&folder.join("hooks/hooks.json"), &json!({"hooks": {"BeforeTool": hooks}}).to_string())?;
    put(
        &folder.join("commands/ralph-task.toml"),
        "description = \"Starts a task of Ralph's\"\nprompt = \"A task follows.\"\n",
    )?;
    let manifest = json!({"name": "ralph", "version": "1.0.0", "description": "The gate of Ralph's loops"});
    put(&folder.join("gemini-extension.json"), &manifest.to_string())
}
