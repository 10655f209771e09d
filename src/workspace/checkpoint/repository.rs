//! What the files in a `.git` folder mean. They are recorded as any others, without git.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::disk::{RealDisk, repository_top};
use crate::log::OrLog;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    /// `HEAD`, a branch, a tag or the stash.
    Ref,
    /// An undo brings lost objects back. It removes none, since later work may build on any.
    Object,
    /// The index, the reflogs and git's notes to itself. They change even under `git status`.
    Bookkeeping,
    /// It is gone in a moment, and harmful if it comes back.
    Lock,
    /// The config, hooks, a rebase under way, and the folders.
    Other,
}

const BOOKKEEPING: [&str; 6] = ["index", "logs", "FETCH_HEAD", "ORIG_HEAD", "COMMIT_EDITMSG", "AUTO_MERGE"];

/// The `.git` folder that the path lies in, and what it is there.
pub fn locate(path: &Path) -> Option<(&Path, Part)> {
    let git = path.ancestors().skip(1).filter(|folder| folder.ends_with(".git")).last()?;
    let names: Vec<_> = path.strip_prefix(git).ok()?.iter().map(OsStr::to_string_lossy).collect();
    // Submodules and linked worktrees have folders of the same shape further down.
    let is_nested = names.len() > 2 && (names[0] == "modules" || names[0] == "worktrees");
    let heads = if is_nested { &names[2..] } else { &names[..1] };
    let part = heads.iter().find_map(|name| match &**name {
        "objects" | "lfs" => Some(Part::Object),
        "HEAD" | "refs" | "packed-refs" | "reftable" => Some(Part::Ref),
        name => BOOKKEEPING.contains(&name).then_some(Part::Bookkeeping),
    });
    let is_lock = path.extension().is_some_and(|end| end == "lock") || path.ends_with("gc.pid");
    Some((git, if is_lock { Part::Lock } else { part.unwrap_or(Part::Other) }))
}

pub fn is_pack(path: &Path) -> bool {
    path.parent().is_some_and(|folder| folder.ends_with("objects/pack")) && locate(path).is_some()
}

/// Ralph makes such branches for other loops at any time.
pub fn is_ralphs_ref(path: &Path) -> bool {
    locate(path).is_some() && path.ancestors().any(|it| it.ends_with("refs/heads/ralph") || it.ends_with("refs/ralph"))
}

/// The `.git` folder of a repository that the workdir lies in, below its top.
pub fn git_above(workdir: &Path) -> Option<PathBuf> {
    let top =
        repository_top(&RealDisk::default(), workdir).or_log("find the repository")?.filter(|top| top != workdir)?;
    Some(top.join(".git")).filter(|git| git.is_dir())
}
