//! What a sandbox must allow for `git commit` to work in the user's own checkout, and what it must not.

use std::path::{Component, Path, PathBuf};

use crate::log::OrLog;
use crate::sandbox::policy::{ResolvedPolicy, real};

/// Files in a git folder that can lead git to another config, and so to programs to run.
const SIGNPOSTS: [&str; 3] = ["commondir", "gitdir", "config.worktree"];

pub struct Repository {
    pub top: PathBuf,
    /// The git folder that all worktrees share.
    pub common: PathBuf,
    pub writable: Vec<PathBuf>,
    pub guarded: Vec<PathBuf>,
}

impl Repository {
    /// Git is not asked, because it would believe whatever an agent has written into `.git`.
    pub fn around(resolved: &ResolvedPolicy, scratch: &Path) -> Option<Self> {
        let is_top = |folder: &&Path| folder.join(".git").is_file() || folder.join(".git/HEAD").exists();
        let top = resolved.workdir.ancestors().find(is_top)?.to_owned();
        // A repository of dotfiles would bring the whole home folder into sight.
        if resolved.home.starts_with(&top) && top != resolved.workdir {
            return None;
        }
        let dot_git = top.join(".git");
        if dot_git.symlink_metadata().ok()?.is_dir() {
            return Some(Self::whole(top, dot_git));
        }
        // An agent can have forged the file, but not the other side's word that it belongs here.
        let own = real(&top.join(text(&dot_git)?.strip_prefix("gitdir: ")?));
        if own.parent()?.ends_with("worktrees") {
            let is_confirmed = real(&own.join(text(&own.join("gitdir"))?)) == dot_git;
            return is_confirmed.then(|| Self::linked(top, own, scratch))?;
        }
        let config = text(&own.join("config"))?;
        let work_tree = config.lines().find_map(|line| line.trim().strip_prefix("worktree = "))?;
        let mut submodule = (real(&own.join(work_tree)) == top).then(|| Self::whole(top, own))?;
        submodule.guarded.push(dot_git);
        Some(submodule)
    }

    fn whole(top: PathBuf, folder: PathBuf) -> Self {
        let guarded = SIGNPOSTS.iter().chain(&["hooks", "config"]).map(|name| folder.join(name)).collect();
        Self { top, writable: vec![folder.clone()], common: folder, guarded }
    }

    /// A worktree that the user made, of which only its own branch may change.
    fn linked(top: PathBuf, own: PathBuf, scratch: &Path) -> Option<Self> {
        let common = own.parent()?.parent()?.to_owned();
        let mut guarded: Vec<_> = SIGNPOSTS.map(|name| own.join(name)).into();
        guarded.extend([top.join(".git"), common.join("objects/pack"), common.join("objects/info")]);
        guarded.extend(branch(&common).map(|checked_out| common.join(checked_out)));
        let mut writable = vec![common.join("objects"), common.join("lfs")];
        let branches = branch_folders(&own, &common, scratch);
        writable.extend(branches.iter().flatten().cloned().chain([own]));
        // All of this may be an agent's forgery, with links to what it wants opened.
        writable.retain(|path| real(path) == *path);
        for folder in branches.iter().flatten().filter(|folder| writable.contains(folder)) {
            // Git removes such a folder when it packs the branches in it.
            fs_err::create_dir_all(folder).or_log("make a branch's folder");
        }
        Some(Self { top, common, writable, guarded })
    }
}

/// Where a worktree's branch and its log are kept. The branch is the one that the loop first saw:
/// an agent can point `HEAD` at any other.
fn branch_folders(own: &Path, common: &Path, scratch: &Path) -> Option<[PathBuf; 2]> {
    if !scratch.join("HEAD").exists() {
        fs_err::write(scratch.join("HEAD"), format!("ref: {}", branch(own)?.display())).or_log("note the branch")?;
    }
    let branch = branch(scratch)?;
    let folder = branch.parent()?;
    Some([common.join(folder), common.join("logs").join(folder)])
}

/// The branch that the `HEAD` in a folder names, such as `refs/heads/main`.
fn branch(folder: &Path) -> Option<PathBuf> {
    let name = PathBuf::from(text(&folder.join("HEAD"))?.strip_prefix("ref: refs/heads/")?);
    let is_plain = name.components().all(|part| matches!(part, Component::Normal(_)));
    is_plain.then(|| Path::new("refs/heads").join(name))
}

fn text(file: &Path) -> Option<String> {
    Some(std::fs::read_to_string(file).ok()?.trim_end().to_owned())
}
