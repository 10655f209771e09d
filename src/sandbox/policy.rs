//! What a path is to an agent: open, protected, secret or closed.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::{Deserialize, Serialize};

use super::Protect;

/// As many links as Linux follows in one path.
const LINKS: u8 = 40;

/// What an action needs before it may happen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Nothing,
    Approval,
    /// It would change Ralph's own files, which no approval allows.
    Closed,
}

/// Where an agent and its check may work. All paths are absolute.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AccessPolicy {
    pub workdir: PathBuf,
    pub vault: PathBuf,
    /// Folders of the vault that take notes: `Needs_Action/`, `Done/` and the task's `done_folder`.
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
    pub workdir: PathBuf,
    pub vault: PathBuf,
    pub home: PathBuf,
    /// The workdir and the folders of notes.
    pub open: Vec<PathBuf>,
    pub closed: Vec<PathBuf>,
    pub guarded: Patterns,
    pub secret: Patterns,
}

pub struct Patterns {
    anywhere: Gitignore,
    /// The folders that patterns start from: the workdir and the vault.
    starts: [PathBuf; 2],
    at_home: Gitignore,
    home: PathBuf,
    /// The patterns that name a single path, which may not exist.
    pub named: Vec<PathBuf>,
}

impl ResolvedPolicy {
    pub fn new(policy: &AccessPolicy) -> Result<Self> {
        let home = real(&std::env::home_dir().unwrap_or_else(|| "/nonexistent".into()));
        let (workdir, vault) = (real(&policy.workdir), real(&policy.vault));
        // An agent can turn a folder of notes into a link to anywhere.
        let notes = policy.note_folders.iter().map(|folder| real(folder));
        let notes = notes.filter(|folder| folder.starts_with(&vault) && *folder != vault);
        let patterns = |list| Patterns::new(list, &workdir, &vault, &home);
        Ok(Self {
            open: notes.chain([workdir.clone()]).collect(),
            closed: policy.closed.iter().map(|path| real(path)).collect(),
            guarded: patterns(&policy.protect.write)?,
            secret: patterns(&policy.protect.read)?,
            workdir,
            vault,
            home,
        })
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

    /// What a read needs on account of the path's name.
    pub fn to_read_name(&self, path: &Path) -> Need {
        let is_secret = || self.secret.cover(path) || self.host_files().any(|it| *it == real(path));
        if path.exists() && is_secret() { Need::Approval } else { Need::Nothing }
    }

    /// The closed files outside the vault: the config, which may hold agents' keys.
    pub fn host_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.closed.iter().filter(|path| !path.starts_with(&self.vault) && path.is_file())
    }

    /// What a file tool needs to read there. To it, `/proc` shows the keys of every process.
    pub fn to_read(&self, path: &Path) -> Need {
        if real(path).starts_with("/proc") { Need::Approval } else { self.to_read_name(path) }
    }

    /// What a write needs on account of the path's name, wherever that lies.
    pub fn to_write_name(&self, path: &Path) -> Need {
        let target = real(path);
        if self.closed.iter().any(|closed| target.starts_with(closed)) {
            Need::Closed
        } else if self.guarded.cover(path) {
            Need::Approval
        } else {
            self.to_read_name(path)
        }
    }

    /// What a file tool needs to write there. Git's own files are left to git.
    pub fn to_write(&self, path: &Path) -> Need {
        let target = real(path);
        let mut inside = self.open.iter().filter_map(|open| target.strip_prefix(open).ok());
        let is_open = inside.any(|rest| !rest.iter().any(|name| name.eq_ignore_ascii_case(".git")));
        self.to_write_name(path).max(if is_open { Need::Nothing } else { Need::Approval })
    }

    /// The closed paths that a text seems to speak of.
    pub fn closed_in<'a>(&'a self, text: &'a str) -> impl Iterator<Item = &'a PathBuf> {
        self.closed.iter().filter(|path| {
            let name = path.file_name().filter(|_| path.starts_with(&self.vault));
            text.contains(&*name.unwrap_or(path.as_os_str()).to_string_lossy())
        })
    }
}

impl Patterns {
    fn new(list: &[String], workdir: &Path, vault: &Path, home: &Path) -> Result<Self> {
        let (mut at_home, mut anywhere) = (GitignoreBuilder::new("."), GitignoreBuilder::new("."));
        let mut named = Vec::new();
        for pattern in list {
            let (builder, line, start) = match pattern.split_once("~/") {
                Some((not @ ("" | "!"), rest)) => (&mut at_home, format!("{not}/{rest}"), home),
                _ => (&mut anywhere, pattern.clone(), workdir),
            };
            let builder = builder.case_insensitive(cfg!(target_os = "macos"))?;
            builder.add_line(None, &line).with_context(|| format!("bad `protect`: {pattern}"))?;
            if !line.contains(['*', '?', '[', '!']) {
                named.push(start.join(line.trim_matches('/')));
                named.extend(pattern.starts_with('/').then(|| pattern.trim_end_matches('/').into()));
            }
        }
        let (at_home, anywhere) = (at_home.build()?, anywhere.build()?);
        let starts = [workdir.into(), vault.into()];
        Ok(Self { anywhere, starts, at_home, home: home.into(), named })
    }

    /// Whether the path is covered, by its own name or by that of what it links to.
    pub fn cover(&self, path: &Path) -> bool {
        let target = real(path);
        let itself = path.parent().zip(path.file_name()).map(|(dir, name)| real(dir).join(name));
        let is_dir = target.is_dir();
        itself.iter().chain([&target]).any(|path| self.match_real(path, is_dir))
            || self.named.iter().any(|named| named.is_symlink() && target.starts_with(real(named)))
    }

    /// The same for a path that is known to hold no links.
    pub fn match_real(&self, path: &Path, is_dir: bool) -> bool {
        let covers = |matcher: &Gitignore, start: &Path| {
            let rest = path.strip_prefix(start);
            rest.is_ok_and(|rest| matcher.matched_path_or_any_parents(rest, is_dir).is_ignore())
        };
        // Folders above the workdir and the vault do not count against what lies in them.
        let outside = !self.starts.iter().any(|start| path.starts_with(start));
        self.starts.iter().any(|start| covers(&self.anywhere, start))
            || covers(&self.at_home, &self.home)
            || (outside && covers(&self.anywhere, Path::new("/")))
    }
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
