//! Checkpoints: a record of the workdir around every iteration, from which a loop can be undone.
//!
//! Each recorded folder (an *area*) has a *store*: one file on the host that only grows. It holds
//! each distinct content once, and a log of events from which the *index* of the area follows. A
//! checkpoint compares the area with that index by `stat`, and appends only what differs. So it
//! makes no file, and takes one write and at most one sync.
//!
//! An iteration opens a *window* in each of its stores. All that changes until the window closes
//! becomes a *round*, in which each change is marked as the loop's own or as someone else's. A
//! loop's rounds are its [`History`], which gives the report's list, the diff and the undo.
//!
//! ```text
//! vault.pack       the vault, or only its folders of notes if loops work elsewhere
//! <name>.pack      another workdir, or the `.git` above one
//! <name>.large/    files that were too large to copy, but could be cloned
//! moved.jsonl      the notes that Ralph itself has moved lately
//! undoing/         each undo that has begun and not ended
//! ```

mod area;
mod author;
mod briefing;
mod capture;
mod diff;
mod entry;
mod history;
mod index;
mod pack;
mod path;
mod plan;
mod prune;
mod recorder;
mod repository;
mod restore;
mod scan;
mod store;
mod summary;
mod tree;
mod undo;
mod watch;

pub use area::{Checkpoints, Place};
pub use author::{Activity, MOVED, moved_line};
pub use briefing::Briefing;
pub use capture::TooLarge;
pub use history::{ChangedFile, History, Version};
pub use prune::Limits;
pub use recorder::{Recorder, Scope, Turn};
pub use scan::is_build_folder;
pub use undo::{Left, Undone, Why, no_checkpoints};
