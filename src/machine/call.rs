//! A tool call in words.

use itertools::Itertools;
use serde_json::{Map, Value};

use super::outcome::Action;

/// Whom it reaches, and what about. A person has to see these first.
const FIRST: [&str; 10] = ["to", "recipient", "recipients", "email", "cc", "bcc", "channel", "url", "subject", "title"];

impl Action {
    /// Its arguments, in the order in which to read them. A shell command has none.
    pub fn fields(&self) -> Vec<(String, Value)> {
        let fields: Option<Map<String, Value>> =
            serde_json::from_str(&self.input).ok().filter(|_| self.tool != "shell");
        let rank = |(name, value): &(String, Value)| {
            let place = FIRST.iter().position(|first| first.eq_ignore_ascii_case(name));
            (place.unwrap_or(FIRST.len()), value.to_string().len() > 80)
        };
        fields.into_iter().flatten().sorted_by_key(rank).collect()
    }

    pub fn in_words(&self) -> String {
        let field = |(name, value): &(String, Value)| match value {
            Value::String(text) => format!("{name}: {text}"),
            other => format!("{name}: {other}"),
        };
        match &self.fields()[..] {
            [] => self.input.clone(),
            fields => fields.iter().map(field).join(" · "),
        }
    }
}
