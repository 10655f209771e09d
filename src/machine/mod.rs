//! The pure core. It knows no files, clocks or processes.
//!
//! [`Loop::step`] takes what is there now ([`Facts`]) and moves the loop on. The caller records the
//! new state first and carries out the [`Effect`]s second. Each effect follows from the recorded
//! phase, so one that a crash swallowed is asked for again by the next step.

pub mod ask;
pub mod claim;
mod completion;
pub mod facts;
pub mod layers;
pub mod loop_usage;
pub mod outcome;
pub mod queue;
pub mod slot;
pub mod state;
mod steer;
mod step;
pub mod tracked;
pub mod vault_usage;

pub use facts::{Facts, Host};
pub use state::{Loop, Phase, Status};
pub use step::{Decision, Effect, GRACE, RECHECK, earliest};

pub type Time = chrono::DateTime<chrono::Utc>;

/// A moment as a person on this machine would say it.
pub fn local(time: Time) -> impl std::fmt::Display {
    time.with_timezone(&chrono::Local).format("%Y-%m-%d %H:%M:%S")
}
