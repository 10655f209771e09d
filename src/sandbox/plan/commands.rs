//! The plan for shell commands and checks.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::repository::Repository;
use super::survey::Survey;
use super::{Plan, Rule, dependencies, imports};
use crate::sandbox::policy::{ResolvedPolicy, Throwaway, real};
use crate::sandbox::protect::{CLAUDE_LOADS, CLI_SETTINGS, INSTRUCTIONS, SUBAGENT_WORKTREES};
use crate::sandbox::{environment, inbox, system};

impl Plan {
    /// `skills` are those of the agent's CLI: commands may read them, and run their scripts.
    pub fn for_commands(resolved: &ResolvedPolicy, scratch: &Path, program: &Path, skills: &[PathBuf]) -> Result<Self> {
        let policy = &resolved.policy;
        let mut plan = Self { scratch: real(scratch), program: real(program), ..Self::default() };
        plan.env = environment::allowed(&policy.protect.except_env);
        plan.replace("/tmp".as_ref(), plan.temporary())?;
        plan.rules.insert(system::HOST_FOLDER.into(), Rule::Hide);
        plan.hide_home(resolved)?;
        plan.omit_all_but_the_system()?;

        let mut open = resolved.open.clone();
        open.sort();
        open.iter().for_each(|folder| plan.let_write(folder));
        let repository = if resolved.worktree.is_some() { None } else { Repository::around(resolved, &plan.scratch) };
        let mut projects = vec![resolved.vault.clone()];
        projects.extend(policy.readable.iter().map(|path| real(path)));
        projects.extend(dependencies::beside(resolved, &mut plan)?);
        if let Some(repository) = &repository {
            projects.extend([repository.top.clone(), repository.common.clone()]);
            repository.writable.iter().for_each(|folder| plan.let_write(folder));
        }
        plan.show_all(projects.clone());
        plan.furnish_home(resolved)?;
        plan.show_all(skills.iter().flat_map(|folder| super::cli::with_link_targets(folder)));
        plan.show(&plan.program.clone());

        projects.extend(open.into_iter().chain(policy.checkout.as_deref().map(real)));
        projects.retain(|folder| plan.shows(folder) && !resolved.is_in_worktree(folder));
        let survey = Survey::of(&projects, resolved, &plan);
        plan.guard_all(resolved, &survey, repository.as_ref())?;
        plan.hide_secrets(resolved, survey, repository.as_ref())?;
        plan.close(resolved);
        plan.pins = plan.folders_above_rules();
        match &policy.throwaway {
            Some(throwaway) => plan.work_on_copy(resolved, throwaway, repository.as_ref())?,
            None if policy.proposals.is_some() => plan.separate_inbox(resolved)?,
            None => {}
        }
        Ok(plan)
    }

    pub(super) fn replace(&mut self, folder: &Path, with: PathBuf) -> Result<()> {
        fs_err::create_dir_all(&with)?;
        self.rules.insert(real(folder), Rule::Scratch(with));
        Ok(())
    }

    fn guard_all(&mut self, resolved: &ResolvedPolicy, survey: &Survey, repository: Option<&Repository>) -> Result<()> {
        let (policy, patterns) = (&resolved.policy, resolved.guarded(&resolved.workdir));
        let mut instructions: Vec<_> = survey.instructions.iter().chain(&policy.instructions).cloned().collect();
        instructions.extend(instructions.iter().flat_map(|file| imports(file, &resolved.home)).collect::<Vec<_>>());
        instructions.extend(INSTRUCTIONS.iter().map(|name| resolved.vault.join(name)));
        self.instructions = instructions.iter().map(|file| real(file)).collect();

        // What a CLI or git would load, if a command were to make it.
        let folders = [Some(&resolved.workdir), resolved.worktree.as_ref()].into_iter().flatten();
        let settings =
            folders.flat_map(|folder| CLI_SETTINGS.iter().map(|name| folder.join(name.trim_end_matches('/'))));
        let mut loaded: Vec<_> = settings.filter(|path| patterns.match_real(path, true)).collect();
        loaded.extend(self.instructions.iter().cloned());
        loaded.extend(repository.into_iter().flat_map(|it| it.guarded.iter().cloned()));
        self.absent =
            loaded.iter().filter(|path| path.symlink_metadata().is_err() && self.opens(path)).cloned().collect();
        self.absent.sort();
        self.absent.dedup();

        let named = patterns.named.iter().filter(|path| patterns.cover(path));
        let mut guarded: Vec<_> =
            named.chain(&survey.guarded).chain(&policy.unrecorded).cloned().chain(loaded).collect();
        guarded.push(self.program.clone());
        guarded.sort();
        guarded.iter().for_each(|path| self.guard(path));

        if let Some(top) = resolved.worktree.as_ref().or(repository.map(|it| &it.top)) {
            self.make_room_for_subagents(&top.join(SUBAGENT_WORKTREES), resolved)?;
        }
        Ok(())
    }

