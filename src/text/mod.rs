//! Text from notes and agents, made safe to show and bounded in size.

pub mod markdown;
pub mod readable;
mod tail;

use std::borrow::Cow;
use std::time::Duration;

pub use tail::Tail;

/// The text of a file in UTF-8, or in UTF-16 with a byte order mark. Lines end in `\n`.
pub fn decode(bytes: &[u8]) -> Result<String, &'static str> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed || text.contains('\0') {
        return Err("it is not UTF-8 text; save it again as UTF-8");
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Whether a character steers a terminal or the direction of text, instead of showing.
fn is_hidden(c: char) -> bool {
    (c.is_control() && !matches!(c, '\n' | '\t')) || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Whole logs pass through here, so it looks at eight bytes at a time.
fn is_plain_ascii(text: &str) -> bool {
    let each = |byte: u8| u64::from_ne_bytes([byte; 8]);
    let is_plain = |bytes: &[u8; 8]| {
        // Below 0x80 no sum carries over, and a byte's top bit then says whether it has reached `least`.
        let from = |least: u8| u64::from_ne_bytes(*bytes) + each(0x80 - least);
        let between = |first: u8, last: u8| from(first) & !from(last + 1);
        (between(b' ', b'~') | between(b'\t', b'\n')) & each(0x80) == each(0x80)
    };
    let (words, rest) = text.as_bytes().as_chunks();
    text.is_ascii() && words.iter().all(is_plain) && rest.iter().all(|&byte| is_plain(&[byte; 8]))
}

/// The text without terminal escapes and control characters.
pub fn printable(text: &str) -> Cow<'_, str> {
    if is_plain_ascii(text) || !text.contains(is_hidden) {
        return Cow::Borrowed(text);
    }
    // Line by line, so that an escape that is never closed swallows no more than its line.
    let lines = text.split('\n').map(|line| anstream::adapter::strip_str(line).to_string());
    Cow::Owned(lines.collect::<Vec<_>>().join("\n").replace(is_hidden, ""))
}

/// The text with hidden characters spelt out, for what a person is asked to approve.
pub fn spelt_out(text: &str) -> String {
    let spell = |c: char| if is_hidden(c) { c.escape_default().to_string() } else { c.into() };
    text.chars().map(spell).collect()
}

/// The text as one printable line of at most `width` characters.
pub fn one_line(text: &str, width: usize) -> String {
    let line = printable(text).split_whitespace().collect::<Vec<_>>().join(" ");
    match line.chars().nth(width) {
        Some(_) => line.chars().take(width.saturating_sub(1)).chain(['…']).collect(),
        None => line,
    }
}

/// About the last `bytes` of the text, with a mark if more was there.
pub fn tail(text: &str, bytes: usize) -> String {
    match text.ceil_char_boundary(text.len().saturating_sub(bytes)) {
        0 => text.to_owned(),
        start => format!("[…]{}", &text[start..]),
    }
}

/// About the first `bytes` of the text, with a line that says so if more was there.
pub fn head(text: &str, bytes: usize) -> String {
    match text.len() <= bytes {
        true => text.to_owned(),
        false => format!("{}\n[…]\n", &text[..text.floor_char_boundary(bytes)]),
    }
}

/// The text with a full stop, unless it has an end of its own.
pub fn sentence(text: &str) -> String {
    format!("{text}{}", if text.ends_with(['.', '?', '!', '…']) { "" } else { "." })
}

/// `1 iteration`, `2 iterations`.
pub fn count(number: impl Into<u64>, noun: &str) -> String {
    let number = number.into();
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `1h 2m 3s`, or `40ms` below a second.
pub fn duration(span: Duration) -> String {
    let rounded = match span.as_secs() {
        0 => Duration::from_millis(span.subsec_millis().into()),
        seconds => Duration::from_secs(seconds),
    };
    humantime::format_duration(rounded).to_string()
}

/// A fingerprint that is the same in every release, so it can be stored.
pub fn digest(bytes: impl AsRef<[u8]>) -> u64 {
    // 53 bits survive tools such as jq, which read every JSON number as a float.
    xxhash_rust::xxh3::xxh3_64(bytes.as_ref()) >> 11
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_never_reach_a_terminal() {
        assert_eq!(printable("a\x1b[31mb\x1b]0;title\x07c\r\u{9b}\u{202e}é\n"), "abcé\n");
        assert_eq!(printable("\x1b]never closed\nnext"), "\nnext");
        assert_eq!(spelt_out("ls\r\x1b[2Krm"), "ls\\r\\u{1b}[2Krm");
    }

    #[test]
    fn the_quick_look_agrees_with_the_slow_one() {
        for (c, at) in itertools::iproduct!('\0'..='\u{a0}', 0..10) {
            let mut text = " ~\t\n ~\t\n ".to_owned();
            text.insert(at, c);
            assert_eq!(is_plain_ascii(&text), c.is_ascii() && !is_hidden(c), "{text:?}");
        }
    }

    #[test]
    fn cuts_fall_between_characters() {
        assert_eq!(tail("aé日本", 4), "[…]本");
        assert_eq!(one_line("日本\n  語 x", 4), "日本 …");
    }
}
