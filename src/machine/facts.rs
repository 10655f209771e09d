//! What the core is told, and what it may ask.

use std::time::Duration;

use super::Time;
use super::ask::Answer;
use super::outcome::Outcome;
use super::state::{Order, Place};
use super::tracked::{FileIdentity, TrackedFile};
use super::vault_usage::Ceilings;
use crate::note::{Flaw, Key, Keys, Note, Settings};

/// What is there now, for one loop.
#[derive(Debug)]
pub struct Facts {
    pub now: Time,
    pub note: Whereabouts,
    pub watched: Option<Watched>,
    pub vault_stop: bool,
    pub own_stop: bool,
    /// The path of a flag that asks for one iteration.
    pub iterate: Option<String>,
    /// The loop's folder has been moved to the history.
    pub filed_away: bool,
    /// `None` while `control.md` is missing or being written.
    pub control: Option<Control>,
    pub edits: Vec<Edit>,
    /// The answer to the loop's request.
    pub answer: Answer,
    /// What came of the loop's job, once it is over.
    pub outcome: Option<Outcome>,
    /// The job stands in a cluster's queue.
    pub queued: bool,
    pub shutdown: Option<Shutdown>,
}

#[derive(Debug)]
pub enum Whereabouts {
    /// In `Needs_Action/`.
    Here {
        path: String,
        mark: FileIdentity,
        note: Result<Box<Note>, Flaw>,
        namesakes: Vec<FileIdentity>,
    },
    /// In `Needs_Action/`, but open for writing.
    BeingWritten,
    Done(String),
    History(String),
    /// Somewhere else in the vault.
    Elsewhere(String),
    Missing,
}

/// The file that `watch_file` names.
#[derive(Debug)]
pub struct Watched {
    pub trail: TrackedFile,
    /// Where it is now, if it has moved to the `done_folder`.
    pub arrived: Option<String>,
}

#[derive(Debug, Default)]
pub struct Control {
    pub order: Option<Order>,
    pub keys: Keys,
    /// The keys whose values are bad, with what is wrong.
    pub faults: Keys,
    pub guidance: String,
    /// Keys that look like slips of the pen.
    pub hints: Vec<String>,
}

/// A wish found in a file that is not the user's to keep: `status.json`, or a conflict copy.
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

/// What the core needs to know of this machine and its config.
pub trait Host {
    /// What the note gets for the keys that it leaves out.
    fn defaults(&self) -> Settings;
    fn ceilings(&self) -> Ceilings;
    fn retry_delay(&self) -> Duration;
    /// Whether this value, found in the vault, needs approval before it is used.
    fn distrusts(&self, key: Key, value: &str) -> bool;
    /// Whether the agent of these settings runs in a sandbox.
    fn confines(&self, settings: &Settings) -> bool;
    /// The agent of these settings, if it is installed, and then its fallbacks.
    fn agents(&self, settings: &Settings) -> Result<Vec<String>, String>;
    fn place(&self, settings: &Settings) -> Result<Place, String>;
    /// Why other loops leave no room to work there now.
    fn crowding(&self, place: &Place) -> Option<String>;
    /// Whether a file already bears this number of request.
    fn has_request(&self, number: u32) -> bool;
}
