//! What a loop has used up, and whether it is getting anywhere.

use serde::{Deserialize, Serialize};

use super::Time;
use super::outcome::{Check, Reply};
use crate::note::Settings;
use crate::text;

const WARNINGS_KEPT: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LoopUsage {
    /// How many iterations have counted, the running one included.
    pub iteration: u32,
    /// `None` while the agent has reported no cost.
    pub cost_usd: Option<f64>,
    /// The part of the cost that no subscription covers.
    pub billed_usd: f64,
    pub tokens: u64,
    /// When the first iteration began, by the filesystem's clock.
    pub first_began: Option<Time>,
    /// Failed jobs in a row.
    pub failures: u32,
    /// The last of those, in which the agent had done nothing.
    pub false_starts: u32,
    /// Such failures have been put down to the agent, and nothing else has happened since.
    pub is_excused: bool,
    /// How many runs did some work and were still not counted.
    pub given_back: u32,
    /// Ralph has priced some of the tokens.
    pub is_estimate: bool,
    /// What the agent's runs have given the user to mend.
    pub warnings: Vec<String>,
    pub stall: Stall,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stall {
    /// How many iterations in a row have changed nothing.
    quiet: u32,
    /// The note has changed during the running iteration.
    note_changed: bool,
    check: Option<u64>,
}

impl LoopUsage {
    pub fn count_false_start(&mut self, is_one: bool) {
        self.false_starts = if is_one { self.false_starts + 1 } else { 0 };
        self.is_excused &= is_one;
    }

    /// Every run so far was a false start.
    pub fn has_done_nothing(&self) -> bool {
        self.iteration == self.false_starts && (self.false_starts > 0 || self.is_excused)
    }

    pub fn charge(&mut self, reply: &Reply) {
        self.is_estimate |= reply.is_estimate;
        for warning in &reply.warnings {
            if !self.warnings.contains(warning) && self.warnings.len() < WARNINGS_KEPT {
                self.warnings.push(warning.clone());
            }
        }
        if let Some(cost) = reply.usage.cost_usd.filter(|cost| cost.is_finite() && *cost >= 0.0) {
            *self.cost_usd.get_or_insert(0.0) += cost;
            self.billed_usd += if reply.flat_rate { 0.0 } else { cost };
        }
        self.tokens = self.tokens.saturating_add(reply.usage.tokens_in.saturating_add(reply.usage.tokens_out));
    }

    pub fn dollars_left(&self, settings: &Settings) -> f64 {
        let spent = if settings.max_cost.is_set { self.cost_usd } else { Some(self.billed_usd) };
        // Sums of cents are not exact in binary, and a rest of 1e-16 is no budget.
        ((settings.max_cost.dollars - spent.unwrap_or(0.0)) * 1e9).round() / 1e9
    }
}

impl Stall {
    pub fn is_complete(&self, stall_after: u32) -> bool {
        stall_after > 0 && self.quiet >= stall_after
    }

    pub fn note_changed(&mut self, in_iteration: bool) {
        self.reset();
        self.note_changed = in_iteration;
    }

    pub fn reset(&mut self) {
        self.quiet = 0;
    }

    pub fn record(&mut self, has_changed: Option<bool>, check: Option<&Check>, stall_after: u32) {
        let check = check.map(result);
        let check_changed = self.check.is_some() && self.check != check;
        self.check = check;
        self.quiet += 1;
        if std::mem::take(&mut self.note_changed) || check_changed || has_changed != Some(false) || stall_after == 0 {
            self.reset();
        }
    }
}

/// A check's result without its times, which differ on every run.
fn result(check: &Check) -> u64 {
    let is_time = |word: &&str| {
        let number = word.trim_matches(|c: char| !c.is_alphanumeric());
        let is_clock = number.matches(':').count() == 2 && !number.contains('/');
        number.starts_with(|c: char| c.is_ascii_digit()) && (number.contains('.') || number.ends_with('s') || is_clock)
    };
    let words: Vec<&str> = check.output.split_whitespace().collect();
    let is_unit = |at: usize| words.get(at).is_some_and(|word| word.starts_with("ms") || word.starts_with("sec"));
    let kept = words.iter().enumerate().filter(|(at, word)| !is_time(word) && !is_unit(at + 1));
    text::digest(kept.fold(check.exit.to_string(), |all, (_, word)| all + " " + word))
}
