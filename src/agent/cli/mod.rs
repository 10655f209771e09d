//! An adapter for each agent CLI: its command line, its hook, and its stream as common events.

mod claude;
mod codex;
mod gemini;
mod opencode;
mod patch;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use rustix::process::Signal;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::gate::{Attempt, Gate};
use super::read::{Event, excerpt};
use super::{Agent, Call, Kind};
use crate::machine::outcome::Trouble;

/// The arguments by which tools name a file or a folder.
const PATH_KEYS: [&str; 5] = ["file_path", "filePath", "notebook_path", "path", "dir_path"];

const UNPREPARED: &str = "Ralph: this call missed the hook that comes before it.";

type Emit<'a> = &'a mut dyn FnMut(Event);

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
    fn hook(&self, gate: &Gate, request: &Request) -> Result<Value>;

    /// Translates a line of the stream.
    fn read(&self, line: &str, emit: Emit) -> serde_json::Result<()>;

    /// How the lines of standard error start that say nothing about this run.
    fn noise(&self) -> &'static [&'static str] {
        &[]
    }

    /// The signal that asks it to end.
    fn farewell(&self) -> Signal {
        Signal::TERM
    }

    /// What an exit code means.
    fn trouble(&self, _code: i32) -> Option<Trouble> {
        None
    }

    /// Whether it shows from the environment that no subscription pays.
    fn is_metered(&self, _agent: &Agent) -> bool {
        false
    }

    fn login_problem(&self, _agent: &Agent) -> Option<String> {
        None
    }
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
pub struct Request {
    #[serde(default, rename = "hook_event_name")]
    event: String,
    #[serde(rename = "tool_name")]
    tool: String,
    #[serde(rename = "tool_input")]
    input: Value,
    #[serde(default)]
    cwd: PathBuf,
}

impl Request {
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
    if std::fs::read_to_string(file).is_ok_and(|present| present == text) {
        return Ok(());
    }
    let folder = file.parent().unwrap_or(file);
    fs_err::create_dir_all(folder)?;
    let draft = tempfile::NamedTempFile::new_in(folder)?;
    fs_err::write(&draft, text)?;
    draft.persist(file)?;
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

/// Emits a tool call, by its command or its path if it has one.
fn tool_call(name: &str, input: &RawValue, is_shell: bool, emit: Emit) {
    #[derive(Deserialize)]
    struct Gist {
        #[serde(alias = "file_path", alias = "filePath", alias = "url")]
        command: String,
    }
    let gist = serde_json::from_str::<Gist>(input.get());
    let input = gist.map_or_else(|_| excerpt(input), |gist| gist.command.into());
    emit(if is_shell { Event::Command(&input) } else { Event::Tool { name, input: &input } });
}
