//! A loop's own git worktree. The user's checkout, index and branches are never written.
//!
//! While the worktree is being checked out or deleted, a marker lies beside it. So after a crash
//! half a checkout is never taken for work and committed, and work is never cleared away.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::git::Git;
use crate::machine::outcome::{Branch, Changes, OUTPUT_BYTES};
use crate::process::Signals;
use crate::text;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Worktree {
    /// The top of the user's checkout.
    pub repository: PathBuf,
    pub path: PathBuf,
    pub branch: String,
    /// The branch to start from; `None` is the checkout's `HEAD`.
    pub base: Option<String>,
}

/// A worktree, with the means to change it.
pub struct Checkout<'a> {
    worktree: &'a Worktree,
    /// Git in the user's checkout.
    repository: Git<'a>,
    /// The `.git` folder that all worktrees share.
    common_dir: PathBuf,
    /// Found from the repository's side: the `.git` file in the worktree is the agent's to edit.
    git_dir: PathBuf,
    marker: PathBuf,
    reference: String,
}

impl<'a> Checkout<'a> {
    pub fn of(worktree: &'a Worktree, signals: &'a Signals) -> Result<Self> {
        let repository = Git::at(&worktree.repository).under(signals);
        let common_dir = repository.folder().join(repository.run(&["rev-parse", "--git-common-dir"])?);
        let name = worktree.path.file_name().context("a worktree needs a name")?;
        Ok(Self {
            worktree,
            repository,
            git_dir: common_dir.join("worktrees").join(name),
            common_dir,
            marker: worktree.path.with_added_extension("partial"),
            reference: format!("refs/heads/{}", worktree.branch),
        })
    }

    /// Makes the branch and the worktree, unless they are there.
    pub fn make(&self) -> Result<()> {
        let Worktree { repository, path, branch, base } = self.worktree;
        if self.holds_work() {
            return Ok(());
        }
        self.drop_stale_locks();
        if self.repository.resolve(&self.reference)?.is_none() {
            let base = base.as_deref().unwrap_or("HEAD");
            let lack = if base == "HEAD" { "commit yet".into() } else { format!("branch {base}") };
            ensure!(
                self.repository.resolve(base)?.is_some(),
                "{} has no {lack} to start from; make one, or set `worktree: false`",
                repository.display()
            );
            self.repository.run(&["branch", "--no-track", "--create-reflog", branch, base])?;
        }
        self.clear()?;
        let turn = self.take_turn();
        self.repository.run(&["worktree", "add", "--no-checkout", &path.to_string_lossy(), branch])?;
        drop(turn);
        self.inside().run(&["reset", "--hard", "--quiet", "--no-recurse-submodules"])?;
        Ok(fs_err::remove_file(&self.marker)?)
    }

    /// Commits what is left, and only then removes the worktree.
    pub fn finish(&self, message: &str) -> Result<Changes> {
        let path = self.worktree.path.display();
        let mut is_kept = false;
        if self.holds_work() {
            self.commit(message).with_context(|| format!("the work is still in {path}"))?;
            is_kept = self.holds_repository()?;
        }
        // The work is safe by now, so files that resist deletion are no failure.
        if !is_kept && self.clear().is_ok() {
            _ = fs_err::remove_file(&self.marker);
        }
        let exists = self.repository.resolve(&self.reference)?.is_some();
        let mut branch = exists.then(|| self.describe()).transpose()?;
        if let Some(branch) = branch.as_mut().filter(|_| is_kept) {
            branch.diffstat += &format!("\n\n{path} is kept: it holds other repositories.");
        }
        Ok(Changes { branch, ..Changes::default() })
    }

    fn holds_work(&self) -> bool {
        self.worktree.path.exists() && !self.marker.exists()
    }

    /// Of a submodule or a clone, a commit records only the name of a commit, and no file.
    fn holds_repository(&self) -> Result<bool> {
        let folders = self.repository.run(&["ls-tree", "-rdz", &self.reference])?;
        let mut links = folders.split('\0').filter_map(|entry| entry.strip_prefix("160000 ")?.split_once('\t'));
        Ok(links.any(|(_, path)| self.worktree.path.join(path).join(".git").exists()))
    }

    /// Puts the worktree's files on the loop's branch, even if the agent has checked out another.
    fn commit(&self, message: &str) -> Result<()> {
        let (git, own) = (self.inside(), &self.reference);
        self.drop_stale_locks();
        git.run(&["add", "--all"])?;
        let tree = git.run(&["write-tree"])?;
        let mut parents = Vec::from_iter(git.resolve("HEAD")?.into_iter().chain(git.resolve(own)?));
        parents.dedup();
        if parents.len() == 1 && git.resolve(&format!("{own}^{{tree}}"))?.as_ref() == Some(&tree) {
            return Ok(());
        }
        let mut args = match git.run(&["var", "GIT_COMMITTER_IDENT"]) {
            Ok(_) => vec![],
            Err(_) => vec!["-c", "user.name=Ralph", "-c", "user.email=ralph@localhost"],
        };
        args.extend(["commit-tree", "-m", message, &tree]);
        args.extend(parents.iter().flat_map(|parent| ["-p", parent]));
        git.run(&["update-ref", own, &git.run(&args)?]).map(drop)
    }

    /// What has come onto the branch since it was made.
    fn describe(&self) -> Result<Branch> {
        let history = self.repository.run(&["reflog", "show", "--format=%H", &self.reference, "--"])?;
        let range = format!("{}..{}", history.lines().last().unwrap_or("HEAD"), self.reference);
        let show = |args: &[&str]| {
            let shown = self.repository.run(&[args, &["--no-color", &range, "--"]].concat());
            shown.map(|shown| text::tail(&shown, OUTPUT_BYTES))
        };
        Ok(Branch {
            name: self.worktree.branch.clone(),
            commits: show(&["log", "--oneline", "--no-decorate"])?,
            diffstat: show(&["diff", "--stat=72"])?,
        })
    }

    /// No process of this loop is alive, so these locks of git's can only be leftovers.
    fn drop_stale_locks(&self) {
        let branch = self.common_dir.join(&self.reference);
        for locked in [self.git_dir.join("index"), self.git_dir.join("HEAD"), branch] {
            _ = fs_err::remove_file(locked.with_added_extension("lock"));
        }
    }

    /// Sets the marker, and deletes whatever there is of the worktree.
    fn clear(&self) -> Result<()> {
        let remove = |folder: &PathBuf| folder.exists().then(|| fs_err::remove_dir_all(folder));
        self.marker.parent().map(fs_err::create_dir_all).transpose()?;
        fs_err::write(&self.marker, "")?;
        let removed = remove(&self.worktree.path);
        // `git worktree prune` would also drop the user's worktrees on disks that are unplugged.
        let _turn = self.take_turn();
        Ok(remove(&self.git_dir).into_iter().chain(removed).collect::<Result<(), _>>()?)
    }

    /// `git worktree add` reads every other worktree's entry, and dies of one that is half written.
    fn take_turn(&self) -> Option<File> {
        File::open(&self.common_dir).ok().filter(|folder| folder.lock().is_ok())
    }

    fn inside(&self) -> Git<'_> {
        self.repository.moved_to(&self.worktree.path).env("GIT_DIR", &self.git_dir).env("GIT_WORK_TREE", ".").online()
    }
}
