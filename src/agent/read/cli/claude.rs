//! The stream of Claude Code. Its codes are listed in the types of its Agent SDK.

use itertools::Itertools;
use rustix::process::Signal;

use super::{Emit, Object, StreamFormat, failure, tool_call};
use crate::agent::Agent;
use crate::agent::read::Event;
use crate::agent::read::event::Charge;
use crate::agent::read::price::Tokens;
use crate::agent::read::trouble::{self, LIMIT};
use crate::machine::Time;
use crate::machine::outcome::Trouble;

pub struct ClaudeStream;

impl StreamFormat for ClaudeStream {
    fn read(&self, line: &Object, emit: Emit) {
        match (&*line.text("type"), &*line.text("subtype")) {
            ("system", "init") => read_init(line, emit),
            ("system", "api_retry") => {
                let error = line.text("error");
                let cause = of_error(&error).unwrap_or(Trouble::Outage);
                emit(Event::Retrying { cause, words: &format!("The model's API failed ({error}).") });
            }
            ("system", "model_fallback") => emit(Event::Aside(&line.text("content"))),
            ("rate_limit_event", _) => read_limit(&line.object("rate_limit_info"), emit),
            // The CLI's own words in the model's voice. The result repeats them.
            ("assistant", _) if line.has("error") => {
                if let Some(cause) = of_error(&line.text("error")).filter(|_| !is_subagents(line)) {
                    emit(Event::Cause(cause));
                }
            }
            (speaker @ ("assistant" | "user"), _) => read_message(speaker, line, emit),
            ("result", _) => read_result(line, emit),
            _ => {}
        }
    }

    fn end_signal(&self) -> Signal {
        // After SIGTERM it writes no result, and what the run has cost would have to be estimated.
        Signal::INT
    }

    fn family(&self) -> &'static str {
        "claude-"
    }

    fn keeps_budget(&self) -> bool {
        true
    }

    fn is_flat_rate(&self, agent: &Agent) -> Option<bool> {
        // With a gateway's token it reports no API key, just as with a subscription.
        agent.variable("ANTHROPIC_AUTH_TOKEN").map(|_| false)
    }
}

/// `SDKAssistantMessageError`. The rest, such as `model_not_found`, may be the note's own fault.
fn of_error(error: &str) -> Option<Trouble> {
    match error {
        "authentication_failed" | "oauth_org_not_allowed" | "cloud_credential_error" => Some(Trouble::Login),
        "account_on_hold" | "verification_required" => Some(Trouble::Login),
        "rate_limit" | "billing_error" => Some(LIMIT),
        "overloaded" | "server_error" => Some(Trouble::Outage),
        _ => None,
    }
}

/// `TerminalReason`, and the older `subtype`.
fn of_result(result: &Object, words: &str) -> Option<Trouble> {
    match (&*result.text("terminal_reason"), &*result.text("subtype")) {
        ("budget_exhausted", _) | (_, "error_max_budget_usd") => Some(Trouble::Budget),
        ("prompt_too_long" | "blocking_limit" | "rapid_refill_breaker" | "image_error", _) => Some(Trouble::Overflow),
        ("five_hour_line_reached", _) => Some(LIMIT),
        _ if words.starts_with("No conversation found") => Some(Trouble::Overflow),
        _ => trouble::of_status(result.count("api_error_status")),
    }
}

fn is_subagents(line: &Object) -> bool {
    line.has("parent_tool_use_id")
}

fn read_init(line: &Object, emit: Emit) {
    emit(Event::Session(&line.text("session_id")));
    emit(Event::FlatRate(line.text("apiKeySource") == "none"));
    for server in line.list("mcp_servers") {
        if matches!(&*server.text("status"), "failed" | "needs-auth") {
            emit(Event::MissingServer(&server.text("name")));
        }
    }
}

fn read_limit(limit: &Object, emit: Emit) {
    if limit.is("isUsingOverage") {
        emit(Event::FlatRate(false));
    } else if limit.text("status") == "rejected" {
        let until = limit.get("resetsAt").and_then(|seconds| Time::from_timestamp(seconds, 0));
        emit(Event::Cause(Trouble::UsageLimit { until }));
    }
}

fn read_message(speaker: &str, line: &Object, emit: Emit) {
    let message = line.object("message");
    for block in message.list("content") {
        match (speaker, &*block.text("type")) {
            ("assistant", "text") if is_subagents(line) => emit(Event::Output(&block.excerpt("text"))),
            ("assistant", "text") => emit(Event::Said(&block.text("text"))),
            ("user", "text") if !is_subagents(line) && block.excerpt("text").starts_with("Stop hook feedback") => {
                emit(Event::SentBack);
            }
            (_, "tool_use") => {
                let name = block.text("name");
                tool_call(&name, &block, "input", name == "Bash", emit);
            }
            (_, "tool_result") => emit(Event::Output(&match block.list("content").next() {
                Some(part) => part.excerpt("text"),
                None => block.excerpt("content"),
            })),
            _ => {}
        }
    }
    if message.has("usage") {
        let usage = message.object("usage");
        let tokens = Tokens {
            input: usage.count("input_tokens"),
            cached: usage.count("cache_read_input_tokens"),
            cache_write: usage.count("cache_creation_input_tokens"),
            output: usage.count("output_tokens"),
        };
        let charge = Charge { model: &message.text("model"), tokens, cost: None };
        emit(Event::Called { id: &message.text("id"), charge });
    }
}

fn read_result(result: &Object, emit: Emit) {
    read_totals(result, emit);
    let answer: Option<String> = result.get("result");
    if result.is("is_error") {
        let errors: Vec<String> = result.get("errors").unwrap_or_default();
        let mut errors = errors.iter().filter(|error| !error.starts_with("[ede_diagnostic]"));
        let words = answer.unwrap_or_else(|| errors.join("\n"));
        failure(of_result(result, &words), if words.is_empty() { "It was interrupted." } else { &words }, emit);
    } else {
        emit(Event::Answered(answer.as_deref().unwrap_or_default()));
        if answer.is_none() && result.has("result") {
            emit(Event::Cause(Trouble::Unreadable));
        }
    }
    emit(Event::Closed);
}

fn read_totals(result: &Object, emit: Emit) {
    let mut charges = Vec::new();
    let mut unassigned: f64 = result.get("total_cost_usd").unwrap_or_default();
    for (model, usage) in result.object("modelUsage").members() {
        let tokens = Tokens {
            input: usage.count("inputTokens"),
            cached: usage.count("cacheReadInputTokens"),
            cache_write: usage.count("cacheCreationInputTokens"),
            output: usage.count("outputTokens"),
        };
        let cost = usage.get("costUSD").unwrap_or(unassigned.max(0.0));
        unassigned -= cost;
        // For a model that it does not know, its figure is a guess.
        let is_known = usage.text("costBasis") != "unknown" && (usage.has("costUSD") || result.has("total_cost_usd"));
        charges.push(Charge { model, tokens, cost: is_known.then_some(cost) });
        if usage.has("provider") && usage.text("provider") != "firstParty" {
            emit(Event::FlatRate(false));
        }
    }
    if unassigned > 1e-9 {
        charges.push(Charge { cost: Some(unassigned), ..Charge::default() });
    }
    emit(Event::Totals { charges: &charges, of_conversation: true });
}
