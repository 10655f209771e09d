//! Takes a loop's changes back.
//!
//! The request is written down first, and removed last. Every step between can be repeated, so
//! whoever finds a request that a crash has left simply carries it out again.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use bstr::{BStr, BString, ByteSlice};
use fs_err::{File, OpenOptions};
use serde::{Deserialize, Serialize};

use super::area::Checkpoints;
use super::capture::Capture;
use super::entry::{self, Nanos};
use super::history::{History, Net};
use super::path;
use super::plan::Planner;
use super::recorder::Recorder;
use super::restore::Restorer;
use crate::disk::{Folder, RealDisk};
use crate::format::Stored;
use crate::sandbox::policy::real;

const UNDOING: &str = "undoing";

#[derive(Serialize, Deserialize)]
pub struct Request {
    loop_id: String,
    /// Absolute. With none, all of the loop's changes are meant.
    pub paths: Vec<OsString>,
    pub asked: Nanos,
    /// The name of the folder for what it takes away.
    kept: String,
    /// The read-only folders that it opens, with the modes that they get back.
    pub opened: Vec<(OsString, u32)>,
}

#[derive(Debug, Default)]
pub struct Undone {
    pub loop_id: String,
    /// How many files and folders were put back as they were.
    pub count: u64,
    pub left: Vec<Left>,
    /// Where all is kept that it replaced or removed, if there was anything.
    pub kept: Option<PathBuf>,
}

#[derive(Debug)]
pub struct Left {
    pub path: PathBuf,
    pub why: Why,
}

#[derive(Clone, Debug, PartialEq, strum::Display)]
pub enum Why {
    #[strum(to_string = "someone else has changed it")]
    ChangedSince,
    #[strum(to_string = "there is no copy of it")]
    NoCopy,
    #[strum(to_string = "{0}")]
    Failed(String),
}

impl Checkpoints {
    /// Undoes a loop that has ended. `paths` are given as typed in `here`, or as the report has them.
    pub fn undo(&self, loop_id: &str, paths: &[PathBuf], here: &Path) -> Result<Undone> {
        let _lock = self.lock_undoing()?;
        let resumed = self.resume_all()?.into_iter().find(|undone| undone.loop_id == loop_id).unwrap_or_default();
        let mut recorder = Recorder::default();
        let mut history = recorder.final_history(self, loop_id)?.with_context(|| no_checkpoints(loop_id))?;
        let paths = paths.iter().map(|path| Ok(history.locate(path, here)?.into())).collect::<Result<_>>()?;
        let mut names = std::iter::once(loop_id.to_owned()).chain((2..).map(|count| format!("{loop_id}.{count}")));
        let kept = names.find(|name| !self.kept.join(name).exists()).context("there is always a next name")?;
        let request = Request { loop_id: loop_id.into(), paths, asked: entry::now(), kept, opened: Vec::new() };
        self.undoing().write_stored(&request.file(), &request)?;
        let undone = self.carry_out(&mut history, request, false)?;
        Ok(Undone { count: undone.count + resumed.count, kept: undone.kept.or(resumed.kept), ..undone })
    }

    /// Finishes each undo that was cut short, and waits for one that is under way.
    pub fn finish_undoing(&self) -> Result<Vec<Undone>> {
        if self.requests()?.is_empty() {
            return Ok(Vec::new());
        }
        let _lock = self.lock_undoing()?;
        self.resume_all()
    }

    fn resume_all(&self) -> Result<Vec<Undone>> {
        let mut all = Vec::new();
        for file in self.requests()? {
            let request: Request = self.undoing().read_stored(&file)?.with_context(|| format!("{file} has gone"))?;
            let loop_id = request.loop_id.clone();
            match Recorder::default().final_history(self, &loop_id)? {
                Some(mut history) => all.push(self.carry_out(&mut history, request, true)?),
                None => self.undoing().remove(&file)?,
            }
        }
        Ok(all)
    }

