//! Turns a loop's stage into a job that a supervisor can do without knowing about loops.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};

use super::Engine;
use crate::agent::{Call, Fence};
use crate::config::Launcher;
use crate::machine::facts::Whereabouts;
use crate::machine::state::{Place, Stage};
use crate::machine::{Facts, Loop, Phase, local};
use crate::note::{Context as Memory, Settings};
use crate::process::{Job, JobId, Limits, Look, Round, Work, Worktree};
use crate::text;
use crate::vault::Flag;
use crate::vault::layout::{DONE, HISTORY, INBOX, LOG, STATE};

impl<C> Engine<C> {
    pub(super) fn job(&self, state: &Loop, id: JobId, facts: &Facts) -> Result<Job> {
        let (vault, config) = (&self.scene.vault, &self.scene.config);
        let settings = state.terms.settings(&self.scene.site_of(state));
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
            raw: self.scene.host.raw(&state.id, state.serial),
            unseen: own.into_iter().chain([self.scene.host.home().into()]).collect(),
            slurm: if let Launcher::Slurm { args } = &config.launcher { Some(args.clone()) } else { None },
            id,
        })
    }

    fn work(&self, state: &Loop, settings: &Settings, facts: &Facts) -> Result<Work> {
        let command =
            |check: &Option<String>| check.as_deref().map(|check| self.scene.config.command(check).to_owned());
        Ok(match (state.stage().context("no job is due")?, &facts.note) {
            (Stage::Prepare, _) => Work::Prepare { worktree: self.worktree(state), setup: command(&settings.setup) },
            (Stage::Check(_), _) => Work::Check(command(&settings.verify).context("it has no check")?),
            (Stage::Wrap, _) => {
                let outcome =
                    if let Phase::Ending(verdict, _) = &state.phase { verdict.status } else { state.shown.status };
                let title = text::one_line(&state.title, 72);
                let commit_message = format!("{title}\n\nLeft uncommitted by the loop {}, which {outcome}.", state.id);
                Work::Wrap { since: state.tally.first_began, worktree: self.worktree(state), commit_message }
            }
            (Stage::Iterate { .. }, Whereabouts::Here { note: Ok(note), .. }) => {
                let (number, stall) = (state.tally.iteration, &state.tally.stall);
                let agent = state.agent.as_deref().unwrap_or_default();
                Work::Iterate(Round {
                    number,
                    heading: format!(
                        "── Iteration {number} of {} · {agent} · {}",
                        settings.max_iterations,
                        local(self.now)
                    ),
                    prompt: self.prompts.render(&self.scene, state, settings, note)?,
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
        let scene = &self.scene;
        let name = state.agent.as_deref().context("it has no agent")?;
        // Wrapping up runs no agent, so it must not fail for one that has left the config.
        let stand_in = |fault| {
            if state.stage() == Some(&Stage::Wrap) { scene.config.agent_named("claude") } else { Err(fault) }
        };
        let agent = scene.config.agent_named(name).or_else(stand_in).map_err(|fault| anyhow!(fault))?;
        let is_first_choice = || {
            scene
                .config
                .installed_agent(settings.agent.as_deref(), scene.has_program)
                .is_ok_and(|first| first.name == name)
        };
        let ledger = &scene.books.ledger;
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
                .chain(ledger.dollars_left(name, scene.config.ceilings, self.now))
                .reduce(f64::min),
            fence: Fence {
                workdir: scene.workdir(state),
                vault: scene.vault.root().into(),
                note_folders: [INBOX, DONE]
                    .into_iter()
                    .chain(done_folder)
                    .map(|folder| scene.vault.path(folder))
                    .collect(),
                closed: closed
                    .map(|path| scene.vault.path(&path))
                    .chain([scene.config_path.clone(), scene.host.root().into()])
                    .collect(),
                protect: scene.config.protect.clone(),
            },
            once: state.grants.once.clone(),
            always: state.grants.always.clone(),
            rejected: state.grants.rejected.clone(),
            scratch: scene.host.scratch(&state.id),
        })
    }

    fn worktree(&self, state: &Loop) -> Option<Worktree> {
        let Some(Place::Worktree { repository, .. }) = &state.place else { return None };
        let mut branches = state.inherited.iter().filter_map(|left| left.branch.as_ref());
        Some(Worktree {
            repository: repository.clone(),
            path: self.scene.host.worktree(&state.id),
            branch: format!("ralph/{}", state.id),
            base: branches.rfind(|(other, _)| other == repository).map(|(_, branch)| branch.clone()),
        })
    }
}

impl super::Scene {
    pub(super) fn workdir(&self, state: &Loop) -> PathBuf {
        match &state.place {
            None | Some(Place::Vault) => self.vault.root().into(),
            Some(Place::Folder(folder)) => folder.clone(),
            Some(Place::Worktree { folder, .. }) => self.host.worktree(&state.id).join(folder).components().collect(),
        }
    }
}
