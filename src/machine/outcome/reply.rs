//! What an agent said, what that cost, and what went wrong.

use serde::{Deserialize, Serialize};

use super::Action;
use crate::machine::Time;

/// What an agent's output amounts to, whatever its format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// The agent's own final words: never a tool's output, an echo of the prompt or a CLI's error.
    pub answer: String,
    /// What the CLI said went wrong, or the end of its standard error.
    pub errors: String,
    /// Of this run alone, also where the CLI counts over a whole conversation.
    pub usage: Usage,
    /// The cost is nominal: a subscription pays for it.
    pub flat_rate: bool,
    pub session: Option<Session>,
    pub trouble: Option<Trouble>,
    /// A sensitive action that was tried and did not happen.
    pub wanted: Option<Action>,
    /// The approvals that this run used.
    pub spent: Vec<Action>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub cost_usd: Option<f64>,
    pub tokens_in: u64,
    pub tokens_out: u64,
}

/// A conversation that `context: resume` can take up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub id: String,
    pub total: Usage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trouble {
    UsageLimit {
        until: Option<Time>,
    },
    /// A bad key, or no login.
    Login,
    /// The CLI stopped at the budget that it was handed.
    Budget,
    /// The CLI reported an error, whatever its exit code.
    Failed,
}
