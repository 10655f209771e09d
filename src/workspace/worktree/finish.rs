//! The end of a worktree: its work goes onto the branch, the rest is kept, and only then is it deleted.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::leftovers::Sorted;
use super::{Checkout, Record, branch, files, kept, reference, replica};
use crate::log::OrLog;
use crate::machine::outcome::Branch;

const OTHER_COMMITS: &str = "other-commits.patch";

/// What the repositories of a worktree have secured, as paths from its top.
#[derive(Default)]
struct Secured {
    /// What a commit holds as it is on the disk, and Ralph's own git folders.
    paths: HashSet<PathBuf>,
    remarks: Vec<String>,
}

impl Checkout<'_> {
    /// Commits what is left with this message, and moves what no commit holds into `kept`.
    ///
    /// The result is also written to `memo`, for a job that is done again when the worktree has gone.
    pub fn finish(&self, message: &str, kept: &Path, memo: &Path) -> Result<Option<Branch>> {
        let branch = if self.worktree.holds_work() {
            let path = self.worktree.path.display();
            let branch = self.secure(message, kept).with_context(|| format!("the work is still in {path}"))?;
            crate::disk::write_atomically(memo, serde_json::to_vec(&branch)?)?;
            Some(branch)
        } else if memo.exists() {
            serde_json::from_slice(&fs_err::read(memo)?)?
        } else {
            self.as_published()?
        };
        // The work is safe by now, so files that resist deletion are no failure.
        self.remove().or_log("delete the worktree");
        if let Some(Branch { name, commit: Some(commit), .. }) = branch.as_ref().filter(|it| it.commit == it.base) {
            branch::delete(&self.user, name, commit).or_log("delete a branch with no change");
        }
        Ok(branch)
    }

    fn as_published(&self) -> Result<Option<Branch>> {
        let Some(Record { start, .. }) = self.record()?.map_or_else(|| self.recall(), |it| Ok(Some(it)))? else {
            return Ok(None);
        };
        let tip = self.user.resolve(&reference(&start.branch))?;
        tip.map(|tip| branch::describe(&self.user, &start, &start.branch, &tip, &self.secrets)).transpose()
    }

    fn secure(&self, message: &str, kept: &Path) -> Result<Branch> {
        let record = self.mend()?;
        let start = &record.start;
        let mut secured = Secured::default();
        for submodule in record.submodules.iter().filter(|submodule| self.has_repository(&submodule.path)) {
            let head = self.commit(&submodule.path, &record, message, &mut secured)?;
            let tip = head.context("a submodule has no commit")?;
            if tip != submodule.base {
                let name = self.hand_over(&submodule.path, &start.branch, &tip, &submodule.base, &mut secured)?;
                let path = submodule.path.display();
                secured.remarks.push(format!("The commits of the submodule {path} are on its own branch {name}."));
            }
            self.keep_other_commits(&submodule.path, &tip, kept)?;
        }

        let top = Path::new("");
        let head = self.commit(top, &record, message, &mut secured)?;
        let tip = match (head, self.inside.resolve(&reference(&start.branch))?) {
            (Some(head), Some(own)) if !self.inside.contains(&head, &own)? => {
                secured
                    .remarks
                    .push(format!("The agent had left its branch. What it did since is in {OTHER_COMMITS}."));
                own
            }
            (head, own) => head.or(own).context("the worktree has no commit")?,
        };
        let name = self.hand_over(top, &start.branch, &tip, &start.commit, &mut secured)?;
        self.keep_other_commits(top, &tip, kept)?;

        let is_copy = |file: &Path| {
            record.copied.iter().any(|copied| file.starts_with(copied))
                && kept::are_equal(&self.worktree.path.join(file), &self.worktree.repository.join(file))
        };
        kept::keep(&self.worktree.path, &kept.join("worktree"), |path| secured.paths.contains(path) || is_copy(path))?;
        let mut branch = branch::describe(&self.user, start, &name, &tip, &self.secrets)?;
        branch.remarks.extend(secured.remarks);
        Ok(branch)
    }

    /// Commits the leftovers of the repository at `path` onto its `HEAD`, and returns that.
    fn commit(&self, path: &Path, record: &Record, message: &str, secured: &mut Secured) -> Result<Option<String>> {
        let git = self.inside_of(path);
        let sorted = self.leftovers(path, record)?;
        let mut head = git.resolve("HEAD")?;
        if let Some(command) = self.command_in_progress(path) {
            secured.remarks.push(format!("A `git {command}` was unfinished, so files may have conflict markers."));
        }
        sorted.stage(&git)?;
        if !sorted.taken.is_empty() {
            let tree = git.run(&["write-tree"])?;
            if git.resolve("HEAD^{tree}")?.as_ref() != Some(&tree) {
                let mut args = vec!["commit-tree", "--no-gpg-sign", "-m", message, &tree];
                args.extend(head.iter().flat_map(|head| ["-p", head]));
                let commit = super::with_identity(&git)?.run(&args)?;
                git.run(&["update-ref", "HEAD", &commit])?;
                head = Some(commit);
            }
        }
        secured.remarks.extend(sorted.remarks("Not committed"));
        secured.paths.extend(self.committed(path, record, &sorted)?.into_iter().map(|file| path.join(file)));
        secured.paths.insert(path.join(".git"));
        Ok(head)
    }

    /// The paths of a repository whose content is in its index, or in a remote's commits.
    fn committed(&self, path: &Path, record: &Record, sorted: &Sorted) -> Result<HashSet<PathBuf>> {
        let index = self.inside_of(path).pipe(&["ls-files", "--stage", "-z"], b"")?;
        let mut paths: HashSet<PathBuf> = replica::indexed(&index).map(|(file, _)| file.into()).collect();
        let left_out = sorted.left.values().flatten().map(|change| change.path.clone());
        // Ralph's own submodules are gone through file by file.
        let submodules = record.repositories().flat_map(|own| own.strip_prefix(path)).map(PathBuf::from);
        for unsecured in left_out.chain(submodules).chain(self.stranded(path, record, &index)?) {
            paths.remove(&unsecured);
        }
        Ok(paths)
    }

    /// Puts `tip` on a branch of the user's repository at `path`, and returns its name.
    fn hand_over(&self, path: &Path, name: &str, tip: &str, base: &str, secured: &mut Secured) -> Result<String> {
        const SOURCE: &str = "refs/ralph/tip";
        self.inside_of(path).run(&["update-ref", SOURCE, tip])?;
        if self.publish(path, name, SOURCE, tip, base)? {
            return Ok(name.into());
        }
        let second = format!("{name}-2");
        ensure!(self.publish(path, &second, SOURCE, tip, base)?, "the branches {name} and {second} are in use");
        secured.remarks.push(format!("You had checked out or changed {name}, so it was left as it is."));
        Ok(second)
    }

    /// Keeps stashes and the commits of other branches, as patches.
    fn keep_other_commits(&self, path: &Path, tip: &str, kept: &Path) -> Result<()> {
        let git = self.inside_of(path);
        let stashes = git.run(&["stash", "list", "--format=%H"])?;
        let mut args = vec!["log", "--patch", "--binary", "--no-color", "--no-ext-diff", "--no-textconv", "--reverse"];
        args.extend(["--diff-merges=first-parent", "--output", ".git/ralph.patch", "--branches", "--tags"]);
        args.extend(stashes.lines().chain(["--ignore-missing", "HEAD", "--not", tip, "--alternate-refs", "--"]));
        git.run(&args)?;
        let patch = files::beneath(&self.worktree.path, &path.join(".git/ralph.patch"))?;
        if patch.symlink_metadata()?.len() > 0 {
            kept::move_to(&patch, &kept.join(path).join(OTHER_COMMITS))?;
        }
        Ok(())
    }
}
