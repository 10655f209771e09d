//! OpenCode.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{Adapter, ToolCall, needs, patch};
use crate::agent::Call;
use crate::agent::read::cli::{OpenCodeStream, StreamFormat};
use crate::gate::{ASK, Attempt, Gate, ToolUse};
use crate::sandbox::CliNeeds;

const CONFIG_VARIABLE: &str = "OPENCODE_CONFIG_CONTENT";
const AGENT: &str = "ralph";
const HARMLESS: [&str; 6] = ["glob", "list", "todowrite", "skill", "task", "invalid"];
const FOLDERS: [(&str, &str); 4] = [
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_DATA_HOME", ".local/share"),
    ("XDG_STATE_HOME", ".local/state"),
    ("XDG_CACHE_HOME", ".cache"),
];

pub struct OpenCode;

impl Adapter for OpenCode {
    fn headless(&self, call: &Call, command: &mut Command) -> Result<()> {
        // It believes this variable rather than the folder that it runs in.
        command.args(["run", "--format", "json"]).env("PWD", &call.policy.workdir);
        if let Some(model) = &call.model {
            command.arg(format!("--model={model}"));
        }
        Ok(())
    }

    fn needs(&self, call: &Call, home: &Path) -> CliNeeds {
        let homes =
            FOLDERS.map(|(variable, usual)| needs::folder(&call.agent, variable, home.join(usual)).join("opencode"));
        let settings = ["opencode.json", "opencode.jsonc"];
        let text = settings.map(|name| needs::settings_text(&homes[0].join(name))).concat();
        let mut readable = needs::cloud_keys(&call.agent, home, &(text + call.model.as_deref().unwrap_or_default()));
        readable.extend(needs::in_project(call, &settings).chain([home.join(".claude/CLAUDE.md")]));
        readable.extend(
            ["OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR"].iter().filter_map(|it| Some(call.agent.variable(it)?.into())),
        );
        let skills = vec![homes[0].join("skills"), home.join(".claude/skills")];
        CliNeeds { homes: homes.into(), readable, skills, ..CliNeeds::default() }
    }

    fn guard(&self, call: &Call, gate: &Gate, command: &mut Command) -> Result<()> {
        let plugin = gate.write("opencode.js", include_str!("opencode.js"))?;
        let options = json!({"program": gate.program, "agent": AGENT});
        let mut config = config(call, Some(json!([plugin, options])))?;
        config["agent"][AGENT] = json!({"mode": "primary", "permission": {"*": "deny"}});
        // These would run the project's code, or git, outside the sandbox of commands.
        for feature in ["formatter", "lsp", "snapshot"] {
            config[feature] = false.into();
        }
        // The gate does the asking. OpenCode's own questions would end the run.
        command.args(["--agent", AGENT, "--auto"]).env(CONFIG_VARIABLE, config.to_string());
        Ok(())
    }

    fn unguard(&self, call: &Call, command: &mut Command) -> Result<()> {
        command.arg("--auto").env(CONFIG_VARIABLE, config(call, None)?.to_string());
        Ok(())
    }

    fn resume(&self) -> &'static str {
        "--session"
    }

    fn hook(&self, gate: &Gate, request: &ToolCall) -> Result<Value> {
        let is_asked = request.rest["is_asked"] == true;
        let attempt = match request.tool.as_str() {
            "bash" if is_asked => {
                return Ok(json!({"command": gate.wrap_visibly(&format!("{ASK}{}", request.command()))}));
            }
            "bash" => return Ok(json!({"command": gate.wrap_visibly(request.command())})),
            "read" => Attempt::Read(request.paths().into_iter().filter(|path| !is_long_output(gate, path)).collect()),
            "grep" => Attempt::Search(request.paths()),
            "write" | "edit" => Attempt::Write(request.paths()),
            "apply_patch" => Attempt::Write(patch::paths(request.text("patchText"))),
            "websearch" => Attempt::WebSearch,
            "webfetch" => Attempt::Fetch(request.text("url")),
            tool if HARMLESS.contains(&tool) => Attempt::Harmless,
            _ if request.rest["is_mcp"] == true => Attempt::Mcp,
            _ => Attempt::Unknown,
        };
        Ok(json!({"refusal": gate.refusal(ToolUse { is_asked, ..request.as_use(attempt) })?}))
    }

    fn stream(&self) -> &'static dyn StreamFormat {
        &OpenCodeStream
    }
}

/// OpenCode puts long output aside in its own folder.
fn is_long_output(gate: &Gate, path: &str) -> bool {
    let file = crate::sandbox::policy::real(path.as_ref());
    gate.needs.iter().flat_map(|needs| &needs.homes).any(|home| file.starts_with(home.join("tool-output")))
}

/// The config that the user has put into the variable, with Ralph's plug-ins added.
fn config(call: &Call, gate: Option<Value>) -> Result<Value> {
    let users = call.agent.variable(CONFIG_VARIABLE).unwrap_or_else(|| "{}".to_owned());
    let users: serde_json::Map<_, _> =
        serde_json::from_str(&users).with_context(|| format!("bad {CONFIG_VARIABLE}"))?;
    let (mut config, events) = (Value::Object(users), call.scratch.join("opencode-events.js"));
    super::put(&events, OpenCodeStream::PLUGIN)?;
    let plugins = config["plugin"].as_array().into_iter().flatten().cloned();
    config["plugin"] = plugins.chain([json!(events)]).chain(gate).collect();
    Ok(config)
}
