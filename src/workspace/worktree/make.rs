//! Makes a worktree, or mends one that has lost its repository.

use std::io::Write;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use itertools::Itertools;

use super::files::{self, copy_missing};
use super::replica::{self, Replica};
use super::{Checkout, Record, Submodule, branch, reference};
use crate::git::Git;
use crate::machine::outcome::Start;

/// What a linked worktree's git folder knows of the work in hand.
const WORK_IN_HAND: [&str; 6] = ["index", "MERGE_HEAD", "MERGE_MSG", "ORIG_HEAD", "rebase-merge", "rebase-apply"];

impl Checkout<'_> {
    /// Makes the branch and the worktree, unless they are there.
    pub fn make(&self) -> Result<Start> {
        let record = match &self.worktree.start_from {
            Some(commit) if self.worktree.is_trial => {
                let start = Start { branch: self.branch_name()?, commit: commit.clone(), ..Start::default() };
                self.check_out(Record { start, ..Record::default() }, commit)?
            }
            _ if self.worktree.holds_work() => self.mend()?,
            _ => self.check_out_branch()?,
        };
        fs_err::create_dir_all(files::beneath(&self.worktree.path, &self.worktree.folder)?)?;
        Ok(record.start)
    }

    /// Records what the setup has added to the start, and begins the merges that are for the agent to resolve.
    /// Their markers could have broken the setup.
    pub fn conclude_setup(&self, start: &Start) -> Result<()> {
        let mut record = self.mend()?;
        if record.start != *start {
            record.start.remarks = start.remarks.iter().unique().cloned().collect();
            self.save(&record)?;
        }
        for commit in record.conflicting {
            let args = ["merge", "--no-edit", "--no-ff", "--allow-unrelated-histories", &commit];
            if let Err(stop) = self.inside.run(&args) {
                tracing::info!("the merge of {commit} is left to the agent: {stop:#}");
                break;
            }
        }
        Ok(())
    }

    fn check_out_branch(&self) -> Result<Record> {
        let record = match self.record()? {
            Some(record) => record,
            None => self.recall()?.map_or_else(|| self.begin(), Ok)?,
        };
        self.save(&record)?;
        let Start { branch: name, commit: base, .. } = record.start.clone();
        let tip = self.user.resolve(&reference(&name))?;
        if tip.is_none() {
            branch::advance(&self.user, &name, None, &base)?;
        }
        self.check_out(record, &tip.unwrap_or(base))
    }

    fn check_out(&self, mut record: Record, commit: &str) -> Result<Record> {
        self.clear()?;
        record.submodules.clear();
        record.copied.clear();
        self.replicate(Path::new(""), commit, &mut record)?;
        for entry in &self.worktree.copy {
            let path = self.worktree.locate(entry).filter(|path| self.worktree.repository.join(path).exists());
            let path = path.with_context(|| format!("copy: {entry} is no file or folder in the repository"))?;
            let from = self.worktree.repository.join(&path);
            let made = copy_missing(&from, &files::beneath(&self.worktree.path, &path)?)?;
            self.note_copied(made, &mut record);
        }
        self.ignore(&record.copied)?;
        self.save(&record)?;
        fs_err::remove_file(self.worktree.marker())?;
        Ok(record)
    }

    /// Checks out the repository at this path from the top, and those of its submodules that the user has.
    fn replicate(&self, path: &Path, commit: &str, record: &mut Record) -> Result<()> {
        let (user, top) = (self.user_in(path), self.worktree.path.join(path));
        let replica = Replica::new(user.clone(), top.clone())?;
        replica.init(&top.join(".git"), &record.start.branch, commit)?;
        self.note_copied(replica.check_out()?, record);
        if !top.join(".gitmodules").exists() {
            return Ok(());
        }
        let index = user.moved_to(&top).pipe(&["ls-files", "--stage", "-z"], b"")?;
        for (inner, base) in replica::gitlinks(&index) {
            let path = path.join(inner);
            let user = self.user_in(&path);
            let is_wanted = user.folder().join(".git").exists() && files::is_folder(&self.worktree.path.join(&path));
            if is_wanted && user.resolve(&format!("{base}^{{commit}}"))?.is_some() {
                self.replicate(&path, &base, record)?;
                record.submodules.push(Submodule { path, base });
            }
        }
        Ok(())
    }

    /// Keeps the agent's own `git add -A` from taking these.
    fn ignore(&self, paths: &[PathBuf]) -> Result<()> {
        let pattern = |path: &PathBuf| format!("\n/{}\n", globset::escape(&path.to_string_lossy()));
        let mut exclude = fs_err::OpenOptions::new().append(true).open(self.worktree.path.join(".git/info/exclude"))?;
        Ok(exclude.write_all(paths.iter().map(pattern).collect::<String>().as_bytes())?)
    }

    fn note_copied(&self, made: Vec<PathBuf>, record: &mut Record) {
        record.copied.extend(made.iter().flat_map(|path| path.strip_prefix(&self.worktree.path)).map(Into::into));
    }

    /// Gives a repository to files that have none: format 1 linked them to the user's, or `.git` was deleted.
    pub(super) fn mend(&self) -> Result<Record> {
        let path = &self.worktree.path;
        let record = self.record()?.map_or_else(|| self.recall(), |record| Ok(Some(record)))?;
        let record = record.with_context(|| format!("the branch {} is gone", self.worktree.branch))?;
        if !self.worktree.has_git_dir() {
            let draft = path.with_added_extension("git");
            files::remove(&draft)?;
            self.draft_git_dir(&draft, &record.start)?;
            files::remove(&path.join(".git"))?;
            fs_err::rename(draft, path.join(".git"))?;
        }
        if !self.worktree.record_path().exists() {
            self.unlink()?;
            self.save(&record)?;
        }
        Ok(record)
    }

    fn draft_git_dir(&self, draft: &Path, start: &Start) -> Result<()> {
        let tip = self.user.resolve(&reference(&start.branch))?.unwrap_or_else(|| start.commit.clone());
        Replica::new(self.user.clone(), self.worktree.path.clone())?.init(draft, &start.branch, &tip)?;
        let git = self.user.moved_to(draft).env("GIT_DIR", ".");
        let linked = self.linked_git_dir()?;
        let name = linked.file_name().unwrap_or_default().to_string_lossy();
        let head = if linked.exists() { self.user.resolve(&format!("worktrees/{name}/HEAD"))? } else { None };
        let Some(head) = head else { return git.run(&["read-tree", "HEAD"]).map(drop) };
        // With a new time, the index would vouch for files that were changed in the instant it was written.
        for name in WORK_IN_HAND.into_iter().filter(|name| !linked.join(name).is_symlink()) {
            files::copy_with_time(&linked.join(name), &draft.join(name))?;
        }
        if head != tip {
            fs_err::write(draft.join("HEAD"), format!("{head}\n"))?;
        }
        Ok(())
    }

    pub(super) fn user_in(&self, path: &Path) -> Git<'_> {
        self.user.moved_to(self.worktree.repository.join(path))
    }
}

impl super::Worktree {
    /// The path from the top of an entry of `copy`, if that is in the work tree.
    pub(super) fn locate(&self, entry: &str) -> Option<PathBuf> {
        let mut path = self.folder.clone();
        for part in Path::new(entry).components() {
            match part {
                Component::Normal(name) if !name.eq_ignore_ascii_case(".git") => path.push(name),
                Component::CurDir => {}
                Component::ParentDir => path.pop().then_some(())?,
                _ => return None,
            }
        }
        path.file_name().is_some().then_some(path)
    }
}
