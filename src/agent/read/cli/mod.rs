//! Each CLI's stream, translated into common events.

mod claude;
mod codex;
mod gemini;
mod opencode;

use std::path::PathBuf;

use rustix::process::Signal;

pub use claude::ClaudeStream;
pub use codex::CodexStream;
pub use gemini::GeminiStream;
pub use opencode::OpenCodeStream;

use super::Event;
use super::json::Object;
use crate::agent::Agent;
use crate::machine::outcome::Trouble;

/// The arguments that say best what a tool call is about, the best first.
const GISTS: [&str; 9] =
    ["command", "file_path", "filePath", "url", "query", "pattern", "description", "skill", "prompt"];

type Emit<'a> = &'a mut dyn FnMut(Event);

pub trait StreamFormat: Sync {
    /// Translates a line of the stream. One that it does not know is a later version's, and skipped.
    fn read(&self, line: &Object, emit: Emit);

    /// Translates a line of standard error. Says whether that has dealt with it.
    fn read_error(&self, _line: &str, _emit: Emit) -> bool {
        false
    }

    /// Where it keeps its conversations, if they say more than its stream.
    fn sessions(&self, _agent: &Agent) -> Option<PathBuf> {
        None
    }

    /// Translates a line of such a file.
    fn read_session(&self, _record: &Object, _emit: Emit) {}

    /// The signal that asks it to end.
    fn end_signal(&self) -> Signal {
        Signal::TERM
    }

    /// What an exit code means.
    fn trouble(&self, _code: i32) -> Option<Trouble> {
        None
    }

    /// How the names of its maker's models start.
    fn family(&self) -> &'static str;

    /// Whether it stops by itself at the budget on its command line.
    fn keeps_budget(&self) -> bool {
        false
    }

    /// Whether a subscription pays, if that shows before the run.
    fn is_flat_rate(&self, _agent: &Agent) -> Option<bool> {
        None
    }
}

/// Emits the tool call whose arguments are `call`'s field `key`.
fn tool_call(name: &str, call: &Object, key: &str, is_shell: bool, emit: Emit) {
    let arguments = call.object(key);
    let gist = GISTS.into_iter().map(|gist| arguments.text(gist)).find(|text| !text.is_empty());
    let input = gist.unwrap_or_else(|| call.excerpt(key));
    emit(if is_shell { Event::Command(&input) } else { Event::Tool { name, input: &input } });
}

/// Emits a failure, and its cause if that is known.
fn failure(cause: Option<Trouble>, words: &str, emit: Emit) {
    if let Some(cause) = cause {
        emit(Event::Cause(cause));
    }
    emit(Event::Failed(words));
}