    /// Guards what is in `.claude/` in the place of that folder, so that worktrees can be made there.
    fn make_room_for_subagents(&mut self, worktrees: &Path, resolved: &ResolvedPolicy) -> Result<()> {
        let is_wanted = |folder: &&Path| folder.is_dir() && !resolved.guarded(worktrees).match_real(worktrees, true);
        let Some(folder) = worktrees.parent().filter(is_wanted) else { return Ok(()) };
        let entries: Vec<_> = fs_err::read_dir(folder)?.map(|entry| entry.map(|it| it.path())).try_collect()?;
        // A link cannot be mounted on, so only its folder keeps it from being replaced.
        let can_open = folder.parent().is_some_and(|top| self.opens(top)) && !entries.iter().any(|it| it.is_symlink());
        if !can_open || self.rules.remove(folder).is_none() {
            return Ok(());
        }
        entries.iter().filter(|entry| *entry != worktrees).for_each(|entry| self.guard(entry));
        self.absent
            .extend(CLAUDE_LOADS.iter().map(|name| folder.join(name)).filter(|it| it.symlink_metadata().is_err()));
        Ok(())
    }

    fn work_on_copy(
        &mut self,
        resolved: &ResolvedPolicy,
        throwaway: &Throwaway,
        repository: Option<&Repository>,
    ) -> Result<()> {
        ensure!(system::CAN_REPLACE, "this system's sandbox cannot show a copy in the workdir's place");
        let (original, copy) = (real(&throwaway.original), real(&throwaway.copy));
        for folder in resolved.open.iter().chain(repository.into_iter().flat_map(|it| &it.writable)) {
            self.rules.insert(folder.clone(), Rule::Read);
        }
        // Only the secrets keep their rules there. A link in the copy would lead a mount astray.
        self.rules.retain(|path, rule| match path.strip_prefix(&original) {
            Ok(rest) => matches!(rule, Rule::StandIn(_) | Rule::Hide) && real(&copy.join(rest)) == copy.join(rest),
            Err(_) => true,
        });
        self.rules.insert(original, Rule::Copy(copy));
        self.absent.clear();
        Ok(())
    }

    /// Without a private view, the agent's own note is all that it can write in the inbox.
    fn separate_inbox(&mut self, resolved: &ResolvedPolicy) -> Result<()> {
        let first = resolved.policy.note_folders.first().map(|folder| real(folder));
        let Some(folder) = first.filter(|it| self.opens(it) && !resolved.workdir.starts_with(it)) else {
            return Ok(());
        };
        if !system::CAN_REPLACE {
            self.rules.insert(folder, Rule::Read);
            self.rules.extend(std::env::var_os("RALPH_TASK").map(|note| (real(note.as_ref()), Rule::Write)));
            return Ok(());
        }
        let view = self.scratch.join(inbox::VIEW);
        fs_err::create_dir_all(&view)?;
        // A mount in the view would leave an empty file there, to be taken for the agent's.
        for (path, rule) in self.rules.extract_if(.., |path, _| path.starts_with(&folder)) {
            if matches!(rule, Rule::StandIn(_) | Rule::Hide) {
                self.hidden_notes.push(path);
            }
        }
        self.rules.insert(folder.clone(), Rule::Copy(view));
        self.inbox = Some(folder);
        Ok(())
    }
}
