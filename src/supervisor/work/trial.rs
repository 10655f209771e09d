//! Tries a merge before it lands: the checks and the repository's hook, in a worktree that does not last.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::Worker;
use super::prepare::in_worktree;
use crate::log::OrLog;
use crate::machine::outcome::{Check, Exit};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TrialJob {
    pub checks: Vec<String>,
    /// The commit that is merged into, if `pre-merge-commit` is to be run.
    pub hook_onto: Option<String>,
}

impl Worker<'_> {
    pub(super) fn trial(&mut self, trial: &TrialJob) -> Result<Check> {
        let worktree = self.job.worktree.as_ref().context("a trial needs a worktree")?;
        let result = self.try_out(trial);
        in_worktree(self.job, worktree, self.signals, |checkout| checkout.remove()).or_log("delete the worktree");
        result
    }

    fn try_out(&mut self, trial: &TrialJob) -> Result<Check> {
        if let Some(setup) = self.prepare()?.setup {
            ensure!(setup.passed(), "`setup` {}.\n{}", setup.exit, setup.output);
        }
        let hook = trial
            .hook_onto
            .as_ref()
            .map(|onto| format!("git reset --quiet --soft {onto} && git hook run --ignore-missing pre-merge-commit"));
        let checks = trial.checks.iter().map(|check| ("Check of the merge", check));
        let commands = checks.chain(hook.iter().map(|hook| ("Hook", hook)));
        let failed = commands.map(|(name, command)| self.check(name, command)).find(|result| !result.passed());
        Ok(failed.unwrap_or(Check { exit: Exit::Code(0), output: String::new() }))
    }
}
