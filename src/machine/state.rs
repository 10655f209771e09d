//! All that is remembered of a loop. It is stored, so its shape is part of the format.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Time;
use super::ask::{Ask, Grants, Request};
use super::layers::SettingLayers;
use super::loop_usage::LoopUsage;
use super::outcome::{Changes, Check, Session};
use super::tracked::TrackedFile;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Loop {
    pub id: String,
    /// Rises with every change, so that of two copies the later one is known.
    pub revision: u64,
    pub title: String,
    pub started_at: Time,
    pub note: TrackedFile,
    /// The note's first path. It picks the rule, so that a rename cannot shed one.
    pub origin: String,
    /// The fingerprint of the note's first text.
    pub origin_digest: u64,
    pub away: Option<Away>,
    /// Keys of the note that look like slips of the pen.
    pub hints: Vec<String>,
    pub watched: Option<TrackedFile>,
    /// The note is, or once was, a stranger's message.
    pub outside: bool,
    /// The Claude Code conversation that drives the loop, instead of the watcher.
    pub conversation: Option<String>,
    /// What the tasks named in `after` left for this one.
    pub inherited: Vec<Inheritance>,
    pub terms: SettingLayers,
    pub steering: Steering,
    pub tally: LoopUsage,
    pub handover: Handover,
    pub grants: Grants,
    /// What the agent is waiting to have asked.
    pub wish: Option<Ask>,
    /// The agent of the last job.
    pub agent: Option<String>,
    pub place: Option<Place>,
    /// The `workdir` and `worktree` that led there.
    pub placed_by: (Option<String>, Option<bool>),
    /// The worktree is made and `setup` has passed.
    pub prepared: bool,
    /// How many jobs and requests there have been.
    pub serial: u32,
    pub requests: u32,
    pub phase: Phase,
    /// When the last job was handed over.
    pub job_since: Time,
    pub shown: Shown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Between jobs.
    #[default]
    Ready,
    /// Waiting out the delay after a failure.
    Resting {
        until: Time,
    },
    Asking(Request),
    /// Job number `serial` is out.
    Working(Stage),
    /// A claim waits for its check, which may have been refused for this cause.
    Claimed(Claimant, Option<String>),
    /// A claim fell, and what was moved has to go back.
    Returning,
    /// The outcome is settled; a job is being ended, or the last one is out.
    Ending(Verdict, Stage),
    /// Only the filing is left.
    Ended(Verdict, Changes),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Prepare,
    Iterate { verify: Option<String> },
    Check(Claimant),
    Wrap,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Claimant {
    Agent,
    /// Whoever moved the note between iterations.
    Person,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub status: Status,
    pub reason: String,
    /// A person has put the note in `Done/`, so it stays there whatever the outcome.
    pub note_stays: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    #[default]
    Running,
    Stopping,
    Stopped,
    Waiting,
    NeedsApproval,
    NeedsReview,
    Succeeded,
    Failed,
    Aborted,
}

/// What people are told.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Shown {
    pub status: Status,
    pub reason: Option<String>,
    pub max_iterations: u32,
    pub resume_at: Option<Time>,
    pub stopped_at: Option<Time>,
    pub finished_at: Option<Time>,
    pub last_updated: Time,
}

/// The note is not in `Needs_Action/`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Away {
    pub since: Time,
    /// It was still gone after the time that an editor needs to save it.
    pub confirmed: bool,
}

/// Where a loop works.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Vault,
    Folder(PathBuf),
    /// In `folder` of a worktree of its own.
    Worktree {
        repository: PathBuf,
        folder: PathBuf,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inheritance {
    pub task: String,
    pub answer: String,
    /// The repository that it worked in, and its branch there.
    pub branch: Option<(PathBuf, String)>,
}

/// What people have asked of the loop.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Steering {
    /// Stopped through `control.md` or `status.json`.
    pub paused: bool,
    /// The loop's own stop flag was there at the last look.
    pub flagged: bool,
    /// `status` and the body of `control.md`, at the last look.
    pub order: Option<Order>,
    pub guidance: String,
    /// Fingerprints of the edits that have been obeyed and still lie about.
    pub obeyed: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Order {
    Running,
    Stopped,
    Aborted,
}

/// What the next prompt is told of the past.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Handover {
    pub answer: String,
    /// How the last job went wrong.
    pub mishap: Option<String>,
    pub near_miss: bool,
    pub false_claim: bool,
    pub check: Option<Check>,
    /// The latest questions, with a person's answers.
    pub replies: Vec<String>,
    pub session: Option<Session>,
}

impl Loop {
    /// The job that is out, if any.
    pub fn stage(&self) -> Option<&Stage> {
        match &self.phase {
            Phase::Working(stage) | Phase::Ending(_, stage) => Some(stage),
            _ => None,
        }
    }

    pub fn request(&self) -> Option<&Request> {
        match &self.phase {
            Phase::Asking(request) => Some(request),
            _ => None,
        }
    }

    pub fn has_begun(&self) -> bool {
        self.serial > 0
    }

    /// The workdir that other loops have to keep out of.
    pub fn occupies(&self) -> Option<&Place> {
        let is_on_its_way = self.stage().is_some()
            || matches!(self.phase, Phase::Resting { .. } if self.shown.status == Status::Waiting);
        match self.place.as_ref()? {
            _ if matches!(self.phase, Phase::Ended(..)) => None,
            Place::Worktree { .. } => None,
            // The vault is everyone's, so only other folders stay reserved through a pause.
            Place::Vault if !is_on_its_way => None,
            place => Some(place),
        }
    }
}

impl Status {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Aborted)
    }

    pub fn asks(self) -> bool {
        matches!(self, Self::NeedsApproval | Self::NeedsReview)
    }
}

impl Order {
    pub fn parse(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().as_str() {
            "running" | "run" | "resume" => Ok(Self::Running),
            "stopped" | "stop" | "stopping" | "paused" | "pause" => Ok(Self::Stopped),
            "aborted" | "abort" => Ok(Self::Aborted),
            _ => Err(format!("status: `{text}` is none of stopped, running and aborted")),
        }
    }
}
