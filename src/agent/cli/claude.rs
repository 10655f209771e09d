//! Claude Code.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Adapter, ToolCall, before_use, denial, needs, permission};
use crate::agent::read::cli::{ClaudeStream, StreamFormat};
use crate::agent::{Agent, Call};
use crate::gate::{self, Attempt, Gate, ToolUse};
use crate::sandbox::policy::real;
use crate::sandbox::{self, CliNeeds};

const WRITERS: [&str; 3] = ["Edit", "Write", "NotebookEdit"];
#[rustfmt::skip]
const HARMLESS: [&str; 12] = [
    "Agent", "Task", "Skill", "ToolSearch", "TodoWrite", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TaskStop",
    "ReportFindings", "ListMcpResourcesTool",
];
const OTHERS: [&str; 5] = ["Bash", "Read", "WebFetch", "WebSearch", "ReadMcpResourceTool"];
/// Settings that name a command which fetches a key.
const HELPERS: [&str; 4] = ["apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "otelHeadersHelper"];
/// It hands each script to this program: the model's commands, hooks and MCP servers.
const SHELL_PREFIX: &str = "CLAUDE_CODE_SHELL_PREFIX";
/// Set for hooks and MCP servers, and not for the model's commands.
const PROJECT_VARIABLE: &str = "CLAUDE_PROJECT_DIR";
/// The folder of the skill or plug-in that a hook comes from.
const SKILL_VARIABLE: &str = "CLAUDE_PLUGIN_ROOT";

pub struct Claude;

impl Adapter for Claude {
    fn headless(&self, call: &Call, command: &mut Command) -> Result<()> {
        command.args(["-p", "--output-format", "stream-json", "--verbose"]);
        // A background task would keep it alive after its answer.
        command.env("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1");
        // Ralph may have been started from a conversation, but this run is no part of that.
        command.env_remove("CLAUDECODE");
        // `@path` in a stranger's message, or in a hand-over, is only text.
        command.env("CLAUDE_CODE_DISABLE_FILE_MENTIONS", "1");
        if let Some(model) = &call.model {
            command.arg(format!("--model={model}"));
        }
        if let Some(budget) = call.budget_usd {
            command.arg(format!("--max-budget-usd={:.4}", budget.max(0.0001)));
        }
        Ok(())
    }

    fn needs(&self, call: &Call, home: &Path) -> CliNeeds {
        let own = own_folder(&call.agent, home);
        let mut readable = needs::cloud_keys(&call.agent, home, &user_settings(&own)["env"].to_string());
        readable.extend(sandbox::imports(&own.join("CLAUDE.md"), home));
        readable.extend(needs::in_project(call, &[".mcp.json", ".claude/settings.local.json"]));
        CliNeeds {
            copied: vec![home.join(".claude.json")],
            skills: ["skills", "plugins/cache", "plugins/marketplaces"].map(|name| own.join(name)).into(),
            homes: vec![own],
            readable,
            ..CliNeeds::default()
        }
    }

    fn guard(&self, call: &Call, gate: &Gate, command: &mut Command) -> Result<()> {
        let hook = json!([{"type": "command", "command": gate.command_line("hook")}]);
        let prefix = gate.write_shim("claude-shell", "shell")?;
        let mut settings = json!({
            // No hook is needed for commands, since the prefix is the only shell that they get.
            "permissions": {"allow": ["Bash"]},
            "env": {SHELL_PREFIX: prefix},
            // Ralph's sandbox takes its place, and cannot start inside it.
            "sandbox": {"enabled": false},
            "disableAllHooks": false,
            "hooks": {
                "PreToolUse": [{"matcher": "^(?!Bash$)", "hooks": hook}],
                "PermissionRequest": [{"hooks": hook}],
                // A command could otherwise plant a hook, and have it loaded at once.
                "ConfigChange": [{"hooks": [{"type": "command", "command": "exit 2"}]}],
            },
        });
        let users = user_settings(&own_folder(&call.agent, &needs::home(&call.agent)?));
        for (key, helper) in HELPERS.iter().filter_map(|key| Some((key, users[key].as_str()?))) {
            settings[key] = gate.command_line(&format!("host sh -c {}", shlex::try_quote(helper)?)).into();
        }
        let allowed =
            call.policy.allow.iter().map(String::as_str).filter(|entry| entry.starts_with(char::is_uppercase));
        let tools: Vec<_> = OTHERS.into_iter().chain(WRITERS).chain(HARMLESS).chain(allowed).collect();
        command.args(["--permission-mode", "default", "--append-system-prompt", &gate::notice()]);
        command.arg(format!("--tools={}", tools.join(","))).args(["--settings", &settings.to_string()]);
        command.env(SHELL_PREFIX, prefix).env_remove(PROJECT_VARIABLE);
        // The model is told the name of this shell.
        command.env("SHELL", &gate::shell()[0]);
        if cfg!(target_os = "macos") {
            // Its usual folder in `/tmp` is the user's own there, and hidden.
            command.env("CLAUDE_CODE_TMPDIR", gate.folder.join("tmp"));
        }
        // Its memory lies outside the workdir, so each note to itself would need approval.
        command.env("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1");
        Ok(())
    }

    fn unguard(&self, _call: &Call, command: &mut Command) -> Result<()> {
        command.arg("--dangerously-skip-permissions");
        Ok(())
    }

    fn resume(&self) -> &'static str {
        "--resume"
    }

    fn hook(&self, gate: &Gate, request: &ToolCall) -> Result<Value> {
        let (is_first, is_format_1) = (request.event == "PreToolUse", gate.needs.is_none());
        if request.tool == "Bash" {
            return Ok(if is_format_1 {
                wrap_for_format_1(gate, request)
            } else if may_be_asked(gate, request.command()) {
                permission(gate.refusal_of_asked(request.command(), &request.cwd)?)
            } else {
                permission(None)
            });
        }
        // It has something to suggest where it asks of its own accord, and nothing where a rule says to ask.
        let is_asked = !is_first && !is_format_1 && request.rest.get("permission_suggestions").is_none();
        let refusal = gate.refusal(ToolUse { is_asked, ..request.as_use(attempt(request)) })?;
        Ok(match refusal {
            refusal if !is_first => permission(refusal),
            Some(why) => denial(&why),
            None => before_use(json!({"permissionDecision": "allow"})),
        })
    }

    fn shell(&self, gate: &Gate, script: &str) -> Result<i32> {
        if script == gate.command_line("hook") {
            return super::answer(self, gate);
        }
        let command = models_command(script);
        // A script can put a skill into any subfolder, and that skill's hooks are then not the user's.
        let is_planted = std::env::var_os(SKILL_VARIABLE).map_or(Ok(false), |root| gate.is_writable(root.as_ref()))?;
        if command.is_none() && !is_planted && std::env::var_os(PROJECT_VARIABLE).is_some() {
            return gate.run_on_host(&["/bin/sh", "-c", script]);
        }
        // Its input never ends, and nothing comes on it.
        rustix::stdio::dup2_stdin(fs_err::File::open("/dev/null")?.file())?;
        // It carries a ripgrep, and tells the model so.
        let prelude = "type rg >/dev/null 2>&1 || rg() { (exec -a rg PROGRAM \"$@\"); }; ";
        let program = std::env::var("CLAUDE_CODE_EXECPATH").unwrap_or_default();
        let prelude =
            if program.is_empty() { String::new() } else { prelude.replace("PROGRAM", &shlex::try_quote(&program)?) };
        gate.run(command.as_deref().unwrap_or(script), &prelude)
    }

    fn stream(&self) -> &'static dyn StreamFormat {
        &ClaudeStream
    }
}

