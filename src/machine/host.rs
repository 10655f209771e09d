//! What the core is told of this machine and its config, for one note or loop.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use super::Loops;
use super::outcome::Proposal;
use super::task::Author;
use super::vault_usage::Ceilings;
use crate::note::{Key, Keys, Settings};

#[derive(Debug)]
pub struct HostFacts<'a> {
    /// What the note gets for the keys that it leaves out.
    pub defaults: Settings,
    /// The same in each workdir that the task names, if the config has `projects`.
    pub project_defaults: BTreeMap<String, Settings>,
    pub ceilings: Ceilings,
    pub retry_delay: Duration,
    pub parallel: NonZeroUsize,
    pub parallel_per_workdir: NonZeroUsize,
    /// The config's checks, by name.
    pub checks: &'a BTreeMap<String, String>,
    /// Who wrote the note, as far as its place tells.
    pub author: Author,
    /// An agent has written the note, so it waits for approval.
    pub proposal: Option<Proposal>,
    /// The values that were typed for this task on this machine, with `ralph start`.
    pub typed_here: Keys,
    /// Each agent that the task names anywhere; `None` is the default one.
    pub agents: BTreeMap<Option<String>, Result<AgentFacts, String>>,
    /// Each workdir that the task names anywhere, as it is typed.
    pub workdirs: BTreeMap<String, Result<FolderFacts, String>>,
    pub vault: FolderFacts,
    /// The config's `workdirs` and `projects`, with their links followed.
    pub listed_workdirs: Vec<PathBuf>,
    /// Every live loop.
    pub loops: &'a Loops,
}

#[derive(Clone, Debug)]
pub struct AgentFacts {
    pub is_guarded: bool,
    /// It is one of the four CLIs, and no plain command.
    pub is_cli: bool,
    /// Its name and then those of its installed fallbacks, or why it cannot run.
    pub installed: Result<Vec<String>, String>,
}

#[derive(Clone, Debug)]
pub struct FolderFacts {
    /// With its links followed.
    pub path: PathBuf,
    /// The top of the git checkout that it lies in.
    pub repository: Option<PathBuf>,
}

impl HostFacts<'_> {
    /// What a note that names this workdir gets for the keys that it leaves out.
    pub fn defaults_in(&self, workdir: Option<&str>) -> &Settings {
        workdir.and_then(|workdir| self.project_defaults.get(workdir)).unwrap_or(&self.defaults)
    }

    /// These keys, each over the one before, and all over their defaults.
    pub fn settings(&self, layers: &[&Keys]) -> Settings {
        let workdir = layers.iter().rev().find_map(|keys| keys.get(&Key::Workdir));
        let defaults = self.defaults_in(workdir.map(String::as_str)).clone();
        layers.iter().fold(defaults, |settings, keys| settings.with(keys))
    }

    pub fn agent(&self, name: &Option<String>) -> Result<&AgentFacts, String> {
        found(self.agents.get(name))
    }

    /// The agents that may work with these settings, in order of preference.
    pub fn installed_agents(&self, settings: &Settings) -> Result<Vec<String>, String> {
        self.agent(&settings.agent)?.installed.clone()
    }

    pub fn workdir(&self, typed: &str) -> Result<&FolderFacts, String> {
        found(self.workdirs.get(typed))
    }
}

fn found<T>(fact: Option<&Result<T, String>>) -> Result<&T, String> {
    fact.ok_or("it was not looked up")?.as_ref().map_err(Clone::clone)
}
