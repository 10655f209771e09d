//! The tests inside a Rust source file.

use std::ops::Range;

use super::census::TestCase;
use super::is_same_code;
use crate::text;

/// A function or a module, with its attributes.
struct Item<'a> {
    is_module: bool,
    name: &'a str,
    attributes: &'a str,
    range: Range<usize>,
    after_name: usize,
}

impl Item<'_> {
    fn is_test(&self) -> bool {
        let mut names = self.attributes.split("#[").filter_map(|it| it.split([']', '(']).next());
        !self.is_module && names.any(|name| name.trim().ends_with("test"))
    }

    fn is_test_module(&self) -> bool {
        self.is_module && ["(test)", "(test,"].iter().any(|sign| self.attributes.contains(sign))
    }

    fn is_within(&self, other: &Item) -> bool {
        other.range.start <= self.range.start && self.range.end <= other.range.end
    }
}

pub fn tests(source: &str) -> Vec<TestCase> {
    let code = blanked(source);
    // A module in a file of its own runs no more once this line is gone.
    let counts = |item: &Item| item.is_test() || (item.is_test_module() && code[..item.range.end].ends_with(';'));
    let case = |item: Item| TestCase {
        name: if item.is_module { format!("mod {}", item.name) } else { item.name.into() },
        is_group: false,
        skips: ["ignore", "cfg("].iter().map(|sign| item.attributes.matches(sign).count()).sum(),
        body: (!item.is_module).then(|| text::digest(source[item.after_name..item.range.end].replace([' ', '\n'], ""))),
    };
    items(&code).into_iter().filter(counts).map(case).collect()
}

/// The new source with the tests of the old, if any of them was rewritten. New tests alone are no change.
pub fn restore(old: &str, new: &str) -> Option<String> {
    let (old_code, new_code) = (blanked(old), blanked(new));
    let (olds, news) = (items(&old_code), items(&new_code));
    let is_added = |item: &&Item| item.is_test() && !olds.iter().any(|it| it.is_test() && it.name == item.name);
    let mut originals: Vec<&Item> = Vec::new();
    for item in olds.iter().filter(|item| item.is_test() || item.is_test_module()) {
        if originals.last().is_none_or(|outer| !item.is_within(outer)) {
            originals.push(item);
        }
    }
    let (mut restored, mut from) = (String::new(), 0);
    for item in &news {
        let is_it = |it: &&Item| (it.is_module, it.name) == (item.is_module, item.name);
        let Some(at) = originals.iter().position(is_it).filter(|_| item.range.start >= from) else { continue };
        let original = &old[originals.remove(at).range.clone()];
        let mut present = new[item.range.clone()].to_owned();
        for added in news.iter().filter(is_added).filter(|it| it.is_within(item)) {
            present = present.replacen(&new[added.range.clone()], "", 1);
        }
        if !is_same_code(original, &present) {
            restored += &new[from..item.range.start];
            restored += original;
            from = item.range.end;
        }
    }
    (from > 0).then(|| restored + &new[from..])
}

/// In the order in which they begin.
fn items(code: &str) -> Vec<Item<'_>> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut items = Vec::new();
    for (at, keyword) in code.match_indices("fn ").chain(code.match_indices("mod ")) {
        let rest = code[at + keyword.len()..].trim_start();
        let name = rest.split(|c| !is_word(c)).next().unwrap_or_default();
        if name.is_empty() || code[..at].ends_with(is_word) {
            continue;
        }
        let boundary = code[..at].rfind([';', '{', '}']).map_or(0, |boundary| boundary + 1);
        let start = at - code[boundary..at].trim_start().len();
        let after_name = code.len() - rest.len() + name.len();
        let range = start..end_of_item(code, after_name);
        items.push(Item { is_module: keyword == "mod ", name, attributes: &code[start..at], range, after_name });
    }
    items.sort_by_key(|item| item.range.start);
    items
}

fn end_of_item(code: &str, from: usize) -> usize {
    let mut depth = 0;
    for (at, byte) in code.bytes().enumerate().skip(from) {
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        if depth <= 0 && matches!(byte, b'}' | b';') {
            return at + 1;
        }
    }
    code.len()
}

/// The source with a space for each byte of a comment, a string or a character.
fn blanked(source: &str) -> String {
    let (mut code, mut rest) = (String::with_capacity(source.len()), source);
    while let Some(first) = rest.chars().next() {
        let until = |end: &str, from: usize| rest[from..].find(end).map_or(rest.len(), |at| from + at + end.len());
        let hashes = rest.strip_prefix('r').map(|raw| raw.len() - raw.trim_start_matches('#').len());
        let length = match (first, hashes) {
            ('/', _) if rest.starts_with("//") => until("\n", 2),
            ('/', _) if rest.starts_with("/*") => until("*/", 2),
            (_, Some(hashes)) if rest[1 + hashes..].starts_with('"') => {
                until(&format!("\"{}", "#".repeat(hashes)), hashes + 2)
            }
            ('"', _) => quoted(rest),
            // Any other apostrophe begins a lifetime.
            ('\'', _) if rest.starts_with("'\\") || rest.chars().nth(2) == Some('\'') => quoted(rest),
            _ => 0,
        };
        match length {
            0 => code.push(first),
            _ => code.extend(std::iter::repeat_n(' ', length)),
        }
        rest = &rest[length.max(first.len_utf8())..];
    }
    code
}

/// The length of the literal that the text begins with.
fn quoted(text: &str) -> usize {
    let (bytes, mut at) = (text.as_bytes(), 1);
    while at < bytes.len() && bytes[at] != bytes[0] {
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    bytes.len().min(at + 1)
}
