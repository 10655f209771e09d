//! `after`: tasks that wait for others to succeed.

use std::collections::{BTreeMap, BTreeSet};

use super::{Inbox, Standing, paired};
use crate::machine::Loops;
use crate::machine::filing::LoopResult;
use crate::machine::status::FinalStatus;
use crate::machine::task::Inheritance;
use crate::note::{VaultPath, name};

/// What is known of a task that `after` names.
#[derive(Debug)]
pub struct Predecessor {
    pub name: String,
    pub fate: Fate,
}

#[derive(Debug)]
pub enum Fate {
    /// It has a loop, or waits for one.
    Open,
    Ended(Box<LoopResult>),
    /// Ralph never ran it, but a note of its name lies in `Done/` or is marked as done.
    InDone,
    Unknown,
}

impl Predecessor {
    pub fn inheritance(&self) -> Inheritance {
        match &self.fate {
            Fate::Ended(result) => result.inheritance(&self.name),
            Fate::Open | Fate::InDone | Fate::Unknown => {
                Inheritance { task: self.name.clone(), ..Inheritance::default() }
            }
        }
    }
}

/// A note's standing while it cannot follow its predecessors yet.
pub(super) fn standing(predecessors: &[Predecessor]) -> Option<Standing> {
    let mut open = Vec::new();
    for Predecessor { name, fate } in predecessors {
        let held = |reason: String| Some(Standing::Held(format!("after: {reason}")));
        match fate {
            Fate::Open => open.push(name.clone()),
            Fate::InDone => {}
            Fate::Unknown => return held(format!("there is no task called {name}")),
            Fate::Ended(result) => match result.status {
                FinalStatus::Succeeded => {}
                FinalStatus::Failed => return held(format!("{name} has failed")),
                FinalStatus::Aborted => return held(format!("{name} has been aborted")),
            },
        }
    }
    (!open.is_empty()).then_some(Standing::After(open))
}

impl Inbox {
    /// Whether a task of this name or id has a loop, or waits for one.
    pub fn is_open(&self, task: &str, loops: &Loops) -> bool {
        let key = name::task_name(task);
        let mut paths = loops.values().flat_map(|state| [&state.task.note.path, &state.task.origin]);
        loops.contains_key(task)
            || paths.any(|path| name::task_name(path) == key)
            || self.notes_named(task).next().is_some()
    }

    /// Whether a note of this name lies in the inbox with a status of done, where other tools leave it.
    pub fn is_marked_done(&self, task: &str) -> bool {
        paired(&self.named, name::task_name(task)).any(|path| matches!(self.entries[path].standing, Standing::Done(_)))
    }

    fn notes_named(&self, task: &str) -> impl Iterator<Item = &VaultPath> {
        paired(&self.named, name::task_name(task)).filter(|&path| self.entries[path].standing.is_open())
    }

    /// The notes whose predecessors will never run as things stand, and why.
    pub fn deadlocks(&self) -> BTreeMap<&str, String> {
        let predecessors = |path: &str| match &self.entries[path].standing {
            Standing::After(open) => open.iter().flat_map(|task| self.notes_named(task)).collect(),
            _ => BTreeSet::new(),
        };
        let waiting =
            self.entries.keys().map(|path| (path, predecessors(path))).filter(|(_, before)| !before.is_empty());
        let mut waiting: BTreeMap<&VaultPath, BTreeSet<&VaultPath>> = waiting.collect();
        let mut stuck = BTreeMap::new();
        // Take away each note that waits for no other, and pass a hold on to those behind it.
        let mut free: Vec<&VaultPath> = waiting
            .values()
            .flatten()
            .filter(|&path| !waiting.contains_key(path))
            .copied()
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect();
        while let Some(path) = free.pop() {
            let is_held = stuck.contains_key(path.as_str()) || matches!(self.entries[path].standing, Standing::Held(_));
            for follower in paired(&self.dependents, name::task_name(path)) {
                let Some(before) = waiting.get_mut(follower).filter(|before| before.contains(path)) else {
                    continue;
                };
                before.remove(path);
                if is_held {
                    stuck.insert(follower.as_str(), format!("after: {} is held", name::stem(path)));
                }
                if before.is_empty() {
                    free.push(follower);
                }
            }
        }
        let in_cycle = waiting.into_iter().filter_map(|(path, before)| Some((path, *before.first()?)));
        stuck.extend(in_cycle.map(|(path, other)| {
            (path.as_str(), format!("after: it waits in a cycle, through {}", name::stem(other)))
        }));
        stuck
    }
}
