//! Brings commits from a loop's repository into the user's.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::replica::{self, Replica};
use super::{Checkout, branch, files, reference};
use crate::git::{Git, is_object_id};
use crate::log::OrLog;

const BUNDLE: &str = ".git/ralph.bundle";

impl Checkout<'_> {
    /// Lets the user's branch follow the agent's commits, so that they can be looked at and outlive the worktree.
    /// Returns a line for each.
    pub fn publish_progress(&self) -> Result<String> {
        let record = self.record()?.context("the worktree has no record")?;
        let (name, top) = (&record.start.branch, Path::new(""));
        // Submodules go first, or the branch would name commits that the user does not have.
        for submodule in record.submodules.iter().filter(|submodule| self.has_repository(&submodule.path)) {
            let head = self.inside_of(&submodule.path).resolve("HEAD")?.filter(|head| *head != submodule.base);
            head.map(|head| self.publish(&submodule.path, name, "HEAD", &head, &submodule.base)).transpose()?;
        }
        let Some(tip) = self.inside.resolve(&reference(name))? else { return Ok(String::new()) };
        self.publish(top, name, &reference(name), &tip, &record.start.commit)?;
        branch::commits(&self.user, &record.start.commit, &tip)
    }

    /// Moves a branch of the user's repository at `path` to `tip`, which the loop's repository knows as `source`.
    ///
    /// Says whether it could: a branch that the user has taken over stays where it is.
    pub(super) fn publish(&self, path: &Path, name: &str, source: &str, tip: &str, base: &str) -> Result<bool> {
        ensure!(is_object_id(tip), "the worktree's git names no commit: {tip}");
        let user = self.user_in(path);
        let old = user.resolve(&reference(name))?;
        if old.as_deref() == Some(tip) {
            return Ok(true);
        }
        let known = old.as_deref().unwrap_or(base);
        if user.resolve(&format!("{tip}^{{commit}}"))?.is_none() {
            let args = ["bundle", "create", "--quiet", BUNDLE, source, "--not", known, base, "--"];
            // Deltas would need the old files, which a partial clone may lack.
            self.inside_of(path).config("pack.window", "0").run(&args)?;
            let bundle = files::beneath(&self.worktree.path, &path.join(BUNDLE))?;
            ensure!(bundle.symlink_metadata()?.is_file(), "{} is no plain file", bundle.display());
            user.run(&["bundle".as_ref(), "unbundle".as_ref(), bundle.as_os_str()])?;
            fs_err::remove_file(bundle)?;
        }
        // Fails unless all that the commits need has arrived.
        user.run(&["rev-list", "--objects", "--quiet", "--missing=allow-promisor", tip, "--not", known, "--"])?;
        self.copy_large_files(&user, path)?;
        if let Some(old) = &old
            && branch::is_taken(&user, name, old, tip)?
        {
            return Ok(false);
        }
        // Only this loop's jobs move its branch, one at a time, so a lock is what a killed git has left.
        let lock = replica::common_dir(user.folder())?.join(reference(name)).with_added_extension("lock");
        if files::exists(&lock) {
            fs_err::remove_file(lock).or_log("remove a stale lock");
        }
        branch::advance(&user, name, old.as_deref(), tip)?;
        Ok(true)
    }

    /// A commit has only pointers to the files of LFS.
    fn copy_large_files(&self, user: &Git, path: &Path) -> Result<()> {
        let from = files::beneath(&self.worktree.path, &path.join(".git/lfs/objects"))?;
        if !from.exists() {
            return Ok(());
        }
        let store = Replica::new(user.clone(), self.worktree.path.join(path))?.lfs_storage();
        files::walk(&from, |object, kind| {
            let to = store.join("objects").join(object);
            if kind.is_file() && !to.exists() {
                let pointer =
                    user.run(&["lfs".as_ref(), "pointer".as_ref(), "--file".as_ref(), from.join(object).as_os_str()])?;
                let hash = pointer.lines().find_map(|line| line.strip_prefix("oid sha256:")).unwrap_or_default();
                let place = hash.get(..2).zip(hash.get(2..4)).map(|(one, two)| Path::new(one).join(two).join(hash));
                ensure!(place.as_deref() == Some(object), "the LFS object {} is damaged", object.display());
                crate::disk::copy_durably(&from.join(object), &to)?;
            }
            Ok(true)
        })
    }

    pub(super) fn inside_of(&self, path: &Path) -> Git<'_> {
        self.inside.moved_to(self.worktree.path.join(path))
    }

    pub(super) fn has_repository(&self, path: &Path) -> bool {
        files::beneath(&self.worktree.path, &path.join(".git")).is_ok_and(|dot_git| files::exists(&dot_git))
    }
}
