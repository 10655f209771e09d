//! The pure core. It knows no files, clocks or processes.
//!
//! [`Loop::step`] takes what is there now ([`Facts`]) and moves the loop on. The caller records the
//! new state first and carries out the [`Effect`]s second. Each effect follows from the recorded
//! phase, so one that a crash swallowed is asked for again by the next step.

pub mod ask;
pub mod claim;
pub mod facts;
mod judge;
pub mod ledger;
pub mod opening;
pub mod outcome;
pub mod queue;
pub mod state;
mod steer;
mod step;
pub mod tally;
pub mod terms;
pub mod trail;

pub use facts::{Facts, Host};
pub use state::{Loop, Phase, Status};
pub use step::{Decision, Effect, GRACE, RECHECK, earliest};

pub type Time = chrono::DateTime<chrono::Utc>;

/// A moment as a person on this machine would say it.
pub fn local(time: Time) -> impl std::fmt::Display {
    time.with_timezone(&chrono::Local).format("%Y-%m-%d %H:%M:%S")
}
