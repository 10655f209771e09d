//! The pure core. It knows no files, clocks or processes: facts come in as data, and effects go out.
//!
//! The [`inbox`] decides which note may start. [`Loop::step`] then takes its loop through the
//! `pipeline`. The caller records the new state first and carries out the [`Effect`]s second. Each
//! effect follows from the recorded phase, so one that a crash swallowed is asked for again.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod call;
pub mod claim;
pub mod facts;
pub mod filing;
pub mod handover;
pub mod host;
mod id;
pub mod inbox;
pub mod landing;
pub mod layers;
pub mod loop_usage;
pub mod outcome;
pub mod pipeline;
pub mod proof;
pub mod refusals;
pub mod request;
pub mod schedule;
pub mod slot;
pub mod state;
pub mod status;
mod steer;
mod step;
pub mod task;
pub mod tracked;
mod trust;
pub mod vault_usage;

pub use facts::Facts;
pub use host::HostFacts;
pub use id::LoopId;
pub use state::{Loop, Loops, Phase};
pub use status::Status;
pub use step::{Decision, Effect, GRACE, RECHECK, Timers};

pub type Time = chrono::DateTime<chrono::Utc>;

/// A moment as a person on this machine would say it.
pub fn local(time: Time) -> impl std::fmt::Display {
    time.with_timezone(&chrono::Local).format("%Y-%m-%d %H:%M:%S")
}
