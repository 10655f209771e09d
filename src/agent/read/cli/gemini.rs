//! The stream of Gemini CLI.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Emit, StreamFormat, tool_call};
use crate::agent::read::{Event, excerpt};
use crate::machine::outcome::{Trouble, Usage};

pub struct GeminiStream;

impl StreamFormat for GeminiStream {
    fn read(&self, line: &str, emit: Emit) -> serde_json::Result<()> {
        let line: Line = serde_json::from_str(line)?;
        match (line.r#type, line.parameters, line.output) {
            ("init", ..) => emit(Event::Session(&line.session_id)),
            // The other role is the echo of the prompt.
            ("message", ..) if line.role == "assistant" => emit(Event::Saying(&line.content)),
            ("tool_use", Some(input), _) => {
                tool_call(&line.tool_name, input, line.tool_name == "run_shell_command", emit);
            }
            ("tool_result", _, Some(output)) => emit(Event::Output(&excerpt(output))),
            ("error", ..) => emit(Event::Aside(&line.message)),
            ("result", ..) => {
                emit(Event::Used(Usage::tokens([line.stats.input_tokens], [line.stats.output_tokens])));
                let succeeded = line.status == "success";
                emit(if succeeded { Event::Finished } else { Event::Failed(&line.error.message) });
            }
            _ => {}
        }
        Ok(())
    }

    fn noise(&self) -> &'static [&'static str] {
        &["Warning: 256-color", "Warning: True color", "Ripgrep is not", "YOLO mode", "    at "]
    }

    fn trouble(&self, code: i32) -> Option<Trouble> {
        // It exits with its own code for no login, and else with the low byte of the HTTP status.
        match code {
            41 | 145 => Some(Trouble::Login),
            173 => Some(Trouble::UsageLimit { until: None }),
            _ => None,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line<'a> {
    r#type: &'a str,
    session_id: String,
    role: &'a str,
    #[serde(borrow)]
    content: Cow<'a, str>,
    tool_name: String,
    parameters: Option<&'a RawValue>,
    output: Option<&'a RawValue>,
    message: String,
    status: &'a str,
    error: Failure,
    stats: Stats,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Failure {
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stats {
    input_tokens: u64,
    output_tokens: u64,
}
