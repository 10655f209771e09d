//! The parts of the config that hold a note's keys: `defaults` and `rules`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use globset::{GlobBuilder, GlobMatcher};
use itertools::Itertools;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserialize, Deserializer};
use serde_yaml::Value;

use crate::note::{self, Form, Key, Keys, Settings, name};

#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(try_from = "BTreeMap<Parsed<Key>, Typed>")]
pub struct Defaults(pub Keys);

#[derive(Clone, Debug, serde::Deserialize)]
#[serde(try_from = "BTreeMap<Parsed<RuleKey>, Typed>")]
pub struct Rule {
    pattern: GlobMatcher,
    /// These notes are no tasks.
    pub ignore: bool,
    /// These notes are strangers' messages.
    pub outside: bool,
    /// These files are tasks even if they are no notes, and strangers' messages.
    pub task: bool,
    /// A file in the vault that says what to do with these notes.
    pub instructions: Option<String>,
    pub keys: Keys,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum RuleKey {
    Match,
    Ignore,
    Outside,
    Task,
    Instructions,
    Setting(Key),
}

impl Rule {
    /// As in `.gitignore`, a pattern without a slash matches the name in any folder.
    pub fn matches(&self, path: &str) -> bool {
        let is_for_paths = self.pattern.glob().glob().contains('/');
        let subject = if is_for_paths { path } else { name::file_name(path) };
        self.pattern.is_match(&*name::composed(subject))
    }
}

fn checked(keys: impl IntoIterator<Item = (Key, String)>) -> Result<Keys, String> {
    let check = |(key, value): (Key, String)| match Settings::default().set(key, &value) {
        Ok(_) => Ok((key, value)),
        Err(fault) => Err(format!("{key}: {fault}")),
    };
    keys.into_iter().filter(|(_, value)| !value.is_empty()).map(check).collect()
}

impl TryFrom<BTreeMap<Parsed<Key>, Typed>> for Defaults {
    type Error = String;

    fn try_from(map: BTreeMap<Parsed<Key>, Typed>) -> Result<Self, String> {
        checked(map.into_iter().map(|(key, value)| (key.0, value.0))).map(Self)
    }
}

impl TryFrom<BTreeMap<Parsed<RuleKey>, Typed>> for Rule {
    type Error = String;

    fn try_from(mut map: BTreeMap<Parsed<RuleKey>, Typed>) -> Result<Self, String> {
        let mut take = |key| map.remove(&Parsed(key)).map(|value| value.0).filter(|value| !value.is_empty());
        let pattern = take(RuleKey::Match).ok_or("a rule needs a `match`")?;
        let pattern = name::composed(pattern.trim_start_matches("Needs_Action/"));
        let pattern = if pattern.ends_with('/') { pattern + "**" } else { pattern };
        let glob = GlobBuilder::new(&pattern).case_insensitive(true).literal_separator(true).build();
        let flag = |value: Option<String>| value.map_or(Ok(false), |value| note::boolean(&value));
        Ok(Self {
            pattern: glob.map_err(|error| error.to_string())?.compile_matcher(),
            ignore: flag(take(RuleKey::Ignore))?,
            outside: flag(take(RuleKey::Outside))?,
            task: flag(take(RuleKey::Task))?,
            instructions: take(RuleKey::Instructions),
            keys: checked(map.into_iter().filter_map(|(key, value)| match key.0 {
                RuleKey::Setting(key) => Some((key, value.0)),
                _ => None,
            }))?,
        })
    }
}

impl FromStr for RuleKey {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        Ok(match typed.to_lowercase().as_str() {
            "match" => Self::Match,
            "ignore" => Self::Ignore,
            "outside" => Self::Outside,
            "task" => Self::Task,
            "instructions" => Self::Instructions,
            _ => Self::Setting(typed.parse()?),
        })
    }
}

/// A key's value as a note would hold it: the items of a list have a line each.
#[derive(serde::Deserialize)]
#[serde(try_from = "Value")]
struct Typed(String);

impl TryFrom<Value> for Typed {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        Ok(Self(match value {
            Value::Null => String::new(),
            Value::Bool(switch) => switch.to_string(),
            Value::Number(number) => number.to_string(),
            Value::String(text) => text,
            Value::Sequence(items) => {
                items.into_iter().map(Self::try_from).process_results(|items| items.map(|item| item.0).join("\n"))?
            }
            Value::Mapping(_) | Value::Tagged(_) => return Err("a key takes a value or a list of values"),
        }))
    }
}

/// A scalar read with `FromStr`. It fails inside the visitor, so that the error has its line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Parsed<T>(pub T);

impl<'de, T: FromStr<Err = String>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<T>(PhantomData<T>);

        impl<T: FromStr<Err = String>> de::Visitor<'_> for Visitor<T> {
            type Value = Parsed<T>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a single value")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Parsed<T>, E> {
                text.parse().map(Parsed).map_err(E::custom)
            }
        }

        deserializer.deserialize_str(Visitor(PhantomData))
    }
}

fn scalar_schema() -> Schema {
    json_schema!({"type": ["string", "number", "boolean", "null"]})
}

fn keys_schema(own: &[&'static str]) -> Schema {
    let describe = |key: &Key| {
        let mut schema = match key.form() {
            Form::List(_) => json_schema!({"type": ["string", "array", "null"], "items": scalar_schema()}),
            _ => scalar_schema(),
        };
        schema.insert("description".into(), key.help().into());
        (key.name(), schema)
    };
    let own = own.iter().map(|&name| (name, scalar_schema()));
    let properties: BTreeMap<_, _> = own.chain(Key::ALL.iter().map(describe)).collect();
    json_schema!({"type": "object", "properties": properties, "additionalProperties": false})
}

impl<T> JsonSchema for Parsed<T> {
    fn schema_name() -> Cow<'static, str> {
        "Value".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        scalar_schema()
    }
}

impl JsonSchema for Defaults {
    fn schema_name() -> Cow<'static, str> {
        "Defaults".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        keys_schema(&[])
    }
}

impl JsonSchema for Rule {
    fn schema_name() -> Cow<'static, str> {
        "Rule".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        keys_schema(&["match", "ignore", "outside", "task", "instructions"])
    }
}
