//! Finds out what an ended loop has changed, and secures it.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Worker;
use crate::machine::Time;
use crate::machine::outcome::Changes;
use crate::workspace::survey;
use crate::workspace::worktree::{Checkout, Worktree};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CollectJob {
    /// When the first iteration began.
    pub since: Option<Time>,
    /// It is committed, and then removed.
    pub worktree: Option<Worktree>,
    pub commit_message: String,
}

impl Worker<'_> {
    pub(super) fn collect(&mut self, job: &CollectJob) -> Result<Changes> {
        if let Some(worktree) = &job.worktree {
            // No later job would make up for a git that was killed or found a lock taken.
            let finish = || Checkout::of(worktree, self.signals)?.finish(&job.commit_message);
            return finish().or_else(|_| finish()).or_else(|_| finish());
        }
        let changes = |since| survey::changes(&self.job.call.policy.workdir, &self.job.unseen, since);
        Ok(job.since.map(changes).unwrap_or_default())
    }
}
