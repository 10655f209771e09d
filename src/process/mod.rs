//! Runs jobs: supervisors, time limits, the log, and the end of whole process trees.
//!
//! The watcher's [`Pool`] hands each job to a supervisor, which is this binary in a session of its
//! own. The supervisor holds the loop's lock while the job runs, and records the outcome before it
//! reports it, so the watcher can die at any moment.

mod child;
mod git;
mod job;
mod lock;
mod log;
mod pool;
mod signals;
mod slurm;
mod supervisor;
mod survey;
mod tree;
mod work;
mod worktree;

pub use job::{Crew, Job, JobId, Limits, Look, News, Round, Work, Worktree};
pub use log::rotated;
pub use pool::Pool;
pub use signals::Bell;
pub use supervisor::supervise;
