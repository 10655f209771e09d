//! Makes a repository that has the refs, config and hooks of the user's, and borrows its objects.

use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use etcetera::BaseStrategy;

use super::files::{self, copy_missing, read_if_there};
use super::reference;
use super::settings::Settings;
use crate::git::{Git, entries};
use crate::log::OrLog;

/// What git-crypt and transcrypt keep in a git folder, and need for their filters.
const FILTER_FOLDERS: [&str; 2] = ["git-crypt", "crypt"];
/// Files in the home folder, by their key and their usual name. They are copied, since a sandbox may hide them.
const GLOBAL_PATTERNS: [(&str, &str); 2] = [("core.excludesfile", "ignore"), ("core.attributesfile", "attributes")];
const COPIED_REFS: [&str; 4] = ["refs/heads", "refs/tags", "refs/remotes", "refs/notes"];

pub struct Replica<'a> {
    /// Git in the user's checkout.
    user: Git<'a>,
    top: PathBuf,
    settings: Settings,
    common_dir: PathBuf,
}

impl<'a> Replica<'a> {
    pub fn new(user: Git<'a>, top: PathBuf) -> Result<Self> {
        Ok(Self { settings: Settings::of(&user)?, common_dir: common_dir(user.folder())?, user, top })
    }

    /// Makes a git folder with no index, whose `HEAD` is `branch` at `commit`. It is meant for the top's `.git`.
    pub fn init(&self, git_dir: &Path, branch: &str, commit: &str) -> Result<()> {
        fs_err::create_dir_all(git_dir.join("info"))?;
        let format = if commit.len() == 40 { "--object-format=sha1" } else { "--object-format=sha256" };
        let init = self.user.moved_to(git_dir).env("GIT_DEFAULT_REF_FORMAT", "files");
        init.run(&["init", "--quiet", "--bare", "--template=", format, "--initial-branch", branch])?;
        let write = |name: &str, bytes: &[u8]| fs_err::write(git_dir.join(name), bytes);
        write("objects/info/alternates", self.common_dir.join("objects").as_os_str().as_bytes())?;

        let refs =
            self.user.run(&[&["for-each-ref", "--format=%(objectname) %(refname)"], &COPIED_REFS[..]].concat())?;
        write("packed-refs", refs.lines().map(|line| format!("{line}\n")).collect::<String>().as_bytes())?;
        crate::disk::write_atomically(&git_dir.join(reference(branch)), format!("{commit}\n"))?;

        let own_dir = self::git_dir(self.user.folder())?;
        copy_missing(&self.common_dir.join("shallow"), &git_dir.join("shallow"))?;
        copy_missing(&own_dir.join("info/sparse-checkout"), &git_dir.join("info/sparse-checkout"))?;
        for name in FILTER_FOLDERS {
            copy_missing(&self.common_dir.join(name), &git_dir.join(name))?;
        }
        for name in ["info/exclude", "info/attributes"] {
            write(name, &read_if_there(&self.common_dir.join(name))?)?;
        }
        let mut paths = Vec::new();
        for (key, name) in GLOBAL_PATTERNS {
            write(&format!("info/global-{name}"), &self.global_patterns(key, name))?;
            paths.push((key, self.top.join(format!(".git/info/global-{name}"))));
        }

        let hooks = match self.hooks_in_tree() {
            Some(hooks) => hooks,
            None => {
                self.copy_hooks(&git_dir.join("hooks"))?;
                self.top.join(".git/hooks")
            }
        };
        paths.push(("core.hookspath", hooks));
        let text = self.settings.text(&self.common_dir.join("config"), &paths);
        Ok(fs_err::OpenOptions::new().append(true).open(git_dir.join("config"))?.write_all(text.as_bytes())?)
    }

    /// Fills the top with the files of `HEAD`. Returns the paths of what it had to copy, and could not check out.
    ///
    /// It is not confined, since no agent has been here, and the files of LFS or a partial clone may need a login.
    pub fn check_out(&self) -> Result<Vec<PathBuf>> {
        let git = self.user.moved_to(&self.top).online().config("lfs.storage", self.lfs_storage());
        // With 0, a worker for each core writes the files.
        git.config("checkout.workers", "0").run(&["reset", "--hard", "--quiet", "--no-recurse-submodules"])?;
        let Some(hooks) = self.hooks_in_tree() else { return Ok(Vec::new()) };
        copy_missing(&self.user.folder().join(&hooks), &files::beneath(&self.top, &hooks)?)
    }

