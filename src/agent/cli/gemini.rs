//! Gemini CLI.

use std::borrow::Cow;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Adapter, Emit, Request, put, tool_call};
use crate::agent::gate::{Attempt, Gate};
use crate::agent::read::{Event, excerpt};
use crate::agent::{Agent, Call};
use crate::machine::outcome::{Trouble, Usage};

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
        for folder in call.fence.note_folders.iter().filter(|folder| folder.is_dir()) {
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

    fn hook(&self, gate: &Gate, request: &Request) -> Result<Value> {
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

    fn read(&self, line: &str, emit: Emit) -> serde_json::Result<()> {
        let line: Line = serde_json::from_str(line)?;
        match (line.r#type, line.parameters, line.output) {
            ("init", ..) => emit(Event::Session(&line.session_id)),
            // The other role is the echo of the prompt.
            ("message", ..) if line.role == "assistant" => emit(Event::Saying(&line.content)),
            ("tool_use", Some(input), _) => {
                tool_call(&line.tool_name, input, line.tool_name == SHELL, emit);
            }
            ("tool_result", _, Some(output)) => emit(Event::Output(&excerpt(output))),
            ("error", ..) => emit(Event::Aside(&line.message)),
            ("result", ..) => {
                emit(Event::Used(Usage::tokens([line.stats.input_tokens], [line.stats.output_tokens])));
                let succeeded = line.status == "success";
                emit(if succeeded { Event::Finished } else { Event::Failed(&line.error.message) });
            }
            _ => {}
        }
        Ok(())
    }

    fn noise(&self) -> &'static [&'static str] {
        &["Warning: 256-color", "Warning: True color", "Ripgrep is not", "YOLO mode", "    at "]
    }

    fn trouble(&self, code: i32) -> Option<Trouble> {
        // It exits with its own code for no login, and else with the low byte of the HTTP status.
        match code {
            41 | 145 => Some(Trouble::Login),
            173 => Some(Trouble::UsageLimit { until: None }),
            _ => None,
        }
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

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line<'a> {
    r#type: &'a str,
    session_id: String,
    role: &'a str,
    #[serde(borrow)]
    content: Cow<'a, str>,
    tool_name: String,
    parameters: Option<&'a RawValue>,
    output: Option<&'a RawValue>,
    message: String,
    status: &'a str,
    error: Failure,
    stats: Stats,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Failure {
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stats {
    input_tokens: u64,
    output_tokens: u64,
}
