//! The stream of Codex.

use std::borrow::Cow;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Emit, StreamFormat};
use crate::agent::read::{Event, excerpt};
use crate::machine::outcome::Usage;

pub struct CodexStream;

impl StreamFormat for CodexStream {
    fn read(&self, line: &str, emit: Emit) -> serde_json::Result<()> {
        let Line { r#type, thread_id, item, message, error, usage } = serde_json::from_str(line)?;
        match (r#type, item.r#type) {
            ("thread.started", _) => emit(Event::Session(&thread_id)),
            ("item.completed", "agent_message") => emit(Event::Said(&item.text)),
            ("item.started", "command_execution") => emit(Event::Command(&item.command)),
            ("item.completed", "command_execution") => {
                emit(Event::Output(&item.aggregated_output.map(excerpt).unwrap_or_default()));
            }
            ("item.completed", "file_change") => {
                let input = item.changes.iter().map(|change| &change.path).join(", ");
                emit(Event::Tool { name: "apply_patch", input: &input });
            }
            ("item.started", "mcp_tool_call") => {
                let input = item.arguments.map(excerpt).unwrap_or_default();
                emit(Event::Tool { name: &item.tool, input: &input });
            }
            ("item.completed", "web_search") => emit(Event::Tool { name: "search", input: &item.query }),
            ("item.completed", "error") => emit(Event::Aside(&item.message)),
            ("error", _) => emit(Event::Aside(&message)),
            ("turn.failed", _) => emit(Event::Failed(&error.message)),
            ("turn.completed", _) => {
                emit(Event::UsedInAll(Usage::tokens([usage.input_tokens], [usage.output_tokens])));
                emit(Event::Finished);
            }
            _ => {}
        }
        Ok(())
    }

    fn noise(&self) -> &'static [&'static str] {
        &["WARNING: This thread is configured to ask", "- To ", "Reading prompt from stdin"]
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line<'a> {
    r#type: &'a str,
    thread_id: String,
    item: Item<'a>,
    message: String,
    error: Failure,
    usage: Tokens,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Item<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    text: Cow<'a, str>,
    command: String,
    aggregated_output: Option<&'a RawValue>,
    changes: Vec<Change>,
    tool: String,
    arguments: Option<&'a RawValue>,
    query: String,
    message: String,
}

#[derive(Deserialize)]
struct Change {
    path: String,
}

#[derive(Default, Deserialize)]
struct Failure {
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    input_tokens: u64,
    output_tokens: u64,
}
