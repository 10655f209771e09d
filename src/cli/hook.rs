//! `ralph hook`

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::json;

use super::output::{self, say};
use crate::conversation::{self, Next};
use crate::machine::Status;
use crate::text;
use crate::vault::layout::{REPORT, ended_folder};

/// Claude Code gives it to the commands that it runs.
pub const SESSION_VARIABLE: &str = "CLAUDE_CODE_SESSION_ID";

/// Run a loop inside an interactive Claude Code conversation
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  ralph hook install, and then in Claude Code: /ralph-start here Fix the login")]
pub enum Hook {
    /// Add Ralph's Stop hook and skills to .claude/ in the current folder
    #[command(after_help = "Example:\n  cd ~/code/shop && ralph hook install")]
    Install,
    /// The hook itself; Claude Code calls it
    #[command(after_help = "Example:\n  echo '{\"session_id\": \"1\"}' | ralph hook stop")]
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
            Self::Install => install(),
            // The watcher's own agents end freely.
            Self::Stop if std::env::var_os("RALPH_LOOP_ID").is_some() => Ok(()),
            Self::Stop => {
                // A fault must never keep a conversation from ending.
                let reply = stop()
                    .unwrap_or_else(|error| Some(json!({"systemMessage": format!("Ralph's hook failed: {error:#}")})));
                Ok(reply.map_or(Ok(()), |reply| output::json(&reply))?)
            }
        }
    }
}

fn install() -> Result<()> {
    let project = std::env::current_dir()?;
    say(match conversation::install(&project)? {
        Some(file) => format!("Added the Stop hook to {}.", file.display()),
        None => "The Stop hook is installed already.".into(),
    })?;
    if let added @ 1.. = conversation::add_skills(&project)? {
        say(format!("Added {} to .claude/skills/.", text::count(added, "skill")))?;
    }
    Ok(say("Next: start Claude Code in this folder, and type `/ralph-start here YOUR TASK`.")?)
}

fn stop() -> Result<Option<serde_json::Value>> {
    let event: StopEvent = serde_json::from_reader(std::io::stdin().lock()).context("its input is not a Stop event")?;
    let next = conversation::advance(&event.session_id, Some(event.last_assistant_message.unwrap_or_default()))?;
    Ok(match (&next.prompt, message(&next)) {
        (Some(prompt), message) => {
            Some(json!({"decision": "block", "reason": prompt, "systemMessage": message.unwrap_or_default()}))
        }
        (None, message) => message.map(|message| json!({"systemMessage": message})),
    })
}

/// What the person in the conversation is told.
pub fn message(next: &Next) -> Option<String> {
    let status = next.status.as_ref().map(|status| {
        let advice = match status.status {
            state if state.is_final() => {
                let report = next.vault.join(ended_folder(&status.id)).join(REPORT);
                let assurance = status.assurance().map(|assurance| format!(" It has {assurance}.")).unwrap_or_default();
                let doubts: String = status.doubts.iter().map(|doubt| format!(" {doubt}")).collect();
                format!("{assurance}{doubts} Report: {}", report.display())
            }
            Status::Stopped => " Run `ralph resume`, then send any message.".into(),
            Status::Waiting => " It looks again after your next message.".into(),
            state if state.asks() => {
                format!(" Run `ralph approve {}`, then send any message.", status.id)
            }
            _ => String::new(),
        };
        let reason = status.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let (id, progress) = (&status.id, status.progress());
        text::sentence(&format!("{id} {}, iteration {progress}{reason}", status.status)) + &advice
    });
    let parts: Vec<String> = status.into_iter().chain(next.remarks.clone()).collect();
    (!parts.is_empty()).then(|| text::one_line(&format!("Ralph: {}", parts.join(" ")), 4000))
}

/// The conversation that this command was typed in.
pub fn session() -> Result<String> {
    let session = std::env::var(SESSION_VARIABLE)
        .context("--here works only inside a Claude Code conversation; without it, the task runs in the background")?;
    ensure!(
        conversation::is_installed(&std::env::current_dir()?),
        "--here needs the Stop hook: run `ralph hook install`, and start a new conversation"
    );
    Ok(session)
}
