//! What a loop remembers for the proof of its claims, and what a success rests on.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::outcome::Altered;
use super::{HostFacts, Loop, Time};
use crate::note::{Boxes, NO_REVIEWER, Note, Settings, front_matter};
use crate::text;

/// How much of a task's first text is kept for its reviewer.
const TASK_BYTES: usize = 32 * 1024;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProofState {
    /// The note as it was before an agent could edit it. Its text is kept only for a reviewer.
    pub boxes: Option<Boxes>,
    pub task: Option<String>,
    pub heard: Option<Heard>,
    /// What a claim has been sent back for. Each of these does so only once.
    pub sent_back: BTreeSet<Objection>,
    /// Why the last claim fell, for the next prompt.
    pub objection: Option<String>,
    /// The fingerprint of the changed tests that a person has accepted.
    pub accepted: Option<u64>,
    /// The agent of the latest review, the fails since a person was asked, and the latest findings.
    pub reviewer: Option<String>,
    pub fails: u32,
    pub findings: Vec<String>,
}

/// Fingerprints of the user's words, as the latest prompt had them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heard {
    pub at: Time,
    pub guidance: u64,
    pub note: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Objection {
    AlteredTests,
    DroppedTests,
    Checklist,
    EditedNote,
}

/// What a success can rest on, beside the agent's word.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Proof {
    Check,
    Reviewer,
}

/// A claim that only a person can settle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dispute {
    Tests(Box<Altered>),
    /// The reviewer's latest findings.
    Reviewer(String),
}

impl Dispute {
    pub fn summary(&self) -> String {
        match self {
            Self::Tests(altered) => format!("the check passes only with its changes to {}", altered.files),
            Self::Reviewer(_) => "the reviewer has not let the work pass, three times".into(),
        }
    }

    /// What the person has to see.
    pub fn evidence(&self) -> &str {
        match self {
            Self::Tests(altered) => &altered.diff,
            Self::Reviewer(findings) => findings,
        }
    }

    pub fn if_approved(&self) -> &'static str {
        match self {
            Self::Tests(_) => "you accept these changes to the tests, and the claim is judged with them.",
            Self::Reviewer(_) => "the agent tries again. To accept the work as it is, move its note to `Done/`.",
        }
    }
}

impl Loop {
    /// Takes note of what the prompt that is going out carries.
    pub(super) fn hear(&mut self, note: &Note, has_reviewer: bool, now: Time) {
        self.proof.heard = Some(Heard { at: now, guidance: self.guidance(), note: note.wording() });
        self.proof.boxes.get_or_insert_with(|| note.checklist().0);
        if has_reviewer {
            self.proof.task.get_or_insert_with(|| ProofState::task_of(note));
        }
    }

    /// A fingerprint of all that the user has told it, the note aside.
    pub(super) fn guidance(&self) -> u64 {
        text::digest([self.steering.guidance.trim(), &self.handover.replies.concat()].concat())
    }
}

impl ProofState {
    pub fn task_of(note: &Note) -> String {
        text::head(&front_matter::without_settings(&note.text), TASK_BYTES)
    }
}

impl HostFacts<'_> {
    /// The agent that reviews with these settings, as a value for `agent`.
    pub fn reviewer(&self, settings: &Settings) -> Option<Option<String>> {
        let is_cli = || self.agent(&settings.agent).is_ok_and(|agent| agent.is_cli);
        match settings.reviewer.as_deref() {
            Some(NO_REVIEWER) => None,
            Some(name) => Some(Some(name.into())),
            None => (settings.done_when.is_some() && is_cli()).then(|| settings.agent.clone()),
        }
    }
}
