//! What an agent tried to do, as the gate saw it.

use serde::{Deserialize, Serialize};

/// A tool call, exactly as a person is shown it and as an approval covers it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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

/// The host's record that an agent wrote a note in the inbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    /// The id of the agent's loop.
    pub author: String,
    /// That loop's task was a stranger's message.
    pub is_from_stranger: bool,
    /// The fingerprint of what it wrote.
    pub digest: u64,
}

impl Proposal {
    /// The name of the record for the note at this path in the inbox.
    pub fn file_name(note: &str) -> String {
        format!("{:016x}.json", crate::text::digest(note))
    }
}
