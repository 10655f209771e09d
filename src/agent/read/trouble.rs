//! Knows a usage limit or a bad login by the words that a failed run ends with.

use super::reset;
use crate::machine::Time;
use crate::machine::outcome::Trouble;

const LAST_LINES: usize = 4;
const LAST_BYTES: usize = 1024;

/// Each entry is a list of phrases, all of which stand in one line, in this order.
const LIMITS: &[&[&str]] = &[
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
];

const LOGINS: &[&[&str]] = &[
    &["401 unauthorized"],
    &["not logged in"],
    &["please run /login"],
    &["sign in again"],
    &["invalid api key"],
    &["incorrect api key"],
    &["api key not valid"],
    &["api key is missing"],
    &["missing environment variable", "key"],
    &["credit balance is too low"],
];

/// The last few lines. Earlier ones may be anything, such as the output of a test of limits.
pub fn last_words(text: &str) -> &str {
    let text = text.trim_end();
    let text = &text[text.ceil_char_boundary(text.len().saturating_sub(LAST_BYTES))..];
    text.rmatch_indices('\n').nth(LAST_LINES - 1).map_or(text, |(at, _)| &text[at + 1..])
}

pub fn usage_limit(words: &str, now: Time) -> Option<Trouble> {
    says(words, LIMITS).then(|| limit_until(words, now))
}

/// A usage limit, until the time that the words state, if they state one.
pub fn limit_until(words: &str, now: Time) -> Trouble {
    Trouble::UsageLimit { until: reset::stated(&crate::text::printable(words), now) }
}

pub fn login(words: &str) -> Option<Trouble> {
    says(words, LOGINS).then_some(Trouble::Login)
}

fn says(words: &str, patterns: &[&[&str]]) -> bool {
    let matches = |line: &str, phrases: &[&str]| {
        phrases.iter().try_fold(line, |rest, phrase| Some(rest.split_once(phrase)?.1)).is_some()
    };
    words.to_lowercase().lines().any(|line| patterns.iter().any(|phrases| matches(line, phrases)))
}
