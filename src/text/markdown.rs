//! Foreign text inside markdown, where it must stay text.

use super::{one_line, printable};

const ZERO_WIDTH_SPACE: char = '\u{200b}';

/// The text, unchanged, in a code fence that nothing in it can close.
pub fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat((longest + 1).max(4));
    format!("{fence}text\n{}\n{fence}", text.trim_end_matches('\n'))
}

/// The text as a block in a note.
pub fn block(text: &str) -> String {
    let text = inert(&printable(text));
    // Dataview takes any code that starts like this for a query, and runs `$=` as JavaScript.
    if text.trim_start().starts_with(['=', '$']) {
        return fenced(&format!("{ZERO_WIDTH_SPACE}{text}"));
    }
    fenced(&text)
}

/// The text as part of a line, a link's label or a table's cell.
pub fn inline(text: &str) -> String {
    escape(&one_line(text, 400))
}

/// The text as code within a line.
pub fn code(text: &str) -> String {
    let ticks = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0) + 1);
    let guard = if text.trim_start().starts_with(['=', '$', '`']) { ZERO_WIDTH_SPACE.into() } else { String::new() };
    let end = if text.ends_with('`') { " " } else { "" };
    format!("{ticks}{guard}{text}{end}{ticks}")
}

/// The text with no character that markdown gives a meaning within a line.
pub fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in inert(text).chars() {
        if "\\`*_[]<>|#$~=%&".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// Breaks what Obsidian's Templater and Dataview plug-ins would run, even inside code.
pub fn inert(text: &str) -> String {
    text.replace("<%", &format!("<{ZERO_WIDTH_SPACE}%"))
        .replace("```dataview", &format!("```{ZERO_WIDTH_SPACE}dataview"))
}

/// A link to a relative path.
pub fn link(label: &str, path: &str) -> String {
    format!("[{}]({})", inline(label), encode_path(path))
}

pub fn encode_path(path: &str) -> String {
    use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    utf8_percent_encode(path, ESCAPED).to_string()
}
