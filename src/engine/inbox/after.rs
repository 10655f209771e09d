//! `after`: tasks that wait for others to succeed.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use super::{Inbox, Standing, paired};
use crate::engine::VaultState;
use crate::machine::Status;
use crate::machine::state::Inheritance;
use crate::note::name;
use crate::vault::layout::DONE;

enum Fate {
    Open,
    Succeeded(Inheritance),
    /// It ended badly, or nobody knows it.
    Never(String),
}

impl VaultState {
    /// The note's standing while it cannot follow its predecessors yet.
    pub(super) fn await_predecessors(&self, after: &[String]) -> io::Result<Option<Standing>> {
        let mut open = Vec::new();
        for task in after {
            match self.fate(task)? {
                Fate::Open => open.push(task.clone()),
                Fate::Succeeded(_) => {}
                Fate::Never(reason) => return Ok(Some(Standing::Held(format!("after: {reason}")))),
            }
        }
        Ok((!open.is_empty()).then_some(Standing::After(open)))
    }

    pub(in crate::engine) fn inheritance(&self, after: &[String]) -> io::Result<Vec<Inheritance>> {
        let left = |task: &String| {
            self.fate(task).map(|fate| if let Fate::Succeeded(left) = fate { Some(left) } else { None }).transpose()
        };
        after.iter().filter_map(left).collect()
    }

    fn fate(&self, task: &str) -> io::Result<Fate> {
        let key = name::task_name(task);
        let is_live = self
            .journaled
            .loops
            .values()
            .any(|state| [&state.note.path, &state.origin].iter().any(|path| name::task_name(path) == key));
        if is_live || self.inbox.notes_named(task).next().is_some() {
            return Ok(Fate::Open);
        }
        let in_done = format!("{DONE}/{}.md", name::stem(task));
        let succeeded = |answer, branch| Fate::Succeeded(Inheritance { task: task.into(), answer, branch });
        Ok(match self.host.finished(task)?.pop() {
            Some(last) if last.status == Status::Succeeded => succeeded(last.answer, last.branch),
            Some(last) => Fate::Never(format!(
                "{task} has {}",
                if last.status == Status::Failed { "failed" } else { "been aborted" }
            )),
            None if self.vault.exists(&in_done)? => succeeded(String::new(), None),
            None => Fate::Never(format!("there is no task called {task}")),
        })
    }
}

impl Inbox {
    fn notes_named(&self, task: &str) -> impl Iterator<Item = &String> {
        paired(&self.named, name::task_name(task))
            .filter(|&path| !matches!(self.entries[path].standing, Standing::AlreadyRun(_)))
    }

    /// The notes whose predecessors will never run as things stand, and why.
    pub fn deadlocks(&self) -> BTreeMap<&str, String> {
        let predecessors = |path: &str| match &self.entries[path].standing {
            Standing::After(open) => open.iter().flat_map(|task| self.notes_named(task)).collect(),
            _ => BTreeSet::new(),
        };
        let waiting =
            self.entries.keys().map(|path| (path, predecessors(path))).filter(|(_, before)| !before.is_empty());
        let mut waiting: BTreeMap<&String, BTreeSet<&String>> = waiting.collect();
        let mut stuck = BTreeMap::new();
        // Take away each note that waits for no other, and pass a hold on to those behind it.
        let mut free: Vec<&String> = waiting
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
                free.extend(before.is_empty().then_some(follower));
            }
        }
        let in_cycle = waiting.into_iter().filter_map(|(path, before)| Some((path, *before.first()?)));
        stuck.extend(in_cycle.map(|(path, other)| {
            (path.as_str(), format!("after: it waits in a cycle, through {}", name::stem(other)))
        }));
        stuck
    }
}
