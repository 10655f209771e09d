//! The jobs that make a loop's workdir ready, and that secure its work at the end.

use std::path::PathBuf;

use crate::engine::{Engine, VaultState};
use crate::machine::pipeline::Verdict;
use crate::machine::slot::Place;
use crate::machine::{Loop, Status};
use crate::note::Settings;
use crate::supervisor::{CollectJob, PrepareJob};
use crate::text;
use crate::workspace::worktree::Worktree;

impl<C> Engine<C> {
    pub(super) fn prepare_job(&self, state: &Loop, settings: &Settings) -> PrepareJob {
        PrepareJob { worktree: self.worktree(state), setup: self.command(&settings.setup) }
    }

    pub(super) fn collect_job(&self, state: &Loop, verdict: &Verdict) -> CollectJob {
        let (title, outcome) = (text::one_line(&state.task.title, 72), Status::from(verdict.status));
        CollectJob {
            since: state.usage.first_began,
            worktree: self.worktree(state),
            commit_message: format!("{title}\n\nLeft uncommitted by the loop {}, which {outcome}.", state.id),
        }
    }

    fn worktree(&self, state: &Loop) -> Option<Worktree> {
        let repository = state.place()?.repository()?;
        let mut branches = state.task.inherited.iter().filter_map(|left| left.branch.as_ref());
        Some(Worktree {
            repository: repository.into(),
            path: self.vault_state.store.worktree(&state.id),
            branch: format!("ralph/{}", state.id),
            base: branches.rfind(|(other, _)| other == repository).map(|(_, branch)| branch.clone()),
        })
    }
}

impl VaultState {
    pub(super) fn workdir(&self, state: &Loop) -> PathBuf {
        match state.place() {
            None | Some(Place::Vault) => self.vault.root().into(),
            Some(Place::Folder(folder)) => folder.clone(),
            Some(Place::Worktree { folder, .. }) => self.store.worktree(&state.id).join(folder).components().collect(),
        }
    }
}
