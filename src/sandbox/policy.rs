//! Where a loop works, and what is protected there.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Protect;
pub use super::patterns::Patterns;
use super::protect::{GO_PROXY, INSTRUCTIONS};

/// There a new `claude.md` is read as `CLAUDE.md`.
pub(super) const IGNORES_CASE: bool = cfg!(target_os = "macos");
/// As many links as Linux follows in one path.
const LINKS: u8 = 40;
/// Go's proxy sends large modules from here. Since anybody can own a bucket there, only Go projects reach it.
const GO_STORAGE: &str = "storage.googleapis.com";

/// Where an agent and its check may work. All paths are absolute.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AccessPolicy {
    pub workdir: PathBuf,
    pub vault: PathBuf,
    /// Folders of the vault that take notes: first `Needs_Action/`, then `Done/` and the task's `done_folder`.
    pub note_folders: Vec<PathBuf>,
    /// Ralph's own files and folders, existing or not. No approval opens them for writing.
    pub closed: Vec<PathBuf>,
    pub protect: Protect,
    /// The top of the loop's own worktree. Nothing there is a secret, and git's files are writable.
    pub worktree: Option<PathBuf>,
    /// The top of the user's checkout that the worktree stands for. Path dependencies lie beside it.
    pub checkout: Option<PathBuf>,
    /// What is shown beside the workdir, to be read only: the user's git folder, say.
    pub readable: Vec<PathBuf>,
    /// Files that no checkpoint holds, and that may therefore not be changed.
    pub unrecorded: Vec<PathBuf>,
    /// Without checkpoints, destructive commands wait for approval.
    pub has_checkpoints: bool,
    /// The files that instruct later loops, beside those that the CLIs read by name.
    pub instructions: Vec<PathBuf>,
    /// The tools and hosts that the task's `allow` lets through.
    pub allow: Vec<String>,
    /// The task is a stranger's message.
    pub is_from_stranger: bool,
    /// The host's record of the notes that agents wrote. Without it, they write to the inbox directly.
    pub proposals: Option<PathBuf>,
    /// A copy that takes a folder's place. Nothing else of the work or the notes is then writable.
    pub throwaway: Option<Throwaway>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Throwaway {
    pub copy: PathBuf,
    /// The workdir, or a folder above it.
    pub original: PathBuf,
}

/// A policy with its links resolved and its patterns compiled.
pub struct ResolvedPolicy {
    pub policy: AccessPolicy,
    pub workdir: PathBuf,
    pub worktree: Option<PathBuf>,
    pub vault: PathBuf,
    pub home: PathBuf,
    /// The workdir or its whole worktree, and the folders of notes.
    pub open: Vec<PathBuf>,
    pub closed: Vec<PathBuf>,
    pub secret: Patterns,
    guarded: Patterns,
    guarded_in_worktree: Patterns,
}

impl ResolvedPolicy {
    pub fn new(policy: &AccessPolicy) -> Result<Self> {
        let home = real(&std::env::home_dir().unwrap_or_else(|| "/nonexistent".into()));
        let (workdir, vault) = (real(&policy.workdir), real(&policy.vault));
        let worktree = policy.worktree.as_deref().map(real);
        // An agent can turn a folder of notes into a link to anywhere.
        let notes = policy.note_folders.iter().map(|folder| real(folder));
        let notes = notes.filter(|folder| folder.starts_with(&vault) && *folder != vault);
        let patterns = |list: Vec<String>| Patterns::new(&list, &workdir, &vault, &home);
        Ok(Self {
            open: notes.chain([worktree.as_ref().unwrap_or(&workdir).clone()]).collect(),
            closed: policy.closed.iter().map(|path| real(path)).collect(),
            secret: patterns(policy.protect.secrets())?,
            guarded: patterns(policy.protect.writes(false))?,
            guarded_in_worktree: patterns(policy.protect.writes(true))?,
            policy: policy.clone(),
            workdir,
            worktree,
            vault,
            home,
        })
    }

