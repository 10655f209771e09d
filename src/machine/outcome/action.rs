//! What an agent tried to do, as the gate saw it.

use serde::{Deserialize, Serialize};

/// A tool call, exactly as a person is shown it and as an approval covers it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Action {
    pub tool: String,
    /// A shell command as typed, or another tool's arguments.
    pub input: String,
}
