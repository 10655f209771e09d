//! Front matter, read one key at a time.
//!
//! One real note in twelve is invalid YAML (`subject: Re: hello`), so the block is cut into
//! entries by its layout, and YAML only ever sees a single value that Ralph asked for.

use super::key::{Keys, same_key};
use super::table::{Key, Settings};

const MAX_VALUE_BYTES: usize = 64 * 1024;

pub struct FrontMatter<'a> {
    entries: Vec<Entry<'a>>,
    pub body: &'a str,
}

struct Entry<'a> {
    key: &'a str,
    /// The rest of the line after the colon.
    head: &'a str,
    /// The lines that go on with the value.
    more: Vec<&'a str>,
}

impl<'a> FrontMatter<'a> {
    pub fn of(text: &'a str) -> Result<Self, String> {
        let none = Self { entries: Vec::new(), body: text };
        let Some((_, rest)) = text.trim_start().split_once('\n').filter(|(top, _)| is_rule(top)) else {
            return Ok(none);
        };
        let margin = rest.lines().find(|line| !line.trim().is_empty()).map_or(0, indent);
        let mut end = 0;
        for line in rest.split_inclusive('\n') {
            if indent(line) <= margin + 1 && (is_rule(line) || line.trim_end() == "...") {
                let entries = entries(&rest[..end], margin);
                // Prose between two rules is no front matter.
                let is_prose = entries.is_empty() && !rest[..end].trim().is_empty();
                return Ok(if is_prose { none } else { Self { entries, body: &rest[end + line.len()..] } });
            }
            end += line.len();
        }
        let top = rest.split("\n\n").next().unwrap_or_default();
        match entries(top, margin).iter().find_map(|entry| Key::named(entry.key)) {
            Some(key) => Err(format!("its front matter sets {key} but has no closing `---` line")),
            None => Ok(none),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn has(&self, key: &str) -> bool {
        self.entries.iter().any(|entry| same_key(entry.key, key))
    }

    /// The first value of a key that is not a setting.
    pub fn first(&self, key: &str) -> Option<String> {
        let mut entries = self.entries.iter().filter(|entry| same_key(entry.key, key));
        entries.find_map(|entry| entry.value(true).ok().flatten())
    }

    /// The same, read as a setting would be: the items of a list have a line each.
    pub fn value(&self, key: &str) -> Option<String> {
        let mut entries = self.entries.iter().filter(|entry| same_key(entry.key, key));
        entries.find_map(|entry| entry.value(false).ok().flatten())
    }

    /// The settings that have one good value, and what is wrong with the others.
    pub fn keys(&self) -> (Keys, Keys) {
        let (mut keys, mut faults) = (Keys::new(), Keys::new());
        for entry in &self.entries {
            let Some(key) = Key::named(entry.key) else { continue };
            let taken = entry.value(key.is_prose()).and_then(|value| {
                let Some(value) = value else { return Ok(()) };
                let settings = Settings::default().set(key, &value)?;
                match keys.insert(key, value.clone()) {
                    Some(old) if Settings::default().set(key, &old) != Ok(settings) => {
                        Err(format!("it is set twice, to `{old}` and to `{value}`"))
                    }
                    _ => Ok(()),
                }
            });
            if let Err(fault) = taken {
                faults.insert(key, crate::text::one_line(&format!("{key}: {fault}"), 200));
            }
        }
        keys.retain(|key, _| !faults.contains_key(key));
        (keys, faults)
    }

    /// Remarks on keys that are nearly Ralph's.
    pub fn hints(&self) -> Vec<String> {
        let foreign = self.entries.iter().filter(|entry| Key::named(entry.key).is_none());
        let hint = |entry: &Entry| {
            Key::near(entry.key).map(|key| format!("`{}` is ignored; did you mean `{key}`?", entry.key))
        };
        foreign.filter_map(hint).take(Key::ALL.len()).collect()
    }
}

/// A front matter block with these entries.
pub fn write<K: serde::Serialize, V: serde::Serialize>(entries: impl IntoIterator<Item = (K, V)>) -> String {
    let mut yaml = Vec::new();
    serde::Serializer::collect_map(&mut serde_yaml::Serializer::new(&mut yaml), entries)
        .expect("flat properties are valid YAML");
    format!("---\n{}---\n", String::from_utf8_lossy(&yaml))
}

/// A number or a switch as such, since Obsidian gives a property one type in the whole vault.
pub fn typed(value: &str) -> serde_json::Value {
    let parsed = value.parse().ok().filter(|parsed: &serde_json::Value| parsed.is_number() || parsed.is_boolean());
    parsed.filter(|parsed| parsed.to_string().as_str() == value).unwrap_or_else(|| value.into())
}

/// The text with one key of its front matter set, and all else as it was.
pub fn set(text: &str, key: &str, value: &str) -> String {
    let block = write([(key, typed(value))]);
    let new = block.trim_start_matches("---\n").trim_end_matches("---\n");
    let Some(front) = FrontMatter::of(text).ok().filter(|front| !front.is_empty()) else {
        return format!("{block}{text}");
    };
    let mut lines = text[..text.len() - front.body.len()].trim_start().split_inclusive('\n');
    let mut result = format!("{}{new}", lines.next().unwrap_or_default());
    let mut replaced = false;
    for line in lines {
        if !continues(line, 0) {
            replaced = split_entry(line).is_some_and(|(typed, _)| same_key(typed, key));
        }
        if !replaced {
            result.push_str(line);
        }
    }
    result + front.body
}

/// The text without the keys that are meant for Ralph, and all else as it was.
pub fn without_settings(text: &str) -> String {
    let Some(front) = FrontMatter::of(text).ok().filter(|front| !front.is_empty()) else { return text.into() };
    let mut is_setting = false;
    let mut kept = Vec::new();
    for line in text[..text.len() - front.body.len()].trim_start().split_inclusive('\n') {
        let is_own =
            split_entry(line).is_some_and(|(key, _)| Key::named(key).is_some() || key == super::CONVERSATION_KEY);
        is_setting = if continues(line, 0) { is_setting } else { is_own };
        if !is_setting {
            kept.push(line);
        }
    }
    // With only its two rules left, the block goes.
    if kept.len() <= 2 { front.body.trim_start_matches(['\r', '\n']).into() } else { kept.concat() + front.body }
}

/// `---`, also as a phone's keyboard turns it into long dashes.
fn is_rule(line: &str) -> bool {
    let line = line.trim();
    line.chars().all(|c| "-–—".contains(c)) && line.len() >= 3
}

fn indent(line: &str) -> usize {
    line.chars().take_while(|c| matches!(c, ' ' | '\t' | '\u{a0}')).count()
}

fn continues(line: &str, margin: usize) -> bool {
    indent(line) > margin || line.trim().is_empty() || line.trim_start().starts_with("- ")
}

fn split_entry(line: &str) -> Option<(&str, &str)> {
    let (key, head) = line.split_once([':', '：'])?;
    let key = key.trim().trim_matches(['"', '\'']);
    let is_key = key.chars().all(|c| c.is_alphanumeric() || "_- ".contains(c));
    (is_key && !key.is_empty()).then_some((key, head.trim()))
}

fn entries(block: &str, margin: usize) -> Vec<Entry<'_>> {
    let mut entries: Vec<Entry> = Vec::new();
    let mut open = false;
    for line in block.lines() {
        // Under a one-line value, an indented key cannot be YAML, so it is a slip of the space bar.
        let strayed = || {
            split_entry(line).is_some_and(|(key, _)| Key::named(key).is_some())
                && entries.last().is_some_and(Entry::is_one_line)
        };
        if continues(line, margin) && !strayed() {
            if let Some(entry) = entries.last_mut().filter(|_| open) {
                entry.more.push(line);
            }
        } else if !line.starts_with('#') {
            let entry = split_entry(line);
            open = entry.is_some();
            entries.extend(entry.map(|(key, head)| Entry { key, head, more: Vec::new() }));
        }
    }
    entries
}

impl Entry<'_> {
    fn is_one_line(&self) -> bool {
        self.more.is_empty() && !self.head.is_empty() && !self.head.starts_with(['|', '>'])
    }

