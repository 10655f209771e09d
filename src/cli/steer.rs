//! `ralph stop`, `resume`, `iterate`, `abort` and `tell`

use anyhow::{Result, bail};
use chrono::Utc;

use super::output::say;
use super::target::{self, Location, LoopName};
use super::watch;
use crate::engine::VaultState;
use crate::machine::Loop;
use crate::machine::state::Order;
use crate::note::{Key, Keys};
use crate::vault::Flag;
use crate::vault::layout::live_folder;
use crate::{conversation, watcher};

/// Stop one loop, or all, after the running iteration
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ralph stop\n  ralph stop fix-login")]
pub struct Stop {
    #[command(flatten)]
    name: LoopName,
}

/// Let one stopped loop, or all, go on, and lift any pause of an agent
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ralph resume\n  ralph resume fix-login")]
pub struct Resume {
    #[command(flatten)]
    name: LoopName,
}

/// Run exactly one iteration, and leave the loop stopped
#[derive(clap::Args)]
#[command(after_help = "With no live loop, it is of the first queued note.\n\nExample:\n  ralph iterate fix-login")]
pub struct Iterate {
    #[command(flatten)]
    name: LoopName,
}

/// End a loop now, with its agent and all that it started
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ralph abort fix-login\n  ralph abort --all")]
#[command(group = clap::ArgGroup::new("which").args(["id", "loop_id", "all"]).required(true))]
pub struct Abort {
    #[command(flatten)]
    name: LoopName,
    /// Every live loop
    #[arg(long)]
    all: bool,
}

/// Add guidance that every later prompt of a loop carries, or follow up an ended loop
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  ralph tell fix-login \"Leave the session code alone\"",
    override_usage = "ralph tell <ID> <TEXT>..."
)]
pub struct Tell {
    /// The loop, and then the guidance
    #[arg(required = true, value_name = "ID TEXT")]
    words: Vec<String>,
    /// The loop, as an option
    #[arg(long, value_name = "ID")]
    loop_id: Option<String>,
}

impl Stop {
    pub fn run(self, location: &Location) -> Result<()> {
        let vault_state = location.vault_state()?;
        let state = self.name.live(&vault_state)?;
        set_flag(&vault_state, Flag::Stop, state)?;
        if state.is_none() {
            for resumed in vault_state.loops() {
                vault_state.vault.clear_flag(Flag::Resume, Some(&resumed.id))?;
            }
        }
        Ok(say(match state {
            Some(state) => format!(
                "Stopping {0}: a running iteration will finish, and none follows. Resume with `ralph resume {0}`.",
                state.id
            ),
            None => "Stopping all loops: running iterations will finish, and none follows. Resume with `ralph resume`."
                .into(),
        })?)
    }
}

impl Resume {
    pub fn run(self, location: &Location) -> Result<()> {
        let vault_state = location.vault_state()?;
        let state = self.name.live(&vault_state)?;
        for (agent, _) in vault_state.journaled.usage.pauses(Utc::now()) {
            set_flag(&vault_state, Flag::Resume, None)?;
            say(format!("The pause of {agent} is lifted."))?;
        }
        resume(&vault_state, state)?;
        say(state.map_or("Every stop is cleared.".into(), |state| format!("Resumed {}.", state.id)))?;
        if let Some(asked) = state.and_then(Loop::request) {
            say(format!("It still needs `ralph approve`: {}.", asked.ask.summary()))?;
        }
        mention_watcher(&vault_state, state)
    }
}

/// Clears whatever stops one loop, or all.
pub fn resume(vault_state: &VaultState, only: Option<&Loop>) -> Result<()> {
    let vault = &vault_state.vault;
    for state in only.map_or_else(|| vault_state.loops(), |state| vec![state]) {
        vault.ask_to_run(state)?;
        if vault.read_control(&state.id)?.is_some_and(|control| control.order == Some(Order::Stopped)) {
            order(vault_state, state, Order::Running)?;
        }
        vault.clear_flag(Flag::Stop, Some(&state.id))?;
        vault.clear_flag(Flag::Resume, Some(&state.id))?;
    }
    match only {
        // The vault's flag stays for the other loops and the queue.
        Some(_) if vault.flag(Flag::Stop)?.is_some() => set_flag(vault_state, Flag::Resume, only),
        Some(_) => Ok(()),
        None => Ok(vault.clear_flag(Flag::Stop, None)?),
    }
}

