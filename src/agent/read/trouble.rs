//! Tells the trouble of a provider, an account or the network by an HTTP status or, where a CLI
//! gives no code of its own, by the words that a failed run ends with.

use super::reset;
use crate::machine::Time;
use crate::machine::outcome::Trouble;
use crate::text;

const LAST_LINES: usize = 4;
const LAST_BYTES: usize = 1024;

pub const LIMIT: Trouble = Trouble::UsageLimit { until: None };

/// Each entry is a list of phrases, all of which stand in one line, in this order.
type Patterns = &'static [&'static [&'static str]];

const LIMITS: Patterns = &[
    &["hit your ", "limit"],
    &["reached your ", "limit"],
    &["usage limit", "reached"],
    &["usage limit", "exceeded"],
    &["limit reached", "reset"],
    &["limit will reset"],
    &["out of extra usage"],
    &["rate limit reached"],
    &["rate limit exceeded"],
    &["rate_limit_error"],
    &["429", "too many requests"],
    &["quota exceeded"],
    &["exceeded your ", "quota"],
    &["exhausted your "],
    &["resource_exhausted"],
    &["insufficient_quota"],
    &["credit balance is too low"],
    &["out of credits"],
    &["insufficient credits"],
    &["hit your spend cap"],
    &["exceeded", "spending cap"],
];

const OUTAGES: Patterns = &[
    &["api error: 5"],
    &["api error", "connect"],
    &["api error", "timed out"],
    &["apiconnectionerror"],
    &["overloaded_error"],
    &["model is overloaded"],
    &["model is at capacity"],
    &["experiencing high demand"],
    &["stream disconnected"],
];

/// From a plain agent these could be about the task's own servers.
const NETWORK: Patterns = &[
    &["fetch failed"],
    &["error sending request"],
    &["unable to connect"],
    &["cannot connect to api"],
    &["connection reset"],
    &["socket connection was closed"],
    &["socket hang up"],
    &["econnre"],
    &["enotfound"],
    &["etimedout"],
    &["eai_again"],
    &["service unavailable"],
    &["bad gateway"],
];

const LOGINS: Patterns = &[
    &["401 unauthorized"],
    &["not logged in"],
    &["please run /login"],
    &["sign in again"],
    &["invalid api key"],
    &["incorrect api key"],
    &["api key not valid"],
    &["api key expired"],
    &["api key is missing"],
];

const OVERFLOWS: Patterns =
    &[&["prompt is too long"], &["context_length_exceeded"], &["input token count", "exceeds the maximum"]];

/// The words that may stand before a limit's phrase in a message that is about nothing else.
const OPENINGS: [&str; 15] = [
    "", "you", "ve", "re", "have", "your", "claude", "ai", "api", "error", "sorry", "session", "weekly", "daily",
    "hour",
];

pub fn of_status(status: u64) -> Option<Trouble> {
    match status {
        401 | 403 => Some(Trouble::Login),
        402 | 429 => Some(LIMIT),
        408 | 499..=599 => Some(Trouble::Outage),
        413 => Some(Trouble::Overflow),
        _ => None,
    }
}

/// By the HTTP status that follows `cue` in a CLI's message.
pub fn of_status_after(cue: &str, message: &str) -> Option<Trouble> {
    of_status(message.split_once(cue)?.1.get(..3)?.parse().ok()?)
}

/// By the words of a CLI's own error.
pub fn of_cli(words: &str) -> Option<Trouble> {
    let kinds = [(LOGINS, Trouble::Login), (OVERFLOWS, Trouble::Overflow), (NETWORK, Trouble::Outage)];
    of_plain(words).or_else(|| first_said(words, &kinds))
}

/// By the last words of a plain agent that has failed.
pub fn of_plain(words: &str) -> Option<Trouble> {
    first_said(words, &[(LIMITS, LIMIT), (OUTAGES, Trouble::Outage)])
}

/// Whether the text is a limit's message and nothing else, unlike an answer that mentions one.
pub fn is_only_a_limit(text: &str) -> bool {
    let text = text::printable(text.trim()).to_lowercase();
    let Some(first) = text.lines().next().filter(|_| last_words(&text) == text) else { return false };
    let is_opening = |before: &str| before.split(|c: char| !c.is_alphabetic()).all(|word| OPENINGS.contains(&word));
    let opens = |phrases: &[&str]| first.split_once(phrases[0]).is_some_and(|(before, _)| is_opening(before));
    LIMITS.iter().any(|phrases| says(first, phrases) && opens(phrases))
}

/// The last few lines. Earlier ones may be anything, such as the output of a test of limits.
pub fn last_words(text: &str) -> &str {
    let text = text.trim_end();
    let text = &text[text.ceil_char_boundary(text.len().saturating_sub(LAST_BYTES))..];
    text.rmatch_indices('\n').nth(LAST_LINES - 1).map_or(text, |(at, _)| &text[at + 1..])
}

impl Trouble {
    /// Gives a usage limit the end that these words state, unless it has one.
    pub(super) fn timed(self, words: &str, now: Time) -> Self {
        match self {
            LIMIT => Self::UsageLimit { until: reset::stated(&text::printable(words), now) },
            other => other,
        }
    }
}

fn first_said(words: &str, kinds: &[(Patterns, Trouble)]) -> Option<Trouble> {
    let words = words.to_lowercase();
    let is_said = |phrases: &&[&str]| words.lines().any(|line| says(line, phrases));
    kinds.iter().find(|(patterns, _)| patterns.iter().any(is_said)).map(|(_, trouble)| *trouble)
}

fn says(line: &str, phrases: &[&str]) -> bool {
    phrases.iter().try_fold(line, |rest, phrase| Some(rest.split_once(phrase)?.1)).is_some()
}
