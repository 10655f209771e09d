//! What every CLI's stream is translated into.

use std::borrow::Cow;

use serde_json::value::RawValue;

use crate::machine::outcome::{Trouble, Usage};

/// How much of a tool's input or output the log shows.
pub const EXCERPT_BYTES: usize = 400;

pub enum Event<'a> {
    /// The id of the conversation.
    Session(&'a str),
    /// A whole message of the agent's.
    Said(&'a str),
    /// The next piece of a message.
    Saying(&'a str),
    /// The agent's turn is over, so its last message was its answer.
    Finished,
    /// The agent's turn is over, with this answer.
    Answered(&'a str),
    /// A shell command.
    Command(&'a str),
    /// A call of any other tool.
    Tool { name: &'a str, input: &'a str },
    /// What a tool gave back.
    Output(&'a str),
    /// A remark that is only for the log.
    Aside(&'a str),
    /// What was used since the last such event.
    Used(Usage),
    /// What the whole conversation has used, earlier runs included.
    UsedInAll(Usage),
    /// Whether a subscription pays.
    FlatRate(bool),
    /// The cause of the failure, should the run fail.
    Cause(Trouble),
    /// The run has failed, in these words.
    Failed(&'a str),
    /// The CLI would go on trying for minutes, to no end.
    Hopeless,
}

/// The start of a JSON value, as text. The rest of a long value is never decoded.
pub fn excerpt(value: &RawValue) -> Cow<'_, str> {
    let json = value.get();
    let start = |bytes| &json[..json.floor_char_boundary(bytes)];
    if !json.starts_with('"') {
        return start(EXCERPT_BYTES + 4).into();
    }
    if json.len() <= 2 * EXCERPT_BYTES {
        return serde_json::from_str(json).map_or(json.into(), Cow::Owned);
    }
    // The cut may fall inside an escape, and the longest of those has twelve bytes.
    let close = |back| serde_json::from_str(&format!("{}…\"", start(2 * EXCERPT_BYTES - back))).ok();
    (0..12).find_map(close).map_or(start(EXCERPT_BYTES).into(), Cow::Owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_is_text_wherever_the_cut_falls() {
        for shift in 0..12 {
            let json = format!("\"{}{}\"", "x".repeat(shift), "\\ud83d\\ude00".repeat(100));
            let text = excerpt(serde_json::from_str(&json).unwrap());
            assert!(text.ends_with("😀😀…"), "{text}");
        }
    }
}
