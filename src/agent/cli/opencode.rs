//! OpenCode.

use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::{Adapter, ToolCall, patch};
use crate::agent::Call;
use crate::agent::read::cli::{OpenCodeStream, StreamFormat};
use crate::gate::{Attempt, Gate};

const CONFIG_VARIABLE: &str = "OPENCODE_CONFIG_CONTENT";
const AGENT: &str = "ralph";
const HARMLESS: [&str; 5] = ["glob", "todowrite", "skill", "websearch", "invalid"];

pub struct OpenCode;

impl Adapter for OpenCode {
    fn headless(&self, call: &Call, command: &mut Command) {
        // It believes this variable rather than the folder that it runs in.
        command.args(["run", "--format", "json"]).env("PWD", &call.policy.workdir);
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

    fn hook(&self, gate: &Gate, request: &ToolCall) -> Result<Value> {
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

    fn stream(&self) -> &'static dyn StreamFormat {
        &OpenCodeStream
    }
}
