//! Whether a worktree's files can become its branch, as they are.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::leftovers::{self, Reason, Sieve, Sorted};
use super::{Checkout, Record, files, named, reference, replica, short};
use crate::machine::outcome::{Exit, OUTPUT_BYTES};
use crate::text;

/// What lies in a git folder while a command is unfinished, and that command.
const UNFINISHED: [(&str, &str); 7] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("sequencer", "cherry-pick"),
    ("BISECT_START", "bisect"),
];

impl Checkout<'_> {
    /// Why a claim cannot stand, in words for the agent. It stages what is uncommitted, for the hook to see.
    pub fn unfinished(&self, hook_timeout: std::time::Duration) -> Result<Option<String>> {
        let record = self.mend()?;
        for path in record.repositories().filter(|path| self.has_repository(path)) {
            if let Some(fault) = self.fault(path, &record, hook_timeout)? {
                let is_top = path.file_name().is_none();
                return Ok(Some(if is_top { fault } else { format!("In the submodule {}: {fault}", path.display()) }));
            }
        }
        let Some(head) = self.inside.resolve("HEAD")? else { return Ok(Some("HEAD has no commit.".into())) };
        let name = &record.start.branch;
        if let Some(tip) = self.inside.resolve(&reference(name))?
            && !self.inside.contains(&head, &tip)?
        {
            return Ok(Some(format!(
                "The branch {name} has commits that HEAD lacks, and only that branch is handed over. Switch to it, \
                 or move it here with `git switch -C {name}`."
            )));
        }
        for commit in &record.conflicting {
            if !self.inside.contains(&head, commit)? {
                return Ok(Some(format!("Earlier work is still to be merged: run `git merge {}`.", short(commit))));
            }
        }
        Ok(None)
    }

    fn fault(&self, path: &Path, record: &Record, hook_timeout: std::time::Duration) -> Result<Option<String>> {
        if let Some(command) = self.command_in_progress(path) {
            return Ok(Some(format!("A `git {command}` is unfinished. Finish it, or give it up.")));
        }
        let sorted = self.leftovers(path, record)?;
        let conflicted: Vec<_> = sorted.taken.iter().filter(|it| it.is_conflicted).map(|it| &it.path).collect();
        if !conflicted.is_empty() {
            return Ok(Some(format!("Conflicts are unresolved in {}.", named(conflicted))));
        }
        let git = self.inside_of(path);
        let mut stranded = self.stranded(path, record, &git.pipe(&["ls-files", "--stage", "-z"], b"")?)?;
        stranded.extend(sorted.left.get(&Reason::Repository).into_iter().flatten().map(|it| it.path.clone()));
        if !stranded.is_empty() {
            return Ok(Some(format!(
                "The work in {} cannot be put on the branch, because that is a repository of its own. Make it plain \
                 files, or let git ignore it.",
                named(stranded)
            )));
        }
        if sorted.taken.is_empty() {
            return Ok(None);
        }
        sorted.stage(&git)?;
        let hook =
            git.with_hooks().within(hook_timeout).output(&["hook", "run", "--ignore-missing", "pre-commit"], b"")?;
        let said = String::from_utf8_lossy(&[hook.stdout, hook.stderr].concat()).into_owned();
        let said = text::tail(text::printable(&said).trim(), OUTPUT_BYTES);
        let refusal = format!("The pre-commit hook refuses what is uncommitted: it {}.\n\n{said}", hook.exit);
        Ok((hook.exit != Exit::Code(0)).then_some(refusal))
    }

    pub(super) fn command_in_progress(&self, path: &Path) -> Option<&'static str> {
        let git_dir = self.worktree.path.join(path).join(".git");
        UNFINISHED.into_iter().find(|(sign, _)| files::exists(&git_dir.join(sign))).map(|(_, command)| command)
    }

    /// The uncommitted changes of the repository at `path`.
    pub(super) fn leftovers(&self, path: &Path, record: &Record) -> Result<Sorted> {
        self.drop_stale_locks(path)?;
        // A file that the index is told to overlook would pass the check and never reach the branch.
        let git = self.inside_of(path).config("core.sparseCheckout", "true");
        git.output(&["update-index", "-q", "--unmerged", "--really-refresh"], b"")?.expect(&[0, 1])?;
        let copied: Vec<PathBuf> = record.copied.iter().flat_map(|it| it.strip_prefix(path)).map(Into::into).collect();
        let is_secret = |file: &Path| self.secrets.include(&path.join(file));
        let sieve = Sieve { top: git.folder(), is_secret: &is_secret, hides_tracked: false, copied: &copied };
        Ok(sieve.sort(leftovers::changes(&git)?))
    }

    /// The repositories in an index that Ralph did not put there, and that hold work which no remote has.
    pub(super) fn stranded(&self, path: &Path, record: &Record, index: &[u8]) -> Result<Vec<PathBuf>> {
        let mut stranded = Vec::new();
        for (inner, _) in replica::gitlinks(index) {
            let from_top = path.join(&inner);
            let folder = self.worktree.path.join(&from_top);
            let holds_work = if !self.has_repository(&from_top) {
                // Git does not look into the folder of a submodule that is not checked out.
                files::is_folder(&folder) && fs_err::read_dir(folder)?.next().is_some()
            } else if record.repositories().any(|own| own == from_top) {
                false
            } else {
                let git = self.inside_of(&from_top);
                let unpushed = git.run(&["rev-list", "-1", "HEAD", "--not", "--remotes", "--tags", "--"])?;
                !unpushed.is_empty() || !leftovers::changes(&git)?.is_empty()
            };
            if holds_work {
                stranded.push(inner);
            }
        }
        Ok(stranded)
    }

    /// No process of this loop is alive, so git's locks can only be leftovers.
    fn drop_stale_locks(&self, path: &Path) -> Result<()> {
        let git_dir = files::beneath(&self.worktree.path, &path.join(".git"))?;
        files::walk(&git_dir, |file, kind| {
            if kind.is_file() && file.extension().is_some_and(|extension| extension == "lock") {
                fs_err::remove_file(git_dir.join(file))?;
            }
            Ok(file.starts_with("refs"))
        })
    }
}
