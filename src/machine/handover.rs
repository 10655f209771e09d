//! What one iteration leaves for the prompt of the next.

use serde::{Deserialize, Serialize};

use super::Loop;
use super::outcome::{Check, Session};
use crate::note::{Context, Settings};

/// The room in a prompt for the answers before the last.
const EARLIER_BYTES: usize = 6 * 1024;
/// What is left of each end of an answer that has to make room.
const END_BYTES: usize = 300;
const CUT: &str = "\n[…]\n";
const MOST_EARLIER: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Handover {
    pub answer: String,
    /// The iteration that gave it.
    pub answered_in: u32,
    /// The answers before it, newest first.
    pub earlier: Vec<EarlierAnswer>,
    /// Some of those have been shortened or dropped.
    pub is_cut: bool,
    /// The commit that a worktree began at, and a line for each commit since.
    pub base: Option<String>,
    pub commits: String,
    /// What the agent should know about where it works, in sentences.
    pub remarks: Vec<String>,
    /// The MCP servers that did not start in the last run.
    pub missing_servers: Vec<String>,
    /// How the last job went wrong.
    pub last_error: Option<String>,
    pub near_miss: bool,
    pub false_claim: bool,
    pub check: Option<Check>,
    /// The latest questions, with a person's answers.
    pub replies: Vec<String>,
    pub session: Option<Session>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EarlierAnswer {
    pub iteration: u32,
    pub answer: String,
}

impl Handover {
    pub fn take_answer(&mut self, iteration: u32, answer: String) {
        if answer.trim().is_empty() {
            return;
        }
        let last = EarlierAnswer { iteration: self.answered_in, answer: std::mem::replace(&mut self.answer, answer) };
        self.answered_in = iteration;
        if !last.answer.is_empty() {
            self.earlier.insert(0, last);
        }
        self.earlier.retain(|earlier| earlier.answer != self.answer);
        while self.earlier.len() > MOST_EARLIER {
            self.drop_oldest();
        }
        while self.earlier.iter().map(|earlier| earlier.answer.len()).sum::<usize>() > EARLIER_BYTES {
            let is_long = |earlier: &&mut EarlierAnswer| earlier.answer.len() > 2 * END_BYTES + CUT.len();
            match self.earlier.iter_mut().rfind(is_long) {
                Some(EarlierAnswer { answer, .. }) => {
                    let middle =
                        answer.floor_char_boundary(END_BYTES)..answer.ceil_char_boundary(answer.len() - END_BYTES);
                    answer.replace_range(middle, CUT);
                    self.is_cut = true;
                }
                None => self.drop_oldest(),
            }
        }
    }

    fn drop_oldest(&mut self) {
        self.earlier.pop();
        self.is_cut = true;
    }
}

impl Loop {
    /// The conversation that its next iteration takes up.
    pub fn resumed_session(&self, settings: &Settings) -> Option<&Session> {
        self.handover.session.as_ref().filter(|_| settings.context == Context::Resume || self.requests.is_answered)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn earlier_answers_stay_within_their_room_and_keep_both_ends() {
        let mut handover = Handover::default();
        for iteration in 1..=40 {
            handover.take_answer(iteration, format!("Start {iteration}. {} End {iteration}.", "é".repeat(1000)));
            let kept: String = handover.earlier.iter().map(|earlier| earlier.answer.as_str()).collect();
            assert!(kept.len() <= EARLIER_BYTES);
            assert_eq!(kept.contains("Start 1.") && kept.contains("End 1."), (2..=11).contains(&iteration));
            assert_eq!(handover.is_cut, iteration > 4);
        }
        assert_eq!(handover.earlier[0].iteration, 39);
    }
}
