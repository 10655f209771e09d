//! Looks up what the core may need to know of this machine, for one note or loop.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use super::VaultState;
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
        let mut host = self.host_facts_with(self.config.defaults(in_inbox(origin)), &keys);
        if self.config.rule(in_inbox(origin)).is_some_and(|rule| rule.outside) {
            host.author = Author::Stranger;
        }
        if !keys.is_empty() {
            host.typed_here = self.store.trusted(origin)?;
        }
        Ok(host)
    }

    pub(super) fn host_facts_with(&self, defaults: Settings, keys: &[&Keys]) -> HostFacts<'_> {
        let config = &self.config;
        let named = |key: Key| keys.iter().filter_map(move |keys| keys.get(&key)).filter(move |it| !key.is_blank(it));
        let agents: BTreeSet<_> = named(Key::Agent).cloned().map(Some).chain([defaults.agent.clone()]).collect();
        let workdirs: BTreeSet<_> = named(Key::Workdir).chain(&defaults.workdir).collect();
        let workdirs: BTreeMap<_, _> =
            workdirs.into_iter().map(|it| (it.clone(), self.folder_facts(Path::new(it)))).collect();
        let listed = if workdirs.is_empty() { &[] } else { &config.workdirs[..] };
        HostFacts {
            ceilings: config.ceilings,
            retry_delay: config.retry_delay.0.0,
            parallel: config.parallel,
            parallel_per_workdir: config.parallel_per_workdir,
            checks: &config.checks,
            author: Author::Person,
            typed_here: Keys::new(),
            agents: agents.into_iter().map(|name| (name.clone(), self.agent_facts(&name))).collect(),
            workdirs,
            vault: self.vault_facts(),
            listed_workdirs: listed.iter().flat_map(|folder| self.folder_facts(folder)).map(|it| it.path).collect(),
            loops: &self.journaled.loops,
            defaults,
        }
    }

    /// The settings that are in force for a loop.
    pub fn settings(&self, state: &Loop) -> Settings {
        state.settings.resolve_with(self.config.defaults(in_inbox(&state.task.origin)), self.config.ceilings)
    }
}
