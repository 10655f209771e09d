//! The keys that Ralph reads, wherever they are set: note, `control.md`, config or flag.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

/// Values as they were typed. The items of a list have a line each.
pub type Keys = BTreeMap<Key, String>;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    IntoStaticStr,
    VariantArray,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Key {
    MaxIterations,
    Timeout,
    IdleTimeout,
    MaxCost,
    StallAfter,
    CompletionPromise,
    WatchFile,
    DoneFolder,
    DoneWhen,
    Verify,
    Agent,
    Model,
    Workdir,
    Worktree,
    Setup,
    Context,
    Priority,
    JumpQueue,
    After,
    NotBefore,
    RequiresApproval,
    Draft,
    Status,
}

impl Key {
    pub const ALL: &[Self] = Self::VARIANTS;

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn named(typed: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|key| same_key(key.name(), typed))
    }

    /// The key that `typed` was probably meant to be.
    pub fn near(typed: &str) -> Option<Self> {
        let typed = typed.to_lowercase().replace(['-', ' '], "_");
        Self::ALL.iter().copied().find(|key| {
            // Short keys are one letter away from ordinary words: `mode`, `content`.
            let slips = match key {
                Self::Model | Self::Agent | Self::Context | Self::After | Self::Status => 0,
                _ if key.name().len() < 10 => 1,
                _ => 2,
            };
            key.name().bytes().next() == typed.bytes().next()
                && key.name().len().abs_diff(typed.len()) <= slips
                && strsim::osa_distance(key.name(), &typed) <= slips
        })
    }

    /// Whether the value is free text, in which `#` and brackets mean nothing to YAML.
    pub(super) fn is_prose(self) -> bool {
        matches!(self, Self::Verify | Self::Setup | Self::DoneWhen)
    }
}

/// Keys match in any letter case, however their words are joined.
pub(super) fn same_key(one: &str, other: &str) -> bool {
    fn letters(key: &str) -> impl Iterator<Item = u8> {
        key.bytes().filter(|byte| !b"_- ".contains(byte)).map(|byte| byte.to_ascii_lowercase())
    }
    letters(one).eq(letters(other))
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
