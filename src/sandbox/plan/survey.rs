//! Finds the files that `protect` covers, since a sandbox takes paths and not patterns.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::{Plan, host};
use crate::log::OrLog;
use crate::sandbox::policy::{ResolvedPolicy, real};

/// Folders of fetched or built files. A `.pem` in there is no secret, and is needed.
const SKIPPED: &[&str] = &["node_modules", "site-packages", "__pycache__"];
const SKIPPED_IN_GIT: &[&str] = &["objects", "refs", "logs", "lfs"];
/// Settings that tools need, and that may hold a login among them.
const SETTINGS: &[&str] = &[".npmrc", ".yarnrc", ".yarnrc.yml", "pip.conf"];

#[derive(Default)]
pub struct Survey {
    pub guarded: Vec<PathBuf>,
    pub instructions: Vec<PathBuf>,
    pub secret: Vec<PathBuf>,
    pub settings: Vec<PathBuf>,
}

/// What holds for all that is in a folder.
#[derive(Clone, Copy, Default)]
struct Inherited {
    is_guarded: bool,
    is_secret: bool,
}

impl Survey {
    pub fn of(folders: &[PathBuf], resolved: &ResolvedPolicy, plan: &Plan) -> Self {
        let mut survey = Self::default();
        let is_nested = |inner: &PathBuf| folders.iter().any(|outer| outer != inner && inner.starts_with(outer));
        let is_reached = |inner: &PathBuf| is_nested(inner) && !inner.ancestors().any(is_skipped);
        for root in folders.iter().filter(|folder| !is_reached(folder)).unique() {
            survey.walk(root, resolved, plan);
        }
        let named = resolved.secret.named.iter().filter(|path| !resolved.is_in_worktree(path));
        survey.secret.extend(named.filter(|path| resolved.secret.cover(path)).map(|path| real(path)));
        survey.secret.extend(host::private_settings().iter().map(|path| real(path)).filter(|it| !plan.opens(it)));
        let has_content = |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_dir() || it.len() > 0);
        survey.secret = survey.secret.into_iter().filter(|it| plan.shows(it) && has_content(it)).unique().collect();
        survey
    }

    fn walk(&mut self, root: &Path, resolved: &ResolvedPolicy, plan: &Plan) {
        let mut folders = vec![(root.to_owned(), Inherited::default())];
        while let Some((folder, inherited)) = folders.pop() {
            let entries = match fs_err::read_dir(&folder) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                listed => listed.or_log("look for secrets"),
            };
            let (is_open, is_in_git) = (plan.opens(&folder), is_in_git(&folder));
            for entry in entries.into_iter().flatten().flatten() {
                let (path, Ok(kind)) = (entry.path(), entry.file_type()) else { continue };
                let is_dir = kind.is_dir() || (kind.is_symlink() && path.is_dir());
                let is_guarded = is_open && !inherited.is_guarded && resolved.guarded(&path).match_entry(&path, is_dir);
                let is_secret = resolved.secret.match_entry(&path, is_dir)
                    || (inherited.is_secret && resolved.secret.match_real(&path, is_dir));
                if is_guarded {
                    self.guarded.push(real(&path));
                }
                if is_dir {
                    if kind.is_dir()
                        && !is_skipped(&path)
                        && !resolved.is_closed(&path)
                        && !resolved.is_in_worktree(&path)
                        && plan.shows(&path)
                    {
                        folders.push((path, Inherited { is_guarded: is_guarded || inherited.is_guarded, is_secret }));
                    }
                } else if is_secret {
                    // File by file: to git, a hidden folder would look as if all in it were deleted.
                    self.secret.push(real(&path));
                } else if resolved.is_instruction(&path) {
                    self.instructions.push(path);
                } else if path
                    .file_name()
                    .is_some_and(|name| SETTINGS.iter().any(|it| name == *it) || (is_in_git && name == "config"))
                {
                    self.settings.push(real(&path));
                }
            }
        }
    }
}

/// Whether a survey leaves this folder out.
pub fn is_skipped(folder: &Path) -> bool {
    let is_one_of = |names: &[&str]| names.iter().any(|name| folder.ends_with(name));
    is_one_of(SKIPPED)
        || (is_one_of(SKIPPED_IN_GIT) && is_in_git(folder))
        || (folder.ends_with("target") && folder.join("CACHEDIR.TAG").exists())
}

fn is_in_git(path: &Path) -> bool {
    path.iter().any(|name| name == ".git")
}
