//! What came of a job: the record that a supervisor writes once, and the core judges.

mod action;
mod branch;
mod changes;
mod proof;
mod reply;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use action::*;
pub use branch::*;
pub use changes::*;
pub use proof::*;
pub use reply::*;

use super::Time;
use super::claim::AnswerTags;

/// How much of an answer a record keeps, from its end.
pub const ANSWER_BYTES: usize = 8 * 1024;
/// How much of a check's or a failed agent's output a record keeps, from its end.
pub const OUTPUT_BYTES: usize = 4 * 1024;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// Which of its loop's jobs this was.
    pub serial: u32,
    /// By the filesystem's clock, so that it can be compared with the times of files.
    pub started_at: Time,
    pub ended_at: Time,
    /// A supervisor of format 1 may still be running, and writes the old names.
    #[serde(alias = "ran")]
    pub result: JobResult,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::EnumTryAs, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
pub enum JobResult {
    /// The job could not be done, for this cause. No agent ran.
    Refused(String),
    /// It is certain that the job never began.
    NeverStarted,
    /// The job may have begun, and left no record. None of its processes is alive.
    Lost,
    Prepared(Prepared),
    Iterated(Box<Iteration>),
    Audited(Box<Audit>),
    Checked(Check),
    Reviewed(Box<Review>),
    #[serde(alias = "wrapped")]
    Collected(Box<Changes>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Iteration {
    /// A line for each commit on the branch, if that has moved.
    #[serde(default)]
    pub commits: Option<String>,
    pub number: u32,
    pub agent: String,
    pub exit: Exit,
    pub reply: Reply,
    pub signals: AnswerTags,
    pub check: Option<Check>,
    /// Whether the agent changed any content in the workdir, if that is known.
    #[serde(default)]
    pub has_changed: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
    TimedOut,
    /// It gave no output for longer than `idle_timeout`.
    WentSilent,
    /// Ralph ended it: for an abort, a shutdown, or to ask for approval.
    Ended,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub exit: Exit,
    pub output: String,
}

/// Why a job has no output.
#[derive(Clone, Debug, PartialEq)]
pub enum Interruption {
    Refused(String),
    NeverStarted,
    Lost,
}

impl JobResult {
    /// The output of the kind that was asked for. One of another kind is as good as none.
    pub fn output<T>(self, expected: fn(Self) -> Option<T>) -> Result<T, Interruption> {
        match self {
            Self::Refused(cause) => Err(Interruption::Refused(cause)),
            Self::NeverStarted => Err(Interruption::NeverStarted),
            result => expected(result).ok_or(Interruption::Lost),
        }
    }
}

impl Check {
    pub fn passed(&self) -> bool {
        self.exit == Exit::Code(0)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with code {code}"),
            Self::Signal(signal) => write!(f, "was killed by signal {signal}"),
            Self::TimedOut => f.write_str("timed out (timeout)"),
            Self::WentSilent => f.write_str("timed out without output (idle_timeout)"),
            Self::Ended => f.write_str("was ended by Ralph"),
        }
    }
}
