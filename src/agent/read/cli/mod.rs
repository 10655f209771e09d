//! Each CLI's stream, translated into common events.

mod claude;
mod codex;
mod gemini;
mod opencode;

use rustix::process::Signal;
use serde::Deserialize;
use serde_json::value::RawValue;

pub use claude::ClaudeStream;
pub use codex::CodexStream;
pub use gemini::GeminiStream;
pub use opencode::OpenCodeStream;

use super::{Event, excerpt};
use crate::agent::Agent;
use crate::machine::outcome::Trouble;

type Emit<'a> = &'a mut dyn FnMut(Event);

pub trait StreamFormat: Sync {
    /// Translates a line of the stream.
    fn read(&self, line: &str, emit: Emit) -> serde_json::Result<()>;

    /// How the lines of standard error start that say nothing about this run.
    fn noise(&self) -> &'static [&'static str] {
        &[]
    }

    /// The signal that asks it to end.
    fn end_signal(&self) -> Signal {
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
