//! The way of one loop's work onto its target: merge, try, and only then move.
//!
//! Nothing of it is recorded. The move is the only step that cannot be done again, and a landing that begins anew
//! after a crash finds the work on the target.

use super::outcome::Check;

/// How often the work is merged, if the target keeps moving during the check.
pub const MOST_MERGES: usize = 5;

#[derive(Default)]
pub struct Landing {
    overtaken: usize,
}

/// The work, merged into the target as it was at `onto`. No ref has it yet.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub onto: String,
    pub commit: String,
    /// What makes the same commit again, if it is to be signed.
    pub to_sign: Option<Vec<String>>,
}

#[derive(Debug)]
pub enum Merge {
    AlreadyLanded,
    Conflicts(Vec<String>),
    Clean(Candidate),
}

/// What came of the check and the repository's hook.
#[derive(Debug)]
pub enum Trial {
    /// There is neither.
    Needless,
    Alone(Check),
    /// The checks of other landings ran at the same time.
    InCompany(Check),
}

#[derive(Debug)]
pub enum Move {
    Done,
    /// Someone else has moved the target meanwhile.
    Overtaken,
    /// Git's words on what is in the way.
    Blocked(String),
}

#[derive(Debug, PartialEq)]
pub enum Next {
    Merge,
    Try { candidate: Candidate, must_be_alone: bool },
    Move { candidate: Candidate, is_checked: bool },
    End(Ending),
}

#[derive(Debug, PartialEq)]
pub enum Ending {
    AlreadyLanded,
    Landed {
        is_checked: bool,
    },
    Conflicts(Vec<String>),
    CheckFailed(Check),
    Blocked(String),
    /// The target has moved during each check.
    Restless,
}

impl Landing {
    pub fn after_merge(&self, merge: Merge) -> Next {
        match merge {
            Merge::AlreadyLanded => Next::End(Ending::AlreadyLanded),
            Merge::Conflicts(paths) => Next::End(Ending::Conflicts(paths)),
            Merge::Clean(candidate) => Next::Try { candidate, must_be_alone: false },
        }
    }

    pub fn after_trial(&self, candidate: Candidate, trial: Trial) -> Next {
        match trial {
            Trial::Needless => Next::Move { candidate, is_checked: false },
            Trial::Alone(check) | Trial::InCompany(check) if check.passed() => {
                Next::Move { candidate, is_checked: true }
            }
            // Another check may have taken its port or its time, and a follow-up costs money.
            Trial::InCompany(_) => Next::Try { candidate, must_be_alone: true },
            Trial::Alone(check) => Next::End(Ending::CheckFailed(check)),
        }
    }

    pub fn after_move(&mut self, moved: Move, is_checked: bool) -> Next {
        match moved {
            Move::Done => Next::End(Ending::Landed { is_checked }),
            Move::Blocked(words) => Next::End(Ending::Blocked(words)),
            Move::Overtaken => {
                self.overtaken += 1;
                if self.overtaken < MOST_MERGES { Next::Merge } else { Next::End(Ending::Restless) }
            }
        }
    }
}
