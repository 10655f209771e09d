//! The order in which waiting notes start.
//!
//! Notes that wait for the same things share a lane. If the first of a lane cannot start, none
//! can, so finding the next note costs the same with ten notes or 100,000.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::machine::slot::{self, Until, Wait};
use crate::machine::vault_usage::VaultUsage;
use crate::machine::{HostFacts, Time};
use crate::note::{Priority, Settings, VaultPath};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Lane {
    /// These begin with a request, which needs no room.
    Asking {
        agent: Option<String>,
    },
    Working {
        agent: Option<String>,
        workdir: Option<String>,
        worktree: Option<bool>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rank {
    waits_its_turn: bool,
    priority: Priority,
    ordinal: u64,
    #[serde(with = "chrono::serde::ts_nanoseconds")]
    saved: Time,
    pub path: VaultPath,
}

#[derive(Default)]
pub struct Queue {
    lanes: BTreeMap<Lane, BTreeSet<Rank>>,
}

impl Lane {
    pub fn new(settings: &Settings, asks: bool) -> Self {
        let (agent, workdir) = (settings.agent.clone(), settings.workdir.clone());
        if asks { Self::Asking { agent } } else { Self::Working { agent, workdir, worktree: settings.worktree } }
    }

    /// What its notes have in common.
    pub fn settings(&self) -> Settings {
        match self.clone() {
            Self::Asking { agent } => Settings { agent, ..Settings::default() },
            Self::Working { agent, workdir, worktree } => Settings { agent, workdir, worktree, ..Settings::default() },
        }
    }

    /// What its notes are waiting for.
    pub fn wait(&self, usage: &VaultUsage, host: &HostFacts, now: Time) -> Option<Wait> {
        match self {
            Self::Asking { .. } => host.installed_agents(&self.settings()).err().map(|it| Wait::new(it, Until::Agent)),
            Self::Working { .. } => slot::find(&self.settings(), None, usage, host, now).err(),
        }
    }
}

impl Rank {
    pub fn new(settings: &Settings, ordinal: Option<u64>, saved: Time, path: &VaultPath) -> Self {
        Self {
            waits_its_turn: !settings.jump_queue,
            priority: settings.priority,
            ordinal: ordinal.unwrap_or(u64::MAX),
            saved,
            path: path.clone(),
        }
    }
}

impl Queue {
    pub fn insert(&mut self, lane: Lane, rank: Rank) {
        self.lanes.entry(lane).or_default().insert(rank);
    }

    pub fn remove(&mut self, lane: &Lane, rank: &Rank) {
        if self.lanes.get_mut(lane).is_some_and(|ranks| ranks.remove(rank) && ranks.is_empty()) {
            self.lanes.remove(lane);
        }
    }

    /// The first note of all the lanes that are not `closed`.
    pub fn first(&self, closed: &BTreeSet<Lane>) -> Option<(&Lane, &Rank)> {
        let open = self.lanes.iter().filter(|(lane, _)| !closed.contains(lane));
        open.filter_map(|(lane, ranks)| Some((lane, ranks.first()?))).min_by_key(|&(_, rank)| rank)
    }

    pub fn has_urgent(&self) -> bool {
        let is_ahead = |rank: &&Rank| !rank.waits_its_turn || rank.priority == Priority::Urgent;
        self.lanes.values().any(|ranks| ranks.iter().take_while(is_ahead).any(|rank| rank.priority == Priority::Urgent))
    }

    pub fn lanes(&self) -> impl Iterator<Item = (&Lane, &BTreeSet<Rank>)> {
        self.lanes.iter()
    }
}