    pub fn lfs_storage(&self) -> PathBuf {
        self.common_dir.join(self.settings.path("lfs.storage").unwrap_or("lfs".into()))
    }

    /// A `core.hooksPath` such as Husky's, which is another folder in each work tree.
    fn hooks_in_tree(&self) -> Option<PathBuf> {
        let is_plain = |part: Component| {
            matches!(part, Component::CurDir) || matches!(part, Component::Normal(name) if name != ".git")
        };
        self.settings
            .path("core.hookspath")
            .filter(|path| path.file_name().is_some() && path.components().all(is_plain))
    }

    /// A hook that is a link is copied as what it links to.
    fn copy_hooks(&self, to: &Path) -> Result<()> {
        let checkout = self.user.folder();
        let from = self.settings.path("core.hookspath").map_or(self.common_dir.join("hooks"), |it| checkout.join(it));
        fs_err::create_dir_all(to)?;
        if !from.is_dir() {
            return Ok(());
        }
        for entry in fs_err::read_dir(from)? {
            let hook = entry?.path();
            if hook.extension().is_none_or(|extension| extension != "sample") {
                copy_missing(&hook, &to.join(hook.file_name().unwrap_or_default()))?;
            }
        }
        Ok(())
    }

    fn global_patterns(&self, key: &str, usual_name: &str) -> Vec<u8> {
        let usual = || Some(etcetera::choose_base_strategy().ok()?.config_dir().join("git").join(usual_name));
        let file = self.settings.path(key).or_else(usual).map(|path| self.user.folder().join(path));
        file.and_then(|file| read_if_there(&file).or_log("read git's global patterns")).unwrap_or_default()
    }
}

/// The submodules and other repositories that an index records, each with its commit.
pub fn gitlinks(index: &[u8]) -> impl Iterator<Item = (PathBuf, String)> {
    indexed(index)
        .filter_map(|(path, facts)| Some((path.into(), facts.strip_prefix("160000 ")?.split(' ').next()?.into())))
}

/// Each path in the output of `git ls-files --stage -z`, with the words before it.
pub fn indexed(index: &[u8]) -> impl Iterator<Item = (&Path, &str)> {
    entries(index).filter_map(|entry| {
        let (facts, path) = entry.as_bytes().split_at(entry.as_bytes().iter().position(|&byte| byte == b'\t')?);
        Some((Path::new(std::ffi::OsStr::from_bytes(&path[1..])), str::from_utf8(facts).ok()?))
    })
}

/// The git folder of one of the user's checkouts.
pub fn git_dir(top: &Path) -> Result<PathBuf> {
    let dot_git = top.join(".git");
    if dot_git.is_dir() {
        return Ok(fs_err::canonicalize(dot_git)?);
    }
    let link = fs_err::read_to_string(&dot_git).with_context(|| format!("{} is no repository", top.display()))?;
    Ok(fs_err::canonicalize(top.join(link.trim_start_matches("gitdir:").trim()))?)
}

/// The git folder that it shares with the user's other worktrees.
pub fn common_dir(top: &Path) -> Result<PathBuf> {
    let own = git_dir(top)?;
    let common = String::from_utf8(read_if_there(&own.join("commondir"))?)?;
    Ok(fs_err::canonicalize(own.join(common.trim_end()))?)
}

/// What git in a worktree has to read of the user's: the git folder, and the objects that it borrows in turn.
pub fn borrowed_folders(repository: &Path) -> Result<Vec<PathBuf>> {
    let common = common_dir(repository)?;
    let objects = common.join("objects");
    let alternates = String::from_utf8(read_if_there(&objects.join("info/alternates"))?)?;
    let others = alternates.lines().filter(|line| !line.is_empty()).flat_map(|line| objects.join(line).canonicalize());
    Ok(others.chain([common]).collect())
}