impl Iterate {
    pub fn run(self, location: &Location) -> Result<()> {
        let paths = location.paths()?;
        let mut vault_state = paths.vault_state(None)?;
        vault_state.meet(Utc::now())?;
        vault_state.read_notes(Utc::now());
        let is_for_queue = self.name.typed().is_none() && vault_state.loops().is_empty();
        let state = if is_for_queue { None } else { Some(self.name.live_or_only(&vault_state)?) };
        let what = match (state, vault_state.overview(Utc::now())?.queued.first()) {
            (Some(state), _) if let Some(asked) = state.request() => {
                bail!("{0} waits for an answer: {1}. Give it with `ralph approve {0}`", state.id, asked.ask.summary())
            }
            (Some(state), _) => state.id.to_string(),
            (None, Some(first)) => first.task.to_string(),
            (None, None) => {
                bail!("there is no loop, and no note is queued; start one with `ralph start \"your task\"`")
            }
        };
        set_flag(&vault_state, Flag::Stop, state)?;
        set_flag(&vault_state, Flag::Iterate, state)?;
        say(format!("One iteration of {what} will run, and then it stays stopped. `ralph resume` lets it go on."))?;
        if state.is_some_and(|state| state.task.conversation.is_some()) {
            Ok(())
        } else {
            watch::ensure_running(&paths, &vault_state)
        }
    }
}

impl Abort {
    pub fn run(self, location: &Location) -> Result<()> {
        let vault_state = location.vault_state()?;
        let loops = self.name.live(&vault_state)?.map_or_else(|| vault_state.loops(), |state| vec![state]);
        for state in &loops {
            order(&vault_state, state, Order::Aborted)?;
            // Nothing else looks at a conversation's loop until that conversation stops again.
            if let Some(session) = &state.task.conversation {
                conversation::advance(session, None)?;
            }
            say(format!("Aborting {}.", state.id))?;
        }
        match loops.iter().find(|state| state.task.conversation.is_none()) {
            _ if loops.is_empty() => Ok(say("No loop is active.")?),
            Some(state) => mention_watcher(&vault_state, Some(state)),
            None => Ok(()),
        }
    }
}

impl Tell {
    pub fn run(mut self, location: &Location) -> Result<()> {
        let vault_state = location.vault_state()?;
        let id = target::any(&vault_state, &self.loop_id.unwrap_or_else(|| self.words.remove(0)))?.id;
        let guidance = self.words.join(" ");
        anyhow::ensure!(!guidance.trim().is_empty(), "say what to tell it: ralph tell {id} \"your guidance\"");
        if vault_state.vault.ended_status(&id)?.is_some() {
            return super::follow_up::tell(&vault_state, &id, &guidance);
        }
        let state = target::live(&vault_state, &id)?;
        vault_state.vault.edit_control(state, &Keys::new(), &guidance)?;
        Ok(say(format!("Every later prompt of {} will carry that.", state.id))?)
    }
}

fn set_flag(vault_state: &VaultState, flag: Flag, state: Option<&Loop>) -> Result<()> {
    if let Some(state) = state {
        vault_state.vault.make_folder(&live_folder(&state.id))?;
    }
    Ok(vault_state.vault.set_flag(flag, state.map(|state| &state.id))?)
}

fn order(vault_state: &VaultState, state: &Loop, order: Order) -> Result<()> {
    vault_state.vault.edit_control(state, &[(Key::Status, order.to_string())].into(), "")
}

/// Says so if nothing is there to act on a gesture yet.
pub fn mention_watcher(vault_state: &VaultState, state: Option<&Loop>) -> Result<()> {
    if state.is_some_and(|state| state.task.conversation.is_some()) {
        say("It takes effect when its conversation next comes to a stop.")?;
    } else if watcher::presence(&vault_state.store).is_none() && watch::other_owner(vault_state).is_none() {
        say("No watcher is running, so this takes effect with the next `ralph watch` or `ralph start`.")?;
    }
    Ok(())
}
