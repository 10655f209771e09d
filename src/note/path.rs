//! Paths in the vault.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::path::{Component, Path};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub const INBOX: &str = "Needs_Action";
pub const DONE: &str = "Done";
pub const STATE: &str = "Ralph_State";
pub const HISTORY: &str = "Ralph_History";

/// A file or folder inside the vault, with `/` between its parts. It is never the vault itself.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct VaultPath(String);

impl VaultPath {
    /// For a path that Ralph has built or listed. One that was typed or stored is parsed.
    pub fn new(path: impl Into<String>) -> Self {
        let path = path.into();
        debug_assert!(Self::try_from(path.clone()).is_ok(), "{path}");
        Self(path)
    }

    /// Sorts before every path, so it can start a range.
    pub fn least() -> Self {
        Self("\0".into())
    }

    pub fn join(&self, name: &str) -> Self {
        Self::new(format!("{self}/{name}"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for VaultPath {
    type Error = String;

    fn try_from(path: String) -> Result<Self, String> {
        match path.split('/').any(|part| ["", ".", ".."].contains(&part)) {
            true => Err(format!("`{path}` is not a path inside the vault")),
            false => Ok(Self(path)),
        }
    }
}

/// As a person types it, also with `./` or backslashes.
impl FromStr for VaultPath {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let path = typed.replace('\\', "/");
        let mut parts = Vec::new();
        for part in Path::new(&path).components() {
            match part {
                Component::CurDir => {}
                Component::Normal(part) => parts.push(part.to_string_lossy()),
                _ => return Err(format!("`{typed}` must be relative to the vault, and inside it")),
            }
        }
        if parts.is_empty() { Err("it names the vault itself".into()) } else { Ok(Self(parts.join("/"))) }
    }
}

impl Deref for VaultPath {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl AsRef<Path> for VaultPath {
    fn as_ref(&self) -> &Path {
        self.0.as_ref()
    }
}

impl Borrow<str> for VaultPath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for VaultPath {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}
