//! Finds the files that `protect` covers, since a sandbox takes paths and not patterns.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::repository::Repository;
use crate::sandbox::policy::{ResolvedPolicy, real};

/// How many names are looked at under each root, the shallowest first. This precedes each command.
const NAMES: usize = 20_000;
/// Folders of fetched or built files. A `.pem` in there is no secret, and is needed.
const SKIPPED: &[&str] = &["node_modules", "target", "site-packages", "__pycache__"];
const SKIPPED_IN_GIT: &[&str] = &["objects", "refs", "logs", "lfs"];

#[derive(Default)]
pub struct Survey {
    pub guarded: Vec<PathBuf>,
    pub secret: Vec<PathBuf>,
}

impl Survey {
    pub fn of(resolved: &ResolvedPolicy, repository: Option<&Repository>) -> Self {
        let mut survey = Self::default();
        let git = repository.map(|repository| &repository.common);
        for root in [&resolved.workdir, &resolved.vault].into_iter().chain(git).unique() {
            survey.walk(root, resolved);
        }
        let elsewhere = resolved.secret.named.iter().filter(|path| !path.starts_with(&resolved.workdir));
        survey.secret.extend(elsewhere.filter(|path| resolved.secret.cover(path)).map(|p| real(p)));
        survey.secret.retain(|path| path.metadata().is_ok_and(|it| it.is_dir() || it.len() > 0));
        survey.secret = survey.secret.into_iter().unique().collect();
        survey
    }

    fn walk(&mut self, root: &Path, resolved: &ResolvedPolicy) {
        let mut folders = VecDeque::from([(root.to_owned(), false)]);
        let mut seen = 0;
        while let Some((folder, folder_is_guarded)) = folders.pop_front().filter(|_| seen < NAMES) {
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                seen += 1;
                let (path, Ok(kind)) = (entry.path(), entry.file_type()) else { continue };
                let is_dir = kind.is_dir() || (kind.is_symlink() && path.is_dir());
                let is_guarded = folder_is_guarded || resolved.guarded.match_real(&path, is_dir);
                if is_guarded && !folder_is_guarded {
                    self.guarded.push(real(&path));
                }
                // File by file: to git, a hidden folder would look as if all in it were deleted.
                if !is_dir && resolved.secret.match_real(&path, false) {
                    self.secret.push(real(&path));
                }
                if kind.is_dir() && !is_skipped(&path) && !resolved.closed.contains(&path) {
                    folders.push_back((path, is_guarded));
                }
            }
        }
    }
}

fn is_skipped(folder: &Path) -> bool {
    let is_one_of = |names: &[&str]| names.iter().any(|name| folder.ends_with(name));
    is_one_of(SKIPPED) || (is_one_of(SKIPPED_IN_GIT) && folder.iter().any(|name| name == ".git"))
}
