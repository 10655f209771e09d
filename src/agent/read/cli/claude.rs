//! The stream of Claude Code.

use std::borrow::Cow;
use std::collections::BTreeMap;

use rustix::process::Signal;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Emit, StreamFormat, tool_call};
use crate::agent::Agent;
use crate::agent::read::{Event, excerpt};
use crate::machine::Time;
use crate::machine::outcome::{Trouble, Usage};

/// The first retries may be a login that is being refreshed.
const LOGIN_ATTEMPTS: u32 = 3;

pub struct ClaudeStream;

impl StreamFormat for ClaudeStream {
    fn read(&self, line: &str, emit: Emit) -> serde_json::Result<()> {
        let line: Line = serde_json::from_str(line)?;
        match (&*line.r#type, &*line.subtype) {
            ("system", "init") => {
                emit(Event::Session(&line.session_id));
                emit(Event::FlatRate(line.api_key_source == "none"));
            }
            ("system", "api_retry") => {
                let error = line.error.unwrap_or_default();
                emit(Event::Aside(&format!("The model's API failed ({error}); trying again.")));
                if error == "authentication_failed" && line.attempt >= LOGIN_ATTEMPTS {
                    emit(Event::Cause(Trouble::Login));
                    emit(Event::Failed("Claude Code's key or login was refused."));
                    emit(Event::Hopeless);
                }
            }
            ("rate_limit_event", _) => line.rate_limit_info.read(emit),
            // The CLI's own words in the model's voice. The result repeats them.
            ("assistant", _) if line.error.is_some() => match line.error.as_deref() {
                Some("authentication_failed" | "billing_error") => emit(Event::Cause(Trouble::Login)),
                Some("rate_limit") => emit(Event::Cause(Trouble::UsageLimit { until: None })),
                _ => {}
            },
            ("assistant" | "user", _) => {
                line.message.content.iter().for_each(|block| block.read(&line.r#type, emit));
            }
            ("result", _) => line.read_result(emit),
            _ => {}
        }
        Ok(())
    }

    fn end_signal(&self) -> Signal {
        // After SIGTERM it writes no result, and what the run has cost would go uncounted.
        Signal::INT
    }

    fn is_metered(&self, agent: &Agent) -> bool {
        // With a gateway's token it reports no API key, just as with a subscription.
        agent.variable("ANTHROPIC_AUTH_TOKEN").is_some()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    subtype: Cow<'a, str>,
    #[serde(borrow)]
    session_id: Cow<'a, str>,
    #[serde(rename = "apiKeySource")]
    api_key_source: String,
    #[serde(borrow)]
    message: Message<'a>,
    error: Option<String>,
    attempt: u32,
    rate_limit_info: Limit,
    is_error: bool,
    result: Option<String>,
    errors: Vec<String>,
    total_cost_usd: Option<f64>,
    #[serde(rename = "modelUsage")]
    models: BTreeMap<String, Model>,
}

#[derive(Default, Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    content: Vec<Block<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    text: Cow<'a, str>,
    name: String,
    input: Option<&'a RawValue>,
    content: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Limit {
    status: String,
    resets_at: Option<i64>,
    is_using_overage: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Model {
    input_tokens: u64,
    cache_read_input_tokens: u64,
    cache_creation_input_tokens: u64,
    output_tokens: u64,
    provider: Option<String>,
}

impl Line<'_> {
    fn read_result(&self, emit: Emit) {
        let mut usage = Usage { cost_usd: self.total_cost_usd, ..Usage::default() };
        for model in self.models.values() {
            let read = [model.input_tokens, model.cache_read_input_tokens, model.cache_creation_input_tokens];
            usage = usage.plus(Usage::tokens(read, [model.output_tokens]));
            if model.provider.as_ref().is_some_and(|provider| provider != "firstParty") {
                emit(Event::FlatRate(false));
            }
        }
        emit(Event::UsedInAll(usage));
        if self.subtype == "error_max_budget_usd" {
            emit(Event::Cause(Trouble::Budget));
        }
        let text = self.result.clone().unwrap_or_else(|| self.errors.join("\n"));
        emit(if self.is_error { Event::Failed(&text) } else { Event::Answered(&text) });
    }
}

impl Block<'_> {
    fn read(&self, speaker: &str, emit: Emit) {
        match (self.r#type, self.input, self.content) {
            ("text", ..) if speaker == "assistant" => emit(Event::Said(&self.text)),
            ("tool_use", Some(input), _) => tool_call(&self.name, input, self.name == "Bash", emit),
            ("tool_result", _, Some(content)) => emit(Event::Output(&excerpt(content))),
            _ => {}
        }
    }
}

impl Limit {
    fn read(&self, emit: Emit) {
        if self.is_using_overage {
            emit(Event::FlatRate(false));
        } else if self.status == "rejected" {
            let until = self.resets_at.and_then(|seconds| Time::from_timestamp(seconds, 0));
            emit(Event::Cause(Trouble::UsageLimit { until }));
        }
    }
}
