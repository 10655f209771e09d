//! What an engine knows of the notes, in a form that it can hand to a command.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::VaultState;
use crate::machine::LoopId;
use crate::machine::inbox::InboxEntry;
use crate::note::VaultPath;

#[derive(Serialize, Deserialize)]
pub struct KnownNotes<'a> {
    /// Their notes have no entries.
    loops: Vec<LoopId>,
    entries: Cow<'a, BTreeMap<VaultPath, InboxEntry>>,
}

impl VaultState {
    /// `None` if there are fewer than `least`.
    pub fn known_notes(&self, least: usize) -> Option<KnownNotes<'_>> {
        let loops = self.loops().into_iter().map(|state| state.id.clone()).collect();
        (self.inbox.entries.len() >= least).then_some(KnownNotes { loops, entries: Cow::Borrowed(&self.inbox.entries) })
    }

    /// Says whether they fit. They do not if a loop has begun since this state was read.
    pub fn adopt_notes(&mut self, known: KnownNotes) -> bool {
        let fits = known.loops.iter().all(|id| self.journaled.loops.contains_key(id));
        if fits {
            self.inbox = known.entries.into_owned().into();
        }
        fits
    }
}