    pub fn is_in_worktree(&self, path: &Path) -> bool {
        self.worktree.as_ref().is_some_and(|top| path.starts_with(top))
    }

    /// The patterns of `protect.write` that hold at this path.
    pub fn guarded(&self, path: &Path) -> &Patterns {
        if self.is_in_worktree(path) { &self.guarded_in_worktree } else { &self.guarded }
    }

    /// Whether a person is always asked about a write to this protected path.
    pub fn is_asked(&self, path: &Path) -> Result<bool> {
        let list = self.policy.protect.writes_asked(self.is_in_worktree(&real(path)));
        Ok(Patterns::new(&list, &self.workdir, &self.vault, &self.home)?.cover(path))
    }

    /// Whether the vault's later loops take this file for instructions, by its name.
    pub fn is_instruction(&self, path: &Path) -> bool {
        let is_named = |name: &OsStr| INSTRUCTIONS.iter().any(|other| is_same_name(name, other.as_ref()));
        path.file_name().is_some_and(is_named) && path.starts_with(&self.vault) && !self.is_in_worktree(path)
    }

    pub fn is_closed(&self, path: &Path) -> bool {
        let lies_in = |closed: &PathBuf| {
            let mut names = path.iter();
            closed.iter().all(|part| names.next().is_some_and(|name| is_same_name(name, part)))
        };
        self.closed.iter().any(lies_in)
    }

    /// The closed paths that a text seems to speak of.
    pub fn closed_in<'a>(&'a self, text: &'a str) -> impl Iterator<Item = &'a PathBuf> {
        self.closed.iter().filter(|path| {
            let name = path.file_name().filter(|_| path.starts_with(&self.vault));
            text.contains(&*name.unwrap_or(path.as_os_str()).to_string_lossy())
        })
    }

    /// The hosts that may be reached. In `allow`, a dot or a port tells a host from a tool.
    pub fn hosts(&self) -> Vec<String> {
        let mut hosts = self.policy.protect.except_hosts.clone();
        if hosts.iter().any(|host| host == GO_PROXY) && self.workdir.join("go.mod").exists() {
            hosts.push(GO_STORAGE.into());
        }
        hosts.extend(self.policy.allow.iter().filter(|entry| entry.contains(['.', ':'])).cloned());
        hosts
    }

    /// The path that an agent means, who stands in `folder`.
    pub fn locate(&self, folder: &Path, path: &str) -> PathBuf {
        let starts = [("~", &self.home), ("$HOME", &self.home), ("$RALPH_VAULT", &self.vault)];
        let expand = |(name, start): (&str, &PathBuf)| Some(start.join(Path::new(path).strip_prefix(name).ok()?));
        starts.into_iter().find_map(expand).unwrap_or_else(|| folder.join(path))
    }

    /// Every path that a file tool might take this for. Some tools trim it, expand `~` or drop
    /// `name/..` before the filesystem sees it, and some do not.
    pub fn readings(&self, folder: &Path, path: &str) -> [PathBuf; 3] {
        let expanded = self.locate(folder, path.trim());
        let mut tidied = PathBuf::new();
        for part in expanded.components() {
            match part {
                Component::ParentDir => drop(tidied.pop()),
                _ => tidied.push(part),
            }
        }
        [folder.join(path), expanded, tidied]
    }
}

fn is_same_name(one: &OsStr, other: &OsStr) -> bool {
    if IGNORES_CASE { one.eq_ignore_ascii_case(other) } else { one == other }
}

/// Where an absolute path leads, also if it does not exist yet or is a link to nothing.
pub fn real(path: &Path) -> PathBuf {
    follow(path, &mut { LINKS })
}

fn follow(path: &Path, links_left: &mut u8) -> PathBuf {
    let mut reached = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            reached.pop();
            continue;
        }
        let next = reached.join(part);
        reached = next.canonicalize().unwrap_or_else(|_| match next.read_link() {
            Ok(target) if *links_left > 0 => {
                *links_left -= 1;
                follow(&reached.join(target), links_left)
            }
            _ => next,
        });
    }
    reached
}
