//! OpenCode.

use std::borrow::Cow;
use std::process::Command;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::{Adapter, Emit, Request, patch, tool_call};
use crate::agent::Call;
use crate::agent::gate::{Attempt, Gate};
use crate::agent::read::{Event, excerpt};
use crate::machine::outcome::{Trouble, Usage};

const CONFIG_VARIABLE: &str = "OPENCODE_CONFIG_CONTENT";
const AGENT: &str = "ralph";
const HARMLESS: [&str; 5] = ["glob", "todowrite", "skill", "websearch", "invalid"];

pub struct OpenCode;

impl Adapter for OpenCode {
    fn headless(&self, call: &Call, command: &mut Command) {
        // It believes this variable rather than the folder that it runs in.
        command.args(["run", "--format", "json"]).env("PWD", &call.fence.workdir);
        if let Some(model) = &call.model {
            command.arg(format!("--model={model}"));
        }
    }

    fn guard(&self, call: &Call, gate: &Gate, command: &mut Command) -> Result<()> {
        let users = call.agent.variable(CONFIG_VARIABLE).unwrap_or_else(|| "{}".to_owned());
        let mut config: Map<String, Value> =
            serde_json::from_str(&users).with_context(|| format!("bad {CONFIG_VARIABLE}"))?;
        let plugin = gate.write("opencode.js", include_str!("opencode.js"))?;
        let options = json!({"program": gate.program, "agent": AGENT});
        config.extend([
            ("plugin".into(), json!([[plugin.to_string_lossy(), options]])),
            ("agent".into(), json!({AGENT: {"mode": "primary", "permission": {"*": "deny"}}})),
            // Both would run the project's code outside the sandbox.
            ("formatter".into(), false.into()),
            ("lsp".into(), false.into()),
        ]);
        // The gate does the asking. OpenCode's own questions would end the run.
        command.args(["--agent", AGENT, "--auto"]).env(CONFIG_VARIABLE, json!(config).to_string());
        Ok(())
    }

    fn unguard(&self, command: &mut Command) {
        command.arg("--auto");
    }

    fn resume(&self) -> &'static str {
        "--session"
    }

    fn hook(&self, gate: &Gate, request: &Request) -> Result<Value> {
        let attempt = match request.tool.as_str() {
            "bash" => return Ok(json!({"command": gate.wrap_visibly(request.command())})),
            tool if HARMLESS.contains(&tool) => return Ok(json!({})),
            "read" | "grep" => Attempt::Read(request.paths()),
            "write" | "edit" => Attempt::Write(request.paths()),
            "apply_patch" => Attempt::Write(patch::paths(request.input["patchText"].as_str().unwrap_or_default())),
            _ => Attempt::Other,
        };
        Ok(json!({"refusal": request.refusal(gate, attempt)?}))
    }

    fn read(&self, line: &str, emit: Emit) -> serde_json::Result<()> {
        let Line { r#type, session_id, part, error } = serde_json::from_str(line)?;
        match r#type {
            "step_start" => emit(Event::Session(session_id)),
            "text" => emit(Event::Said(&part.text)),
            "tool_use" => {
                let State { input, output, error } = part.state;
                tool_call(&part.tool, input.unwrap_or(RawValue::NULL), part.tool == "bash", emit);
                emit(Event::Output(&output.or(error).map(excerpt).unwrap_or_default()));
            }
            "step_finish" => {
                let Tokens { input, output, reasoning, cache } = part.tokens;
                let tokens = Usage::tokens([input, cache.read, cache.write], [output, reasoning]);
                emit(Event::Used(Usage { cost_usd: part.cost, ..tokens }));
                // There is no closing event.
                if part.reason != "tool-calls" {
                    emit(Event::Finished);
                }
            }
            "error" => {
                match (error.name.as_str(), error.data.status_code) {
                    ("ProviderAuthError", _) | (_, Some(401)) => emit(Event::Cause(Trouble::Login)),
                    (_, Some(429)) => emit(Event::Cause(Trouble::UsageLimit { until: None })),
                    _ => {}
                }
                emit(Event::Failed(&error.data.message.unwrap_or(error.name)));
            }
            _ => {}
        }
        Ok(())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line<'a> {
    r#type: &'a str,
    #[serde(rename = "sessionID")]
    session_id: &'a str,
    part: Part<'a>,
    error: Failure,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Part<'a> {
    #[serde(borrow)]
    text: Cow<'a, str>,
    tool: String,
    state: State<'a>,
    reason: String,
    tokens: Tokens,
    cost: Option<f64>,
}

#[derive(Default, Deserialize)]
struct State<'a> {
    #[serde(borrow)]
    input: Option<&'a RawValue>,
    output: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    input: u64,
    output: u64,
    reasoning: u64,
    cache: Cache,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cache {
    read: u64,
    write: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Failure {
    name: String,
    data: Details,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Details {
    message: Option<String>,
    status_code: Option<u16>,
}
