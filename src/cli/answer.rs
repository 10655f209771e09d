//! `ralph approve` and `ralph reject`

use anyhow::{Result, bail};
use itertools::Itertools;

use super::output::say;
use super::steer;
use super::target::{self, Location, LoopName};
use crate::engine::VaultState;
use crate::note::name;
use crate::vault::request::{self, BACKLOG};

/// Approve a request
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ralph approve\n  ralph approve fix-login --answer \"Use SQLite\"")]
pub struct Approve {
    #[command(flatten)]
    reply: AnswerArgs,
    /// Allow the action for the rest of this loop
    #[arg(long)]
    always: bool,
}

/// Reject a request
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ralph reject fix-login --answer \"I will push it myself\"")]
pub struct Reject {
    #[command(flatten)]
    reply: AnswerArgs,
}

#[derive(clap::Args)]
struct AnswerArgs {
    #[command(flatten)]
    name: LoopName,
    /// Words for the agent
    #[arg(long, value_name = "TEXT")]
    answer: Option<String>,
}

impl Approve {
    pub fn run(self, location: &Location) -> Result<()> {
        self.reply.give(location, true, self.always)
    }
}

impl Reject {
    pub fn run(self, location: &Location) -> Result<()> {
        self.reply.give(location, false, false)
    }
}

impl AnswerArgs {
    fn give(self, location: &Location, approved: bool, always: bool) -> Result<()> {
        let vault_state = location.vault_state()?;
        let mut files = vault_state.vault.pending()?;
        if let Some(typed) = self.name.typed() {
            let is_named = |file: &String| {
                name::stem(file) == name::stem(typed) || request::loop_id(file).as_deref() == Some(typed)
            };
            let id = if files.iter().any(is_named) || typed == BACKLOG {
                None
            } else {
                Some(target::live(&vault_state, typed)?.id.clone())
            };
            files.retain(|file| is_named(file) || request::loop_id(file) == id);
        }
        let file = match &files[..] {
            [file] => file,
            [] => bail!(
                "no request{} is waiting; `ralph status` shows what each loop does",
                self.name.typed().map(|id| format!(" of {id}")).unwrap_or_default()
            ),
            several => bail!(
                "several requests are waiting; name one of them:\n  {}",
                several.iter().map(|file| describe(&vault_state, file)).join("\n  ")
            ),
        };
        vault_state.vault.give_answer(file, approved, always, self.answer.as_deref())?;
        say(format!("{} {}", if approved { "Approved" } else { "Rejected" }, describe(&vault_state, file)))?;
        steer::mention_watcher(&vault_state, request::loop_id(file).and_then(|id| vault_state.journaled.loops.get(&id)))
    }
}

fn describe(vault_state: &VaultState, file: &str) -> String {
    let Some(id) = &request::loop_id(file) else { return file.into() };
    let asked = vault_state.journaled.loops.get(id).and_then(|state| state.request());
    match asked.filter(|asked| request::file_name(id, asked) == file) {
        Some(asked) => format!("{id}: {}", asked.ask.summary()),
        None if id.as_str() == BACKLOG => format!("{id}: the notes that were here before Ralph"),
        None => file.into(),
    }
}
