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
                    self.scene.inbox.stir(layout::INBOX);
                }
                self.live.values_mut().for_each(|live| live.has_searched = false);
                self.chores.stir();
                self.stir_all();
            }
            Concern::Flag => self.stir_all(),
            Concern::Own => self.chores.stir(),
            Concern::Inbox => {
                self.scene.inbox.stir(path);
                self.stir_where(|state| {
                    [Some(&state.note), state.watched.as_ref()]
                        .iter()
                        .flatten()
                        .any(|trail| trail.path.starts_with(path))
                });
            }
            Concern::Filed => {
                self.scene.inbox.stir_dependents(path);
                self.leads.extend((self.leads.len() < LEADS_KEPT).then(|| path.into()));
                let file = name::file_name(path);
                let bears_name = |state: &Loop| state.id == file || name::file_name(&state.note.path) == file;
                self.stir_where(|state| state.away.is_some() || state.watched.is_some() || bears_name(state));
            }
            Concern::Request => {
                self.chores.stir_requests();
                self.stirred.extend(request::loop_id(name::file_name(path)).map(Into::into));
            }
            Concern::Loop(id) if self.is_own_status(id, path) => {}
            Concern::Loop(id) => self.stirred.extend([id.into()]),
            Concern::Nothing => {}
        }
    }

    /// Whether an event is only the echo of Ralph's own write.
    fn is_own_status(&self, id: &str, path: &str) -> bool {
        let is_current = |state| {
            self.scene
                .vault
                .read(path)
                .is_ok_and(|found| found.is_some_and(|found| found.bytes == to_json(&StatusFile::of(state)).as_bytes()))
        };
        name::file_name(path) == layout::STATUS && self.scene.books.loops.get(id).is_some_and(is_current)
    }

    pub(super) fn stir_all(&mut self) {
        self.stir_where(|_| true);
        self.stir_queue();
    }

    pub(super) fn stir_where(&mut self, concerned: impl Fn(&Loop) -> bool) {
        self.stirred
            .extend(self.scene.books.loops.values().filter(|state| concerned(state)).map(|state| state.id.clone()));
    }

    pub(super) fn stir_queue(&mut self) {
        self.admission.due = Some(self.now);
        self.chores.outdate_dashboard(self.now);
    }
}
