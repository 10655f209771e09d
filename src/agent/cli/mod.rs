//! An adapter for each agent CLI: its command line and its hook.

mod claude;
mod codex;
mod gemini;
mod opencode;
mod patch;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::read::cli::StreamFormat;
use super::{Call, Kind};
use crate::gate::{Attempt, Gate};

/// The arguments by which tools name a file or a folder.
const PATH_KEYS: [&str; 5] = ["file_path", "filePath", "notebook_path", "path", "dir_path"];

const UNPREPARED: &str = "Ralph: this call missed the hook that comes before it.";

pub trait Adapter: Sync {
    /// Makes the CLI take its prompt on standard input, and write its events as lines of JSON.
    fn headless(&self, call: &Call, command: &mut Command);

    /// Makes it refuse whatever the gate has not let through.
    fn guard(&self, call: &Call, gate: &Gate, command: &mut Command) -> Result<()>;

    /// Turns its own permission checks off, for `access: full`.
    fn unguard(&self, command: &mut Command);

    /// The argument that stands before the id of a conversation to take up.
    fn resume(&self) -> &'static str;

    /// Answers the hook that `guard` has installed.
    fn hook(&self, gate: &Gate, request: &ToolCall) -> Result<Value>;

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
}

impl ToolCall {
    fn command(&self) -> &str {
        self.input["command"].as_str().unwrap_or_default()
    }

    fn paths(&self) -> Vec<&str> {
        PATH_KEYS.iter().filter_map(|key| self.input[key].as_str()).collect()
    }

    fn refusal(&self, gate: &Gate, attempt: Attempt) -> Result<Option<&'static str>> {
        gate.refusal(&self.tool, &self.input, &self.cwd, attempt)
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
fn permission(refusal: Option<&str>) -> Value {
    let decision = match refusal {
        Some(message) => json!({"behavior": "deny", "message": message}),
        None => json!({"behavior": "allow"}),
    };
    json!({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}})
}
