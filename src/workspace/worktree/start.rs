//! Where a loop's branch starts: at its base, with the work of its predecessors.

use anyhow::{Context, Result, bail};

use super::merge::{self, Merged};
use super::snapshot::{self, Base};
use super::{Checkout, Predecessor, Record, branch, reference, short, with_identity};
use crate::machine::outcome::Start;

impl Checkout<'_> {
    /// Makes the branch in the user's repository, which also keeps git from pruning what the worktree borrows.
    pub(super) fn begin(&self) -> Result<Record> {
        let name = self.branch_name()?;
        let mut record = Record { start: self.base()?, ..Record::default() };
        record.start.branch.clone_from(&name);
        if name != self.worktree.branch {
            record.start.remarks.push(format!("The branch is called {name}, since there is one called `ralph`."));
        }
        for predecessor in &self.worktree.predecessors {
            self.merge_in(predecessor, &mut record)?;
        }
        branch::advance(&self.user, &name, None, &record.start.commit)?;
        Ok(record)
    }

    /// The record of a branch that has none: format 1 made it, or a crash came between the two.
    pub(super) fn recall(&self) -> Result<Option<Record>> {
        let name = self.branch_name()?;
        let Some(tip) = self.user.resolve(&reference(&name))? else { return Ok(None) };
        let history = self.user.run(&["reflog", "show", "--format=%H", &reference(&name), "--"])?;
        let commit = history.lines().last().unwrap_or(&tip).to_owned();
        let start = Start { branch: name, commit, target: snapshot::current_branch(&self.user)?, remarks: Vec::new() };
        Ok(Some(Record { start, ..Record::default() }))
    }

    /// Git cannot have a branch `ralph` beside `ralph/x`.
    pub(super) fn branch_name(&self) -> Result<String> {
        let wanted = &self.worktree.branch;
        let Some((folder, _)) = wanted.split_once('/') else { return Ok(wanted.clone()) };
        Ok(if self.user.resolve(&reference(folder))?.is_some() { wanted.replace('/', "-") } else { wanted.clone() })
    }

    fn base(&self) -> Result<Start> {
        let repository = self.worktree.repository.display();
        let mut remarks = Vec::new();
        let Some(typed) = &self.worktree.start_from else {
            let Some(commit) = self.user.resolve("HEAD")? else {
                bail!("{repository} has no commit yet to start from; make one, or set `worktree: false`");
            };
            if snapshot::has_changes(&self.user)? {
                remarks.push(format!("{repository} had uncommitted changes, which this branch does not have."));
            }
            return Ok(Start { commit, target: snapshot::current_branch(&self.user)?, remarks, ..Start::default() });
        };
        let Base { target, revision } = Base::parse(typed);
        let commit = self.user.resolve(&format!("{revision}^{{commit}}"))?;
        let commit = commit.with_context(|| format!("start_from: {repository} has no {revision} to start from"))?;
        if snapshot::is_base_commit(&self.user, &commit)? {
            remarks.push(format!(
                "The commit {} holds what was uncommitted in {repository}. It is the user's work: leave it as it is.",
                short(&commit)
            ));
        }
        let is_branch = self.user.resolve(&reference(&revision))?.is_some();
        Ok(Start { commit, target: target.or(is_branch.then_some(revision)), remarks, ..Start::default() })
    }

    fn merge_in(&self, Predecessor { task, branch, commit }: &Predecessor, record: &mut Record) -> Result<()> {
        let start = &mut record.start;
        let work = match (self.user.resolve(&reference(branch))?, commit) {
            (None, Some(commit)) => self.user.resolve(&format!("{commit}^{{commit}}"))?,
            (tip, _) => tip,
        };
        let Some(work) = work else {
            start.remarks.push(format!("The branch of {task} is gone, so its work is here only if it was merged."));
            return Ok(());
        };
        let Some(gap) = merge::gap(&self.user, &start.commit, &work)? else { return Ok(()) };
        if gap.is_straight {
            start.commit = work;
            return Ok(());
        }
        if let Merged::Tree(tree) = merge::merge(&self.user, &start.commit, &work, &gap.squashed)? {
            let message = format!("Merge the work of {task}");
            let args = ["commit-tree", "--no-gpg-sign", "-m", &message, "-p", &start.commit, "-p", &work, &tree];
            start.commit = with_identity(&self.user)?.run(&args)?;
        } else {
            start.remarks.push(format!(
                "The work of {task} conflicts with the rest. Its merge (`git merge {}`) has to be resolved and \
                 committed first; `git status` shows whether it has begun.",
                short(&work)
            ));
            record.conflicting.push(work);
        }
        Ok(())
    }
}
