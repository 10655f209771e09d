//! A loop's worktree: how it began, and the branch that it left.

use serde::{Deserialize, Serialize};

use super::Check;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prepared {
    pub setup: Option<Check>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Branch {
    pub name: String,
    /// One line for each commit.
    pub commits: String,
    pub diffstat: String,
}
