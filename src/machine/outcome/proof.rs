//! What the jobs of a proof have found.

use serde::{Deserialize, Serialize};

use super::{Check, Iteration};

/// A look at the work behind a claim. Its lists and texts are bounded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Audit {
    /// Why the worktree cannot become the branch as it is. Nothing else is looked at then.
    pub flaw: Option<String>,
    pub altered: Option<Altered>,
    /// The tests that were removed or skipped: in test files, and inside source files.
    pub dropped: Option<String>,
    pub dropped_inline: Option<String>,
    pub doubts: Vec<String>,
    /// `None` if that cannot be told, as for an agent without a sandbox.
    pub agent_wrote_note: Option<bool>,
}

/// Frozen files that are not as they were.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Altered {
    /// A few of their names.
    pub files: String,
    pub diff: String,
    /// Of their present contents, so that an approval covers just those.
    pub fingerprint: u64,
    /// The check with their originals. `None` if it was not run, since a person has accepted them.
    pub check: Option<Check>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Review {
    /// The reviewer's run, which has the number of the iteration that it judges.
    pub run: Iteration,
    /// `None` if it gave no verdict.
    pub passes: Option<bool>,
}
