//! The stream of Gemini CLI, and its chat files.

use std::path::PathBuf;

use super::{Emit, Object, StreamFormat, failure, tool_call};
use crate::agent::Agent;
use crate::agent::read::Event;
use crate::agent::read::event::Charge;
use crate::agent::read::price::Tokens;
use crate::agent::read::trouble::{self, LIMIT};
use crate::machine::outcome::Trouble;

const NOISE: [&str; 5] = ["Warning: 256-color", "Warning: True color", "Ripgrep is not", "YOLO mode", "    at "];
const NO_LOGIN: i32 = 41;
/// After an API's error it exits with the low byte of the HTTP status.
const STATUSES: [u64; 12] = [401, 402, 403, 408, 413, 429, 499, 500, 502, 503, 504, 529];

pub struct GeminiStream;

impl StreamFormat for GeminiStream {
    fn read(&self, line: &Object, emit: Emit) {
        match &*line.text("type") {
            "init" => emit(Event::Session(&line.text("session_id"))),
            // The other role is the echo of the prompt.
            "message" if line.text("role") == "assistant" => emit(Event::Saying(&line.text("content"))),
            "tool_use" => {
                let name = line.text("tool_name");
                tool_call(&name, line, "parameters", name == "run_shell_command", emit);
            }
            "tool_result" => emit(Event::Output(&line.excerpt("output"))),
            "error" => match &*line.text("message") {
                words if words.starts_with("Agent execution blocked") => emit(Event::SentBack),
                words if line.text("severity") == "error" => emit(Event::Failed(words)),
                words => emit(Event::Aside(words)),
            },
            "result" => read_result(line, emit),
            _ => {}
        }
    }

    fn read_error(&self, line: &str, emit: Emit) -> bool {
        if line.starts_with("Attempt ") && line.contains("Retrying") {
            let cause = trouble::of_status_after("with status ", line).or_else(|| trouble::of_cli(line));
            emit(Event::Retrying { cause: cause.unwrap_or(Trouble::Outage), words: line });
            return true;
        }
        if line.starts_with("MCP issues detected") {
            emit(Event::MissingServer(""));
        } else if line.starts_with("Error resuming session") {
            emit(Event::Cause(Trouble::Overflow));
        }
        NOISE.iter().any(|noise| line.starts_with(noise))
    }

    fn sessions(&self, agent: &Agent) -> Option<PathBuf> {
        Some(home(agent)?.join("tmp"))
    }

    fn read_session(&self, record: &Object, emit: Emit) {
        if record.has("tokens") {
            let tokens = tokens(&record.object("tokens"), ["input", "output", "total"]);
            let charge = Charge { model: &record.text("model"), tokens, cost: None };
            emit(Event::Called { id: &record.text("id"), charge });
        }
    }

    fn trouble(&self, code: i32) -> Option<Trouble> {
        let status = STATUSES.into_iter().find(|status| u64::try_from(code) == Ok(status % 256));
        if code == NO_LOGIN { Some(Trouble::Login) } else { trouble::of_status(status?) }
    }

    fn family(&self) -> &'static str {
        "gemini-"
    }

    /// A login with Google has a quota, and no bill.
    fn is_flat_rate(&self, agent: &Agent) -> Option<bool> {
        // The file may have comments, so it is no JSON.
        let settings = home(agent).and_then(|home| std::fs::read_to_string(home.join("settings.json")).ok());
        let mut lines = settings.iter().flat_map(|text| text.lines()).filter(|line| !line.trim().starts_with("//"));
        Some(match lines.find_map(|line| line.split_once("\"selectedType\"")) {
            Some((_, rest)) => rest.split('"').nth(1) == Some("oauth-personal"),
            None => agent.variable("GOOGLE_GENAI_USE_GCA").as_deref() == Some("true"),
        })
    }
}

fn home(agent: &Agent) -> Option<PathBuf> {
    Some(PathBuf::from(agent.variable("GEMINI_CLI_HOME").or_else(|| agent.variable("HOME"))?).join(".gemini"))
}

fn read_result(result: &Object, emit: Emit) {
    read_totals(&result.object("stats"), emit);
    let error = result.object("error");
    if result.text("status") == "success" {
        emit(Event::Finished);
    } else if result.has("error") {
        let cause = match &*error.text("type") {
            "TerminalQuotaError" | "RetryableQuotaError" => Some(LIMIT),
            "FatalAuthenticationError" | "ValidationRequiredError" | "AccountSuspendedError" => Some(Trouble::Login),
            _ => None,
        };
        failure(cause, &error.text("message"), emit);
    }
    emit(Event::Closed);
}

fn read_totals(stats: &Object, emit: Emit) {
    let charge = |model, counts: &Object| Charge {
        model,
        tokens: tokens(counts, ["input_tokens", "output_tokens", "total_tokens"]),
        cost: None,
    };
    let mut charges: Vec<_> = stats.object("models").members().map(|(model, counts)| charge(model, &counts)).collect();
    // Some tokens are booked to its router. The model that did most of the work stands in for it.
    let named = charges.iter().filter(|charge| !charge.model.starts_with("auto"));
    let busiest = named.max_by_key(|charge| charge.tokens.input).map_or("", |charge| charge.model);
    for routed in charges.iter_mut().filter(|charge| charge.model.starts_with("auto")) {
        routed.model = busiest;
    }
    if charges.is_empty() {
        charges.push(charge("", stats));
    }
    emit(Event::Totals { charges: &charges, of_conversation: false });
}

/// Its input includes what was cached. Thoughts are paid as output, but are only in the total.
fn tokens(counts: &Object, keys: [&str; 3]) -> Tokens {
    let [input, output, total] = keys.map(|key| counts.count(key));
    let cached = counts.count("cached");
    Tokens {
        input: input.saturating_sub(cached),
        cached,
        cache_write: 0,
        output: output.max(total.saturating_sub(input)),
    }
}
