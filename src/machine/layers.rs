//! The settings in force. The latest change wins, unless it needs approval.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::HostFacts;
use super::task::Author;
use super::vault_usage::Ceilings;
use crate::note::{Key, Keys, Settings};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SettingLayers {
    /// In force, from the note or through approval.
    base: Keys,
    /// In force above those, from `control.md` and `status.json`.
    overrides: Keys,
    /// Changes that wait for approval. A blank value drops its key.
    pub pending: Keys,
    /// What each source said at the last look.
    pub seen_in_note: Keys,
    pub seen_in_control: Keys,
    /// The values that were taken as names of the config's checks, and so were never approved as commands.
    pub check_names: BTreeSet<String>,
    /// What approved reviews have added.
    extra_iterations: u32,
    extra_cost: f64,
}

impl SettingLayers {
    pub fn resolve(&self, host: &HostFacts) -> Settings {
        self.resolve_with(host.defaults_in(self.in_force(Key::Workdir)).clone(), host.ceilings)
    }

    pub fn resolve_with(&self, defaults: Settings, ceilings: Ceilings) -> Settings {
        let mut settings = defaults.with(&self.base).with(&self.overrides);
        let cap = settings.max_iterations.saturating_add(self.extra_iterations);
        settings.max_iterations = ceilings.lower(cap);
        settings.max_cost.dollars += self.extra_cost;
        settings
    }

    /// The settings without what reviews have added.
    pub fn allowance(&self, host: &HostFacts) -> Settings {
        host.settings(&[&self.base, &self.overrides])
    }

    pub fn in_force(&self, key: Key) -> Option<&str> {
        self.overrides.get(&key).or(self.base.get(&key)).map(String::as_str)
    }

    /// The keys in force.
    pub fn keys(&self) -> Keys {
        self.base.clone().into_iter().chain(self.overrides.clone()).collect()
    }

    /// What a schedule's next firing takes over: not what was granted or set for this loop only.
    pub fn of_note_alone(&self) -> Self {
        let Self { base, pending, seen_in_note, check_names, .. } = self.clone();
        let pending = pending.into_iter().filter(|(key, _)| !self.seen_in_control.contains_key(key)).collect();
        Self { base, pending, seen_in_note, check_names, ..Self::default() }
    }

    /// Every layer whose values may come into force.
    pub fn all(&self) -> [&Keys; 3] {
        [&self.base, &self.overrides, &self.pending]
    }

    /// Takes what has changed in the note. Once work has begun, the agent may be the editor.
    pub fn take_note(&mut self, keys: &Keys, has_begun: bool, author: &Author, host: &HostFacts) {
        for (key, value) in changes(&self.seen_in_note, keys) {
            let mut next = self.clone();
            next.adopt(key, &value);
            let loosens = has_begun && host.loosens(key, &self.resolve(host), &next.resolve(host));
            let is_new = self.in_force(key) != Some(&value);
            if loosens || (is_new && host.needs_approval(key, &value, author)) {
                self.pending.insert(key, value);
            } else {
                *self = next;
            }
        }
        self.seen_in_note.clone_from(keys);
        self.remember_check_names(host);
    }

    /// Takes what has changed in `control.md`. A key with a bad value keeps its last good one.
    pub fn take_control(&mut self, keys: &Keys, faults: &Keys, author: &Author, host: &HostFacts) {
        let mut keys = keys.clone();
        keys.extend(self.seen_in_control.clone().into_iter().filter(|(key, _)| faults.contains_key(key)));
        self.take_overrides(&changes(&self.seen_in_control, &keys), author, host);
        self.seen_in_control = keys;
    }

    /// Takes values from files that are closed to agents.
    pub fn take_overrides(&mut self, keys: &Keys, author: &Author, host: &HostFacts) {
        for (&key, value) in keys {
            self.forget(key);
            if host.needs_approval(key, value, author) {
                self.pending.insert(key, value.clone());
            } else if !value.is_empty() {
                self.overrides.insert(key, value.clone());
            }
        }
        self.remember_check_names(host);
    }

    /// A check that is in force by its name and has left the config. The name is no command.
    pub fn missing_check(&self, host: &HostFacts) -> Option<String> {
        let is_missing = |(key, value): &(Key, String)| {
            self.check_names.contains(value) && !host.checks.contains_key(value) && !host.was_typed_here(*key, value)
        };
        let (key, name) = self.commands(host).find(is_missing)?;
        Some(format!("{key}: the config no longer has a check called `{name}`; put it back, or name another"))
    }

    fn remember_check_names(&mut self, host: &HostFacts) {
        let names = self.commands(host).map(|(_, value)| value).filter(|value| host.checks.contains_key(value));
        self.check_names.extend(names);
    }

    fn commands(&self, host: &HostFacts) -> impl Iterator<Item = (Key, String)> + use<> {
        let Settings { verify, setup, when, .. } = self.allowance(host);
        [(Key::Verify, verify), (Key::Setup, setup), (Key::When, when)]
            .into_iter()
            .filter_map(|(key, value)| Some((key, value?)))
    }

    pub fn approve_pending(&mut self) {
        for (key, value) in self.pending.clone() {
            self.adopt(key, &value);
        }
    }

    pub fn grant_iterations(&mut self, host: &HostFacts) {
        // At the ceiling nothing is saved up for the day that it is raised.
        let allowance = self.allowance(host).max_iterations;
        let cap = host.ceilings.lower(self.resolve(host).max_iterations.saturating_add(allowance));
        self.extra_iterations = cap.saturating_sub(allowance);
    }

    pub fn grant_cost(&mut self, host: &HostFacts) {
        self.extra_cost += self.allowance(host).max_cost.dollars;
    }

    fn adopt(&mut self, key: Key, value: &str) {
        if self.in_force(key).unwrap_or_default() == value {
            self.pending.remove(&key);
        } else {
            self.forget(key);
        }
        match value {
            "" => self.base.remove(&key),
            _ => self.base.insert(key, value.into()),
        };
    }

    /// Drops whatever earlier changes had made of a key.
    fn forget(&mut self, key: Key) {
        self.overrides.remove(&key);
        self.pending.remove(&key);
        match key {
            Key::MaxIterations => self.extra_iterations = 0,
            Key::MaxCost => self.extra_cost = 0.0,
            _ => {}
        }
    }
}

/// The keys that differ, with their new values; blank for those that are gone.
fn changes(old: &Keys, new: &Keys) -> Keys {
    let differing = old.keys().chain(new.keys()).filter(|key| old.get(key) != new.get(key));
    differing.map(|&key| (key, new.get(&key).cloned().unwrap_or_default())).collect()
}
