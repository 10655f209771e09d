//! What a loop did to its workdir.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Branch;
use crate::machine::Time;

/// What a look at the workdir found. It is also where the next look starts from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// The time of some change since the time asked for; `None` if there was none.
    pub changed_at: Option<Time>,
    /// The file that changed. Work tends to go on there, so it is tried first.
    pub hint: Option<PathBuf>,
    /// How many files there are, if all were seen. A new count is the only trace of a deletion.
    pub files: Option<u64>,
}

/// What a loop did to its workdir.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    /// Paths in the workdir, bounded in number.
    pub files: Vec<String>,
    /// How many more there were.
    pub more_files: u64,
    pub branch: Option<Branch>,
}
