//! All that is remembered of a loop. It is stored, so its shape is part of the format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::handover::Handover;
use super::layers::SettingLayers;
use super::loop_usage::LoopUsage;
use super::outcome::Changes;
use super::pipeline::{Claim, Stage, Verdict};
use super::proof::ProofState;
use super::request::{Request, Requests};
use super::slot::{Place, Workspace};
use super::status::{Shown, Status};
use super::task::Task;
use super::{HostFacts, LoopId, Time};
use crate::note::Keys;

pub type Loops = BTreeMap<LoopId, Loop>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loop {
    pub id: LoopId,
    /// Rises with every change, so that of two copies the later one is known.
    pub revision: u64,
    pub started_at: Time,
    pub task: Task,
    pub settings: SettingLayers,
    pub steering: Steering,
    pub usage: LoopUsage,
    pub handover: Handover,
    pub requests: Requests,
    #[serde(default)]
    pub proof: ProofState,
    /// `None` until the first job.
    pub workspace: Option<Workspace>,
    pub last_job: LastJob,
    pub phase: Phase,
    pub shown: Shown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Between jobs.
    Ready,
    /// Waiting out the delay after a failure.
    Backoff {
        until: Time,
    },
    Asking(Request),
    /// A job is out.
    Working(Stage),
    /// A claim waits for the next job of its proof, which could not start if there is a `refusal`.
    Claimed {
        claim: Claim,
        refusal: Option<String>,
    },
    /// A claim fell, and what was moved has to go back.
    Returning,
    /// The outcome is settled, and the job that is still out is being ended.
    Cancelling {
        verdict: Verdict,
        stage: Stage,
    },
    /// The last job is out: it secures what the loop has changed.
    Collecting {
        verdict: Verdict,
    },
    /// A firing's `when` has failed, so it is only to be forgotten.
    Skipped {
        reason: String,
    },
    /// Only the filing is left.
    Ended {
        verdict: Verdict,
        changes: Box<Changes>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LastJob {
    /// How many jobs there have been.
    pub serial: u32,
    /// How many of them only tested a `when`, and so began no work.
    #[serde(default)]
    pub conditions: u32,
    /// When it was handed over.
    pub since: Time,
    pub agent: Option<String>,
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

impl Loop {
    /// `keys` are taken at once: the note may be moved before the first step, and its check still holds.
    pub fn new(id: LoopId, task: Task, keys: &Keys, host: &HostFacts, now: Time) -> Self {
        let mut settings = SettingLayers::default();
        settings.take_note(keys, false, &task.author, host);
        Self {
            id,
            revision: 0,
            started_at: now,
            task,
            settings,
            steering: Steering::default(),
            usage: LoopUsage::default(),
            handover: Handover::default(),
            requests: Requests::default(),
            proof: ProofState::default(),
            workspace: None,
            last_job: LastJob::default(),
            phase: Phase::Ready,
            shown: Shown::default(),
        }
    }

    /// The job that is out, unless it only collects.
    pub fn stage(&self) -> Option<&Stage> {
        match &self.phase {
            Phase::Working(stage) | Phase::Cancelling { stage, .. } => Some(stage),
            _ => None,
        }
    }

    pub fn has_job(&self) -> bool {
        self.stage().is_some() || matches!(self.phase, Phase::Collecting { .. })
    }

    pub fn verdict(&self) -> Option<&Verdict> {
        match &self.phase {
            Phase::Cancelling { verdict, .. } | Phase::Collecting { verdict } | Phase::Ended { verdict, .. } => {
                Some(verdict)
            }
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
        self.last_job.serial > self.last_job.conditions
    }

    pub fn place(&self) -> Option<&Place> {
        self.workspace.as_ref().map(|workspace| &workspace.place)
    }

    /// The workdir that other loops have to keep out of.
    pub fn occupies(&self) -> Option<&Place> {
        let will_retry = matches!(self.phase, Phase::Backoff { .. }) && self.shown.status == Status::Waiting;
        let place = self.place().filter(|_| !matches!(self.phase, Phase::Ended { .. }));
        place.filter(|place| match place {
            // Other loops get to show whether it is the agent that fails.
            Place::Folder(_) | Place::Vault if self.usage.has_done_nothing() => self.has_job(),
            Place::Folder(_) => true,
            // The vault is everyone's, so it is not reserved through a pause.
            Place::Vault => self.has_job() || will_retry,
            Place::Worktree { .. } => false,
        })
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
