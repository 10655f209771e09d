//! The dependencies of a worktree whose task has no `setup`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Worktree, files};

/// The lockfiles of one language, each with the command that installs what it lists.
type Lockfiles = &'static [(&'static str, &'static str)];

const NODE: Lockfiles = &[
    ("pnpm-lock.yaml", "pnpm install --frozen-lockfile"),
    ("yarn.lock", "yarn install --frozen-lockfile"),
    ("bun.lock", "bun install --frozen-lockfile"),
    ("bun.lockb", "bun install --frozen-lockfile"),
    ("package-lock.json", "npm ci"),
    ("npm-shrinkwrap.json", "npm ci"),
];
const PYTHON: Lockfiles = &[
    ("uv.lock", "uv sync"),
    ("poetry.lock", "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install"),
    ("Pipfile.lock", "PIPENV_VENV_IN_PROJECT=1 pipenv sync --dev"),
];
const RUBY: Lockfiles = &[("Gemfile.lock", "bundle install")];
const PHP: Lockfiles = &[("composer.lock", "composer install")];

const VENVS: [&str; 2] = [".venv", "venv"];
/// Each language, with the folders that a checkout has its dependencies in.
const LANGUAGES: [(Lockfiles, &[&str]); 4] = [(NODE, &["node_modules"]), (PYTHON, &VENVS), (RUBY, &[]), (PHP, &[])];
/// The scripts and settings of a virtual environment are smaller than this.
const SCRIPT_BYTES: u64 = 64 * 1024;

/// How one language's dependencies get into a worktree.
pub struct Install {
    /// What the nearest lockfile implies, to be run in the workdir.
    pub command: Option<String>,
    /// The folders that stand in if there is no command, or if it fails.
    folders: &'static [&'static str],
}

pub fn implied(worktree: &Worktree) -> Vec<Install> {
    let command = |lockfiles: Lockfiles| {
        worktree.folder.ancestors().enumerate().find_map(|(up, folder)| {
            let (_, command) = lockfiles.iter().find(|(name, _)| worktree.path.join(folder).join(name).is_file())?;
            Some(if up == 0 { (*command).into() } else { format!("cd {} && {command}", vec![".."; up].join("/")) })
        })
    };
    let languages = LANGUAGES.into_iter().filter(|_| worktree.implies_setup);
    languages.map(|(lockfiles, folders)| Install { command: command(lockfiles), folders }).collect()
}

impl Install {
    /// Copies the dependencies that the user's checkout has, and returns their folders.
    pub fn borrow(&self, worktree: &Worktree) -> Result<Vec<PathBuf>> {
        let mut borrowed = Vec::new();
        for path in worktree.folder.ancestors().flat_map(|folder| self.folders.iter().map(|name| folder.join(name))) {
            let from = worktree.repository.join(&path);
            if !crate::workspace::checkpoint::is_build_folder(&from) {
                continue;
            }
            let to = files::beneath(&worktree.path, &path)?;
            // An install that failed may have left half a folder.
            if self.command.is_some() {
                files::remove(&to)?;
            }
            if !files::exists(&to) {
                let draft = worktree.path.with_added_extension("copy");
                files::remove(&draft)?;
                files::copy_missing(&from, &draft)?;
                if draft.join("pyvenv.cfg").exists() {
                    relocate(&draft, &worktree.repository, &worktree.path)?;
                }
                super::kept::move_to(&draft, &to)?;
                borrowed.push(path);
            }
        }
        Ok(borrowed)
    }
}

/// A virtual environment names its checkout in scripts and editable installs, and would run the code that is there.
fn relocate(venv: &Path, checkout: &Path, worktree: &Path) -> Result<()> {
    let (checkout, worktree) = (checkout.to_string_lossy(), worktree.to_string_lossy());
    files::walk(venv, |path, kind| {
        let file = venv.join(path);
        if kind.is_file()
            && file.metadata()?.len() < SCRIPT_BYTES
            && let Ok(text) = String::from_utf8(fs_err::read(&file)?)
        {
            let moved = replace_folder(&text, &checkout, &worktree);
            if moved != text {
                fs_err::write(&file, moved)?;
            }
        }
        // As deep as `lib/python3/site-packages`.
        Ok(path.iter().count() <= 3)
    })
}

/// Replaces a folder's path, but not in that of a folder whose name only begins alike.
fn replace_folder(text: &str, old: &str, new: &str) -> String {
    let mut parts = text.split(old);
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, rest| {
        let goes_on = rest.starts_with(|next: char| next.is_alphanumeric() || "-_.".contains(next));
        text + if goes_on { old } else { new } + rest
    })
}

/// The variables that activate the worktree's virtual environment, so that `pytest` tests the loop's own code.
pub fn activation(worktree: &Worktree) -> Vec<(&'static str, OsString)> {
    let mut venvs = worktree.folder.ancestors().flat_map(|folder| VENVS.map(|name| folder.join(name)));
    let Some(venv) = venvs.find_map(|venv| Some(worktree.path.join(venv)).filter(|it| it.join("pyvenv.cfg").exists()))
    else {
        return Vec::new();
    };
    let search_path = [venv.join("bin").into(), std::env::var_os("PATH").unwrap_or_default()].join(":".as_ref());
    vec![("PATH", search_path), ("VIRTUAL_ENV", venv.into())]
}
