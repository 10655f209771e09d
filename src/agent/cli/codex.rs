//! Codex.

mod install;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Adapter, ToolCall, UNPREPARED, before_use, denial, needs, patch, permission};
use crate::agent::read::cli::{CodexStream, StreamFormat};
use crate::agent::{Agent, Call};
use crate::gate::{self, Attempt, Gate};
use crate::log::OrLog;
use crate::sandbox::CliNeeds;

/// By the ends of their names, which may start with that of a group of tools.
#[rustfmt::skip]
const HARMLESS: &[&str] = &[
    "exec", "wait", "write_stdin", "update_plan", "tool_search", "sleep", "get_goal", "list_agent_models",
    "spawn_agent", "wait_agent", "send_input", "resume_agent", "close_agent", "list_agents", "followup_task",
    "list_mcp_resources", "list_mcp_resource_templates",
];

/// It applies a patch in a sandbox of its own, and on macOS none can start inside another.
const NO_PATCHES: &str =
    if cfg!(target_os = "macos") { " apply_patch does not work here, so edit files with shell commands." } else { "" };

pub struct Codex;

impl Adapter for Codex {
    fn headless(&self, call: &Call, command: &mut Command) -> Result<()> {
        command.args(["exec", "--json", "--skip-git-repo-check"]);
        if let Some(model) = &call.model {
            command.arg(format!("--model={model}"));
        }
        Ok(())
    }

    fn needs(&self, call: &Call, home: &Path) -> CliNeeds {
        let own = own_folder(&call.agent, home);
        let mut readable = needs::cloud_keys(&call.agent, home, &needs::settings_text(&own.join("config.toml")));
        readable.extend(needs::in_project(call, &[".codex/config.toml"]));
        let skills = ["skills", "plugins/cache"].map(|name| own.join(name)).into();
        CliNeeds { homes: vec![own], readable, skills, ..CliNeeds::default() }
    }

    fn guard(&self, call: &Call, gate: &Gate, command: &mut Command) -> Result<()> {
        // Whatever misses the hook meets this sandbox. Only `ralph gate run` is let out of it.
        command.args(["--sandbox", "read-only"]);
        install::rule(&own_folder(&call.agent, &needs::home(&call.agent)?), gate)?;
        let folder = json!(gate.folder.to_string_lossy());
        let mut settings = vec![
            "approval_policy=\"on-request\"".to_owned(),
            "approvals_reviewer=\"user\"".to_owned(),
            // A login shell would give its commands another PATH than its check has.
            "allow_login_shell=false".to_owned(),
            "features.shell_snapshot=false".to_owned(),
            // These would tell the model that it cannot write.
            "include_permissions_instructions=false".to_owned(),
            format!("developer_instructions={}", json!(gate::notice() + NO_PATCHES)),
            // This is the gate's environment. Commands get the one that Ralph allows.
            "shell_environment_policy.inherit=\"all\"".to_owned(),
            "shell_environment_policy.include_only=[]".to_owned(),
            format!("shell_environment_policy.set.{}={folder}", crate::sandbox::GATE_VARIABLE),
        ];
        // The provider does the searching, so no hook sees it.
        if call.policy.is_from_stranger && !call.policy.allow.iter().any(|entry| entry == gate::WEB) {
            settings.push("web_search=\"disabled\"".to_owned());
        }
        command.args(settings.iter().flat_map(|setting| ["-c", setting]));
        Ok(())
    }

    fn overrule_args(&self, call: &Call, gate: &Gate, command: &mut Command) -> Result<()> {
        install::hooks_and_servers(call, gate, command)
    }

    fn unguard(&self, _call: &Call, command: &mut Command) -> Result<()> {
        command.arg("--dangerously-bypass-approvals-and-sandbox");
        Ok(())
    }

    fn resume(&self) -> &'static str {
        "resume"
    }

    fn hook(&self, gate: &Gate, request: &ToolCall) -> Result<Value> {
        let command = request.command();
        let rewrite =
            |command: String| before_use(json!({"permissionDecision": "allow", "updatedInput": {"command": command}}));
        let refusal = || gate.refusal(request.as_use(attempt(request)));
        Ok(match (request.event.as_str(), request.tool.as_str()) {
            ("PreToolUse", "Bash") => {
                rewrite(patch::from_shell(command, &request.cwd).unwrap_or_else(|| gate.wrap(command)))
            }
            ("PreToolUse", "apply_patch") => match patch::anchored(command, &request.cwd) {
                anchored if anchored == command => json!({}),
                anchored => rewrite(anchored),
            },
            ("PreToolUse", _) => refusal()?.map_or(json!({}), |why| denial(&why)),
            (_, "apply_patch") => permission(refuse_patch(gate, request)?),
            (_, "Bash") => permission(Some(UNPREPARED.into())),
            _ => permission(refusal()?),
        })
    }

    fn stream(&self) -> &'static dyn StreamFormat {
        &CodexStream
    }
}

fn own_folder(agent: &Agent, home: &Path) -> PathBuf {
    needs::folder(agent, "CODEX_HOME", home.join(".codex"))
}

fn attempt(request: &ToolCall) -> Attempt<'_> {
    match request.tool.as_str() {
        "view_image" => Attempt::Read(request.paths()),
        tool if tool.starts_with("mcp__") || tool == "read_mcp_resource" => Attempt::Mcp,
        tool if HARMLESS.iter().any(|name| tool.ends_with(name)) => Attempt::Harmless,
        _ => Attempt::Unknown,
    }
}

fn refuse_patch(gate: &Gate, request: &ToolCall) -> Result<Option<String>> {
    let paths = patch::paths(request.command());
    // Only the hook before this one is told which folder a patch is applied in.
    if !paths.iter().all(|path| path.starts_with('/')) {
        return Ok(Some(UNPREPARED.into()));
    }
    let refusal = gate.refusal(request.as_use(Attempt::Write(paths.clone())))?;
    if refusal.is_none() {
        // Codex tries an allowed patch in its sandbox first, and gives up if it lacks a folder.
        for folder in paths.into_iter().filter_map(|path| Path::new(path).parent()) {
            fs_err::create_dir_all(folder).or_log("make a folder for a patch");
        }
    }
    Ok(refusal)
}
