//! What the core is told of the vault.

use serde::{Deserialize, Serialize};

use super::Time;
use super::outcome::Outcome;
use super::request::Answer;
use super::state::Order;
use super::tracked::{FileIdentity, TrackedFile};
use crate::note::{Flaw, Keys, Note, VaultPath};

/// What is there now, for one loop.
#[derive(Debug, Default)]
pub struct Facts {
    pub now: Time,
    pub note: Whereabouts,
    /// What the note says, if it has been filed.
    pub filed_note: Option<Box<Note>>,
    pub watched: Option<Watched>,
    /// When the vault's stop flag was set.
    pub vault_stop: Option<Time>,
    /// When the loop's resume flag was set, which lets it pass an earlier stop of the vault.
    pub own_resume: Option<Time>,
    pub own_stop: bool,
    /// The path of a flag that asks for one iteration.
    pub iterate: Option<VaultPath>,
    /// The loop's folder has been moved to the history.
    pub filed_away: bool,
    /// `None` while `control.md` is missing or being written.
    pub control: Option<Control>,
    pub edits: Vec<Edit>,
    /// The answer to the loop's request.
    pub answer: Answer,
    /// The first number that no request of the loop has had, and no file bears.
    pub next_request: u32,
    /// What came of the loop's job, once it is over.
    pub outcome: Option<Outcome>,
    pub queued: Option<JobQueue>,
    pub shutdown: Option<Shutdown>,
    /// Until when more of the note or of `control.md` may be on its way.
    pub typed_until: Option<Time>,
    /// A loop is told so only as a job ends or room is made, so that it gives way once.
    pub is_urgent_note_queued: bool,
}

#[derive(Debug, Default)]
pub enum Whereabouts {
    /// In `Needs_Action/`.
    Here {
        path: VaultPath,
        identity: FileIdentity,
        note: Result<Box<Note>, Flaw>,
        namesakes: Vec<FileIdentity>,
    },
    /// In `Needs_Action/`, but open for writing.
    BeingWritten,
    Done(VaultPath),
    History(VaultPath),
    /// Somewhere else in the vault.
    Elsewhere(VaultPath),
    #[default]
    Missing,
}

/// The file that `watch_file` names.
#[derive(Debug)]
pub struct Watched {
    pub file: TrackedFile,
    /// Where it is now, if it has moved to the `done_folder`.
    pub arrived: Option<VaultPath>,
}

#[derive(Debug, Default)]
pub struct Control {
    pub order: Option<Order>,
    pub keys: Keys,
    /// The keys whose values are bad, with what is wrong.
    pub faults: Keys,
    pub guidance: String,
    /// Keys that look like typos.
    pub hints: Vec<String>,
}

/// An order found in a file that is not the user's to keep: `status.json`, or a conflict copy.
#[derive(Debug, Default)]
pub struct Edit {
    pub digest: u64,
    pub order: Option<Order>,
    pub keys: Keys,
    pub faults: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shutdown {
    AfterJobs,
    Now,
}

/// What a job that has been handed over waits for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum JobQueue {
    Cluster,
    /// A loop of another vault works there.
    Workdir,
}

impl Facts {
    /// Where the note lies, if it has been filed as done or elsewhere.
    pub fn filed_path(&self) -> Option<&VaultPath> {
        match &self.note {
            Whereabouts::Done(path) | Whereabouts::Elsewhere(path) => Some(path),
            _ => None,
        }
    }

    /// What the note says, wherever it lies.
    pub fn readable_note(&self) -> Option<&Note> {
        match &self.note {
            Whereabouts::Here { note, .. } => note.as_deref().ok(),
            _ => self.filed_note.as_deref(),
        }
    }

    /// The keys that people have set, in every file that was read.
    pub fn keys(&self) -> impl Iterator<Item = &Keys> {
        let note = match &self.note {
            Whereabouts::Here { note: Ok(note), .. } => Some(&note.keys),
            _ => None,
        };
        let control = self.control.as_ref().map(|control| &control.keys);
        note.into_iter().chain(control).chain(self.edits.iter().map(|edit| &edit.keys))
    }
}
