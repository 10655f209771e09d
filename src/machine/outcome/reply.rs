//! What an agent said, what that cost, and what went wrong.

use serde::{Deserialize, Serialize};

use super::{ANSWER_BYTES, Action, OUTPUT_BYTES, Refusal};
use crate::machine::Time;
use crate::text;

/// What an agent's output amounts to, whatever its format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// The agent's own final words: never a tool's output, an echo of the prompt or a CLI's error.
    pub answer: String,
    /// What the CLI said went wrong, or the end of its standard error.
    pub errors: String,
    /// Of this run alone, also where the CLI counts over a whole conversation.
    pub usage: Usage,
    /// Ralph has priced the tokens, since the CLI did not.
    #[serde(default)]
    pub is_estimate: bool,
    /// The cost is nominal: a subscription pays for it.
    pub flat_rate: bool,
    pub session: Option<Session>,
    pub trouble: Option<Trouble>,
    /// It called a tool or, if it is a plain agent, printed more than its trouble.
    #[serde(default)]
    pub acted: bool,
    /// What the user should mend, though it did not stop the run. Each is a sentence with its remedy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The MCP servers that did not start. A name is empty if the CLI did not give it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing_servers: Vec<String>,
    /// The calls that the gate refused.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused: Vec<Refusal>,
    /// In a record of format 1, the refused call that ended the run.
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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trouble {
    /// A rate limit, or a quota or credit that is spent.
    UsageLimit { until: Option<Time> },
    /// The provider or the network has failed.
    Outage,
    /// A bad key, or no login.
    Login,
    /// This version of the CLI cannot do the work.
    Unfit,
    /// Ralph cannot read the CLI's stream, so what it did and cost is unknown.
    Unreadable,
    /// The conversation cannot go on: it is too long for the model, or gone.
    Overflow,
    /// The run was stopped at the budget that it was handed.
    Budget,
    /// The CLI reported an error, whatever its exit code.
    Failed,
}

impl Reply {
    /// Leaves as much of its texts as a record keeps.
    pub fn shorten(&mut self) {
        self.answer = text::tail(self.answer.trim(), ANSWER_BYTES);
        self.errors = text::tail(self.errors.trim(), OUTPUT_BYTES);
    }
}
