//! The checkpoints around an agent or a check, and the list of changes at a loop's end.

use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result};

use super::{CollectJob, Worker};
use crate::log::OrLog;
use crate::machine::outcome::{Changes, Check};
use crate::sandbox;
use crate::workspace::checkpoint::{Activity, Briefing, Turn};

impl Worker<'_> {
    /// Does some work between two checkpoints, and not at all if the first fails.
    /// Also says whether it changed any content, if that is known.
    pub(super) fn recorded<T>(
        &mut self,
        is_check: bool,
        work: impl FnOnce(&mut Worker, &Briefing) -> T,
    ) -> Result<(T, Option<bool>)> {
        let (job, signals) = (self.job, self.signals);
        let is_told_to_end = &|| signals.told_to_end();
        let turn = Turn { iteration: job.iteration, is_check, lock: Some(&job.id.lock), is_told_to_end };
        let briefing = match self.recorder.begin(&job.scope, turn) {
            Err(error) if !job.scope.place.copies => {
                tracing::warn!("cannot look at the workdir: {error:#}");
                return Ok((work(self, &Briefing::default()), None));
            }
            begun => begun.context("no checkpoint could be taken")?,
        };
        let began = SystemTime::now();
        let result = if briefing.unrecorded.is_empty() {
            work(self, &briefing)
        } else {
            let mut job = job.clone();
            job.call.policy.unrecorded.clone_from(&briefing.unrecorded);
            work(&mut Worker { job: &job, log: self.log, recorder: self.recorder, ..*self }, &briefing)
        };
        let activity = (job.call.agent.is_guarded() && !is_check).then(|| activity(&job.call.scratch, began));
        Ok((result, self.end_checkpoint(activity.as_ref())))
    }

    pub(super) fn recorded_check(&mut self, command: &str) -> Result<Check> {
        Ok(self.recorded(true, |worker, _| worker.check("Check", command))?.0)
    }

    /// What an agent destroys is safe already. That it was this agent reaches the disk while it starts up.
    pub(super) fn agent_started(&mut self) {
        self.recorder.sync().or_log("sync a checkpoint");
    }

    /// If this fails, the next checkpoint makes up for it.
    pub(super) fn end_checkpoint(&mut self, activity: Option<&Activity>) -> Option<bool> {
        self.recorder.end(&self.job.scope, activity).or_log("take a checkpoint")
    }

    pub(super) fn collect_and_list(&mut self, collect: &CollectJob) -> Result<Changes> {
        let scope = &self.job.scope;
        let history = self.recorder.final_history(&scope.checkpoints, &scope.loop_id);
        let summary = history.or_log("read the checkpoints").flatten().map(|history| {
            history.sync().or_log("sync the checkpoints");
            history.summary()
        });
        let changes = Changes { summary, ..self.collect(collect)? };
        self.recorder.prune(&scope.checkpoints, &scope.loop_id, scope.limits).or_log("prune the checkpoints");
        Ok(changes)
    }
}

fn activity(scratch: &Path, since: SystemTime) -> Activity {
    let sandbox::Activity { commands, files, notes, .. } = sandbox::Activity::since(scratch, since);
    Activity { calls: commands.iter().map(|span| (span.began.into(), span.quiet.into())).collect(), files, notes }
}
