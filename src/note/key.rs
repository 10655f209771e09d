//! What a key is, wherever it is set: in a note, `control.md`, the config or a flag.

use std::collections::BTreeMap;
use std::str::FromStr;

use super::table::Key;

/// Values as they were typed. The items of a list have a line each.
pub type Keys = BTreeMap<Key, String>;

/// How a value is written, with what `--help` calls it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Switch,
    Line(&'static str),
    /// A path in the vault, on one line.
    Path(&'static str),
    /// Other tools write these in many shapes, so only their words count.
    Words(&'static str),
    /// Free text, in which `#` and brackets mean nothing to YAML.
    Prose(&'static str),
    List(&'static str),
}

/// What a value can make Ralph do. `machine/trust.rs` has the rule for each.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trust {
    Free,
    /// Any value needs approval.
    Approved,
    /// It is the name of a check, or else a shell command.
    Command,
    /// The same, but a stranger may not even name one.
    Condition,
    /// It is free for all but a stranger.
    Personal,
    Workdir,
    Agent,
    /// It is an agent, or else switches the reviewer off.
    Reviewer,
}

/// Makes `Key` and `Settings` from the table. A row that lacks a column does not compile.
macro_rules! define_keys {
    ($($key:ident {
        $(#[$attribute:meta])*
        $field:ident: $type:ty = $default:expr,
        help: $help:literal,
        form: $form:ident $(($value_name:literal))?,
        parse: $parse:expr,
        trust: $trust:ident,
        loosens: $loosens:expr,
    })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Key {
            $(#[doc = $help] $key,)*
        }

        /// The value of every key.
        #[derive(Clone, Debug, PartialEq, serde::Serialize)]
        pub struct Settings {
            $($(#[$attribute])* pub $field: $type,)*
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        impl Key {
            pub const ALL: &[Self] = &[$(Self::$key,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$key => stringify!($field),)* }
            }

            pub fn help(self) -> &'static str {
                match self { $(Self::$key => $help,)* }
            }

            pub fn form(self) -> Form {
                match self { $(Self::$key => Form::$form $(($value_name))?,)* }
            }

            pub fn trust(self) -> Trust {
                match self { $(Self::$key => Trust::$trust,)* }
            }

            /// Whether its value in `new` makes success easier to claim, or lets the agent do more.
            pub fn loosens(self, old: &Settings, new: &Settings) -> bool {
                match self {
                    $(Self::$key => {
                        let loosens: fn(&$type, &$type) -> bool = $loosens;
                        loosens(&old.$field, &new.$field)
                    })*
                }
            }

            pub(super) fn parse_into(self, settings: &mut Settings, text: &str) -> Result<(), String> {
                match self {
                    $(Self::$key => {
                        let parse: fn(&str) -> Result<$type, String> = $parse;
                        settings.$field = parse(text)?;
                    })*
                }
                Ok(())
            }
        }
    };
}
pub(super) use define_keys;

impl Key {
    pub fn named(typed: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|key| same_key(key.name(), typed))
    }

    /// The key that `typed` was probably meant to be.
    pub fn near(typed: &str) -> Option<Self> {
        let typed = typed.to_lowercase().replace(['-', ' '], "_");
        Self::ALL.iter().copied().find(|key| {
            // Short keys are one letter away from ordinary words: `mode`, `content`.
            let slips = match key {
                Self::Model | Self::Agent | Self::Context | Self::After | Self::Every | Self::When | Self::Status => 0,
                _ if key.name().len() < 10 => 1,
                _ => 2,
            };
            key.name().bytes().next() == typed.bytes().next()
                && key.name().len().abs_diff(typed.len()) <= slips
                && strsim::osa_distance(key.name(), &typed) <= slips
        })
    }

    pub(super) fn is_prose(self) -> bool {
        matches!(self.form(), Form::Prose(_))
    }
}

/// Keys match in any letter case, however their words are joined.
pub(super) fn same_key(one: &str, other: &str) -> bool {
    fn letters(key: &str) -> impl Iterator<Item = u8> {
        key.bytes().filter(|byte| !b"_- ".contains(byte)).map(|byte| byte.to_ascii_lowercase())
    }
    // Each key of each note meets some seventy others, and nearly all differ at once.
    let starts = [one, other].map(|key| key.bytes().next().filter(u8::is_ascii_alphabetic));
    !matches!(starts, [Some(one), Some(other)] if !one.eq_ignore_ascii_case(&other)) && letters(one).eq(letters(other))
}

impl FromStr for Key {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        Self::named(typed).ok_or_else(|| match Self::near(typed) {
            Some(key) => format!("unknown key `{typed}`; did you mean `{key}`?"),
            None => format!("unknown key `{typed}`"),
        })
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(self.name())
    }
}
