//! `ralph diff` and `ralph undo`

use std::io::{BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use chrono::Utc;
use itertools::Itertools;

use super::output::{self, say};
use super::target::{self, Location, LoopName};
use super::watch;
use crate::engine::VaultState;
use crate::machine::LoopId;
use crate::machine::filing::LoopResult;
use crate::machine::slot::Place;
use crate::process::Signals;
use crate::sandbox::AccessPolicy;
use crate::sandbox::policy::ResolvedPolicy;
use crate::text::{self, count, markdown};
use crate::vault::Tick;
use crate::vault::layout::{RESULT, ended_folder};
use crate::vault::status::Decision;
use crate::workspace::checkpoint::{Recorder, Undone, Why, no_checkpoints};
use crate::workspace::worktree;

const MOST_NAMED_IN_REPORT: usize = 100;

/// Print what a loop has changed, as a unified diff
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ralph diff fix-login --iteration 2")]
pub struct Diff {
    #[command(flatten)]
    name: LoopName,
    /// Only the changes of this iteration
    #[arg(long, value_name = "N")]
    iteration: Option<u32>,
}

/// Take an ended loop's changes back
#[derive(clap::Args)]
#[command(after_help = "\
A file that someone has changed since is left and named, unless it is given as a PATH.
All that an undo replaces or removes is kept.

Examples:
  ralph undo tidy-notes
  ralph undo tidy-notes Journal/")]
pub struct Undo {
    /// A loop's id, the start of it, or its task's name
    id: String,
    /// Only these files and folders
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

/// What an undo has to say.
#[derive(Default)]
struct Account {
    sentences: Vec<String>,
    /// The files that are not as they were, a line each.
    left: Vec<String>,
}

impl Diff {
    pub fn run(self, location: &Location) -> Result<()> {
        let vault_state = location.vault_state()?;
        let status = self.name.any_or_latest(&vault_state)?;
        if let Some(number) = self.iteration {
            // One that ended to ask is given back, and has the number of the next.
            let had = count(status.iteration, "iteration");
            ensure!((1..=status.iteration + 1).contains(&number), "{} has had {had}", status.id);
        }
        let (checkpoints, mut recorder) = (vault_state.store.checkpoints(&vault_state.vault), Recorder::default());
        let history = recorder.history(&checkpoints, &status.id)?.with_context(|| no_checkpoints(&status.id))?;
        let policy = ResolvedPolicy::new(&AccessPolicy {
            workdir: history.workdir().into(),
            vault: vault_state.vault.root().into(),
            protect: vault_state.config.protect.clone(),
            ..AccessPolicy::default()
        })?;
        let is_secret = |path: &Path| policy.secret.cover(path);
        if std::io::stdout().is_terminal() {
            let mut diff = Vec::new();
            history.diff(self.iteration, &is_secret, &mut diff)?;
            return Ok(output::styled(&text::printable(&String::from_utf8_lossy(&diff)))?);
        }
        // Elsewhere it keeps every byte, so that it can be applied.
        let mut out = BufWriter::new(std::io::stdout().lock());
        history.diff(self.iteration, &is_secret, &mut out)?;
        Ok(out.flush()?)
    }
}

impl Undo {
    pub fn run(self, location: &Location) -> Result<()> {
        let vault_state = location.vault_state()?;
        let (vault, id) = (&vault_state.vault, &target::any(&vault_state, &self.id)?.id);
        ensure!(vault.ended_status(id)?.is_some(), "{id} has not ended; `ralph abort {id}` ends it");
        if let Some(owner) = watch::other_owner(&vault_state) {
            ensure!(self.paths.is_empty(), "this vault is run by {owner}; single paths can be undone only there");
            vault.tick(id, Tick::Undo)?;
            return Ok(say(format!("Ticked `undo` in the report of {id}; {owner} will answer there."))?);
        }
        let account = match self.undo(&vault_state, id) {
            Ok(account) => account,
            Err(error) if vault.ticked(id)?.contains(&Tick::Undo) => {
                let answer = format!("It failed: {}.", markdown::inline(&format!("{error:#}")));
                vault.answer_tick(id, Tick::Undo, &answer, Utc::now())?;
                return Err(error);
            }
            Err(error) => return Err(error),
        };
        vault.answer_tick(id, Tick::Undo, &account.markdown(), Utc::now())?;
        account.sentences.iter().try_for_each(say)?;
        if !account.left.is_empty() {
            bail!("these were left:\n{}", account.left.iter().map(|line| format!("  {line}")).join("\n"));
        }
        Ok(())
    }

    fn undo(&self, vault_state: &VaultState, id: &LoopId) -> Result<Account> {
        let result: Option<LoopResult> = vault_state.vault.read_stored(&ended_folder(id).join(RESULT))?;
        if let Some(LoopResult { place: Some(Place::Worktree { repository, .. }), branch, .. }) = result
            && self.paths.is_empty()
        {
            // The vault's files are not trusted with the choice of a branch.
            let names =
                [format!("ralph/{id}"), format!("ralph-{id}"), format!("ralph/{id}-2"), format!("ralph-{id}-2")];
            let name =
                names.iter().find(|name| branch.as_ref().is_some_and(|it| it.name == **name)).unwrap_or(&names[0]);
            let commit = branch.and_then(|branch| branch.commit);
            let sentence = match worktree::discard(&repository, name, commit.as_deref(), &Signals::install()?)? {
                Some(kept) => format!("The branch {name} is discarded. Its commits are kept as {kept}."),
                None => {
                    format!("There is no branch {name} to discard. If it was merged, `git revert` takes that back.")
                }
            };
            vault_state.vault.record_decision(id, Decision::Undone, Utc::now())?;
            return Ok(Account { sentences: vec![sentence], ..Account::default() });
        }
        let checkpoints = vault_state.store.checkpoints(&vault_state.vault);
        let undone = checkpoints.undo(id, &self.paths, &std::env::current_dir()?)?;
        if self.paths.is_empty() && undone.left.is_empty() {
            vault_state.vault.record_decision(id, Decision::Undone, Utc::now())?;
        }
        Ok(Account::of(&undone))
    }
}

impl Account {
    fn of(undone: &Undone) -> Self {
        let mut sentences = vec![match undone.count {
            0 => format!("There was nothing of {} to take back.", undone.loop_id),
            changes => format!("Took back {}.", count(changes, "change")),
        }];
        if let Some(kept) = &undone.kept {
            sentences.push(format!("What that replaced or removed is kept in {}", kept.display()));
        }
        if undone.left.iter().any(|left| left.why == Why::ChangedSince) {
            sentences
                .push(format!("`ralph undo {} PATH` also takes back a file that has changed since.", undone.loop_id));
        }
        let left =
            undone.left.iter().map(|left| format!("{}: {}", text::spelt_out(&left.path.to_string_lossy()), left.why));
        Self { sentences, left: left.collect() }
    }

    fn markdown(&self) -> String {
        let said = self.sentences.iter().map(|sentence| markdown::inline(&sentence.replace('`', ""))).join("\n");
        if self.left.is_empty() {
            return said;
        }
        let named = self.left.iter().take(MOST_NAMED_IN_REPORT).join("\n");
        format!("{said}\n\nIt left {}:\n\n{}", count(self.left.len() as u64, "file"), markdown::block(&named))
    }
}
