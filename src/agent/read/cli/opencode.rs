//! The stream of OpenCode.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Emit, StreamFormat, tool_call};
use crate::agent::read::{Event, excerpt};
use crate::machine::outcome::{Trouble, Usage};

pub struct OpenCodeStream;

impl StreamFormat for OpenCodeStream {
    fn read(&self, line: &str, emit: Emit) -> serde_json::Result<()> {
        let Line { r#type, session_id, part, error } = serde_json::from_str(line)?;
        match r#type {
            "step_start" => emit(Event::Session(session_id)),
            "text" => emit(Event::Said(&part.text)),
            "tool_use" => {
                let State { input, output, error } = part.state;
                tool_call(&part.tool, input.unwrap_or(RawValue::NULL), part.tool == "bash", emit);
                emit(Event::Output(&output.or(error).map(excerpt).unwrap_or_default()));
            }
            "step_finish" => {
                let Tokens { input, output, reasoning, cache } = part.tokens;
                let tokens = Usage::tokens([input, cache.read, cache.write], [output, reasoning]);
                emit(Event::Used(Usage { cost_usd: part.cost, ..tokens }));
                // There is no closing event.
                if part.reason != "tool-calls" {
                    emit(Event::Finished);
                }
            }
            "error" => {
                match (error.name.as_str(), error.data.status_code) {
                    ("ProviderAuthError", _) | (_, Some(401)) => emit(Event::Cause(Trouble::Login)),
                    (_, Some(429)) => emit(Event::Cause(Trouble::UsageLimit { until: None })),
                    _ => {}
                }
                emit(Event::Failed(&error.data.message.unwrap_or(error.name)));
            }
            _ => {}
        }
        Ok(())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line<'a> {
    r#type: &'a str,
    #[serde(rename = "sessionID")]
    session_id: &'a str,
    part: Part<'a>,
    error: Failure,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Part<'a> {
    #[serde(borrow)]
    text: Cow<'a, str>,
    tool: String,
    state: State<'a>,
    reason: String,
    tokens: Tokens,
    cost: Option<f64>,
}

#[derive(Default, Deserialize)]
struct State<'a> {
    #[serde(borrow)]
    input: Option<&'a RawValue>,
    output: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    input: u64,
    output: u64,
    reasoning: u64,
    cache: Cache,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cache {
    read: u64,
    write: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Failure {
    name: String,
    data: Details,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Details {
    message: Option<String>,
    status_code: Option<u16>,
}
