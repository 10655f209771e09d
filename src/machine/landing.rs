//! The way of loops' work onto their target: merge, try, and only then move.
//!
//! Loops that wait in a row are merged on top of each other and tried as one **batch**. Whatever goes wrong with a
//! batch halves it, so only what fails alone is blamed.
//!
//! Nothing of it is recorded. The move is the only step that cannot be done again, and a landing that begins anew
//! after a crash finds the work on the target.

use super::outcome::Check;

/// How often the work is merged, if the target keeps moving during the check.
pub const MOST_MERGES: usize = 5;
const LARGEST_BATCH: usize = 64;

/// It lasts from one loop to the next, so that a row of failures is not tried again and again.
pub struct Landing {
    /// How many loops the next batch may have.
    room: usize,
    /// One of the next so many has failed a batch.
    suspects: usize,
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

/// What came of the checks and the repository's hook.
#[derive(Debug)]
pub enum Trial {
    /// There is neither.
    Needless,
    Ran(Check),
    /// Why it did not come to a result.
    Broken(String),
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
    /// Try a batch of at most `room` loops, which begins with this one.
    Try {
        first: Candidate,
        room: usize,
    },
    Move {
        is_checked: bool,
    },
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
    Untried(String),
    Blocked(String),
    /// The target has moved during each check.
    Restless,
}

impl Default for Landing {
    fn default() -> Self {
        Self { room: LARGEST_BATCH, suspects: 0, overtaken: 0 }
    }
}

impl Landing {
    /// It is the next loop's turn.
    pub fn begin(&mut self) -> Next {
        self.overtaken = 0;
        Next::Merge
    }

    pub fn after_merge(&self, merge: Merge) -> Next {
        match merge {
            Merge::AlreadyLanded => Next::End(Ending::AlreadyLanded),
            Merge::Conflicts(paths) => Next::End(Ending::Conflicts(paths)),
            Merge::Clean(first) => Next::Try { first, room: self.room },
        }
    }

    /// `count` is the size of the batch.
    pub fn after_trial(&mut self, count: usize, trial: Trial) -> Next {
        match trial {
            Trial::Needless => Next::Move { is_checked: false },
            Trial::Ran(check) if check.passed() => Next::Move { is_checked: true },
            Trial::Ran(check) => self.halve_or(count, Ending::CheckFailed(check)),
            Trial::Broken(cause) => self.halve_or(count, Ending::Untried(cause)),
        }
    }

    pub fn after_move(&mut self, count: usize, moved: Move, is_checked: bool) -> Next {
        match moved {
            Move::Done => {
                self.suspects = self.suspects.saturating_sub(count);
                self.room =
                    if self.suspects > 0 { self.suspects.div_ceil(2) } else { LARGEST_BATCH.min(2 * self.room) };
                Next::End(Ending::Landed { is_checked })
            }
            Move::Blocked(words) => self.halve_or(count, Ending::Blocked(words)),
            Move::Overtaken => {
                self.overtaken += 1;
                if self.overtaken < MOST_MERGES { Next::Merge } else { Next::End(Ending::Restless) }
            }
        }
    }

    fn halve_or(&mut self, count: usize, ending: Ending) -> Next {
        if count == 1 {
            self.suspects = 0;
            return Next::End(ending);
        }
        (self.room, self.suspects) = (count.div_ceil(2), count);
        Next::Merge
    }
}
