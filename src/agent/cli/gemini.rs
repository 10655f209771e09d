//! Gemini CLI.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{Adapter, ToolCall, put};
use crate::agent::read::cli::{GeminiStream, StreamFormat};
use crate::agent::{Agent, Call};
use crate::gate::{Attempt, Gate};

const SHELL: &str = "run_shell_command";
const READERS: [&str; 2] = ["read_file", "grep_search"];
const WRITERS: [&str; 2] = ["write_file", "replace"];
/// An argument that the hook adds and the policy demands, since a failed hook blocks nothing.
const STAMP: &str = "ralph_stamp";
const STAMP_VARIABLE: &str = "RALPH_STAMP";
const HOOK_VARIABLE: &str = "RALPH_HOOK";

pub struct Gemini;

impl Adapter for Gemini {
    fn headless(&self, call: &Call, command: &mut Command) {
        // It does not start in a folder that is not trusted, and `--skip-trust` drops all hooks.
        command.args(["--output-format", "stream-json"]).env("GEMINI_CLI_TRUST_WORKSPACE", "true");
        if let Some(model) = &call.model {
            command.arg(format!("--model={model}"));
        }
        for folder in call.policy.note_folders.iter().filter(|folder| folder.is_dir()) {
            command.arg(format!("--include-directories={}", folder.display()));
        }
    }

    fn guard(&self, call: &Call, gate: &Gate, command: &mut Command) -> Result<()> {
        let stamp = format!("{:x}", fastrand::u128(..));
        let tools = json!([&[SHELL], &READERS[..], &WRITERS].concat());
        // A denial without a pattern would hide the tool from the model.
        let policy = format!(
            "[[rule]]\ntoolName = {tools}\nargsPattern = '\\x00\"{STAMP}\":\"{stamp}\"'\n\
             decision = \"allow\"\npriority = 999\n\n\
             [[rule]]\ntoolName = {tools}\nargsPattern = '.'\n\
             decision = \"deny\"\npriority = 998\n"
        );
        install_extension(&call.agent)?;
        command.env(HOOK_VARIABLE, gate.hook_command()).env(STAMP_VARIABLE, stamp);
        command.args(["--approval-mode", "default", "--admin-policy"]);
        command.arg(gate.write("gemini.toml", &policy)?);
        Ok(())
    }

    fn unguard(&self, command: &mut Command) {
        command.args(["--approval-mode", "yolo"]);
    }

    fn resume(&self) -> &'static str {
        "--resume"
    }

    fn hook(&self, gate: &Gate, request: &ToolCall) -> Result<Value> {
        let mut input = request.input.clone();
        let refusal = match request.tool.as_str() {
            SHELL => {
                input["command"] = gate.wrap(request.command()).into();
                None
            }
            tool if READERS.contains(&tool) => request.refusal(gate, Attempt::Read(request.paths()))?,
            tool if WRITERS.contains(&tool) => request.refusal(gate, Attempt::Write(request.paths()))?,
            _ => return Ok(json!({})),
        };
        input[STAMP] = std::env::var(STAMP_VARIABLE)?.into();
        Ok(match refusal {
            Some(reason) => json!({"decision": "deny", "reason": reason}),
            None => {
                json!({"hookSpecificOutput": {"hookEventName": "BeforeTool", "tool_input": input}})
            }
        })
    }

    fn stream(&self) -> &'static dyn StreamFormat {
        &GeminiStream
    }
}

/// No flag gives Gemini CLI a hook, so an extension does. Outside Ralph's runs it does nothing.
fn install_extension(agent: &Agent) -> Result<()> {
    let home = agent.variable("GEMINI_CLI_HOME").or_else(|| agent.variable("HOME"));
    let folder = Path::new(&home.context("Gemini CLI has no home folder")?).join(".gemini/extensions/ralph");
    let command = format!("eval \"$(printenv {HOOK_VARIABLE})\"");
    let hooks = json!([{"hooks": [{"type": "command", "name": "ralph", "command": command}]}]);
    put(&folder.join("hooks/hooks.json"), &json!({"hooks": {"BeforeTool": hooks}}).to_string())?;
    let manifest = json!({"name": "ralph", "version": "1.0.0", "description": "The gate of Ralph's loops"});
    put(&folder.join("gemini-extension.json"), &manifest.to_string())
}
