//! Makes a loop's workdir ready.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Worker;
use crate::machine::outcome::Prepared;
use crate::workspace::worktree::{Checkout, Worktree};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PrepareJob {
    /// It is made unless it is there.
    pub worktree: Option<Worktree>,
    pub setup: Option<String>,
}

impl Worker<'_> {
    pub(super) fn prepare(&mut self, job: &PrepareJob) -> Result<Prepared> {
        if let Some(worktree) = &job.worktree {
            Checkout::of(worktree, self.signals)?.make()?;
        }
        Ok(Prepared { setup: job.setup.as_ref().map(|setup| self.check("Setup", setup)) })
    }
}
