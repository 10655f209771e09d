//! Which files in `Needs_Action/` are tasks, and why the others are not.

use std::io;

use super::VaultState;
use crate::disk::FileKind;
use crate::note::{VaultPath, litter, name};
use crate::vault::layout::{self, Concern, in_inbox};

impl VaultState {
    /// Whether a file at this path would be a task, and no loop's note.
    pub(super) fn is_free_task(&self, path: &VaultPath) -> bool {
        layout::concern(path) == Concern::Inbox
            && self.has_a_tasks_name(path)
            && !self.is_left_alone(path)
            && !self.journaled.loops.values().any(|state| state.task.note.path == *path)
    }

    /// By a rule, or because it belongs to another vault.
    pub(super) fn is_left_alone(&self, path: &VaultPath) -> bool {
        self.config.rule(in_inbox(path)).is_some_and(|rule| rule.ignore) || self.is_in_inner_vault(path)
    }

    fn has_a_tasks_name(&self, path: &VaultPath) -> bool {
        let file = name::file_name(path);
        let is_made_one = || self.config.rule(in_inbox(path)).is_some_and(|rule| rule.task);
        name::is_task(file)
            || (is_made_one() && !name::is_hidden(file) && !litter::is_litter(file) && !name::is_conflict_copy(file))
    }

    /// Why a file of this name is no task, if it is none.
    pub(super) fn why_no_task(&self, path: &VaultPath) -> Option<&'static str> {
        let file = name::file_name(path);
        Some(match file {
            _ if self.config.rule(in_inbox(path)).is_some_and(|rule| rule.ignore) => "a rule ignores it",
            _ if self.has_a_tasks_name(path) => return None,
            _ if name::is_conflict_copy(file) => "it is a sync tool's conflict copy; merge or delete it",
            _ if name::is_hidden(file) => "its name starts with `_`, `#`, `~` or `.`; rename it to have it run",
            _ if name::is_markdown(file) => "a README is no task",
            _ => "it is no markdown note; link it from one, or give it a rule with `task: true`",
        })
    }

    /// The same for what is there now, if someone may be waiting for it to run.
    pub(super) fn why_ignored(&self, path: &VaultPath) -> io::Result<Option<&'static str>> {
        let is_expected = layout::concern(path) != Concern::Inbox || litter::is_litter(name::file_name(path));
        if is_expected || self.is_left_alone(path) {
            return Ok(None);
        }
        Ok(match self.vault.stat(path)?.map(|meta| meta.kind) {
            Some(FileKind::File) => self.why_no_task(path),
            Some(FileKind::Other) => Some("it is a link, or no regular file"),
            Some(FileKind::Folder) | None => None,
        })
    }
}
