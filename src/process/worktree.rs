//! A loop's own git worktree. The user's checkout, index and branches are never written.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::job::Worktree;
use crate::machine::outcome::{Branch, Changes, OUTPUT_BYTES};
use crate::text;

impl Worktree {
    /// Makes the worktree. What an interrupted attempt left is taken up or cleared away.
    pub fn make(&self) -> Result<()> {
        // Git keeps this lock until the checkout is whole.
        if self.path.exists()
            && self.own_git_dir().is_ok_and(|folder| !folder.join("locked").exists())
        {
            return Ok(());
        }
        self.remove()?;
        if !self.has_branch() {
            let base = self.base.as_deref().unwrap_or("HEAD");
            let made = run(self.in_repository().args([
                "branch",
                "--no-track",
                "--create-reflog",
                &self.branch,
                base,
            ]));
            made.with_context(|| {
                format!("cannot branch from {base} in {}", self.repository.display())
            })?;
        }
        run(self
            .in_repository()
            .args(["worktree", "add", "--quiet"])
            .arg(&self.path)
            .arg(&self.branch))
        .map(drop)
    }

    /// Commits what is left, and only then removes the worktree.
    pub fn finish(&self, message: &str) -> Result<Changes> {
        let leaving = self.path.with_extension("leaving");
        if self.path.exists() {
            self.commit(message)
                .with_context(|| format!("the work is still in {}", self.path.display()))?;
            // A half-deleted worktree must never be taken for work, and committed.
            fs_err::rename(&self.path, &leaving)?;
        }
        _ = fs_err::remove_dir_all(leaving);
        self.remove()?;
        if !self.has_branch() {
            return Ok(Changes::default());
        }
        let history =
            run(self.in_repository().args(["reflog", "show", "--format=%H", &self.branch, "--"]))?;
        let range = format!("{}..{}", history.lines().last().unwrap_or("HEAD"), self.branch);
        let show = |args: &[&str]| {
            run(self.in_repository().args(args).args([&range, "--"]))
                .map(|shown| text::tail(&shown, OUTPUT_BYTES))
        };
        let commits = show(&["log", "--oneline", "--no-decorate", "--no-color"])?;
        let diffstat = show(&["diff", "--stat=72", "--no-color"])?;
        Ok(Changes {
            branch: Some(Branch { name: self.branch.clone(), commits, diffstat }),
            ..Changes::default()
        })
    }

    /// Puts the worktree's files on the loop's branch, even if the agent has checked out another.
    fn commit(&self, message: &str) -> Result<()> {
        let git_dir = self.own_git_dir()?;
        let git = |args: &[&str]| {
            let mut command = git(&self.path);
            run(command.arg("--git-dir").arg(&git_dir).arg("--work-tree=.").args(args))
        };
        // No process of this loop is alive, so a lock can only be a leftover.
        _ = fs_err::remove_file(git_dir.join("index.lock"));
        git(&["add", "--all"])?;
        let (tree, own) = (git(&["write-tree"])?, format!("refs/heads/{}", self.branch));
        let mut parents: Vec<String> =
            ["HEAD", &own].iter().flat_map(|name| git(&["rev-parse", "--verify", name])).collect();
        parents.dedup();
        if parents.len() == 1
            && git(&["rev-parse", &format!("{own}^{{tree}}")]).is_ok_and(|old| old == tree)
        {
            return Ok(());
        }
        let mut args = match git(&["var", "GIT_COMMITTER_IDENT"]) {
            Ok(_) => vec![],
            Err(_) => vec!["-c", "user.name=Ralph", "-c", "user.email=ralph@localhost"],
        };
        args.extend(["commit-tree", "-m", message, &tree]);
        args.extend(parents.iter().flat_map(|parent| ["-p", parent]));
        git(&["update-ref", &own, &git(&args)?]).map(drop)
    }

    fn remove(&self) -> Result<()> {
        // `git worktree prune` would also drop the user's worktrees on disks that are unplugged.
        let folders = [Some(self.path.clone()), self.own_git_dir().ok()];
        folders
            .iter()
            .flatten()
            .filter(|folder| folder.exists())
            .try_for_each(|folder| Ok(fs_err::remove_dir_all(folder)?))
    }

    /// Found from the repository's side: the `.git` file in the worktree is the agent's to edit.
    fn own_git_dir(&self) -> Result<PathBuf> {
        let common = run(self.in_repository().args(["rev-parse", "--git-common-dir"]))?;
        let name = self.path.file_name().context("a worktree needs a name")?;
        let folder = self.repository.join(common).join("worktrees").join(name);
        ensure!(
            folder.exists(),
            "{} is no worktree of {}",
            self.path.display(),
            self.repository.display()
        );
        Ok(folder)
    }

    fn has_branch(&self) -> bool {
        run(self.in_repository().args([
            "rev-parse",
            "--verify",
            &format!("refs/heads/{}", self.branch),
        ]))
        .is_ok()
    }

    fn in_repository(&self) -> Command {
        git(&self.repository)
    }
}

/// Git runs outside any sandbox here, so it must not run programs that an agent could have edited.
fn git(folder: &Path) -> Command {
    let mut command = Command::new("git");
    command.arg("-C").arg(folder).args([
        "-c",
        "core.hooksPath=/dev/null",
        "-c",
        "core.fsmonitor=false",
    ]);
    for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
        command.env_remove(variable);
    }
    command
}

fn run(git: &mut Command) -> Result<String> {
    let output = git.stdin(Stdio::null()).output().context("cannot run git")?;
    ensure!(output.status.success(), "git: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim_end().into())
}
