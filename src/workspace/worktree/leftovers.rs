//! The uncommitted changes of a work tree, and which of them a commit of Ralph's may hold.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;

use super::{files, named};
use crate::git::{Git, entries, path_list};
use crate::sandbox::policy::ResolvedPolicy;
use crate::sandbox::{AccessPolicy, Protect};
use crate::workspace::checkpoint::is_build_folder;

/// Tells the files of a work tree that `protect.read` covers.
pub struct Secrets(ResolvedPolicy);

impl Secrets {
    pub fn of(protect: &Protect, top: &Path) -> Result<Self> {
        let policy =
            AccessPolicy { workdir: top.into(), vault: top.into(), protect: protect.clone(), ..Default::default() };
        ResolvedPolicy::new(&policy).map(Self)
    }

    /// `file` is a path from the top.
    pub(super) fn include(&self, file: &Path) -> bool {
        self.0.secret.match_real(&self.0.workdir.join(file), false)
    }
}

#[derive(Debug, Default)]
pub struct Change {
    pub path: PathBuf,
    pub is_untracked: bool,
    /// `HEAD` does not have it.
    pub is_new: bool,
    /// The index has all of the change.
    pub is_staged: bool,
    pub is_conflicted: bool,
    pub is_dirty_submodule: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Secret,
    Copied,
    OutwardLink,
    Repository,
    BuildOutput,
}

pub struct Sieve<'a> {
    pub top: &'a Path,
    pub is_secret: &'a dyn Fn(&Path) -> bool,
    /// Whether the changes to a tracked secret are left out too: in the user's checkout they are the real keys.
    pub hides_tracked: bool,
    pub copied: &'a [PathBuf],
}

#[derive(Default)]
pub struct Sorted {
    pub taken: Vec<Change>,
    pub left: BTreeMap<Reason, Vec<Change>>,
}

pub fn changes(git: &Git) -> Result<Vec<Change>> {
    let args = ["status", "--porcelain=v2", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=none"];
    Ok(entries(&git.pipe(&args, b"")?).filter_map(|entry| Change::parse(entry.as_bytes())).collect())
}

impl Change {
    fn parse(entry: &[u8]) -> Option<Self> {
        let fields = match entry.first()? {
            b'?' => 2,
            b'1' => 9,
            b'u' => 11,
            _ => return None,
        };
        let words: Vec<&[u8]> = entry.splitn(fields, |&byte| byte == b' ').collect();
        let path = Path::new(OsStr::from_bytes(words.last()?)).components().collect();
        Some(match words[..] {
            [b"?", _] => Self { path, is_untracked: true, is_new: true, ..Self::default() },
            [b"1", states, submodule, mode_in_head, ..] => Self {
                path,
                is_staged: states.ends_with(b"."),
                is_new: mode_in_head == b"000000",
                is_dirty_submodule: matches!(submodule, [b'S', _, b'M', _] | [b'S', _, _, b'U']),
                ..Self::default()
            },
            _ => Self { path, is_conflicted: true, ..Self::default() },
        })
    }
}

impl Sieve<'_> {
    pub fn sort(&self, changes: Vec<Change>) -> Sorted {
        let mut sorted = Sorted::default();
        for change in changes {
            match self.reason(&change) {
                Some(reason) => sorted.left.entry(reason).or_default().push(change),
                None => sorted.taken.push(change),
            }
        }
        sorted
    }

    fn reason(&self, change: &Change) -> Option<Reason> {
        let (path, on_disk) = (&change.path, self.top.join(&change.path));
        let mut folders = path.ancestors().skip(1).filter(|folder| folder.file_name().is_some());
        if !files::exists(&on_disk) {
            None
        } else if change.is_untracked && folders.any(|folder| is_build_folder(&self.top.join(folder))) {
            Some(Reason::BuildOutput)
        } else if change.is_new && self.copied.iter().any(|copied| path.starts_with(copied)) {
            Some(Reason::Copied)
        } else if (change.is_new || self.hides_tracked) && (self.is_secret)(path) {
            Some(Reason::Secret)
        } else if on_disk.read_link().is_ok_and(|target| leads_out(path, &target)) {
            Some(Reason::OutwardLink)
        } else if change.is_untracked && files::is_folder(&on_disk) {
            Some(Reason::Repository)
        } else {
            None
        }
    }
}

impl Sorted {
    /// Makes the index hold `HEAD` and the changes that are taken.
    pub fn stage(&self, git: &Git) -> Result<()> {
        let staged = path_list(self.left.values().flatten().filter(|it| !it.is_untracked).map(|it| &it.path));
        if !staged.is_empty() {
            let args = ["--literal-pathspecs", "reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul"];
            git.pipe(&args, &staged)?;
        }
        let unstaged = path_list(self.taken.iter().filter(|it| !it.is_staged).map(|it| &it.path));
        if !unstaged.is_empty() {
            let args = ["update-index", "--add", "--remove", "--replace", "-z", "--stdin"];
            git.pipe(&args, &unstaged)?;
        }
        Ok(())
    }

    /// A sentence for each kind of file that was left out and might be missed.
    pub fn remarks(&self, opening: &str) -> Vec<String> {
        let remark = |(reason, changes): (&Reason, &Vec<Change>)| {
            let why = match reason {
                Reason::Secret => "a secret",
                Reason::OutwardLink => "a link out of the repository",
                Reason::Repository => "a repository of its own",
                Reason::Copied | Reason::BuildOutput => return None,
            };
            Some(format!("{opening}, as {why}: {}.", named(changes.iter().map(|change| &change.path).dedup())))
        };
        self.left.iter().filter_map(remark).collect()
    }
}

/// Whether a link at `path` would point out of any other checkout that had it.
fn leads_out(path: &Path, target: &Path) -> bool {
    let step = |depth: usize, part| match part {
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        Component::ParentDir => depth.checked_sub(1),
        Component::RootDir | Component::Prefix(_) => None,
    };
    target.components().try_fold(path.components().count() - 1, step).is_none()
}
