//! What an agent tried to do, as the gate saw it.

use serde::{Deserialize, Serialize};

/// A tool call, exactly as a person is shown it and as an approval covers it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Action {
    pub tool: String,
    /// A shell command as typed, or another tool's arguments.
    pub input: String,
}

/// A call that did not happen, or that a wall of the sandbox stopped part of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub action: Action,
    pub why: String,
    /// A person is asked about it, whatever else came of the iteration.
    pub is_asked: bool,
    /// The entry of `allow` that would let it through.
    pub allow: Option<String>,
}
