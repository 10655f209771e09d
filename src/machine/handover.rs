//! What one iteration leaves for the prompt of the next.

use serde::{Deserialize, Serialize};

use super::outcome::{Check, Session};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Handover {
    pub answer: String,
    /// How the last job went wrong.
    pub last_error: Option<String>,
    pub near_miss: bool,
    pub false_claim: bool,
    pub check: Option<Check>,
    /// The latest questions, with a person's answers.
    pub replies: Vec<String>,
    pub session: Option<Session>,
}
