//! What the user sees in a checkout, as a commit. No file, index or ref of theirs changes.

use std::fmt;
use std::path::Path;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::leftovers::{self, Change, Secrets, Sieve};
use super::{files, named, replica, with_identity};
use crate::git::{Git, is_object_id};

/// Marks a base commit. Its value is the tree, so a commit that an agent has amended is no longer marked.
const TRAILER: &str = "Ralph-Base";
/// More than this is data that somebody forgot to ignore, and would stay in the repository.
const UNTRACKED_BYTES: u64 = 100_000_000;

/// A task's `start_from`: a revision, or `branch@commit` for a commit whose work is meant for that branch.
#[derive(Debug, PartialEq)]
pub struct Base {
    pub target: Option<String>,
    pub revision: String,
}

pub struct Snapshot {
    pub base: Base,
    /// How many files differ from `HEAD`.
    pub changed: usize,
    /// What the user sees and the loop will not, in sentences.
    pub remarks: Vec<String>,
}

impl Base {
    pub fn parse(text: &str) -> Self {
        match text.rsplit_once('@').filter(|(_, commit)| is_object_id(commit)) {
            Some((target, commit)) => Self { target: Some(target.into()), revision: commit.into() },
            None => Self { target: None, revision: text.into() },
        }
    }
}

impl fmt::Display for Base {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.target {
            Some(target) => write!(f, "{target}@{}", self.revision),
            None => f.write_str(&self.revision),
        }
    }
}

pub fn take(repository: &Path, secrets: &Secrets) -> Result<Snapshot> {
    let user = Git::at(repository);
    let head = user.resolve("HEAD")?;
    let folder = tempfile::tempdir()?;
    let index = folder.path().join("index");
    // Git trusts an entry's times only if they are older than the index.
    files::copy_with_time(&replica::git_dir(repository)?.join("index"), &index)?;
    let git = user.clone().env("GIT_INDEX_FILE", &index).config("core.splitIndex", "false");

    let changes = leftovers::changes(&git)?;
    let mut remarks = Vec::new();
    let submodules: Vec<_> = changes.iter().filter(|change| change.is_dirty_submodule).map(|it| &it.path).collect();
    if !submodules.is_empty() {
        remarks.push(format!("Left out, as uncommitted in a submodule: the changes in {}.", named(submodules)));
    }
    let sorted = Sieve { top: repository, is_secret: &|file| secrets.include(file), hides_tracked: true, copied: &[] }
        .sort(changes);
    refuse_bulk(repository, &sorted.taken)?;
    remarks.extend(sorted.remarks("Left out"));
    sorted.stage(&git)?;

    let tree = git.run(&["write-tree"])?;
    let revision = match head {
        Some(head) if user.resolve("HEAD^{tree}")?.as_ref() == Some(&tree) => head,
        head => {
            let message = format!("Uncommitted files, as `ralph start` found them\n\n{TRAILER}: {tree}");
            let mut args = vec!["commit-tree", "--no-gpg-sign", "-m", &message, &tree];
            args.extend(head.iter().flat_map(|head| ["-p", head]));
            with_identity(&user)?.run(&args)?
        }
    };
    Ok(Snapshot { base: Base { target: current_branch(&user)?, revision }, changed: sorted.taken.len(), remarks })
}

fn refuse_bulk(top: &Path, changes: &[Change]) -> Result<()> {
    let untracked = changes.iter().filter(|change| change.is_untracked);
    let size = |change: &Change| top.join(&change.path).symlink_metadata().map_or(0, |it| it.len());
    let mut sizes: Vec<_> = untracked.map(|change| (size(change), &change.path)).collect();
    sizes.sort_by(|one, other| other.cmp(one));
    ensure!(
        sizes.iter().map(|(size, _)| size).sum::<u64>() <= UNTRACKED_BYTES,
        "the untracked files in {} have more than {} MB, most of all {}; let git ignore them, or leave all that is \
         uncommitted behind with `--start-from HEAD`",
        top.display(),
        UNTRACKED_BYTES / 1_000_000,
        named(sizes.iter().take(3).map(|(_, path)| path)),
    );
    Ok(())
}

pub(super) struct Commit {
    pub id: String,
    pub parents: Vec<String>,
    pub is_base: bool,
}

pub(super) fn is_base_commit(git: &Git, commit: &str) -> Result<bool> {
    Ok(commits(git, &["-1", commit])?.iter().any(|commit| commit.is_base))
}

/// The commits that `git log` lists for these arguments.
pub(super) fn commits(git: &Git, range: &[&str]) -> Result<Vec<Commit>> {
    let format = format!("--format=%H/%P/%T/%(trailers:key={TRAILER},valueonly,unfold,separator=%x20)");
    let log = git.run(&[&["log", "--no-show-signature", &format], range, &["--"]].concat())?;
    let commit = |line: &str| {
        let (id, parents, tree, named) = line.splitn(4, '/').collect_tuple()?;
        Some(Commit { id: id.into(), parents: parents.split_whitespace().map_into().collect(), is_base: tree == named })
    };
    Ok(log.lines().filter_map(commit).collect())
}

pub(super) fn has_changes(git: &Git) -> Result<bool> {
    Ok(!git.run(&["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=dirty"])?.is_empty())
}

pub(super) fn current_branch(git: &Git) -> Result<Option<String>> {
    let head = git.ask(&["symbolic-ref", "--quiet", "HEAD"])?;
    Ok(head.and_then(|head| head.strip_prefix("refs/heads/").map(Into::into)))
}
