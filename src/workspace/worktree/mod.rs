//! A loop's worktree: a repository of its own, which borrows the objects of the user's.
//!
//! All of git works in it, since none of its refs is the user's. Its config and hooks are the agent's to write, so
//! once an agent has been there, git runs in it only confined. Commits leave it as a bundle, which is mere data, and
//! the user's repository gains one branch.
//!
//! While the worktree is being checked out or deleted, a marker lies beside it. So after a crash half a checkout is
//! never taken for work and committed, and work is never cleared away.

mod audit;
mod branch;
mod finish;
pub mod kept;
pub mod landing;
mod leftovers;
mod make;
mod mask;
mod merge;
mod publish;
mod replica;
mod settings;
pub mod setup;
pub mod snapshot;
mod start;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub use branch::discard;
pub use leftovers::Secrets;
pub use mask::Mask;
pub use replica::borrowed_folders;

use super::files;
use crate::git::{Confine, Git};
use crate::machine::outcome::Start;
use crate::process::Signals;

/// What a loop's worktree is to be.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Worktree {
    /// The top of the user's checkout.
    pub repository: PathBuf,
    pub path: PathBuf,
    /// The workdir, from the top.
    pub folder: PathBuf,
    pub branch: String,
    /// `None` is the checkout's `HEAD`.
    pub start_from: Option<String>,
    /// The work to merge in at the start.
    pub predecessors: Vec<Predecessor>,
    /// The task's `copy`: paths from the workdir.
    pub copy: Vec<String>,
    /// The task has no `setup`, so its lockfiles say what to install.
    pub implies_setup: bool,
    /// It is only for trying a commit: the user gets no branch, and nothing in it is kept.
    pub is_trial: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Predecessor {
    pub task: String,
    pub branch: String,
    /// Where the branch ended, for when it has been deleted.
    pub commit: Option<String>,
}

/// What Ralph knows of a worktree. It lies beside it, out of the agent's reach.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Record {
    start: Start,
    /// The commits of predecessors that are for the agent to merge.
    conflicting: Vec<String>,
    /// Each comes before the one that it lies in.
    submodules: Vec<Submodule>,
    /// What came from the user's checkout and from no commit, as paths from the top.
    copied: Vec<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Submodule {
    path: PathBuf,
    base: String,
}

/// A worktree, with the means to change it.
pub struct Checkout<'a> {
    worktree: &'a Worktree,
    /// Git in the user's checkout.
    user: Git<'a>,
    /// Git in the worktree, confined.
    inside: Git<'a>,
    secrets: Secrets,
}

impl<'a> Checkout<'a> {
    pub fn of(worktree: &'a Worktree, signals: &'a Signals, confine: Confine<'a>, secrets: Secrets) -> Self {
        let user = Git::at(&worktree.repository).under(signals);
        // If the worktree's `.git` is broken, git must not turn to a repository further up.
        let above = worktree.path.parent().unwrap_or(&worktree.path);
        let inside = user.moved_to(&worktree.path).env("GIT_CEILING_DIRECTORIES", above).confined(confine);
        Self { worktree, user, inside, secrets }
    }

    fn record(&self) -> Result<Option<Record>> {
        let path = self.worktree.record_path();
        match fs_err::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => serde_json::from_slice(&read?).with_context(|| format!("cannot read {}", path.display())),
        }
    }

    fn save(&self, record: &Record) -> Result<()> {
        Ok(crate::disk::write_atomically(&self.worktree.record_path(), serde_json::to_vec(record)?)?)
    }

    /// Sets the marker, and deletes whatever there is of the worktree.
    fn clear(&self) -> Result<()> {
        crate::disk::write_atomically(&self.worktree.marker(), "")?;
        files::remove_tree(&self.worktree.path)?;
        self.unlink()
    }

    /// Deletes the worktree and all that is known of it.
    pub fn remove(&self) -> Result<()> {
        self.clear()?;
        remove_with_records(&self.worktree.path)
    }

    /// Where the user's repository keeps its side of a linked worktree, which format 1 made.
    fn linked_git_dir(&self) -> Result<PathBuf> {
        let name = self.worktree.path.file_name().context("a worktree needs a name")?;
        Ok(replica::common_dir(&self.worktree.repository)?.join("worktrees").join(name))
    }

    /// `git worktree prune` would also drop the user's worktrees on disks that are unplugged.
    fn unlink(&self) -> Result<()> {
        let linked = self.linked_git_dir()?;
        // The repositories of its submodules may hold commits that are nowhere else.
        if linked.join("modules").exists() { Ok(()) } else { files::remove(&linked) }
    }
}

impl Worktree {
    /// Whether the agent can work there. It takes no git to tell.
    pub fn is_ready(&self) -> bool {
        self.holds_work() && self.has_git_dir() && self.record_path().exists() && self.workdir().exists()
    }

    pub fn holds_work(&self) -> bool {
        self.path.exists() && !self.marker().exists()
    }

    /// When the agent last moved its branch. It takes no git to tell.
    pub fn branch_moved_at(&self) -> Option<SystemTime> {
        let names = [self.branch.clone(), self.branch.replace('/', "-")];
        names.iter().find_map(|name| self.path.join(".git").join(reference(name)).metadata().ok()?.modified().ok())
    }

    fn workdir(&self) -> PathBuf {
        self.path.join(&self.folder)
    }

    fn has_git_dir(&self) -> bool {
        files::is_folder(&self.path.join(".git"))
    }

    fn marker(&self) -> PathBuf {
        self.path.with_added_extension("partial")
    }

    fn record_path(&self) -> PathBuf {
        self.path.with_added_extension("json")
    }
}

impl Record {
    /// The paths of the worktree's repositories, from the innermost to the top.
    fn repositories(&self) -> impl Iterator<Item = &Path> {
        self.submodules.iter().map(|submodule| submodule.path.as_path()).chain([Path::new("")])
    }
}

/// Deletes the worktree at a path, whatever it holds.
pub fn remove_with_records(path: &Path) -> Result<()> {
    let worktree = Worktree { path: path.into(), ..Worktree::default() };
    [path, &worktree.record_path(), &worktree.marker()].into_iter().try_for_each(files::remove)
}

fn reference(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

fn short(commit: &str) -> &str {
    commit.get(..12).unwrap_or(commit)
}

/// Git with a name to commit under, for a user who has given it none.
fn with_identity<'a>(git: &Git<'a>) -> Result<Git<'a>> {
    let has_one = git.output(&["var", "GIT_COMMITTER_IDENT"], b"")?.expect(&[0]).is_ok();
    let fall_back = |git: Git<'a>, (key, value)| git.config(key, value);
    Ok(if has_one { git.clone() } else { settings::FALLBACK_IDENTITY.into_iter().fold(git.clone(), fall_back) })
}

/// A few paths, for a sentence.
pub fn named<P: AsRef<Path>>(paths: impl IntoIterator<Item = P>) -> String {
    const SHOWN: usize = 5;
    let names: Vec<String> = paths.into_iter().map(|path| path.as_ref().display().to_string()).collect();
    match names.len().saturating_sub(SHOWN) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names[..SHOWN].join(", ")),
    }
}
