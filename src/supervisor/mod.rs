//! Runs jobs.
//!
//! The watcher's [`Pool`] hands each job to a supervisor, which is this binary in a session of its
//! own. The supervisor holds the loop's lock while the job runs, and records the outcome before it
//! reports it, so the watcher can die at any moment.

mod job;
mod lock;
mod output_log;
mod pool;
mod serve;
mod slurm;
mod work;
mod workdir_lock;

pub use job::{Job, JobEvent, JobId, JobRunner, Limits, Work};
pub use pool::Pool;
pub use serve::supervise;
pub use work::{AuditJob, CollectJob, IterationJob, ReviewJob, TrialJob};
pub use workdir_lock::WorkdirLock;
