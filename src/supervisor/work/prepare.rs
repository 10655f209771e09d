//! Makes a loop's workdir ready.

use std::borrow::Cow;

use anyhow::{Result, ensure};

use super::Worker;
use crate::log::OrLog;
use crate::machine::outcome::{Iteration, Prepared};
use crate::process::Signals;
use crate::supervisor::Job;
use crate::workspace::worktree::{Checkout, Secrets, Worktree, borrowed_folders, setup};

impl Worker<'_> {
    pub(super) fn prepare(&mut self) -> Result<Prepared> {
        let (job, signals) = (self.job, self.signals);
        let mut start = job.worktree.as_ref().map(|it| in_worktree(job, it, signals, |it| it.make())).transpose()?;
        let setup = job.setup.as_ref().map(|setup| self.check("Setup", setup));
        if let Some((worktree, start)) = job.worktree.as_ref().zip(start.as_mut()) {
            start.remarks.extend(self.install_dependencies(worktree)?);
            if setup.as_ref().is_none_or(|setup| setup.passed()) {
                in_worktree(job, worktree, signals, |checkout| checkout.conclude_setup(start))?;
            }
        }
        Ok(Prepared { setup, start })
    }

    /// Makes good a worktree that was deleted by hand, or that an earlier release made.
    pub(super) fn ensure_worktree(&mut self) -> Result<()> {
        let Some(worktree) = self.job.worktree.as_ref().filter(|worktree| !worktree.is_ready()) else { return Ok(()) };
        if worktree.holds_work() {
            return in_worktree(self.job, worktree, self.signals, |checkout| checkout.make()).map(drop);
        }
        self.log.line("── The worktree is gone, and is made again from its branch");
        if let Some(setup) = self.prepare()?.setup {
            ensure!(setup.passed(), "`setup` {}.\n{}", setup.exit, setup.output);
        }
        Ok(())
    }

    /// Runs an iteration, and hands on what it has committed. If that fails, the end of the loop does it.
    pub(super) fn publishing(&mut self, iterate: impl FnOnce(&mut Self) -> Result<Iteration>) -> Result<Iteration> {
        let Some(worktree) = &self.job.worktree else { return iterate(self) };
        let before = worktree.branch_moved_at();
        let mut iteration = iterate(self)?;
        if worktree.branch_moved_at() != before && !self.signals.told_to_end() {
            let published = in_worktree(self.job, worktree, self.signals, |it| it.publish_progress());
            iteration.commits = published.or_log("move the loop's branch");
        }
        Ok(iteration)
    }

    /// Does what a `setup` would. Returns what the agent should know of it.
    fn install_dependencies(&mut self, worktree: &Worktree) -> Result<Vec<String>> {
        let mut remarks = Vec::new();
        for install in setup::implied(worktree) {
            if let Some(command) = &install.command {
                let result = self.check("Setup", command);
                ensure!(!self.signals.told_to_end(), "the setup {}", result.exit);
                if result.passed() {
                    continue;
                }
                let output = crate::text::tail(&result.output, 1000);
                remarks.push(format!("The setup that the lockfile implies, `{command}`, {}:\n{output}", result.exit));
            }
            match install.borrow(worktree) {
                Ok(folders) => {
                    remarks.extend(folders.iter().map(|it| format!("{} is a copy of the checkout's.", it.display())));
                }
                Err(error) => remarks.push(format!("The checkout's dependencies could not be copied: {error:#}.")),
            }
        }
        Ok(remarks)
    }
}

/// Does something with the job's worktree, in which git is confined as the check is.
pub(super) fn in_worktree<T>(
    job: &Job,
    worktree: &Worktree,
    signals: &Signals,
    action: impl FnOnce(&Checkout) -> Result<T>,
) -> Result<T> {
    // Git works from the top, also if the agent has deleted its workdir.
    let mut call = job.call.clone();
    call.policy.workdir.clone_from(&worktree.path);
    let secrets = Secrets::of(&call.policy.protect, &worktree.path)?;
    action(&Checkout::of(worktree, signals, &|words| call.confined(words), secrets))
}

/// The job, with a sandbox that has what git needs in its worktree.
pub(super) fn opened_for_git(job: &Job) -> Cow<'_, Job> {
    let Some(worktree) = &job.worktree else { return Cow::Borrowed(job) };
    let mut job = job.clone();
    let policy = &mut job.call.policy;
    policy.worktree = Some(worktree.path.clone());
    policy.checkout = Some(worktree.repository.clone());
    policy.readable.extend(borrowed_folders(&worktree.repository).or_log("find the repository").unwrap_or_default());
    Cow::Owned(job)
}