    fn carry_out(&self, history: &mut History, mut request: Request, is_resumed: bool) -> Result<Undone> {
        let kept = self.kept.join(&request.kept);
        let mut undone = Undone { loop_id: request.loop_id.clone(), ..Undone::default() };
        let (workdir, is_worktree) = (history.workdir().to_owned(), history.place.is_worktree);
        // A worktree is gone by now; its work is on a branch.
        for part in history.parts.iter_mut().filter(|part| !(is_worktree && part.area.root == workdir)) {
            let (area, net) = (&part.area, Net::of(&part.rounds));
            let Some(ended) = part.rounds.last().map(|round| round.closed) else { continue };
            let kept =
                if area.root == workdir { kept.clone() } else { kept.join(area.root.file_name().unwrap_or_default()) };
            let is_concerned = concerns(&net);
            let capture =
                Capture { only: (!area.root.ends_with(".git")).then_some(&is_concerned), ..Capture::of(area) };
            part.store.locked(|store| {
                capture.run(store)?;
                store.commit()?;
                let plan = Planner { area, store, net: &net, request: &request, is_resumed, ended }.plan();
                undone.left.extend(plan.left);
                if !plan.opened.is_empty() {
                    request.opened.extend(plan.opened);
                    self.undoing().write_stored(&request.file(), &request)?;
                }
                Restorer::new(area, store, &kept, &mut undone)?.restore(&plan.steps)?;
                Capture { is_undo: true, ..capture }.run(store).map(drop)
            })?;
        }
        undone.left.iter_mut().for_each(|left| left.path = history.name(&left.path).into());
        undone.kept = Some(kept).filter(|kept| kept.exists());
        self.undoing().remove(&request.file())?;
        self.undoing().sync("")?;
        Ok(undone)
    }

    fn undoing(&self) -> Folder {
        Folder::new(Rc::new(RealDisk::default()), self.folder.join(UNDOING))
    }

    fn requests(&self) -> Result<Vec<String>> {
        Ok(self
            .undoing()
            .list("")?
            .into_iter()
            .map(|entry| entry.name)
            .filter(|name| name.ends_with(".json"))
            .collect())
    }

    fn lock_undoing(&self) -> Result<File> {
        self.undoing().make_folder("")?;
        let lock = OpenOptions::new().append(true).create(true).open(self.undoing().path("lock"))?;
        while let Err(error) = lock.file().lock() {
            ensure!(error.kind() == ErrorKind::Interrupted, error);
        }
        Ok(lock)
    }
}

/// Which folders an undo has to see: those on the way to a change, and all of a `.git` that has one.
fn concerns(net: &Net) -> impl Fn(&BString) -> bool {
    let changed = net.own.keys().chain(net.others.keys());
    let ways: HashSet<&BStr> = changed.flat_map(|it| path::parents(it).chain([it.as_bstr()])).collect();
    move |folder| {
        let is_changed_git = |above: &BStr| path::split(above).1 == ".git" && ways.contains(above);
        ways.contains(folder.as_bstr()) || path::parents(folder).any(is_changed_git)
    }
}

impl Stored for Request {}

impl Request {
    fn file(&self) -> String {
        format!("{}.json", self.loop_id)
    }
}

pub fn no_checkpoints(loop_id: &str) -> String {
    format!(
        "this machine has no checkpoints of {loop_id}: it ran elsewhere or not at all, or `retention` has pruned them"
    )
}

impl History<'_> {
    /// The first meaning of a typed path at or below which something has changed.
    fn locate(&self, typed: &Path, here: &Path) -> Result<PathBuf> {
        let has_changed = |path: &PathBuf| {
            self.parts.iter().any(|part| {
                let mut changes = part.rounds.iter().flat_map(|round| &round.changes);
                changes.any(|change| part.area.absolute(&change.path).starts_with(path))
            })
        };
        // What it names may be gone, or be a link, so only the folders above it are resolved.
        let resolve = |start: &Path| {
            let path = start.join(typed);
            match path.parent().zip(path.file_name()) {
                Some((folder, name)) => real(folder).join(name),
                None => real(&path),
            }
        };
        let mut meanings = [here, self.workdir(), &self.checkpoints.vault].into_iter().map(resolve);
        meanings.find(has_changed).with_context(|| format!("{} did not change {}", self.loop_id, typed.display()))
    }
}
