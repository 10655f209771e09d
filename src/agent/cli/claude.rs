//! Claude Code.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::process::{Command, Stdio};

use anyhow::Result;
use rustix::process::Signal;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Adapter, Emit, Request, UNPREPARED, permission, tool_call};
use crate::agent::gate::{self, Attempt, Gate};
use crate::agent::read::{Event, excerpt};
use crate::agent::{Agent, Call};
use crate::machine::Time;
use crate::machine::outcome::{Trouble, Usage};

const READERS: [&str; 3] = ["Read", "Glob", "Grep"];
const WRITERS: [&str; 3] = ["Edit", "Write", "NotebookEdit"];
/// Tools that run commands past the gate, leave the workdir, or wait for a later time.
const UNFIT: [&str; 6] = ["Monitor", "PowerShell", "EnterWorktree", "CronCreate", "ScheduleWakeup", "AskUserQuestion"];
/// The first retries may be a login that is being refreshed.
const LOGIN_ATTEMPTS: u32 = 3;

pub struct Claude;

impl Adapter for Claude {
    fn headless(&self, call: &Call, command: &mut Command) {
        command.args(["-p", "--output-format", "stream-json", "--verbose"]);
        // A background task would keep it alive after its answer.
        command.env("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1");
        // Ralph may have been started from a conversation, but this run is no part of that.
        command.env_remove("CLAUDECODE");
        if let Some(model) = &call.model {
            command.arg(format!("--model={model}"));
        }
        if let Some(budget) = call.budget_usd {
            command.arg(format!("--max-budget-usd={:.4}", budget.max(0.0001)));
        }
    }

    fn guard(&self, _call: &Call, gate: &Gate, command: &mut Command) -> Result<()> {
        let hook = json!([{"type": "command", "command": gate.hook_command()}]);
        let settings = json!({
            // These beat every allow rule, and with nobody to ask they deny.
            "permissions": {"ask": ([&["Bash"], &READERS[..], &WRITERS].concat()), "deny": UNFIT},
            // Ralph's sandbox takes its place, and cannot start inside it.
            "sandbox": {"enabled": false},
            "disableAllHooks": false,
            "hooks": {
                "PreToolUse": [{"matcher": "Bash", "hooks": hook}],
                "PermissionRequest": [{"hooks": hook}],
                // A command could otherwise plant a hook, and have it loaded at once.
                "ConfigChange": [{"hooks": [{"type": "command", "command": "exit 2"}]}],
            },
        });
        command.args(["--permission-mode", "default", "--append-system-prompt", gate::NOTICE]);
        command.args(["--settings", &settings.to_string()]);
        // Its memory lies outside the workdir, so each note to itself would need approval.
        command.env("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1");
        Ok(())
    }

    fn unguard(&self, command: &mut Command) {
        command.arg("--dangerously-skip-permissions");
    }

    fn resume(&self) -> &'static str {
        "--resume"
    }

    fn hook(&self, gate: &Gate, request: &Request) -> Result<Value> {
        let command = request.command();
        if request.event == "PreToolUse" {
            let mut input = request.input.clone();
            input["command"] = gate.wrap_visibly(command).into();
            let output = json!({"hookEventName": "PreToolUse", "updatedInput": input});
            return Ok(json!({"hookSpecificOutput": output}));
        }
        let attempt = match request.tool.as_str() {
            "Bash" => {
                let rewrapped = gate::unwrap(command).map(|inner| gate.wrap_visibly(&inner));
                let is_wrapped = rewrapped.as_deref() == Some(command);
                return Ok(permission((!is_wrapped).then_some(UNPREPARED)));
            }
            tool if READERS.contains(&tool) => Attempt::Read(request.paths()),
            tool if WRITERS.contains(&tool) => Attempt::Write(request.paths()),
            _ => Attempt::Other,
        };
        Ok(permission(request.refusal(gate, attempt)?))
    }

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

    fn farewell(&self) -> Signal {
        // After SIGTERM it writes no result, and what the run has cost would go uncounted.
        Signal::INT
    }

    fn is_metered(&self, agent: &Agent) -> bool {
        // With a gateway's token it reports no API key, just as with a subscription.
        agent.variable("ANTHROPIC_AUTH_TOKEN").is_some()
    }

    fn login_problem(&self, agent: &Agent) -> Option<String> {
        let status = agent.program().ok()?.args(["auth", "status"]).stdin(Stdio::null()).output();
        let status: Value = serde_json::from_slice(&status.ok()?.stdout).ok()?;
        let advice = "Claude Code is not logged in; run `claude auth login`";
        (status["loggedIn"] == false).then(|| advice.to_owned())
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
