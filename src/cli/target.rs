//! What a command is about: which vault, and which loop.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use clap::Args;
use itertools::Itertools;

use super::output;
use crate::config::Config;
use crate::disk::RealDisk;
use crate::engine::VaultState;
use crate::machine::{Loop, LoopId, local};
use crate::note::name;
use crate::paths::{Paths, state_home, vault_at};
use crate::store::Store;
use crate::text;
use crate::vault::layout::{HISTORY, INBOX, STATE};
use crate::vault::status::StatusFile;
use crate::watcher::Setup;

#[derive(Args)]
#[command(next_help_heading = "Where")]
pub struct Location {
    /// The vault [default: the nearest folder upward that has Needs_Action/]
    #[arg(long, global = true, env = "RALPH_VAULT", value_name = "DIR", hide_env_values = true)]
    vault: Option<PathBuf>,
    /// The host's config [default: ~/.config/ralph/config.yaml]
    #[arg(long, global = true, env = "RALPH_CONFIG", value_name = "FILE", hide_env_values = true)]
    config: Option<PathBuf>,
}

#[derive(Args)]
pub struct LoopName {
    /// A loop's id, the start of it, or its task's name
    id: Option<String>,
    /// The same, as an option
    #[arg(long, value_name = "ID", conflicts_with = "id")]
    loop_id: Option<String>,
}

impl Location {
    /// The vault that is meant, starting from `folder` if one is named. It may not exist yet.
    pub fn vault_or_here(&self, folder: Option<&Path>) -> Result<PathBuf> {
        let here = std::env::current_dir()?;
        Ok(match folder.or(self.vault.as_deref()) {
            Some(named) => vault_at(named).unwrap_or_else(|| named.into()),
            None => here.ancestors().find_map(vault_at).unwrap_or(here),
        })
    }

    pub fn paths_of(&self, vault: &Path) -> Result<Paths> {
        Paths::new(vault, self.config.as_deref())
    }

    pub fn paths(&self) -> Result<Paths> {
        let vault = self.vault_or_here(None)?;
        // Git removes `Needs_Action/` when it is empty, and it is a vault all the same.
        if vault_at(&vault).is_none() && !vault.join(STATE).is_dir() {
            let mut advice = String::from("make one with `ralph init`, or name one with --vault or RALPH_VAULT");
            let known = Store::known_vaults(&(Rc::new(RealDisk::default()) as _), &state_home()?)?;
            if self.vault.is_none() && !known.is_empty() {
                advice += &format!(". This machine has {}", known.iter().map(|it| it.display()).join(", "));
            }
            bail!("there is no vault at {}; {advice}", vault.display());
        }
        self.paths_of(&vault)
    }

    /// With the `PATH` of the watcher that runs, and with its config unless another is named.
    pub fn as_watched(&self, mut paths: Paths) -> Result<Paths> {
        if let Some(setup) = Setup::of_watcher(&paths.folders()?.1) {
            paths.search_path = setup.search_path;
            if self.config.is_none() {
                paths.config = setup.config;
            }
        }
        Ok(paths)
    }

    /// For looking and steering, which a broken config must never prevent.
    pub fn vault_state(&self) -> Result<VaultState> {
        let paths = self.as_watched(self.paths()?)?;
        let config = Config::load(&paths.config).inspect_err(|error| output::warning(&format!("{error:#}")));
        paths.vault_state_with(config.unwrap_or_default(), None, RealDisk::default())
    }
}

impl LoopName {
    pub fn typed(&self) -> Option<&str> {
        self.id.as_deref().or(self.loop_id.as_deref())
    }

    /// The live loop that is named, if one is.
    pub fn live<'a>(&self, vault_state: &'a VaultState) -> Result<Option<&'a Loop>> {
        self.typed().map(|typed| live(vault_state, typed)).transpose()
    }

    /// The loop that is named; or else the only live one, or with none the last that has ended.
    pub fn any_or_latest(&self, vault_state: &VaultState) -> Result<StatusFile> {
        if let Some(typed) = self.typed() {
            return any(vault_state, typed);
        }
        if vault_state.loops().is_empty()
            && let Some(latest) = vault_state.store.recent_history(&vault_state.vault, 1)?.pop()
        {
            return Ok(latest);
        }
        self.live_or_only(vault_state).map(StatusFile::of)
    }

    /// The live loop that is named, or the only one.
    pub fn live_or_only<'a>(&self, vault_state: &'a VaultState) -> Result<&'a Loop> {
        match (self.live(vault_state)?, &vault_state.loops()[..]) {
            (Some(state), _) | (None, &[state]) => Ok(state),
            (None, []) => bail!("{NONE_ACTIVE}"),
            (None, several) => {
                bail!("several loops are active; name one of them:\n{}", listing(several))
            }
        }
    }
}

