//! The settings in force. The latest change wins, unless it needs approval.

use serde::{Deserialize, Serialize};

use super::facts::Host;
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
    seen_in_note: Keys,
    pub seen_in_control: Keys,
    /// What approved reviews have added.
    extra_iterations: u32,
    extra_cost: f64,
}

impl SettingLayers {
    pub fn settings(&self, host: &dyn Host) -> Settings {
        let mut settings = self.allowance(host);
        let cap = settings.max_iterations.saturating_add(self.extra_iterations);
        settings.max_iterations = host.ceilings().lower(cap);
        settings.max_cost += self.extra_cost;
        settings
    }

    /// The settings without what reviews have added.
    pub fn allowance(&self, host: &dyn Host) -> Settings {
        host.defaults().with(&self.base).with(&self.overrides)
    }

    pub fn in_force(&self, key: Key) -> Option<&str> {
        self.overrides.get(&key).or(self.base.get(&key)).map(String::as_str)
    }

    /// Takes what has changed in the note. Once work has begun, the agent may be the editor.
    pub fn take_note(&mut self, keys: &Keys, has_begun: bool, host: &dyn Host) {
        for (key, value) in changes(&self.seen_in_note, keys) {
            let mut next = self.clone();
            next.adopt(key, &value);
            let loosens = has_begun && loosens(&self.settings(host), &next.settings(host), host);
            let is_new = self.in_force(key) != Some(&value);
            if loosens || (is_new && !value.is_empty() && host.distrusts(key, &value)) {
                self.pending.insert(key, value);
            } else {
                *self = next;
            }
        }
        self.seen_in_note.clone_from(keys);
    }

    /// Takes what has changed in `control.md`. A key with a bad value keeps its last good one.
    pub fn take_control(&mut self, keys: &Keys, faults: &Keys, host: &dyn Host) {
        let mut keys = keys.clone();
        keys.extend(self.seen_in_control.clone().into_iter().filter(|(key, _)| faults.contains_key(key)));
        self.take_orders(&changes(&self.seen_in_control, &keys), host);
        self.seen_in_control = keys;
    }

    /// Takes values from files that are closed to agents.
    pub fn take_orders(&mut self, keys: &Keys, host: &dyn Host) {
        for (&key, value) in keys {
            self.forget(key);
            if value.is_empty() {
                continue;
            }
            let layer = if host.distrusts(key, value) { &mut self.pending } else { &mut self.overrides };
            layer.insert(key, value.clone());
        }
    }

    pub fn approve_pending(&mut self) {
        for (key, value) in self.pending.clone() {
            self.adopt(key, &value);
        }
    }

    pub fn grant_iterations(&mut self, host: &dyn Host) {
        // At the ceiling nothing is saved up for the day that it is raised.
        let allowance = self.allowance(host).max_iterations;
        let cap = host.ceilings().lower(self.settings(host).max_iterations.saturating_add(allowance));
        self.extra_iterations = cap.saturating_sub(allowance);
    }

    pub fn grant_cost(&mut self, host: &dyn Host) {
        self.extra_cost += self.allowance(host).max_cost;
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

/// Whether `new` makes success easier to claim, or gives the agent more rope.
fn loosens(old: &Settings, new: &Settings, host: &dyn Host) -> bool {
    let patience = |settings: &Settings| settings.stall_after.wrapping_sub(1);
    (old.verify.is_some() && old.verify != new.verify)
        || (old.watch_file.is_some() && (&old.watch_file, &old.done_folder) != (&new.watch_file, &new.done_folder))
        || (&old.workdir, old.worktree) != (&new.workdir, new.worktree)
        || new.max_iterations > old.max_iterations
        || new.max_cost > old.max_cost
        || (old.max_cost_is_set && !new.max_cost_is_set)
        || new.timeout > old.timeout
        || new.idle_timeout > old.idle_timeout
        || patience(new) > patience(old)
        || (old.agent != new.agent && host.confines(old) && !host.confines(new))
}
