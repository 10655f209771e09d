//! Turns a loop's stage into a job that a supervisor can do without knowing about loops.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};

use super::Engine;
use crate::agent::Call;
use crate::config::Launcher;
use crate::gate::Approvals;
use crate::machine::facts::Whereabouts;
use crate::machine::state::{Place, Stage};
use crate::machine::{Facts, Loop, Phase, local};
use crate::note::{Context as Memory, Settings};
use crate::sandbox::AccessPolicy;
use crate::supervisor::{CollectJob, IterationJob, Job, JobId, Limits, PrepareJob, Work};
use crate::text;
use crate::vault::Flag;
use crate::vault::layout::{DONE, HISTORY, INBOX, LOG, STATE};
use crate::workspace::{survey::Look, worktree::Worktree};

impl<C> Engine<C> {
    pub(super) fn job(&self, state: &Loop, id: JobId, facts: &Facts) -> Result<Job> {
        let (vault, config) = (&self.vault_state.vault, &self.vault_state.config);
        let settings = state.terms.settings(&self.vault_state.site_of(state));
        let note = match &facts.note {
            Whereabouts::Done(path) | Whereabouts::Elsewhere(path) => path,
            _ => &state.note.path,
        };
        let env = [
            ("RALPH_VAULT", vault.root().display().to_string()),
            ("RALPH_TASK", vault.path(note).display().to_string()),
            ("RALPH_LOOP_ID", state.id.clone()),
            ("RALPH_ITERATION", state.tally.iteration.to_string()),
        ];
        let own =
            [INBOX, DONE, STATE, HISTORY, ".obsidian", ".stfolder", ".stversions"].map(|folder| vault.path(folder));
        Ok(Job {
            work: self.work(state, &settings, facts)?,
            call: self.call(state, &settings)?,
            env: env.map(|(name, value)| (name.into(), value)).into(),
            limits: Limits { timeout: settings.timeout, idle_timeout: settings.idle_timeout },
            log: vault.path(&format!("{}/{LOG}", vault.loop_folder(&state.id)?)),
            raw: self.vault_state.host.raw(&state.id, state.serial),
            unseen: own.into_iter().chain([self.vault_state.host.home().into()]).collect(),
            slurm: if let Launcher::Slurm { args } = &config.launcher { Some(args.clone()) } else { None },
            id,
        })
    }

    fn work(&self, state: &Loop, settings: &Settings, facts: &Facts) -> Result<Work> {
        let command =
            |check: &Option<String>| check.as_deref().map(|check| self.vault_state.config.command(check).to_owned());
        Ok(match (state.stage().context("no job is due")?, &facts.note) {
            (Stage::Prepare, _) => {
                Work::Prepare(PrepareJob { worktree: self.worktree(state), setup: command(&settings.setup) })
            }
            (Stage::Check(_), _) => Work::Check(command(&settings.verify).context("it has no check")?),
            (Stage::Wrap, _) => {
                let outcome =
                    if let Phase::Ending(verdict, _) = &state.phase { verdict.status } else { state.shown.status };
                let title = text::one_line(&state.title, 72);
                let commit_message = format!("{title}\n\nLeft uncommitted by the loop {}, which {outcome}.", state.id);
                Work::Collect(CollectJob {
                    since: state.tally.first_began,
                    worktree: self.worktree(state),
                    commit_message,
                })
            }
            (Stage::Iterate { .. }, Whereabouts::Here { note: Ok(note), .. }) => {
                let (number, stall) = (state.tally.iteration, &state.tally.stall);
                let agent = state.agent.as_deref().unwrap_or_default();
                Work::Iterate(IterationJob {
                    number,
                    heading: format!(
                        "── Iteration {number} of {} · {agent} · {}",
                        settings.max_iterations,
                        local(self.now)
                    ),
                    prompt: self.prompts.render(&self.vault_state, state, settings, note)?,
                    promise: settings.completion_promise.clone(),
                    check: command(&settings.verify),
                    look: stall
                        .wants_look(settings.stall_after)
                        .then(|| Look { earlier: stall.quiet.clone(), last: stall.last_look.clone() }),
                    answered: None,
                })
            }
            (Stage::Iterate { .. }, _) => bail!("its note is not there"),
        })
    }

    fn call(&self, state: &Loop, settings: &Settings) -> Result<Call> {
        let vault_state = &self.vault_state;
        let name = state.agent.as_deref().context("it has no agent")?;
        // Wrapping up runs no agent, so it must not fail for one that has left the config.
        let stand_in = |fault| {
            if state.stage() == Some(&Stage::Wrap) { vault_state.config.agent_named("claude") } else { Err(fault) }
        };
        let agent = vault_state.config.agent_named(name).or_else(stand_in).map_err(|fault| anyhow!(fault))?;
        let is_first_choice = || {
            vault_state
                .config
                .installed_agent(settings.agent.as_deref(), vault_state.has_program)
                .is_ok_and(|first| first.name == name)
        };
        let ledger = &vault_state.journaled.ledger;
        let own_budget =
            (settings.max_cost_is_set || !ledger.is_flat_rate(name)).then(|| state.tally.dollars_left(settings));
        let flags = [Flag::Stop, Flag::Iterate].into_iter().flat_map(|flag| flag.paths(None));
        let closed = [STATE.into(), HISTORY.into()].into_iter().chain(flags.filter(|path| !path.starts_with(STATE)));
        let done_folder =
            settings.watch_file.as_ref().map(|_| settings.done_folder.as_str()).filter(|&folder| folder != DONE);
        Ok(Call {
            agent,
            // A model's name means nothing to a fallback of another make.
            model: settings.model.clone().filter(|_| is_first_choice()),
            resume: state.handover.session.clone().filter(|_| settings.context == Memory::Resume),
            budget_usd: own_budget
                .into_iter()
                .chain(ledger.dollars_left(name, vault_state.config.ceilings, self.now))
                .reduce(f64::min),
            policy: AccessPolicy {
                workdir: vault_state.workdir(state),
                vault: vault_state.vault.root().into(),
                note_folders: [INBOX, DONE]
                    .into_iter()
                    .chain(done_folder)
                    .map(|folder| vault_state.vault.path(folder))
                    .collect(),
                closed: closed
                    .map(|path| vault_state.vault.path(&path))
                    .chain([vault_state.config_path.clone(), vault_state.host.root().into()])
                    .collect(),
                protect: vault_state.config.protect.clone(),
            },
            approvals: Approvals {
                once: state.grants.once.clone(),
                always: state.grants.always.clone(),
                rejected: state.grants.rejected.clone(),
            },
            scratch: vault_state.host.scratch(&state.id),
        })
    }

    fn worktree(&self, state: &Loop) -> Option<Worktree> {
        let Some(Place::Worktree { repository, .. }) = &state.place else { return None };
        let mut branches = state.inherited.iter().filter_map(|left| left.branch.as_ref());
        Some(Worktree {
            repository: repository.clone(),
            path: self.vault_state.host.worktree(&state.id),
            branch: format!("ralph/{}", state.id),
            base: branches.rfind(|(other, _)| other == repository).map(|(_, branch)| branch.clone()),
        })
    }
}

impl super::VaultState {
    pub(super) fn workdir(&self, state: &Loop) -> PathBuf {
        match &state.place {
            None | Some(Place::Vault) => self.vault.root().into(),
            Some(Place::Folder(folder)) => folder.clone(),
            Some(Place::Worktree { folder, .. }) => self.host.worktree(&state.id).join(folder).components().collect(),
        }
    }
}
