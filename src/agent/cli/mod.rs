//! An adapter for each agent CLI: its command line and its hook.

mod claude;
mod codex;
mod gemini;
mod needs;
mod opencode;
mod patch;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::{Value, json};

pub use needs::needs;

use super::read::cli::StreamFormat;
use super::{Call, Kind};
use crate::gate::{Attempt, Gate, Hook, ToolUse};
use crate::sandbox::CliNeeds;

/// The arguments by which tools name a file or a folder.
const PATH_KEYS: [&str; 5] = ["file_path", "filePath", "notebook_path", "path", "dir_path"];

const UNPREPARED: &str = "Ralph: this call missed the hook that comes before it.";

pub trait Adapter: Sync {
    /// Makes the CLI take its prompt on standard input, and write its events as lines of JSON.
    fn headless(&self, call: &Call, command: &mut Command) -> Result<()>;

    /// What its input starts with.
    fn first_line(&self) -> &'static str {
        ""
    }

    /// The files that it needs beyond the work.
    fn needs(&self, call: &Call, home: &Path) -> CliNeeds;

    /// Makes it refuse whatever the gate has not let through.
    fn guard(&self, call: &Call, gate: &Gate, command: &mut Command) -> Result<()>;

    /// Adds what has to come after the user's `args`.
    fn overrule_args(&self, _call: &Call, _gate: &Gate, _command: &mut Command) -> Result<()> {
        Ok(())
    }

    /// Turns its own permission checks off, for `access: full`.
    fn unguard(&self, call: &Call, command: &mut Command) -> Result<()>;

    /// The argument that stands before the id of a conversation to take up.
    fn resume(&self) -> &'static str;

    /// Answers the hook that `guard` has installed.
    fn hook(&self, gate: &Gate, request: &ToolCall) -> Result<Value>;

    /// Runs a script that the CLI has handed to the gate in the place of a shell.
    fn shell(&self, _gate: &Gate, _script: &str) -> Result<i32> {
        bail!("this CLI has its commands wrapped by its hook")
    }

    /// How its output is read.
    fn stream(&self) -> &'static dyn StreamFormat;
}

pub fn adapter(kind: Kind) -> Option<&'static dyn Adapter> {
    match kind {
        Kind::Claude => Some(&claude::Claude),
        Kind::Codex => Some(&codex::Codex),
        Kind::Gemini => Some(&gemini::Gemini),
        Kind::OpenCode => Some(&opencode::OpenCode),
        Kind::Plain => None,
    }
}

/// Answers the hook whose tool call is on standard input.
pub fn answer(adapter: &dyn Adapter, gate: &Gate) -> Result<i32> {
    gate.approval_log().open()?;
    println!("{}", adapter.hook(gate, &serde_json::from_reader(std::io::stdin().lock())?)?);
    Ok(0)
}

fn paths_in(input: &Value) -> Vec<&str> {
    PATH_KEYS.iter().filter_map(|key| input[key].as_str()).collect()
}

/// What a hook is told. The CLIs have taken this shape from one another.
#[derive(Deserialize)]
pub struct ToolCall {
    #[serde(default, rename = "hook_event_name")]
    event: String,
    #[serde(rename = "tool_name")]
    tool: String,
    #[serde(rename = "tool_input")]
    input: Value,
    #[serde(default)]
    cwd: PathBuf,
    #[serde(flatten)]
    rest: Value,
}

impl ToolCall {
    fn command(&self) -> &str {
        self.input["command"].as_str().unwrap_or_default()
    }

    fn paths(&self) -> Vec<&str> {
        paths_in(&self.input)
    }

    fn text(&self, key: &str) -> &str {
        self.input[key].as_str().unwrap_or_default()
    }

    fn as_use<'a>(&'a self, attempt: Attempt<'a>) -> ToolUse<'a> {
        let hook = if self.event == "PreToolUse" { Hook::First } else { Hook::Last };
        ToolUse { tool: &self.tool, input: &self.input, folder: &self.cwd, attempt, hook, is_asked: false }
    }
}

/// Installs a file in a CLI's home folder, where other runs may be reading it.
fn put(file: &Path, text: &str) -> Result<()> {
    if !std::fs::read_to_string(file).is_ok_and(|present| present == text) {
        crate::disk::write_atomically(file, text)?;
    }
    Ok(())
}

/// The answer to the `PermissionRequest` hook of Claude Code and Codex.
fn permission(refusal: Option<String>) -> Value {
    let decision = match refusal {
        Some(message) => json!({"behavior": "deny", "message": message}),
        None => json!({"behavior": "allow"}),
    };
    json!({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}})
}

/// The answer to their `PreToolUse` hook.
fn before_use(mut output: Value) -> Value {
    output["hookEventName"] = "PreToolUse".into();
    json!({"hookSpecificOutput": output})
}

fn denial(why: &str) -> Value {
    before_use(json!({"permissionDecision": "deny", "permissionDecisionReason": why}))
}
