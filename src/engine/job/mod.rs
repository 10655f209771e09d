//! Turns a loop's phase into a job that a supervisor can do without knowing about loops.

mod call;
mod policy;
mod proof;
mod scope;
mod trial;
mod worktree;

use anyhow::{Context, Result, bail};

use super::Engine;
use crate::config::Launcher;
use crate::machine::facts::Whereabouts;
use crate::machine::pipeline::{ProofStep, Stage};
use crate::machine::{Facts, Loop, local};
use crate::note::Settings;
use crate::supervisor::{IterationJob, Job, JobId, Limits, Work, WorkdirLock};
use crate::vault::layout::LOG;

impl<C> Engine<C> {
    pub(super) fn job(&self, state: &Loop, id: JobId, facts: &Facts) -> Result<Job> {
        let (vault, store, config) = (&self.vault_state.vault, &self.vault_state.store, &self.vault_state.config);
        let settings = self.vault_state.settings(state);
        let note = facts.filed_path().unwrap_or(&state.task.note.path);
        let env = [
            ("RALPH_VAULT", vault.root().display().to_string()),
            ("RALPH_TASK", vault.path(note).display().to_string()),
            ("RALPH_LOOP_ID", state.id.to_string()),
            ("RALPH_ITERATION", state.usage.iteration.to_string()),
        ];
        let mut call = self.call(state, &settings)?;
        call.policy.has_checkpoints = settings.checkpoints;
        Ok(Job {
            work: self.work(state, &settings, facts)?,
            iteration: state.usage.iteration,
            call,
            worktree: self.vault_state.worktree(state, &settings),
            setup: self.setup(&settings),
            env: env.map(|(name, value)| (name.into(), value)).into(),
            limits: Limits { timeout: settings.timeout, idle_timeout: settings.idle_timeout },
            // A firing that may yet be skipped has no folder.
            log: if state.is_tentative() {
                "/dev/null".into()
            } else {
                vault.path(&vault.loop_folder(&state.id)?.join(LOG))
            },
            raw: store.raw(&state.id, state.last_job.serial),
            scope: self.vault_state.scope(state, &settings),
            workdir_lock: self.workdir_lock(state),
            slurm: if let Launcher::Slurm { args } = &config.launcher { Some(args.clone()) } else { None },
            id,
        })
    }

    fn work(&self, state: &Loop, settings: &Settings, facts: &Facts) -> Result<Work> {
        let Some(stage) = state.stage() else {
            return Ok(Work::Collect(self.collect_job(state, state.verdict().context("no job is due")?)));
        };
        Ok(match stage {
            Stage::Condition => Work::Check(self.command(&settings.when).context("it has no `when`")?),
            Stage::Prepare => Work::Prepare,
            Stage::Iterate { .. } => Work::Iterate(self.iteration_job(state, settings, facts)?),
            Stage::Prove { step: ProofStep::Audit, .. } => Work::Audit(self.audit_job(state, settings, facts)),
            Stage::Prove { step: ProofStep::Reviewer, claim } => {
                Work::Review(self.review_job(state, settings, facts, claim)?)
            }
            Stage::Prove { step: ProofStep::Checklist | ProofStep::Guidance, .. } => bail!("that step has no job"),
            Stage::Prove { step: ProofStep::Check, .. } => {
                Work::Check(self.command(&settings.verify).context("it has no check")?)
            }
        })
    }

    fn iteration_job(&self, state: &Loop, settings: &Settings, facts: &Facts) -> Result<IterationJob> {
        let Whereabouts::Here { note: Ok(note), .. } = &facts.note else { bail!("its note is not there") };
        let number = state.usage.iteration;
        let agent = state.last_job.agent.as_deref().unwrap_or_default();
        Ok(IterationJob {
            number,
            heading: format!("── Iteration {number} of {} · {agent} · {}", settings.max_iterations, local(self.now)),
            prompt: self.vault_state.prompt(&self.prompts, state, settings, note)?,
            promise: settings.completion_promise.clone(),
            check: self.command(&settings.verify),
            answered: None,
        })
    }

    /// The shell command that a `verify` or `setup` stands for.
    fn command(&self, check: &Option<String>) -> Option<String> {
        check.as_deref().map(|check| self.vault_state.config.command(check).into())
    }

    /// A worktree is the loop's own, and a conversation's agent has run before its job does.
    fn workdir_lock(&self, state: &Loop) -> Option<WorkdirLock> {
        let iterates = matches!(state.stage(), Some(Stage::Iterate { .. })) && state.task.conversation.is_none();
        (iterates && state.occupies().is_some()).then(|| WorkdirLock {
            stem: self.vault_state.store.workdir_lock(&self.vault_state.workdir(state)),
            slots: self.vault_state.config.parallel_per_workdir,
        })
    }
}
