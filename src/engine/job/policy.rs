//! What a loop's agent and its check may touch.

use crate::engine::VaultState;
use crate::gate::Approvals;
use crate::machine::Loop;
use crate::machine::task::Author;
use crate::note::Settings;
use crate::sandbox::AccessPolicy;
use crate::vault::Flag;
use crate::vault::layout::{DONE, HISTORY, INBOX, STATE};

impl VaultState {
    pub(super) fn policy(&self, state: &Loop, settings: &Settings) -> AccessPolicy {
        let flags = [Flag::Stop, Flag::Iterate].into_iter().flat_map(|flag| flag.paths(None));
        let flags = flags.filter(|path| !path.starts_with(STATE)).map(|path| self.vault.path(&path));
        let own =
            [self.vault.path(STATE), self.vault.path(HISTORY), self.config_path.clone(), self.store.root().into()];
        let done_folder = settings.watch_file.as_ref().map(|_| settings.done_folder.as_str()).filter(|&it| it != DONE);
        let instructions = self.config.rules.iter().filter_map(|rule| rule.instructions.as_deref());
        AccessPolicy {
            workdir: self.workdir(state),
            vault: self.vault.root().into(),
            note_folders: [INBOX, DONE].into_iter().chain(done_folder).map(|folder| self.vault.path(folder)).collect(),
            closed: own.into_iter().chain(flags).collect(),
            protect: self.config.protect.clone(),
            instructions: instructions.map(|file| self.vault.path(file)).collect(),
            allow: settings.allow.clone(),
            is_from_stranger: state.task.author == Author::Stranger,
            proposals: Some(self.store.proposals()),
            ..AccessPolicy::default()
        }
    }
}

pub fn approvals(state: &Loop) -> Approvals {
    let grants = &state.requests.grants;
    Approvals { once: grants.once.clone(), always: grants.always.clone(), rejected: grants.rejected.clone() }
}
