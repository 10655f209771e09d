//! What people are told of a loop. It follows from its phase and the facts.

use serde::{Deserialize, Serialize};

use super::Time;
use super::facts::JobQueue;
use super::slot::Until;
use super::state::Phase;
use super::step::Step;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FinalStatus {
    Succeeded,
    Failed,
    Aborted,
}

impl From<FinalStatus> for Status {
    fn from(status: FinalStatus) -> Self {
        match status {
            FinalStatus::Succeeded => Self::Succeeded,
            FinalStatus::Failed => Self::Failed,
            FinalStatus::Aborted => Self::Aborted,
        }
    }
}

impl Status {
    pub fn as_final(self) -> Option<FinalStatus> {
        [FinalStatus::Succeeded, FinalStatus::Failed, FinalStatus::Aborted].into_iter().find(|&end| self == end.into())
    }

    pub fn is_final(self) -> bool {
        self.as_final().is_some()
    }

    pub fn asks(self) -> bool {
        matches!(self, Self::NeedsApproval | Self::NeedsReview)
    }
}

impl Step<'_> {
    pub(super) fn show(&mut self) {
        let Some((status, reason)) = self.status() else { return };
        let (old, now) = (&self.state.shown, self.facts.now);
        let resume_at = match self.decision.wait.as_ref().map(|wait| wait.until) {
            Some(Until::Time(time)) => Some(time),
            _ => None,
        };
        self.state.shown = Shown {
            status,
            reason: reason.into_iter().chain(self.remarks.drain(..)).reduce(|one, other| one + "; " + &other),
            max_iterations: self.state.settings.resolve(self.host).max_iterations,
            resume_at,
            stopped_at: (status == Status::Stopped).then(|| old.stopped_at.unwrap_or(now)),
            finished_at: status.is_final().then(|| old.finished_at.unwrap_or(now)),
            last_updated: old.last_updated,
        };
    }

    /// `None` keeps what is shown, because in a moment there will be more to say.
    fn status(&self) -> Option<(Status, Option<String>)> {
        let (stop, wait) = (self.stop_reason(), self.decision.wait.as_ref());
        Some(match &self.state.phase {
            Phase::Ended { verdict, .. } => (verdict.status.into(), Some(verdict.reason.clone())),
            Phase::Collecting { .. } if self.state.shown.status == Status::Running => return None,
            Phase::Cancelling { verdict, .. } | Phase::Collecting { verdict } => {
                (Status::Stopping, Some(verdict.reason.clone()))
            }
            Phase::Working(_) if stop.is_some() => (Status::Stopping, stop),
            Phase::Working(_) => match self.facts.queued {
                Some(JobQueue::Cluster) => (Status::Waiting, Some("its job is in Slurm's queue".into())),
                Some(JobQueue::Workdir) => {
                    (Status::Waiting, Some("waiting for its workdir, which a loop of another vault has".into()))
                }
                None => (Status::Running, None),
            },
            _ if let Some(wait) = wait => (Status::Waiting, Some(wait.reason.clone())),
            _ if stop.is_some() => (Status::Stopped, stop),
            Phase::Asking(request) => (request.ask.status(), Some(request.ask.summary())),
            Phase::Returning => (Status::Running, None),
            Phase::Ready | Phase::Backoff { .. } | Phase::Claimed { .. } | Phase::Skipped { .. } => return None,
        })
    }
}
