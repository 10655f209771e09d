//! `ralph hook`

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::json;

use super::output::{self, say};
use crate::conversation::{self, Next};
use crate::text;
use crate::vault::layout::{REPORT, ended_folder};

/// Claude Code gives it to the commands that it runs.
pub const SESSION_VARIABLE: &str = "CLAUDE_CODE_SESSION_ID";

/// Run a loop inside an interactive Claude Code conversation
#[derive(clap::Subcommand)]
#[command(
    after_help = "Example:\n  ralph hook install, and then in Claude Code: /ralph-start here Fix the login"
)]
pub enum Hook {
    /// Add Ralph's Stop hook to this project's .claude/settings.json
    Install,
    /// The hook itself; Claude Code calls it
    Stop,
}

#[derive(Deserialize)]
struct StopEvent {
    session_id: String,
    last_assistant_message: Option<String>,
}

impl Hook {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Install => Ok(say(match conversation::install(&std::env::current_dir()?)? {
                Some(file) => format!(
                    "Added the Stop hook to {}. In a new conversation, `ralph start --here` begins a loop.",
                    file.display()
                ),
                None => "The Stop hook is installed already.".into(),
            })?),
            // The watcher's own agents end freely.
            Self::Stop if std::env::var_os("RALPH_LOOP_ID").is_some() => Ok(()),
            Self::Stop => {
                // A fault must never keep a conversation from ending.
                let reply = stop().unwrap_or_else(|error| {
                    Some(json!({"systemMessage": format!("Ralph's hook failed: {error:#}")}))
                });
                Ok(reply.map_or(Ok(()), |reply| output::json(&reply))?)
            }
        }
    }
}

fn stop() -> Result<Option<serde_json::Value>> {
    let event: StopEvent = serde_json::from_reader(std::io::stdin().lock())
        .context("its input is not a Stop event")?;
    let next = conversation::advance(
        &event.session_id,
        Some(event.last_assistant_message.unwrap_or_default()),
    )?;
    Ok(match (&next.prompt, message(&next)) {
        (Some(prompt), message) => Some(
            json!({"decision": "block", "reason": prompt, "systemMessage": message.unwrap_or_default()}),
        ),
        (None, message) => message.map(|message| json!({"systemMessage": message})),
    })
}

/// What the person in the conversation is told.
pub fn message(next: &Next) -> Option<String> {
    let status = next.status.as_ref().map(|status| {
        let advice = match status.status {
            state if state.is_final() => format!(" Report: {}/{REPORT}", ended_folder(&status.id)),
            state if state.asks() => {
                format!(" Run `ralph approve {}`, then send any message.", status.id)
            }
            _ => String::new(),
        };
        let reason = status.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        format!("{} {}, iteration {}{reason}.{advice}", status.id, status.status, status.progress())
    });
    let parts: Vec<String> = status.into_iter().chain(next.remarks.clone()).collect();
    (!parts.is_empty()).then(|| text::one_line(&format!("Ralph: {}", parts.join(" ")), 1000))
}

/// The conversation that this command was typed in.
pub fn session() -> Result<String> {
    let session = std::env::var(SESSION_VARIABLE)
        .context("--here works only inside a Claude Code conversation")?;
    ensure!(
        conversation::is_installed(&std::env::current_dir()?),
        "--here needs the Stop hook: run `ralph hook install`, and start a new conversation"
    );
    Ok(session)
}
