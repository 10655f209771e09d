//! Keeps the values of copied files out of the vault, which may be synced to anywhere.

use std::borrow::Cow;
use std::path::Path;

use super::{Worktree, files};
use crate::log::OrLog;

const MASKED: &str = "[masked]";
/// Shorter values, such as `true` and `3000`, are everywhere.
const SHORTEST: usize = 6;
/// A larger file is data, and no list of keys.
const FILE_BYTES: u64 = 64 * 1024;
/// Each value costs a pass over the output.
const MOST_VALUES: usize = 2000;

#[derive(Clone, Debug, Default)]
pub struct Mask {
    /// The longest first, since one may hold another.
    values: Vec<String>,
}

impl Mask {
    /// Of the files as the user has them: the agent may change its copies. What cannot be read was not copied.
    pub fn of(worktree: &Worktree) -> Self {
        let mut values = Vec::new();
        let mut read = |file: &Path| {
            let is_wanted = values.len() < MOST_VALUES;
            if is_wanted && file.metadata().is_ok_and(|it| it.is_file() && it.len() <= FILE_BYTES) {
                let bytes = fs_err::read(file).or_log("read a copied file").unwrap_or_default();
                let text = String::from_utf8(bytes).unwrap_or_default();
                values.extend(values_in(&text).into_iter().filter(|value| value.len() >= SHORTEST));
            }
            is_wanted
        };
        for path in worktree.copy.iter().filter_map(|entry| worktree.locate(entry)) {
            let path = worktree.repository.join(path);
            read(&path);
            files::walk(&path, |inner, _| Ok(read(&path.join(inner)))).or_log("read a copied folder");
        }
        values.sort_by(|one, other| other.len().cmp(&one.len()).then(one.cmp(other)));
        values.dedup();
        Self { values }
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn apply<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let mask = |text: Cow<'t, str>, value: &String| match text.contains(value) {
            true => text.replace(value, MASKED).into(),
            false => text,
        };
        self.values.iter().fold(text.into(), mask)
    }

    /// How many bytes at the end of a piece of output may be the beginning of a value.
    pub fn undecided(&self, text: &str) -> usize {
        let longest = self.values.first().map_or(0, String::len);
        let begins_value = |&at: &usize| {
            text.get(at..).is_some_and(|end| self.values.iter().any(|it| it.len() > end.len() && it.starts_with(end)))
        };
        (text.len().saturating_sub(longest)..text.len()).find(begins_value).map_or(0, |at| text.len() - at)
    }
}

/// The strings of JSON; else what follows each line's `=` or `: `, or the whole line, as in a key file.
fn values_in(text: &str) -> Vec<String> {
    let mut values = Vec::new();
    match serde_json::from_str(text) {
        Ok(json @ (serde_json::Value::Object(_) | serde_json::Value::Array(_))) => strings_in(&json, &mut values),
        _ => values.extend(text.lines().map(str::trim).filter(|line| !line.starts_with('#')).map(value_of)),
    }
    // The password in an address is often printed by itself.
    let password = |url: &String| Some(url.split_once("://")?.1.rsplit_once('@')?.0.split_once(':')?.1.to_owned());
    let passwords: Vec<String> = values.iter().filter_map(password).collect();
    [values, passwords].concat()
}

fn strings_in(json: &serde_json::Value, values: &mut Vec<String>) {
    match json {
        serde_json::Value::String(text) => values.extend(text.lines().map(Into::into)),
        serde_json::Value::Array(items) => items.iter().for_each(|item| strings_in(item, values)),
        serde_json::Value::Object(fields) => fields.values().for_each(|field| strings_in(field, values)),
        _ => {}
    }
}

fn value_of(line: &str) -> String {
    let is_padded_key = line.len() > 40 && !line.trim_end_matches('=').contains(['=', '_', ' ']);
    let pairs = [line.split_once('='), line.split_once(": ")].into_iter().flatten();
    let pair = pairs.min_by_key(|(name, _)| name.len()).filter(|_| !is_padded_key);
    let value = pair.map_or(line, |(_, value)| value.trim());
    let value = match value.chars().next() {
        Some(quote @ ('"' | '\'')) => value[1..].rsplit_once(quote).map_or(&value[1..], |(inner, _)| inner),
        _ => value.split(" #").next().unwrap_or(value).trim_end(),
    };
    value.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_found_in_the_usual_formats() {
        let env = "# note\nexport A=\"one two\" # why\nB=three # why\nC=db://me:s3cret@host/x\nd: four=4\n";
        assert_eq!(values_in(env), ["one two", "three", "db://me:s3cret@host/x", "four=4", "s3cret"]);
        assert_eq!(values_in(r#"{"a": {"b": ["x\ny"]}, "n": 1}"#), ["x", "y"]);
        let key = format!("{}==", "Ab+/".repeat(12));
        assert_eq!(values_in(&key), [key]);
    }

    #[test]
    fn the_beginning_of_a_value_is_held_back() {
        let mask = Mask { values: vec!["hunter22".into()] };
        assert_eq!([mask.undecided("é hunt"), mask.undecided("hunter22"), mask.undecided("plain")], [4, 0, 0]);
        assert_eq!(mask.apply("a hunter22 b"), "a [masked] b");
    }
}
