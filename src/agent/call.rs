//! Everything that one run of an agent is given, its prompt aside.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Prices, SharedBudget};
use crate::gate::Approvals;
use crate::machine::outcome::Session;
use crate::sandbox::AccessPolicy;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Call {
    pub agent: Agent,
    pub model: Option<String>,
    pub resume: Option<Session>,
    /// What is left of the loop's budget.
    pub budget_usd: Option<f64>,
    #[serde(default)]
    pub shared_budget: Option<SharedBudget>,
    #[serde(default)]
    pub prices: Prices,
    pub policy: AccessPolicy,
    pub approvals: Approvals,
    /// A path on the host for this loop's private files, closed to the agent. It may not exist yet.
    pub scratch: PathBuf,
}

/// An agent as the config defines it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    pub name: String,
    pub kind: Kind,
    /// The program, and the arguments that come before Ralph's.
    pub command: Vec<String>,
    /// The user's arguments, which come after Ralph's.
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub access: Access,
}

impl Agent {
    /// A plain command is the user's own program, and is never confined.
    pub fn is_guarded(&self) -> bool {
        self.kind != Kind::Plain && self.access == Access::Guarded
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Claude,
    Codex,
    Gemini,
    OpenCode,
    /// Any program: the prompt on standard input, the answer on standard output.
    #[default]
    Plain,
}

impl Kind {
    /// The CLIs that need no config, by the name of their program, in order of preference.
    pub const BUILT_IN: [(&str, Self); 4] =
        [("claude", Self::Claude), ("codex", Self::Codex), ("gemini", Self::Gemini), ("opencode", Self::OpenCode)];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    /// Sensitive actions wait for approval.
    #[default]
    Guarded,
    /// No sandbox and no questions.
    Full,
}
