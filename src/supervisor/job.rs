//! What a supervisor is asked to do, and who hands it over.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::work::{AuditJob, CollectJob, IterationJob, ReviewJob, TrialJob};
use super::workdir_lock::WorkdirLock;
use crate::agent::Call;
use crate::machine::LoopId;
use crate::machine::facts::JobQueue;
use crate::machine::outcome::Outcome;
use crate::workspace::checkpoint::Scope;
use crate::workspace::worktree::Worktree;

/// Gets jobs done. Each `start` and `recover` is answered by exactly one [`JobEvent::Ended`].
pub trait JobRunner {
    /// Announces a job before it is recorded. If a crash then keeps it from starting, `recover`
    /// can prove that, and the iteration is given back.
    fn offer(&mut self, id: &JobId) -> std::io::Result<()>;
    /// Hands over a job that has been offered and recorded.
    fn start(&mut self, job: Job);
    /// Takes up a job that an earlier watcher handed over.
    fn recover(&mut self, id: JobId);
    /// Ends a loop's job now. Saying so again does no harm.
    fn end(&mut self, loop_id: &LoopId);
}

/// What a runner tells the watcher.
#[derive(Debug)]
pub enum JobEvent {
    /// The job has been handed over, and waits.
    Queued { loop_id: LoopId, queue: JobQueue },
    /// The job no longer waits.
    Began { loop_id: LoopId },
    /// The job is over, and none of its processes is alive.
    Ended { loop_id: LoopId, outcome: Outcome },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobId {
    pub loop_id: LoopId,
    pub serial: u32,
    /// What all of the loop's processes are marked with, wherever its vault and state may be moved.
    pub mark: u64,
    /// The loop's lock, in a folder that exists.
    pub lock: PathBuf,
    /// The loop's outcomes, as a line of JSON each, in a folder that exists.
    pub records: PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    pub work: Work,
    /// The latest iteration of its loop.
    pub iteration: u32,
    /// The agent. A check is confined as its shell is, and both run in its policy's workdir.
    pub call: Call,
    pub worktree: Option<Worktree>,
    /// What prepares the workdir. Any job may have to make a worktree again.
    pub setup: Option<String>,
    pub env: Vec<(String, String)>,
    pub limits: Limits,
    /// The readable log. Its folder may vanish, and only the watcher makes it again.
    pub log: PathBuf,
    /// Where the agent's own stream is kept, in a folder that exists.
    pub raw: PathBuf,
    /// What is recorded around the work.
    pub scope: Scope,
    pub workdir_lock: Option<WorkdirLock>,
    /// Arguments for `srun`, if agents and checks run on a cluster.
    pub slurm: Option<Vec<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Work {
    Prepare,
    Iterate(IterationJob),
    Audit(AuditJob),
    Review(ReviewJob),
    /// The check alone.
    Check(String),
    Collect(CollectJob),
    /// Tries a merge before it lands.
    Trial(TrialJob),
}

/// Each holds for the agent, and then anew for the check.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    pub timeout: Duration,
    /// Not for checks: a build may be silent for long.
    pub idle_timeout: Duration,
}

impl Job {
    /// Whether it runs code of the agent's. Collecting needs only git, and no place in a queue.
    pub fn is_for_cluster(&self) -> bool {
        let needs_only_git = match self.work {
            Work::Prepare => self.setup.is_none(),
            _ => matches!(self.work, Work::Audit(AuditJob { check: None, .. }) | Work::Collect(_)),
        };
        self.slurm.is_some() && !needs_only_git
    }
}