const NONE_ACTIVE: &str =
    "no loop is active. Start one with `ralph start \"your task\"`, or list the ended ones with `ralph history`";

pub fn live<'a>(vault_state: &'a VaultState, typed: &str) -> Result<&'a Loop> {
    if let Some(state) = find_live(vault_state, typed)? {
        return Ok(state);
    }
    let note = format!("{INBOX}/{}.md", name::stem(typed));
    if vault_state.vault.exists(&note)? {
        bail!("{note} has no loop yet; `ralph status` says what it waits for");
    }
    match (find_ended(vault_state, typed), &vault_state.loops()[..]) {
        (Ok(Some(ended)), _) => bail!(
            "{0} has ended: {1}. `ralph logs {0}` shows its log, and its report is in {HISTORY}/{0}/",
            ended.id,
            ended.status
        ),
        (_, []) => bail!("there is no loop `{typed}`, and {NONE_ACTIVE}"),
        (_, active) => bail!("there is no loop `{typed}`. These are active:\n{}", listing(active)),
    }
}

/// The status of a loop, live or ended.
pub fn any(vault_state: &VaultState, typed: &str) -> Result<StatusFile> {
    match find_live(vault_state, typed)? {
        Some(state) => Ok(StatusFile::of(state)),
        None => find_ended(vault_state, typed)?.map_or_else(|| live(vault_state, typed).map(StatusFile::of), Ok),
    }
}

fn find_live<'a>(vault_state: &'a VaultState, typed: &str) -> Result<Option<&'a Loop>> {
    let is_exact =
        |state: &&Loop| state.id.as_str() == typed || name::task_name(&state.task.note.path) == name::task_name(typed);
    let (exact, others): (Vec<_>, Vec<_>) = vault_state.loops().into_iter().partition(is_exact);
    let begins = |state: &&Loop| !typed.is_empty() && state.id.starts_with(typed);
    match &if exact.is_empty() { others.into_iter().filter(begins).collect() } else { exact }[..] {
        [] => Ok(None),
        [state] => Ok(Some(state)),
        several => bail!("`{typed}` fits several loops; name one of them:\n{}", listing(several)),
    }
}

fn find_ended(vault_state: &VaultState, typed: &str) -> Result<Option<StatusFile>> {
    let by_name = vault_state.store.results_named(typed)?.pop().map(|last| last.id);
    for id in LoopId::parse(name::file_name(typed)).into_iter().chain(by_name) {
        if let Some(status) = vault_state.vault.ended_status(&id)? {
            return Ok(Some(status));
        }
    }
    let starts = [typed.to_owned(), name::slug(name::stem(typed)) + "-"];
    let fits = |id: &LoopId| {
        !typed.is_empty() && (id.starts_with(&starts[0]) || (typed.is_ascii() && id.starts_with(&starts[1])))
    };
    match vault_state
        .vault
        .list(HISTORY)?
        .iter()
        .filter_map(|entry| LoopId::parse(&entry.name))
        .filter(fits)
        .sorted()
        .at_most_one()
    {
        Ok(id) => id.map_or(Ok(None), |id| vault_state.vault.ended_status(&id).context(id)),
        Err(several) => {
            bail!("`{typed}` fits several ended loops: {}", several.take(10).join(", "))
        }
    }
}

fn listing(loops: &[&Loop]) -> String {
    let line = |state: &&Loop| {
        let (status, title) = (StatusFile::of(state), text::one_line(&state.task.title, 60));
        format!(
            "  {}  {title}  ({}, iteration {}, started {})",
            status.id,
            status.status,
            status.progress(),
            local(status.started_at)
        )
    };
    loops.iter().map(line).join("\n")
}
