//! A loop's id.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

/// Lower-case letters, digits and dashes, so that it is safe in a path, a branch and a command.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct LoopId(String);

impl LoopId {
    /// The id for a task of this name.
    pub fn new(task: &str, random: u16) -> Self {
        Self(format!("{}-{random:04x}", crate::note::name::slug(task)))
    }

    /// The same with more random digits, for when this one is taken.
    pub fn lengthened(self, random: u16) -> Self {
        Self(format!("{self}{random:04x}"))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
        (text.starts_with(char::is_alphanumeric) && text.bytes().all(is_allowed)).then(|| Self(text.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for LoopId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).ok_or_else(|| format!("`{text}` is not a loop's id"))
    }
}

impl Deref for LoopId {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for LoopId {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for LoopId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}
