//! `ralph approve` and `ralph reject`

use anyhow::{Result, bail};
use itertools::Itertools;

use super::output::say;
use super::steer;
use super::target::{self, Location};
use crate::engine::VaultState;
use crate::note::name;
use crate::vault::request::{self, BACKLOG};

/// Approve a request
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ralph approve\n  ralph approve email-12 email-15\n  ralph approve fix-login --answer \"Use SQLite\""
)]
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
    /// The loops whose requests to answer; with one request waiting, none is needed
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// A loop, as an option
    #[arg(long, value_name = "ID")]
    loop_id: Option<String>,
    /// Every request that is waiting
    #[arg(long, conflicts_with_all = ["ids", "loop_id"])]
    all: bool,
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
        let pending = vault_state.vault.pending()?;
        let names = self.ids.iter().chain(&self.loop_id).map(|typed| Some(typed.as_str())).collect_vec();
        let files: Vec<&String> = match names.is_empty() {
            true if self.all && !pending.is_empty() => pending.iter().collect(),
            true => vec![pick(&vault_state, &pending, None)?],
            false => names.into_iter().map(|typed| pick(&vault_state, &pending, typed)).try_collect()?,
        };
        for file in files.iter().unique() {
            vault_state.vault.give_answer(file, approved, always, self.answer.as_deref())?;
            say(format!("{} {}", if approved { "Approved" } else { "Rejected" }, describe(&vault_state, file)))?;
        }
        let first = request::loop_id(files[0]).and_then(|id| vault_state.journaled.loops.get(&id));
        steer::mention_watcher(&vault_state, first)
    }
}

/// The one request that is meant.
fn pick<'a>(vault_state: &VaultState, pending: &'a [String], typed: Option<&str>) -> Result<&'a String> {
    let mut files = pending.iter().collect_vec();
    if let Some(typed) = typed {
        let is_named =
            |file: &&String| name::stem(file) == name::stem(typed) || request::loop_id(file).as_deref() == Some(typed);
        let id = if files.iter().any(is_named) || typed == BACKLOG {
            None
        } else {
            Some(target::live(vault_state, typed)?.id.clone())
        };
        files.retain(|file| is_named(file) || request::loop_id(file) == id);
    }
    match files[..] {
        [file] => Ok(file),
        [] => bail!(
            "no request{} is waiting; `ralph status` shows what each loop does",
            typed.map(|id| format!(" of {id}")).unwrap_or_default()
        ),
        _ => bail!(
            "several requests are waiting; name one of them:\n  {}",
            files.iter().map(|file| describe(vault_state, file)).join("\n  ")
        ),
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
