//! What is recorded around a loop's work.

use crate::engine::VaultState;
use crate::machine::Loop;
use crate::machine::slot::Place as Where;
use crate::note::Settings;
use crate::vault::layout::{DONE, INBOX};
use crate::workspace::checkpoint::{Limits, Place, Scope};

impl VaultState {
    pub(super) fn scope(&self, state: &Loop, settings: &Settings) -> Scope {
        let is_worktree = matches!(state.place(), Some(Where::Worktree { .. }));
        let workdir = if is_worktree { self.store.worktree(&state.id) } else { self.workdir(state) };
        let done_folder = settings.watch_file.as_ref().map(|_| settings.done_folder.as_str()).filter(|&it| it != DONE);
        let notes = state.task.watched.iter().chain([&state.task.note]);
        let retention = &self.config.retention;
        Scope {
            checkpoints: self.store.checkpoints(&self.vault),
            loop_id: state.id.to_string(),
            place: Place {
                workdir: Some(workdir).filter(|workdir| workdir != self.vault.root()),
                is_worktree,
                git_above: None,
                note_folders: [INBOX, DONE].into_iter().chain(done_folder).map(Into::into).collect(),
                copies: settings.checkpoints,
            },
            notes: notes.map(|note| note.path.to_string()).collect(),
            limits: Limits { days: retention.days.into(), bytes: u64::from(retention.megabytes) << 20 },
        }
    }
}
