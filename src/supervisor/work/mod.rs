//! Does one job, under its loop's lock.

mod agent;
mod audit;
mod check;
mod collect;
mod iterate;
mod masking;
mod prepare;
mod record;
mod review;
mod throwaway;
mod trial;

use std::process::Command;

use anyhow::{Context, Result};

pub use audit::AuditJob;
pub use collect::CollectJob;
pub use iterate::IterationJob;
pub use review::ReviewJob;
pub use trial::TrialJob;

use super::job::{Job, Work};
use super::lock::Lock;
use super::output_log::OutputLog;
use crate::machine::outcome::{JobResult, Outcome};
use crate::process::{Child, Signals};
use crate::workspace::checkpoint::Recorder;
use crate::workspace::worktree::{Mask, setup};

struct Worker<'a> {
    job: &'a Job,
    signals: &'a Signals,
    log: &'a mut OutputLog,
    recorder: &'a mut Recorder,
}

pub fn perform(job: &Job, lock: &Lock, signals: &Signals, recorder: &mut Recorder) -> Outcome {
    let started_at = match &job.work {
        Work::Iterate(IterationJob { answered: Some((since, _)), .. }) => *since,
        _ => lock.now(),
    };
    let job = &*prepare::opened_for_git(job);
    let mask = job.worktree.as_ref().map(Mask::of).unwrap_or_default();
    let mut worker = Worker { job, signals, log: &mut OutputLog::new(&job.log, mask.clone()), recorder };
    let mut result = match worker.run() {
        // Git may have been cut short, and what it was doing can be done again.
        Err(_) | Ok(JobResult::Audited(_) | JobResult::Collected(_)) if signals.told_to_end() => {
            JobResult::NeverStarted
        }
        Ok(result) => result,
        Err(error) => {
            tracing::warn!("job {} could not be done: {error:#}", job.id.serial);
            worker.log.line(&format!("── Could not be done: {error:#}"));
            JobResult::Refused(format!("{error:#}"))
        }
    };
    worker.log.end_line();
    masking::mask(&mut result, &mask);
    Outcome { serial: job.id.serial, started_at, ended_at: chrono::Utc::now(), result }
}

impl Worker<'_> {
    fn run(&mut self) -> Result<JobResult> {
        let job = self.job;
        let _slot = job.workdir_lock.as_ref().map(|lock| lock.take(self.signals)).transpose()?;
        if !matches!(job.work, Work::Prepare | Work::Collect(_) | Work::Trial(_)) {
            self.ensure_worktree()?;
        }
        Ok(match &job.work {
            _ if self.signals.told_to_end() => JobResult::NeverStarted,
            Work::Prepare => JobResult::Prepared(self.prepare()?),
            Work::Iterate(round) => JobResult::Iterated(Box::new(self.publishing(|it| it.iterate(round))?)),
            Work::Trial(trial) => JobResult::Checked(self.trial(trial)?),
            Work::Audit(audit) => JobResult::Audited(Box::new(self.audit(audit)?)),
            Work::Review(review) => JobResult::Reviewed(Box::new(self.review(review)?)),
            Work::Check(check) => JobResult::Checked(self.recorded_check(check)?),
            Work::Collect(collect) => JobResult::Collected(Box::new(self.collect_and_list(collect)?)),
        })
    }

    fn spawn<'i>(&self, mut command: Command, input: &'i [u8]) -> Result<Child<'i>> {
        let workdir = &self.job.call.policy.workdir;
        command.current_dir(workdir).env("PWD", workdir).envs(self.job.env.iter().cloned());
        command.envs(self.job.worktree.iter().flat_map(setup::activation));
        Child::spawn(&mut command, input)
            .with_context(|| format!("cannot run {} in {}", command.get_program().display(), workdir.display()))
    }
}
