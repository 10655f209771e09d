//! What came of a job: the record that a supervisor writes once, and the core judges.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Time;
use super::claim::Signals;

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
    pub ran: Ran,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ran {
    /// The job could not be done, for this cause. No agent ran.
    Refused(String),
    /// It is certain that the job never began.
    NeverStarted,
    /// The job may have begun, and left no record. None of its processes is alive.
    Lost,
    Prepared {
        setup: Option<Check>,
    },
    Iterated(Box<Iteration>),
    Checked(Check),
    Wrapped(Changes),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Iteration {
    pub number: u32,
    pub agent: String,
    pub exit: Exit,
    /// When the agent's last process was gone, by the filesystem's clock.
    pub agent_ended_at: Time,
    pub reply: Reply,
    pub signals: Signals,
    pub check: Option<Check>,
    /// Present if the job asked for a look at the workdir.
    pub progress: Option<Progress>,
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

/// What an agent's output amounts to, whatever its format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// The agent's own final words: never a tool's output, an echo of the prompt or a CLI's error.
    pub answer: String,
    /// What the CLI said went wrong, or the end of its standard error.
    pub errors: String,
    /// Of this run alone, also where the CLI counts over a whole conversation.
    pub usage: Usage,
    /// The cost is nominal: a subscription pays for it.
    pub flat_rate: bool,
    pub session: Option<Session>,
    pub trouble: Option<Trouble>,
    /// A sensitive action that was tried and did not happen.
    pub wanted: Option<Action>,
    /// The approvals that this run used.
    pub spent: Vec<Action>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub cost_usd: Option<f64>,
    pub tokens_in: u64,
    pub tokens_out: u64,
}

/// A conversation that `context: resume` can take up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub id: String,
    pub total: Usage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trouble {
    UsageLimit {
        until: Option<Time>,
    },
    /// A bad key, or no login.
    Login,
    /// The CLI stopped at the budget that it was handed.
    Budget,
    /// The CLI reported an error, whatever its exit code.
    Failed,
}

/// A tool call, exactly as a person is shown it and as an approval covers it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Action {
    pub tool: String,
    /// A shell command as typed, or another tool's arguments.
    pub input: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub exit: Exit,
    pub output: String,
}

/// What a look at the workdir found. It is also where the next look starts from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// The time of some change since the time asked for; `None` if there was none.
    pub changed_at: Option<Time>,
    /// The file that changed. Work tends to go on there, so it is tried first.
    pub hint: Option<PathBuf>,
    /// How many files there are, if all were seen. A new count is the only trace of a deletion.
    pub files: Option<u64>,
}

/// What a loop did to its workdir.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    /// Paths in the workdir, bounded in number.
    pub files: Vec<String>,
    /// How many more there were.
    pub more_files: u64,
    pub branch: Option<Branch>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Branch {
    pub name: String,
    /// One line for each commit.
    pub commits: String,
    pub diffstat: String,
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
