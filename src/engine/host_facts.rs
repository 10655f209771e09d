//! Looks up what the core may need to know of this machine, for one note or loop.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use super::VaultState;
use crate::machine::host::FolderFacts;
use crate::machine::slot::Place;
use crate::machine::task::Author;
use crate::machine::{HostFacts, Loop};
use crate::note::{Key, Keys, Settings, VaultPath};
use crate::vault::layout::in_inbox;

impl VaultState {
    /// For a task whose note came at `origin`. `keys` are all those that may come into force.
    pub(super) fn host_facts<'k>(
        &self,
        origin: &VaultPath,
        keys: impl IntoIterator<Item = &'k Keys>,
    ) -> io::Result<HostFacts<'_>> {
        let keys: Vec<&Keys> = keys.into_iter().filter(|keys| !keys.is_empty()).collect();
        let mut host = self.host_facts_with(self.defaults(origin, None), &keys);
        if !self.config.projects.is_empty() {
            for workdir in host.workdirs.keys() {
                let defaults = self.defaults(origin, Some(workdir));
                for name in [&defaults.agent, &defaults.reviewer] {
                    host.agents.entry(name.clone()).or_insert_with(|| self.agent_facts(name));
                }
                host.project_defaults.insert(workdir.clone(), defaults);
            }
        }
        self.add_proposal(origin, &mut host)?;
        if self.config.rule(in_inbox(origin)).is_some_and(|rule| rule.outside || rule.task) {
            host.author = Author::Stranger;
        }
        if !keys.is_empty() {
            host.typed_here = self.store.trusted(origin)?;
        }
        Ok(host)
    }

    /// A note that an agent wrote has no more rights than that agent's own task.
    pub(super) fn add_proposal(&self, note: &VaultPath, host: &mut HostFacts) -> io::Result<()> {
        if let Some(proposal) = self.store.proposal(in_inbox(note))? {
            let is_strangers = proposal.is_from_stranger || host.author == Author::Stranger;
            host.author = if is_strangers { Author::Stranger } else { Author::Agent(proposal.author.clone()) };
            host.proposal = Some(proposal);
        }
        Ok(())
    }

    pub(super) fn host_facts_with(&self, defaults: Settings, keys: &[&Keys]) -> HostFacts<'_> {
        let config = &self.config;
        let named = |key: Key| keys.iter().filter_map(move |keys| keys.get(&key)).filter(move |it| !key.is_blank(it));
        let reviewers = &defaults.reviewer;
        let agents: BTreeSet<_> = named(Key::Agent)
            .chain(named(Key::Reviewer))
            .chain(reviewers)
            .cloned()
            .map(Some)
            .chain([defaults.agent.clone()])
            .collect();
        let workdirs: BTreeSet<_> = named(Key::Workdir).chain(&defaults.workdir).collect();
        // Whether a workdir gets a worktree depends on the vault's repository too.
        let repository = self.vault_repository();
        let look = |typed: &String| repository.clone().and_then(|_| self.folder_facts(Path::new(typed)));
        let workdirs: BTreeMap<_, _> = workdirs.into_iter().map(|typed| (typed.clone(), look(typed))).collect();
        let listed = config.workdirs.iter().chain(config.projects.keys()).filter(|_| !workdirs.is_empty());
        let listed_workdirs = listed.flat_map(|folder| self.folder_facts(folder)).map(|it| it.path).collect();
        HostFacts {
            ceilings: config.ceilings,
            retry_delay: config.retry_delay.0.0,
            parallel: config.parallel,
            parallel_per_workdir: config.parallel_per_workdir,
            checks: &config.checks,
            author: Author::Person,
            proposal: None,
            typed_here: Keys::new(),
            agents: agents.into_iter().map(|name| (name.clone(), self.agent_facts(&name))).collect(),
            workdirs,
            vault: FolderFacts { path: self.vault.root().into(), repository: repository.unwrap_or_default() },
            listed_workdirs,
            loops: &self.journaled.loops,
            defaults,
            project_defaults: BTreeMap::new(),
        }
    }

    /// The settings that are in force for a loop.
    pub fn settings(&self, state: &Loop) -> Settings {
        let defaults = self.defaults(&state.task.origin, state.settings.in_force(Key::Workdir));
        state.settings.resolve_with(defaults, self.config.ceilings)
    }

    /// The settings of a note with these keys, once they are approved.
    pub fn settings_for(&self, note: &VaultPath, keys: &Keys) -> io::Result<Settings> {
        Ok(self.host_facts(note, [keys])?.settings(&[keys]))
    }

    /// Where it would work, or why it could not.
    pub fn place_for(&self, note: &VaultPath, keys: &Keys) -> io::Result<Result<Place, String>> {
        let host = self.host_facts(note, [keys])?;
        Ok(Place::of(&host.settings(&[keys]), &host))
    }

    /// What a note that came at `origin` and names this workdir gets for the keys that it leaves out.
    fn defaults(&self, origin: &VaultPath, workdir: Option<&str>) -> Settings {
        let plain = self.config.defaults(in_inbox(origin));
        if self.config.projects.is_empty() {
            return plain;
        }
        let real = |folder: &Path| self.folder_facts(folder).ok().map(|facts| facts.path);
        let Some(folder) = real(workdir.or(plain.workdir.as_deref()).map_or(self.vault.root(), Path::new)) else {
            return plain;
        };
        let projects = self.config.projects.iter().filter_map(|(path, keys)| Some((real(path)?, keys)));
        match projects.filter(|(path, _)| folder.starts_with(path)).max_by_key(|(path, _)| path.iter().count()) {
            Some((_, project)) => self.config.project_defaults(in_inbox(origin), &project.0),
            None => plain,
        }
    }
}
