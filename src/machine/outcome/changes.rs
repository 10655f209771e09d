//! What a loop did to its workdir.

use serde::{Deserialize, Serialize};

use super::{Branch, Kept};

/// What a loop did to its workdir.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    /// Only from a supervisor of format 1, which took no checkpoints: the files with a new time.
    pub files: Vec<String>,
    pub more_files: u64,
    pub branch: Option<Branch>,
    #[serde(default)]
    pub kept: Option<Kept>,
    /// `None` if the loop has no checkpoints.
    #[serde(default)]
    pub summary: Option<Summary>,
}

/// A loop's own changes, as its checkpoints show them. The lists are bounded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// Deletions come first.
    pub files: Vec<FileChange>,
    pub more_files: u64,
    /// What went missing while the loop ran, but not provably by its agent.
    pub also_gone: Vec<FileChange>,
    pub can_undo: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileChange {
    pub kind: ChangeKind,
    /// From the workdir, or else from the vault. A folder's ends in `/`.
    pub path: String,
    /// The old path of a renamed file.
    pub from: Option<String>,
    /// How many files this stands for: a whole folder can take one line.
    pub files: u64,
    /// There is no copy of what was there.
    pub is_lost: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ChangeKind {
    Deleted,
    Changed,
    Renamed,
    Added,
}
