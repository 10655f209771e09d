//! From an event to what has to be looked at.

use super::Engine;
use crate::format::to_json;
use crate::machine::Loop;
use crate::note::name;
use crate::vault::layout::{self, Concern};
use crate::vault::request;
use crate::vault::status::StatusFile;

/// How many files that have just come into `Done/` are tried as a note that has gone missing.
const LEADS_KEPT: usize = 64;

impl<C> Engine<C> {
    /// Something may have changed at this path of the vault. The empty path is all of it.
    pub fn notice(&mut self, path: &str) {
        match layout::concern(path) {
            Concern::Folder => {
                if path.is_empty() || path == layout::INBOX {
                    self.vault_state.inbox.mark_dirty(layout::INBOX);
                }
                self.live.values_mut().for_each(|live| live.has_searched = false);
                self.chores.mark_dirty();
                self.mark_all_dirty();
            }
            Concern::Flag => self.mark_all_dirty(),
            Concern::Own => self.chores.mark_dirty(),
            Concern::Inbox => {
                self.vault_state.inbox.mark_dirty(path);
                self.mark_dirty_where(|state| {
                    [Some(&state.note), state.watched.as_ref()]
                        .iter()
                        .flatten()
                        .any(|trail| trail.path.starts_with(path))
                });
            }
            Concern::Filed => {
                self.vault_state.inbox.mark_dependents_dirty(path);
                self.leads.extend((self.leads.len() < LEADS_KEPT).then(|| path.into()));
                let file = name::file_name(path);
                let bears_name = |state: &Loop| state.id == file || name::file_name(&state.note.path) == file;
                self.mark_dirty_where(|state| state.away.is_some() || state.watched.is_some() || bears_name(state));
            }
            Concern::Request => {
                self.chores.mark_requests_dirty();
                self.dirty.extend(request::loop_id(name::file_name(path)).map(Into::into));
            }
            Concern::Loop(id) if self.is_own_status(id, path) => {}
            Concern::Loop(id) => self.dirty.extend([id.into()]),
            Concern::Nothing => {}
        }
    }

    /// Whether an event is only the echo of Ralph's own write.
    fn is_own_status(&self, id: &str, path: &str) -> bool {
        let is_current = |state| {
            self.vault_state
                .vault
                .read(path)
                .is_ok_and(|found| found.is_some_and(|found| found.bytes == to_json(&StatusFile::of(state)).as_bytes()))
        };
        name::file_name(path) == layout::STATUS && self.vault_state.journaled.loops.get(id).is_some_and(is_current)
    }

    pub(super) fn mark_all_dirty(&mut self) {
        self.mark_dirty_where(|_| true);
        self.mark_queue_dirty();
    }

    pub(super) fn mark_dirty_where(&mut self, concerned: impl Fn(&Loop) -> bool) {
        self.dirty.extend(
            self.vault_state.journaled.loops.values().filter(|state| concerned(state)).map(|state| state.id.clone()),
        );
    }

    pub(super) fn mark_queue_dirty(&mut self) {
        self.admission.due = Some(self.now);
        self.chores.outdate_dashboard(self.now);
    }
}