    /// The value as text; `None` if it is blank.
    fn value(&self, is_prose: bool) -> Result<Option<String>, String> {
        let more = || self.more.iter().map(|line| line.trim()).filter(|line| !line.is_empty());
        let whole = format!("{}\n{}", self.head, self.more.join("\n"));
        if whole.len() > MAX_VALUE_BYTES {
            return Err("the value is longer than 64 KiB".into());
        }
        let head = if self.head.starts_with("# ") { "" } else { self.head };
        let text = if head.starts_with(['|', '>']) {
            serde_yaml::from_str(&whole).map_err(|error| error.to_string())?
        } else if head.is_empty() && more().all(|line| line.starts_with('-')) {
            more().map(|item| scalar(&item[1..], is_prose)).collect::<Vec<_>>().join("\n")
        } else if let Some(items) = flow_list(&whole).filter(|items| !is_prose || items.is_empty()) {
            items.join("\n")
        } else {
            scalar(&[head].into_iter().chain(more()).collect::<Vec<_>>().join(" "), is_prose)
        };
        Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty()))
    }
}

/// `[a, b]`, but not Obsidian's `[[link]]`.
fn flow_list(text: &str) -> Option<Vec<String>> {
    // An alias can repeat a value without bound.
    let is_list = text.starts_with('[') && !text.contains('*');
    is_list.then(|| serde_yaml::from_str(text).ok()).flatten()
}

fn scalar(text: &str, is_prose: bool) -> String {
    let text = text.trim();
    if text.starts_with(['"', '\''])
        && let Ok(unquoted) = serde_yaml::from_str(text)
    {
        return unquoted;
    }
    let comment = text.match_indices('#').map(|(at, _)| at).find(|&at| {
        // `fix #12` is text, whatever YAML says.
        let is_number = text[at + 1..].starts_with(|c: char| c.is_ascii_digit());
        !is_prose && !is_number && text[..at].ends_with(char::is_whitespace)
    });
    let text = text[..comment.unwrap_or(text.len())].trim();
    let curly = text.strip_prefix(['“', '‘', '„']).and_then(|text| text.strip_suffix(['”', '’', '“']));
    match curly.unwrap_or(text) {
        "null" | "Null" | "NULL" => String::new(),
        text => text.to_owned(),
    }
}
