//! What a sandbox lets its processes do with each path.

mod cli;
mod commands;
mod dependencies;
mod home;
mod host;
pub mod redact;
mod repository;
mod secrets;
mod survey;
mod toolchains;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

pub use cli::{CliNeeds, imports};

use super::policy::{ResolvedPolicy, real};
use super::system;
use crate::log::OrLog;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Rule {
    Read,
    Write,
    /// A folder of the loop's own takes its place.
    Scratch(PathBuf),
    /// A writable copy of it takes its place.
    Copy(PathBuf),
    /// A file without its secrets takes its place.
    StandIn(PathBuf),
    /// A link to another folder is put there.
    Link(PathBuf),
    /// It holds secrets, and an empty folder takes its place.
    Hide,
    /// It is not known to be needed, and an empty folder takes its place.
    Omit,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Purpose {
    /// Shell commands and checks: processes, network and variables of their own.
    #[default]
    Commands,
    /// The agent's CLI, which needs the network and its keys.
    Cli,
    /// A command that a person approved.
    Approved,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub purpose: Purpose,
    /// The rule of the nearest folder holds for a path. With none, it can be read.
    pub rules: BTreeMap<PathBuf, Rule>,
    /// Folders that may not be renamed, as that would take a file out from under its rule.
    #[serde(skip)]
    pub pins: BTreeSet<PathBuf>,
    /// Protected paths that do not exist, so that no mount can guard them.
    #[serde(skip)]
    pub absent: Vec<PathBuf>,
    #[serde(skip)]
    pub env: Vec<(OsString, OsString)>,
    /// The inbox, if a private view takes its place.
    #[serde(skip)]
    pub inbox: Option<PathBuf>,
    /// The secrets in the inbox, which that view lacks.
    #[serde(skip)]
    pub hidden_notes: Vec<PathBuf>,
    /// The files that instruct later loops.
    pub instructions: Vec<PathBuf>,
    /// Files with a secret's name that are none: git has them, or the loop made them.
    pub harmless: BTreeSet<PathBuf>,
    pub scratch: PathBuf,
    /// Ralph's own binary.
    pub program: PathBuf,
}

impl Plan {
    /// One without walls.
    pub fn open() -> Self {
        Self { purpose: Purpose::Approved, rules: [("/".into(), Rule::Write)].into(), ..Self::default() }
    }

    /// For a command that a person approved: only Ralph's own files are out of reach.
    pub fn approved(resolved: &ResolvedPolicy) -> Self {
        let mut plan = Self::open();
        plan.close(resolved);
        // Mounted on, a folder cannot be moved aside to put a forgery in its place.
        for folder in plan.folders_above_rules() {
            plan.rules.insert(folder, Rule::Write);
        }
        plan
    }

    /// The command that runs a program under this plan, once that and its arguments are added.
    pub fn command(&self) -> Command {
        system::command(self)
    }

    /// The commands of one loop share this folder as their `/tmp`.
    pub fn temporary(&self) -> PathBuf {
        self.scratch.join("tmp")
    }

    pub fn scratch_home(&self) -> PathBuf {
        self.scratch.join("home")
    }

    /// The rule that holds for a path without links, and the path that it is for.
    pub fn rule_at<'a>(&'a self, path: &'a Path) -> (&'a Path, &'a Rule) {
        let nearest = path.ancestors().find_map(|folder| Some((folder, self.rules.get(folder)?)));
        nearest.unwrap_or((Path::new("/"), &Rule::Read))
    }

    /// Whether the host's own content is seen there.
    pub fn shows(&self, path: &Path) -> bool {
        matches!(self.rule_at(path).1, Rule::Read | Rule::Write | Rule::Copy(_))
    }

    pub fn opens(&self, path: &Path) -> bool {
        matches!(self.rule_at(path).1, Rule::Write | Rule::Copy(_))
    }

    pub fn omits(&self, path: &Path) -> bool {
        *self.rule_at(path).1 == Rule::Omit
    }

    /// Whether the path lies in the loop's own `/tmp`.
    pub fn is_temporary(&self, path: &Path) -> bool {
        *self.rule_at(path).1 == Rule::Scratch(self.temporary()) || self.is_in_tmpdir(path)
    }

    /// Where no folder can take the place of `/tmp`, commands know the loop's own by its real path.
    pub fn is_in_tmpdir(&self, path: &Path) -> bool {
        !system::CAN_REPLACE && path.starts_with(self.temporary())
    }

    /// Whether this is a secret file, or lies in a folder of them.
    pub fn masks(&self, path: &Path) -> bool {
        matches!(self.rule_at(path).1, Rule::StandIn(_) | Rule::Hide)
    }

    /// Lets something be read that would be out of sight, by its name and by where that leads.
    fn show(&mut self, path: &Path) {
        for path in [path.to_owned(), real(path)] {
            if !self.shows(&path) && matches!(self.rules.get(&path), None | Some(Rule::Omit)) && path.exists() {
                self.rules.insert(path, Rule::Read);
            }
        }
    }

    fn show_all(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        // Sorted, so that a folder makes what is in it needless.
        for path in paths.into_iter().filter(|path| path.is_absolute()).collect::<BTreeSet<_>>() {
            self.show(&path);
        }
    }

    fn let_write(&mut self, path: &Path) {
        // A link that can be seen leads to its target, and cannot be mounted on.
        let name = Some(path.to_owned()).filter(|path| !self.shows(path));
        for path in name.into_iter().chain([real(path)]).filter(|path| path.exists()) {
            // A folder inside another gets no mount of its own: `mv` could not rename between them.
            if !self.opens(&path) {
                self.rules.insert(path, Rule::Write);
            }
        }
    }

    /// Makes a path read-only. To mount anything but what is open could only bring it into sight.
    fn guard(&mut self, path: &Path) {
        let path = real(path);
        if self.opens(&path) && path.exists() {
            self.rules.insert(path, Rule::Read);
        }
    }

    fn close(&mut self, resolved: &ResolvedPolicy) {
        let holds_work = |folder: &Path| {
            resolved.open.iter().chain([&resolved.vault, &resolved.home]).any(|it| it.starts_with(folder))
        };
        for closed in &resolved.closed {
            // A missing file, such as the config, is guarded by its folder if that is for it alone.
            match closed.parent() {
                Some(folder) if !closed.exists() && !holds_work(folder) && self.opens(folder) => {
                    fs_err::create_dir_all(folder).or_log("guard a missing file");
                    self.guard(folder);
                }
                _ => self.guard(closed),
            }
        }
    }

    /// The writable folders that hold a path with a rule of its own.
    fn folders_above_rules(&self) -> BTreeSet<PathBuf> {
        let folders = self.rules.keys().flat_map(|path| path.ancestors().skip(1));
        let can_move = |folder: &&Path| !self.rules.contains_key(*folder) && *self.rule_at(folder).1 == Rule::Write;
        folders.filter(can_move).map(Path::to_owned).collect()
    }

    /// Where a path really lies, if the folder that holds it is scratch.
    fn in_scratch(&self, path: &Path) -> Option<(PathBuf, PathBuf)> {
        match self.rule_at(path.parent()?) {
            (folder, Rule::Scratch(source)) => Some((source.clone(), path.strip_prefix(folder).ok()?.into())),
            _ => None,
        }
    }

    /// Earlier commands may have left anything in the scratch folders, such as a link that would lead
    /// a mount astray. No process of the loop may be alive.
    pub fn clear_mount_points(&self) -> io::Result<()> {
        for (path, rule) in &self.rules {
            let Some((root, rest)) = self.in_scratch(path) else { continue };
            let place = make_way(&root, &rest)?;
            match place.symlink_metadata() {
                Ok(found) if found.is_dir() && !path.is_dir() => fs_err::remove_dir_all(&place)?,
                Ok(found) if found.is_symlink() || (path.is_dir() && !found.is_dir()) => fs_err::remove_file(&place)?,
                _ => {}
            }
            let target = match rule {
                Rule::Link(target) => Some(target),
                Rule::Read | Rule::Write if !system::CAN_REPLACE => Some(path),
                _ => None,
            };
            if let Some(target) = target.filter(|_| !place.exists()) {
                fs_err::os::unix::fs::symlink(target, place)?;
            }
        }
        Ok(())
    }
}

/// Makes the folders that lead to `rest`, in the place of whatever else has their names.
fn make_way(root: &Path, rest: &Path) -> io::Result<PathBuf> {
    let mut folder = root.to_owned();
    for part in rest.parent().into_iter().flatten() {
        folder.push(part);
        match folder.symlink_metadata() {
            Ok(found) if found.is_dir() => continue,
            Ok(_) => fs_err::remove_file(&folder)?,
            Err(_) => {}
        }
        fs_err::create_dir_all(&folder)?;
    }
    Ok(root.join(rest))
}