fn attempt(request: &ToolCall) -> Attempt<'_> {
    // Long output is put aside in the conversation's own folder.
    let conversation = request.rest["transcript_path"].as_str().and_then(|path| path.strip_suffix(".jsonl"));
    let is_own =
        |path: &&str| conversation.is_some_and(|folder| real(path.as_ref()).starts_with(real(folder.as_ref())));
    match request.tool.as_str() {
        "Read" => Attempt::Read(request.paths().into_iter().filter(|path| !is_own(path)).collect()),
        "Glob" | "Grep" => Attempt::Search(request.paths()),
        "WebSearch" => Attempt::WebSearch,
        "WebFetch" => Attempt::Fetch(request.text("url")),
        tool if WRITERS.contains(&tool) => Attempt::Write(request.paths()),
        tool if HARMLESS.contains(&tool) => Attempt::Harmless,
        tool if tool.starts_with("mcp__") || tool == "ReadMcpResourceTool" => Attempt::Mcp,
        _ => Attempt::Unknown,
    }
}

/// It asks of its own accord too, as about `rm -rf *`, and does not say which it is.
fn may_be_asked(gate: &Gate, command: &str) -> bool {
    let project = PathBuf::from(std::env::var_os(PROJECT_VARIABLE).unwrap_or_default());
    let own = gate.needs.iter().flat_map(|needs| needs.homes.clone());
    let folders = own.chain(project.ancestors().map(|folder| folder.join(".claude")));
    let files = folders.flat_map(|folder| ["settings.json", "settings.local.json"].map(|name| folder.join(name)));
    let has_rule = |file: PathBuf| {
        let settings: Value = serde_json::from_str(&needs::settings_text(&file)).unwrap_or_default();
        let rules = settings["permissions"]["ask"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let mut patterns = rules.filter_map(|rule| rule.strip_prefix("Bash"));
        patterns.any(|pattern| pattern.split(['(', ')', ':', '*', ' ']).all(|word| command.contains(word)))
    };
    // Rules can come from places that are not read here, such as an organisation's.
    let is_removal = command.split(|c: char| !c.is_alphanumeric()).any(|word| word == "rm" || word == "rmdir");
    !is_removal || files.into_iter().any(has_rule)
}

/// The model's command in the script that Claude Code makes of it: `… eval COMMAND [< /dev/null] && pwd -P >| FILE`.
fn models_command(script: &str) -> Option<String> {
    let words = shlex::split(script)?;
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let [before @ .., "&&", "pwd", "-P", ">|", _] = &words[..] else { return None };
    match before {
        [.., "eval", command, "<", "/dev/null"] | [.., "eval", command] => Some((*command).to_owned()),
        _ => None,
    }
}

/// A supervisor of format 1 sets no prefix, and has each command put to both hooks.
fn wrap_for_format_1(gate: &Gate, request: &ToolCall) -> Value {
    let command = request.command();
    if request.event == "PreToolUse" {
        let mut input = request.input.clone();
        input["command"] = gate.wrap_visibly(command).into();
        return before_use(json!({"updatedInput": input}));
    }
    let is_wrapped = gate::unwrap(command).is_some_and(|inner| gate.wrap_visibly(&inner) == command);
    permission((!is_wrapped).then(|| super::UNPREPARED.into()))
}

fn own_folder(agent: &Agent, home: &Path) -> PathBuf {
    needs::folder(agent, "CLAUDE_CONFIG_DIR", home.join(".claude"))
}

fn user_settings(own_folder: &Path) -> Value {
    serde_json::from_str(&needs::settings_text(&own_folder.join("settings.json"))).unwrap_or_default()
}
