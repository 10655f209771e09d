//! What jobs are told of a loop's worktree, and the job that secures its work at the end.

use std::path::PathBuf;

use crate::engine::{Engine, VaultState};
use crate::machine::pipeline::Verdict;
use crate::machine::slot::Place;
use crate::machine::task::Inheritance;
use crate::machine::{Loop, Status};
use crate::note::{NO_SETUP, Settings};
use crate::supervisor::CollectJob;
use crate::text;
use crate::workspace::worktree::{Predecessor, Worktree};

impl<C> Engine<C> {
    pub(super) fn setup(&self, settings: &Settings) -> Option<String> {
        self.command(&settings.setup).filter(|setup| setup != NO_SETUP)
    }

    pub(super) fn collect_job(&self, state: &Loop, verdict: &Verdict) -> CollectJob {
        let (title, outcome) = (text::one_line(&state.task.title, 72), Status::from(verdict.status));
        let id = &state.id;
        CollectJob {
            commit_message: format!("{title}\n\nCommitted by Ralph: the loop {id} left this uncommitted ({outcome})."),
            kept: self.vault_state.store.home().join("kept").join(id.as_str()),
        }
    }
}

impl VaultState {
    pub(super) fn worktree(&self, state: &Loop, settings: &Settings) -> Option<Worktree> {
        let Place::Worktree { repository, folder } = state.place()? else { return None };
        let predecessor = |left: &Inheritance| {
            let (_, branch) = left.branch.as_ref().filter(|(other, _)| other == repository)?;
            Some(Predecessor { task: left.task.clone(), branch: branch.clone(), commit: left.commit.clone() })
        };
        Some(Worktree {
            repository: repository.clone(),
            path: self.store.worktree(&state.id),
            folder: folder.clone(),
            branch: format!("ralph/{}", state.id),
            start_from: settings.start_from.clone(),
            predecessors: state.task.inherited.iter().filter_map(predecessor).collect(),
            copy: settings.copy.clone(),
            implies_setup: settings.setup.is_none(),
            is_trial: false,
        })
    }

    pub(super) fn workdir(&self, state: &Loop) -> PathBuf {
        match state.place() {
            None | Some(Place::Vault) => self.vault.root().into(),
            Some(Place::Folder(folder)) => folder.clone(),
            Some(Place::Worktree { folder, .. }) => self.store.worktree(&state.id).join(folder).components().collect(),
        }
    }
}
