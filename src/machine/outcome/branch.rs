//! A loop's worktree: how it began, and what it left.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Check;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prepared {
    pub setup: Option<Check>,
    #[serde(default)]
    pub start: Option<Start>,
}

/// How a worktree began.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Start {
    pub branch: String,
    /// The commit that the branch was made at.
    pub commit: String,
    /// The user's branch that the work is meant for.
    pub target: Option<String>,
    /// What the agent and the reader of the report should know about it, in sentences.
    pub remarks: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Branch {
    pub name: String,
    /// One line for each commit.
    pub commits: String,
    pub diffstat: String,
    /// The diff of as many files as fit a report, secrets aside.
    pub patch: String,
    /// The commits that the branch began and ended at. Format 1 recorded neither.
    pub base: Option<String>,
    pub commit: Option<String>,
    /// The user's branch that the work is meant for.
    pub target: Option<String>,
    /// What the reader of the report should know about it, in sentences.
    pub remarks: Vec<String>,
}

/// What a loop made that no commit holds, as plain files on the host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kept {
    pub folder: PathBuf,
    /// Paths in that folder, bounded in number.
    pub files: Vec<String>,
    pub more_files: u64,
}
