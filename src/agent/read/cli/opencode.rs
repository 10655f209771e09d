//! The stream of OpenCode, with the lines that Ralph's plug-in adds to it.

use super::{Emit, Object, StreamFormat, failure, tool_call};
use crate::agent::read::Event;
use crate::agent::read::event::Charge;
use crate::agent::read::price::Tokens;
use crate::agent::read::trouble;
use crate::machine::Time;
use crate::machine::outcome::Trouble;

/// A longer wait for a retry is better spent in Ralph, where it shows and a fallback can step in.
const LONGEST_WAIT_MS: i64 = 60_000;

pub struct OpenCodeStream;

impl OpenCodeStream {
    /// The plug-in that adds the lines `retry`, `subagent_step` and `mcp_failed`.
    pub const PLUGIN: &str = include_str!("opencode.js");
}

impl StreamFormat for OpenCodeStream {
    fn read(&self, line: &Object, emit: Emit) {
        let part = line.object("part");
        match &*line.text("type") {
            "step_start" => emit(Event::Session(&line.text("sessionID"))),
            // OpenCode's own words after a compaction. What came before them was the summary.
            "text" if part.is("synthetic") => emit(Event::Continued),
            "text" => emit(Event::Said(&part.text("text"))),
            "tool_use" => {
                let (name, state) = (part.text("tool"), part.object("state"));
                tool_call(&name, &state, "input", name == "bash", emit);
                emit(Event::Output(&state.excerpt(if state.has("output") { "output" } else { "error" })));
            }
            "step_finish" => {
                read_cost(&part, emit);
                // There is no closing event.
                if !matches!(&*part.text("reason"), "tool-calls" | "unknown") {
                    emit(Event::Finished);
                }
            }
            "subagent_step" => {
                // The call that started the subagent is in the stream only once that has ended.
                emit(Event::Tool { name: "task", input: "A subagent has taken a step." });
                read_cost(&part, emit);
            }
            "error" => read_error(&line.object("error"), emit),
            "retry" => read_retry(line, emit),
            "mcp_failed" => emit(Event::MissingServer(&line.text("name"))),
            _ => {}
        }
    }

    fn read_error(&self, line: &str, emit: Emit) -> bool {
        if line.ends_with("Session not found") {
            emit(Event::Cause(Trouble::Overflow));
        } else if line.starts_with("Failed query:") || line.contains("database is locked") {
            // Runs that start together after an update race to migrate its database.
            emit(Event::Cause(Trouble::Outage));
        }
        false
    }

    /// It runs the models of all makers.
    fn family(&self) -> &'static str {
        ""
    }
}

fn read_cost(step: &Object, emit: Emit) {
    let counts = step.object("tokens");
    let tokens = Tokens {
        input: counts.count("input"),
        cached: counts.object("cache").count("read"),
        cache_write: counts.object("cache").count("write"),
        output: counts.count("output").saturating_add(counts.count("reasoning")),
    };
    emit(Event::Called { id: "", charge: Charge { model: "", tokens, cost: step.get("cost") } });
}

fn read_error(error: &Object, emit: Emit) {
    let (name, data) = (error.text("name"), error.object("data"));
    let words = if data.has("message") { data.text("message") } else { name.clone() };
    let cause = match &*name {
        "ProviderAuthError" => Some(Trouble::Login),
        "ContextOverflowError" => {
            // It compacts the conversation and tries again, for ever if that does not help.
            emit(Event::Retrying { cause: Trouble::Overflow, words: &words });
            Some(Trouble::Overflow)
        }
        "APIError" if !data.has("statusCode") && data.is("isRetryable") => Some(Trouble::Outage),
        _ => trouble::of_status(data.count("statusCode")),
    };
    failure(cause, &words, emit);
}

fn read_retry(retry: &Object, emit: Emit) {
    let words = retry.text("message");
    let (now, next): (i64, i64) = retry.get("timestamp").zip(retry.get("next")).unwrap_or_default();
    let cause = if next.saturating_sub(now) > LONGEST_WAIT_MS {
        Trouble::UsageLimit { until: Time::from_timestamp_millis(next) }
    } else {
        trouble::of_cli(&words).unwrap_or(Trouble::Outage)
    };
    emit(Event::Retrying { cause, words: &words });
}
