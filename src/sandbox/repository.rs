//! What a sandbox must allow for `git commit` to work, and what it must not.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;

use crate::sandbox::policy::real;

/// Files in a git folder that can lead git to another config, and so to programs to run.
const SIGNPOSTS: [&str; 3] = ["commondir", "gitdir", "config.worktree"];

pub struct Repository {
    top: PathBuf,
    /// The git folder that all worktrees share.
    pub common: PathBuf,
    pub writable: Vec<PathBuf>,
    pub guarded: Vec<PathBuf>,
}

impl Repository {
    /// Git is not asked, because it would believe whatever an agent has written into `.git`.
    pub fn around(workdir: &Path, scratch: &Path) -> Option<Self> {
        let top = workdir.ancestors().find(|folder| folder.join(".git").exists())?.to_owned();
        let dot_git = top.join(".git");
        if dot_git.symlink_metadata().ok()?.is_dir() {
            let guarded = SIGNPOSTS.iter().chain(&["hooks"]).map(|name| dot_git.join(name)).collect();
            return Some(Self { top, writable: vec![dot_git.clone()], common: dot_git, guarded });
        }
        let own = real(&top.join(line(&dot_git)?.strip_prefix("gitdir: ")?));
        let common = own.parent().filter(|all| all.ends_with("worktrees"))?.parent()?.to_owned();
        if real(&own.join(line(&own.join("gitdir"))?)) != dot_git {
            return None;
        }
        let mut guarded: Vec<_> = SIGNPOSTS.map(|name| own.join(name)).into();
        guarded.extend([dot_git, common.join("objects/pack"), common.join("objects/info")]);
        guarded.extend(branch(&common).map(|checked_out| common.join(checked_out)));
        let mut writable = vec![common.join("objects"), common.join("lfs")];
        let branches = branch_folders(&own, &common, scratch);
        writable.extend(branches.iter().flatten().cloned().chain([own]));
        // All of this may be an agent's forgery, with links to what it wants opened.
        writable.retain(|path| real(path) == *path);
        for folder in branches.iter().flatten().filter(|folder| writable.contains(folder)) {
            // Git removes such a folder when it packs the branches in it.
            std::fs::create_dir_all(folder).ok()?;
        }
        Some(Self { top, common, writable, guarded })
    }

    /// Takes out the files whose content git has. Hiding those would hide nothing, and would
    /// break tests with their fixtures.
    pub fn drop_committed(&self, secrets: &mut Vec<PathBuf>) {
        let is_here = |path: &&PathBuf| path.starts_with(&self.top) && path.is_file();
        let files: Vec<PathBuf> = secrets.iter().filter(is_here).cloned().collect();
        if files.is_empty() {
            return;
        }
        let mut hash = self.git(&["hash-object", "--no-filters", "--"]);
        let Ok(mut hash) = hash.args(&files).stdout(Stdio::piped()).spawn() else { return };
        let hashes = hash.stdout.take().map_or_else(Stdio::null, Stdio::from);
        let found = text(self.git(&["cat-file", "--batch-check"]).stdin(hashes));
        let _seen_in_its_output = hash.wait();
        for (file, _) in files.iter().zip(found.lines()).filter(|(_, it)| it.contains(" blob ")) {
            secrets.retain(|secret| secret != file);
        }
    }

    /// Variables that make git ignore hidden files, on which `git add -A` would fail.
    pub fn ignoring(&self, hidden: &[PathBuf], scratch: &Path) -> Result<Vec<(OsString, OsString)>> {
        let inside: Vec<_> = hidden.iter().flat_map(|path| path.strip_prefix(&self.top)).collect();
        if inside.is_empty() {
            return Ok(Vec::new());
        }
        let usual = "--default=~/.config/git/ignore";
        let users = text(&mut self.git(&["config", "--global", "--path", usual, "core.excludesFile"]));
        let mut patterns = std::fs::read_to_string(users.trim()).unwrap_or_default();
        for path in inside {
            patterns += &format!("\n/{}", globset::escape(&path.to_string_lossy()));
        }
        // Another command may be reading the file that this one replaces.
        let file = scratch.join("ignore");
        crate::disk::write_atomically(&file, patterns)?;
        let at = std::env::var("GIT_CONFIG_COUNT").ok().and_then(|n| n.parse().ok()).unwrap_or(0_u32);
        Ok(vec![
            ("GIT_CONFIG_COUNT".into(), (at + 1).to_string().into()),
            (format!("GIT_CONFIG_KEY_{at}").into(), "core.excludesFile".into()),
            (format!("GIT_CONFIG_VALUE_{at}").into(), file.into()),
        ])
    }

    /// This git runs outside the sandbox, so it must start no other program.
    fn git(&self, args: &[&str]) -> Command {
        let mut git = Command::new("git");
        git.args(["-c", "core.fsmonitor=false"]).args(args).current_dir(&self.top);
        git.env("GIT_ALLOW_PROTOCOL", "").env("GIT_NO_LAZY_FETCH", "1");
        git.stdin(Stdio::null()).stderr(Stdio::null());
        git
    }
}

/// Where a worktree's branch and its log are kept. The branch is the one that the loop first saw:
/// an agent can point `HEAD` at any other.
fn branch_folders(own: &Path, common: &Path, scratch: &Path) -> Option<[PathBuf; 2]> {
    if !scratch.join("HEAD").exists() {
        std::fs::write(scratch.join("HEAD"), format!("ref: {}", branch(own)?.display())).ok()?;
    }
    let branch = branch(scratch)?;
    let folder = branch.parent()?;
    Some([common.join(folder), common.join("logs").join(folder)])
}

/// The branch that the `HEAD` in a folder names, such as `refs/heads/main`.
fn branch(folder: &Path) -> Option<PathBuf> {
    let name = PathBuf::from(line(&folder.join("HEAD"))?.strip_prefix("ref: refs/heads/")?);
    let is_plain = name.components().all(|part| matches!(part, Component::Normal(_)));
    is_plain.then(|| Path::new("refs/heads").join(name))
}

fn line(file: &Path) -> Option<String> {
    Some(std::fs::read_to_string(file).ok()?.trim_end().to_owned())
}

fn text(command: &mut Command) -> String {
    command.output().map(|it| String::from_utf8_lossy(&it.stdout).into_owned()).unwrap_or_default()
}
