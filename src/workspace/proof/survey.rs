//! Reads a loop's checkpoints for what bears on its proof.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use itertools::Itertools;

use super::{Comparison, Content, Edit, Frozen, Role};
use crate::disk::{Disk, RealDisk};
use crate::git::Git;
use crate::log::OrLog;
use crate::machine::outcome::{ChangeKind, Summary};
use crate::workspace::checkpoint::{History, Version};

const SCRIPT_BYTES: u64 = 1024 * 1024;
/// Folders and endings of what a run makes again, though no marker says so.
const MADE_AGAIN: [&str; 8] = [".git", "__pycache__", "dist", "build", "coverage", "pyc", "o", "class"];

pub struct Survey {
    pub comparison: Comparison,
    /// Frozen files that were changed, and whose originals no checkpoint has.
    pub uncopied: Vec<String>,
}

impl Survey {
    pub fn of(history: &History, workdir: &Path, patterns: &[String], check: Option<&str>) -> Result<Self> {
        let top = history.workdir();
        let files = history.changed_files().into_iter();
        let changed: BTreeMap<_, _> = files.map(|file| (history.name(&file.path).to_owned(), file)).collect();
        if changed.is_empty() {
            return Ok(Self { comparison: Comparison::default(), uncopied: Vec::new() });
        }
        let at_start = |path: &Path| {
            let bytes = match changed.get(path) {
                Some(file) => history.bytes(&file.original?).or_log("read a checkpoint")??,
                None if path.is_relative() && top.join(path).is_file() => {
                    RealDisk::default().read(&top.join(path), SCRIPT_BYTES).or_log("read a script")??.bytes
                }
                None => return None,
            };
            String::from_utf8(bytes).ok()
        };
        let mut frozen = Frozen::new(patterns, workdir.strip_prefix(top).unwrap_or(Path::new("")))?;
        if let Some(check) = check {
            frozen.add_scripts_of(&check.replace(&format!("{}/", workdir.display()), ""), &at_start);
        }
        let content = |version: Version| {
            let (is_link, permissions) = (version.is_link(), version.permissions());
            anyhow::Ok(history.bytes(&version)?.map(|bytes| Content { bytes, is_link, permissions }))
        };
        let (mut edits, mut uncopied) = (Vec::new(), Vec::new());
        for (path, file) in &changed {
            let Some(role) = frozen.role(path) else { continue };
            let (old, new) = (file.original.map(content).transpose()?, file.present.map(content).transpose()?);
            match old {
                Some(None) if matches!(role, Role::Test | Role::Settings) => uncopied.push(path.display().to_string()),
                Some(None) => {}
                // A new version that has no copy is still not the old one.
                old => edits.push(Edit {
                    path: path.clone(),
                    old: old.flatten(),
                    new: new.map(Option::unwrap_or_default),
                    is_own: file.is_own,
                }),
            }
        }
        let files = match edits.is_empty() {
            true => BTreeSet::new(),
            false => history.files_at_start().iter().map(|path| history.name(path).into()).collect(),
        };
        Ok(Self { comparison: frozen.compare(&edits, &files, &at_start), uncopied })
    }
}

/// The files that a loop deleted, and that only its checkpoints still have.
pub fn deleted_and_uncommitted(summary: &Summary, git: &Git) -> Vec<String> {
    let of_kind = |kind| summary.files.iter().filter(move |file| file.kind == kind).map(|file| file.path.as_str());
    let is_moved =
        |path: &str| of_kind(ChangeKind::Added).any(|new| Path::new(new).file_name() == Path::new(path).file_name());
    let is_made_again =
        |path: &Path| path.iter().chain(path.extension()).any(|part| MADE_AGAIN.iter().any(|it| part == *it));
    let deleted = of_kind(ChangeKind::Deleted).filter(|path| !is_moved(path) && !is_made_again(Path::new(path)));
    let is_in_repository = crate::disk::repository_top(&RealDisk::default(), git.folder())
        .or_log("find the repository")
        .flatten()
        .is_some();
    let is_committed = |path: &&str| {
        let last = || git.run(&["rev-list", "-1", "--all", "--", &format!(":(literal){path}")]);
        is_in_repository && last().or_log("look for a file's commit").is_some_and(|commit| !commit.is_empty())
    };
    deleted.filter(|path| !is_committed(path)).map_into().collect()
}
