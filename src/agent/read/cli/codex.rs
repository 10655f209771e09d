//! The stream of Codex, and its rollout files.

use std::path::PathBuf;

use itertools::Itertools;

use super::{Emit, Object, StreamFormat, failure, tool_call};
use crate::agent::Agent;
use crate::agent::read::Event;
use crate::agent::read::event::Charge;
use crate::agent::read::price::Tokens;
use crate::agent::read::trouble::{self, LIMIT};
use crate::machine::outcome::Trouble;

/// `codex exec` drops an error's code, but each kind of its `CodexErr` has a fixed text.
const ERRORS: [(&str, Trouble); 17] = [
    ("hit your usage limit", LIMIT),
    ("hit your spend cap", LIMIT),
    ("workspace is out of credits", LIMIT),
    ("Quota exceeded.", LIMIT),
    ("To use Codex with your ChatGPT plan", Trouble::Login),
    ("access token could not be refreshed", Trouble::Login),
    ("Missing environment variable", Trouble::Login),
    ("ran out of room in the model's context window", Trouble::Overflow),
    ("no thread with id", Trouble::Overflow),
    ("no rollout found for thread id", Trouble::Overflow),
    ("Selected model is at capacity", Trouble::Outage),
    ("currently experiencing high demand", Trouble::Outage),
    ("Connection failed:", Trouble::Outage),
    ("Error while reading the server response", Trouble::Outage),
    ("request timed out", Trouble::Outage),
    ("stream disconnected before completion: Rate limit", LIMIT),
    ("stream disconnected before completion", Trouble::Outage),
];

const NOISE: [&str; 3] = ["WARNING: This thread is configured to ask", "- To ", "Reading prompt from stdin"];

pub struct CodexStream;

impl StreamFormat for CodexStream {
    fn read(&self, line: &Object, emit: Emit) {
        match &*line.text("type") {
            "thread.started" => emit(Event::Session(&line.text("thread_id"))),
            "item.started" => read_start(&line.object("item"), emit),
            "item.completed" => read_end(&line.object("item"), emit),
            "error" => match &*line.text("message") {
                words if words.starts_with("Reconnecting") => {
                    emit(Event::Retrying { cause: of_message(words).unwrap_or(Trouble::Outage), words });
                }
                words => emit(Event::Aside(words)),
            },
            "turn.failed" => {
                let words = line.object("error").text("message");
                failure(of_message(&words), &words, emit);
                emit(Event::Closed);
            }
            "turn.completed" => {
                let charge = Charge { tokens: tokens(&line.object("usage")), ..Charge::default() };
                emit(Event::Totals { charges: &[charge], of_conversation: true });
                emit(Event::Finished);
                emit(Event::Closed);
            }
            _ => {}
        }
    }

    fn read_error(&self, line: &str, emit: Emit) -> bool {
        // An error before the turn has begun is not in the stream.
        if let Some(cause) = line.strip_prefix("Error: ").and_then(of_message) {
            emit(Event::Cause(cause));
        }
        NOISE.iter().any(|noise| line.starts_with(noise))
    }

    fn sessions(&self, agent: &Agent) -> Option<PathBuf> {
        let home = agent.variable("CODEX_HOME").map(PathBuf::from);
        Some(home.or_else(|| Some(PathBuf::from(agent.variable("HOME")?).join(".codex")))?.join("sessions"))
    }

    fn read_session(&self, record: &Object, emit: Emit) {
        let payload = || record.object("payload");
        match &*record.text("type") {
            "session_meta" => emit(Event::Version(&payload().text("cli_version"))),
            // Without tokens, this only names the model.
            "turn_context" => {
                emit(Event::Called { id: "", charge: Charge { model: &payload().text("model"), ..Charge::default() } });
            }
            "token_usage_record" => {
                let call = payload();
                let charge = Charge { model: &call.text("model"), tokens: tokens(&call.object("usage")), cost: None };
                emit(Event::Called { id: &call.text("response_id"), charge });
            }
            // Only a ChatGPT plan has such limits. Past them, it is paid in credits.
            "event_msg" => {
                let limits = payload().object("rate_limits");
                if limits.has("primary") {
                    let is_spent = |window| limits.object(window).get("used_percent").is_some_and(|p: f64| p >= 100.0);
                    emit(Event::FlatRate(!is_spent("primary") && !is_spent("secondary")));
                }
            }
            _ => {}
        }
    }

    fn family(&self) -> &'static str {
        "gpt-"
    }
}

fn of_message(message: &str) -> Option<Trouble> {
    let by_status = ["unexpected status ", "last status: "].map(|cue| trouble::of_status_after(cue, message));
    let by_text = ERRORS.into_iter().find(|(text, _)| message.contains(text)).map(|(_, trouble)| trouble);
    by_status.into_iter().flatten().next().or(by_text)
}

fn read_start(item: &Object, emit: Emit) {
    match &*item.text("type") {
        "command_execution" => emit(Event::Command(&item.text("command"))),
        "mcp_tool_call" => tool_call(&item.text("tool"), item, "arguments", false, emit),
        "collab_tool_call" => emit(Event::Tool { name: &item.text("tool"), input: &item.excerpt("prompt") }),
        _ => {}
    }
}

fn read_end(item: &Object, emit: Emit) {
    match &*item.text("type") {
        "agent_message" => emit(Event::Said(&item.text("text"))),
        "command_execution" => emit(Event::Output(&item.excerpt("aggregated_output"))),
        "file_change" => {
            let input = item.list("changes").map(|change| change.text("path")).join(", ");
            emit(Event::Tool { name: "apply_patch", input: &input });
        }
        "web_search" => emit(Event::Tool { name: "search", input: &item.text("query") }),
        "error" => emit(Event::Aside(&item.text("message"))),
        _ => {}
    }
}

/// Its input includes what was cached, and its output the reasoning.
fn tokens(usage: &Object) -> Tokens {
    let cached = usage.count("cached_input_tokens");
    let cache_write = usage.count("cache_write_input_tokens");
    let input = usage.count("input_tokens").saturating_sub(cached).saturating_sub(cache_write);
    Tokens { input, cached, cache_write, output: usage.count("output_tokens") }
}
