//! The job that tries a merge before it lands. It is confined as the ended loop's own check was.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};

use crate::agent::Call;
use crate::config::Launcher;
use crate::engine::VaultState;
use crate::machine::filing::LoopResult;
use crate::machine::slot::{Place, Workspace};
use crate::machine::task::Author;
use crate::machine::tracked::FileIdentity;
use crate::machine::{LoopId, Time};
use crate::note::{NO_SETUP, Note};
use crate::supervisor::{Job, Limits, TrialJob, Work};
use crate::vault::layout::{LOG, ended_folder};
use crate::workspace::worktree::Worktree;

/// The variables in which one loop's check differs from another's.
const OWN_VARIABLES: [&str; 2] = ["RALPH_TASK", "RALPH_LOOP_ID"];

/// What a trial depends on, beside the checks' commands. Loops with the same terms can share one.
#[derive(PartialEq)]
pub struct Terms {
    place: Option<Place>,
    agent: Option<String>,
    is_strangers: bool,
    has_check: bool,
    setup: Option<String>,
    copy: Vec<String>,
    allow: Vec<String>,
    timeout: Duration,
    /// The loop, if its commands ask which it is.
    only_for: Option<LoopId>,
}

impl VaultState {
    pub fn trial_terms(&self, ended: &LoopResult) -> Result<Terms> {
        let settings = self.settings_for(&ended.task, &ended.settings)?;
        let (check, setup) = (self.command_of(ended, &settings.verify)?, self.command_of(ended, &settings.setup)?);
        let asks = check.iter().chain(&setup).any(|command| OWN_VARIABLES.iter().any(|name| command.contains(name)));
        Ok(Terms {
            place: ended.place.clone(),
            agent: ended.agent.clone(),
            is_strangers: ended.author == Author::Stranger,
            has_check: check.is_some(),
            setup,
            copy: settings.copy.clone(),
            allow: settings.allow.clone(),
            timeout: settings.timeout,
            only_for: asks.then(|| ended.id.clone()),
        })
    }

    pub fn check_of(&self, ended: &LoopResult) -> Result<Option<String>> {
        self.command_of(ended, &self.settings_for(&ended.task, &ended.settings)?.verify)
    }

    fn command_of(&self, ended: &LoopResult, check: &Option<String>) -> Result<Option<String>> {
        match check {
            Some(name) if ended.check_names.contains(name) && !self.config.checks.contains_key(name) => {
                bail!("the config no longer has a check called `{name}`; put it back")
            }
            check => Ok(check.as_deref().map(|check| self.config.command(check).to_owned())),
        }
    }

    /// `id` names the trial's folders on the host.
    pub fn trial_job(&self, id: &LoopId, ended: &LoopResult, commit: &str, trial: TrialJob) -> Result<Job> {
        let (vault, config) = (&self.vault, &self.config);
        let settings = self.settings_for(&ended.task, &ended.settings)?;
        // The sandbox's rules are written for a loop, so one stands in for the one that has ended.
        let (note, identity) =
            (Note::read(b"Land.").map_err(|flaw| anyhow!("{flaw}"))?, FileIdentity { inode: None, digest: 0 });
        let mut state = self.new_loop(id.clone(), &ended.task, &note, identity, Time::default())?;
        state.task.author.clone_from(&ended.author);
        let place = ended.place.clone().context("it had no worktree")?;
        state.workspace = Some(Workspace { place, workdir: None, worktree: None, is_prepared: true });
        let worktree = self.worktree(&state, &settings).context("it had no worktree")?;
        let agent =
            config.agent_named(ended.agent.as_deref().unwrap_or_default()).or_else(|_| config.agent_named("claude"));
        let env = [
            ("RALPH_VAULT", vault.root().display().to_string()),
            ("RALPH_TASK", vault.path(ended.filed_at.as_ref().unwrap_or(&ended.task)).display().to_string()),
            ("RALPH_LOOP_ID", ended.id.to_string()),
        ];
        Ok(Job {
            id: self.store.job_id(&state)?,
            iteration: 0,
            scope: self.scope(&state, &settings),
            work: Work::Trial(trial),
            call: Call {
                agent: agent.map_err(|fault| anyhow!(fault))?,
                policy: self.policy(&state, &settings),
                scratch: self.store.scratch(id),
                ..Call::default()
            },
            worktree: Some(Worktree { start_from: Some(commit.into()), is_trial: true, ..worktree }),
            setup: self.command_of(ended, &settings.setup)?.filter(|setup| setup != NO_SETUP),
            env: env.map(|(name, value)| (name.into(), value)).into(),
            limits: Limits { timeout: settings.timeout, idle_timeout: settings.idle_timeout },
            log: vault.path(&ended_folder(&ended.id).join(LOG)),
            raw: self.store.raw(id, 0),
            workdir_lock: None,
            slurm: if let Launcher::Slurm { args } = &config.launcher { Some(args.clone()) } else { None },
        })
    }
}
