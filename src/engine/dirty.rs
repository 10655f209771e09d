//! From an event to what has to be looked at.

use super::Engine;
use crate::format::to_json;
use crate::machine::{Loop, LoopId};
use crate::note::{VaultPath, name};
use crate::vault::layout::{self, Concern, INBOX, STATE};
use crate::vault::request;
use crate::vault::status::StatusFile;

/// How many files that have just come into `Done/` are tried as a note that has gone missing.
const LEADS_KEPT: usize = 64;

impl<C> Engine<C> {
    /// Anything may have changed.
    pub fn rescan(&mut self) {
        self.notice(&VaultPath::new(INBOX));
    }

    /// Something may have changed at this path.
    pub fn notice(&mut self, path: &VaultPath) {
        match layout::concern(path) {
            Concern::Folder => {
                if path.as_str() == INBOX {
                    self.vault_state.inbox.mark_dirty(path);
                }
                self.live.values_mut().for_each(|live| live.has_searched = false);
                self.chores.mark_dirty();
                self.mark_all_dirty();
            }
            Concern::Flag => self.mark_all_dirty(),
            Concern::Own => self.chores.mark_dirty(),
            Concern::Inbox => {
                // A folder becomes a vault of its own, or ceases to be one, with its `Ralph_State/`.
                let folder = Some(path).filter(|path| name::file_name(path) == STATE).map(|path| name::parent(path));
                self.vault_state.inbox.mark_dirty(&folder.map_or(path.clone(), VaultPath::new));
                self.mark_dirty_where(|Loop { task, .. }| {
                    task.watched.iter().chain([&task.note]).any(|file| file.path.starts_with(path.as_str()))
                });
            }
            Concern::Filed => {
                self.vault_state.inbox.mark_dependents_dirty(path);
                if self.leads.len() < LEADS_KEPT {
                    self.leads.push(path.clone());
                }
                let file = name::file_name(path);
                self.mark_dirty_where(|Loop { id, task, .. }| {
                    task.away.is_some()
                        || task.watched.is_some()
                        || [id, name::file_name(&task.note.path)].contains(&file)
                });
            }
            Concern::Request => {
                self.chores.mark_requests_dirty();
                self.dirty.extend(request::loop_id(name::file_name(path)));
            }
            Concern::Loop(id) => {
                if !self.is_own_status(&id, path) {
                    self.dirty.insert(id);
                }
            }
            Concern::Delivery(target) => self.vault_state.inbox.typing.hear_of_delivery(target),
            Concern::Nothing => {}
        }
    }

    /// Whether an event is only the echo of Ralph's own write.
    fn is_own_status(&self, id: &LoopId, path: &VaultPath) -> bool {
        let is_current = |state| match self.vault_state.vault.read(path) {
            Ok(Some(found)) => found.bytes == to_json(&StatusFile::of(state)).as_bytes(),
            Ok(None) | Err(_) => false,
        };
        name::file_name(path) == layout::STATUS && self.vault_state.journaled.loops.get(id).is_some_and(is_current)
    }

    pub(super) fn mark_all_dirty(&mut self) {
        self.mark_dirty_where(|_| true);
        self.mark_queue_dirty();
    }

    pub(super) fn mark_dirty_where(&mut self, concerned: impl Fn(&Loop) -> bool) {
        let loops = self.vault_state.journaled.loops.values();
        self.dirty.extend(loops.filter(|state| concerned(state)).map(|state| state.id.clone()));
    }

    pub(super) fn mark_queue_dirty(&mut self) {
        self.admission.due = Some(self.now);
        self.chores.outdate_dashboard(self.now);
    }
}
