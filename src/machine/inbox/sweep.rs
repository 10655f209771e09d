//! A task such as "process all files in Needs_Action/" deals with other notes, so those wait for it.

use crate::machine::slot::Place;
use crate::machine::task::Author;
use crate::machine::tracked::FileFacts;
use crate::machine::{Loop, Loops};
use crate::note::Note;
use crate::note::path::INBOX;

/// Whether the note speaks of the folder as a whole, rather than of one file in it.
pub fn names_the_inbox(note: &Note) -> bool {
    note.body().split(INBOX).skip(1).any(|rest| {
        let rest = rest.trim_start_matches('/');
        let path = rest.split(|c: char| c.is_whitespace() || "`'\")]".contains(c)).next().unwrap_or_default();
        path.contains('*') || !path.trim_end_matches('.').contains('.')
    })
}

/// The loop that may deal with this note. What the user has written since it began is a task of its own.
pub(super) fn sweeper<'a>(loops: &'a Loops, author: &Author, file: &FileFacts) -> Option<&'a Loop> {
    loops.values().find(|state| {
        state.task.names_the_inbox
            && state.task.author != Author::Stranger
            && state.place() == Some(&Place::Vault)
            && (*author == Author::Stranger || file.changed < state.started_at)
    })
}
