//! Runs jobs: supervisors, time limits, the log, and the end of whole process trees.

mod job;

pub use job::{Crew, Job, JobId, Limits, Look, News, Work, Worktree};
