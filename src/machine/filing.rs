//! What is left of a loop once it has ended: its result, and where its note goes.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::facts::Whereabouts;
use super::outcome::{Branch, Changes, Session};
use super::pipeline::Verdict;
use super::proof::Proof;
use super::slot::Place;
use super::status::FinalStatus;
use super::task::{Author, Inheritance};
use super::{GRACE, Loop, LoopId, RECHECK, Time};
use crate::note::{Keys, VaultPath, name};

/// All that later loops and commands need to know of an ended loop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoopResult {
    pub id: LoopId,
    /// The note's last path in `Needs_Action/`, and where it went.
    pub task: VaultPath,
    pub filed_at: Option<VaultPath>,
    #[serde(default)]
    pub author: Author,
    /// Fingerprints of the note's first and last text.
    pub digests: Vec<u64>,
    pub status: FinalStatus,
    #[serde(default)]
    pub reason: String,
    #[serde(default)]
    pub proof: Vec<Proof>,
    #[serde(default)]
    pub doubts: Vec<String>,
    pub at: Time,
    pub answer: String,
    /// The keys that were in force, and so free or approved.
    #[serde(default)]
    pub settings: Keys,
    /// Those of their values that were names of checks, and so were never approved as commands.
    #[serde(default)]
    pub check_names: BTreeSet<String>,
    pub agent: Option<String>,
    pub session: Option<Session>,
    pub place: Option<Place>,
    pub branch: Option<Branch>,
}

/// What to do with the note.
#[derive(Debug, PartialEq)]
pub enum NoteFiling<'a> {
    /// It may be in the middle of a save, and would start again if it were left behind.
    WaitUntil(Time),
    /// It is gone, or another text has its name and is a new task.
    Nothing,
    Leave(&'a VaultPath),
    ToDone(&'a VaultPath),
    /// It has a schedule, and goes back to where it was.
    Return {
        from: &'a VaultPath,
        to: &'a VaultPath,
    },
    ToLoopFolder(&'a VaultPath),
}

impl Loop {
    pub fn note_filing<'a>(&'a self, verdict: &Verdict, note: &'a Whereabouts, now: Time) -> NoteFiling<'a> {
        let succeeded = verdict.status == FinalStatus::Succeeded;
        let settled_at = self.shown.finished_at.unwrap_or_default() + GRACE;
        let is_in_own_folder = |path: &VaultPath| name::file_name(name::parent(path)) == self.id.as_str();
        match note {
            Whereabouts::BeingWritten => NoteFiling::WaitUntil(now + RECHECK),
            Whereabouts::Missing if (settled_at - GRACE..settled_at).contains(&now) => {
                NoteFiling::WaitUntil(settled_at)
            }
            Whereabouts::Missing => NoteFiling::Nothing,
            Whereabouts::Here { identity, .. } if !self.task.note.resembles(*identity) => NoteFiling::Nothing,
            Whereabouts::Here { path, .. } if self.recurs() => NoteFiling::Leave(path),
            Whereabouts::Done(from) if self.recurs() => NoteFiling::Return { from, to: &self.task.note.path },
            Whereabouts::Here { path, .. } if succeeded => NoteFiling::ToDone(path),
            Whereabouts::Elsewhere(path) => NoteFiling::Leave(path),
            Whereabouts::Done(path) if succeeded || verdict.note_stays => NoteFiling::Leave(path),
            Whereabouts::History(path) if succeeded || is_in_own_folder(path) => NoteFiling::Leave(path),
            Whereabouts::Here { path, .. } | Whereabouts::Done(path) | Whereabouts::History(path) => {
                NoteFiling::ToLoopFolder(path)
            }
        }
    }

    pub fn result(&self, verdict: &Verdict, changes: &Changes, filed_at: Option<VaultPath>) -> LoopResult {
        let last_digest = self.task.note.identity.map(|identity| identity.digest);
        LoopResult {
            id: self.id.clone(),
            task: self.task.note.path.clone(),
            filed_at,
            author: self.task.author.clone(),
            digests: last_digest.into_iter().chain([self.task.origin_digest]).collect(),
            status: verdict.status,
            reason: verdict.reason.clone(),
            proof: verdict.proof.clone(),
            doubts: verdict.doubts.clone(),
            at: self.shown.finished_at.unwrap_or(self.shown.last_updated),
            answer: self.handover.answer.clone(),
            settings: self.settings.keys(),
            check_names: self.settings.check_names.clone(),
            agent: self.last_job.agent.clone(),
            session: self.handover.session.clone(),
            place: self.place().cloned(),
            branch: changes.branch.clone(),
        }
    }
}

impl LoopResult {
    /// What it leaves to a task that names it as `task` in its `after`.
    pub fn inheritance(&self, task: &str) -> Inheritance {
        let repository = self.place.as_ref().and_then(Place::repository).map(Into::into);
        let branch = repository.zip(self.branch.as_ref().map(|branch| branch.name.clone()));
        let commit = self.branch.as_ref().and_then(|branch| branch.commit.clone());
        Inheritance { task: task.into(), answer: self.answer.clone(), branch, commit, doubts: self.doubts.clone() }
    }
}
