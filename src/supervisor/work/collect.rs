//! Finds out what an ended loop has changed, and secures it.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Worker;
use super::prepare::in_worktree;
use crate::log::OrLog;
use crate::machine::outcome::Changes;
use crate::workspace::worktree::kept;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CollectJob {
    /// For what is uncommitted in a worktree.
    pub commit_message: String,
    /// The folder for what the loop made and no commit holds.
    pub kept: PathBuf,
}

impl Worker<'_> {
    /// Why the worktree cannot become the branch as it is.
    pub(super) fn unfinished(&mut self) -> Option<String> {
        let job = self.job;
        let worktree = job.worktree.as_ref()?;
        let flaw = persist(|| in_worktree(job, worktree, self.signals, |it| it.unfinished(job.limits.timeout)));
        // The agent may have broken its repository, and can mend it.
        let flaw = flaw.unwrap_or_else(|error| Some(format!("Git fails in the worktree: {error:#}")));
        if let Some(flaw) = flaw.as_ref().filter(|_| !self.signals.told_to_end()) {
            self.log.line(&format!("── The claim falls. {flaw}"));
        }
        flaw
    }

    pub(super) fn collect(&mut self, collect: &CollectJob) -> Result<Changes> {
        let job = self.job;
        kept::keep_temporary(&job.call.scratch.join("tmp"), &collect.kept).or_log("keep the loop's /tmp");
        let mut changes = Changes::default();
        if let Some(worktree) = &job.worktree {
            let memo = job.call.scratch.join("branch.json");
            let finish = || {
                in_worktree(job, worktree, self.signals, |it| it.finish(&collect.commit_message, &collect.kept, &memo))
            };
            changes.branch = persist(finish)?;
        }
        changes.kept = kept::list(&collect.kept).or_log("list what is kept").flatten();
        Ok(changes)
    }
}

/// No later job would make up for a git that was killed or found a lock taken.
fn persist<T>(attempt: impl Fn() -> Result<T>) -> Result<T> {
    let again = |error: anyhow::Error| {
        tracing::warn!("trying again after: {error:#}");
        attempt()
    };
    attempt().or_else(again).or_else(again)
}
