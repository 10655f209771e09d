//! Files that mean something by being there.

use std::io;

use super::Vault;
use super::layout::{INBOX, STATE};
use crate::disk::WriteAt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flag {
    Stop,
    Iterate,
}

impl Flag {
    /// Obsidian Sync skips dotfiles, and a phone's keyboard starts a name with a capital.
    pub fn names(self) -> [&'static str; 3] {
        match self {
            Self::Stop => [".ralph_stop", "ralph_stop.md", "Ralph_stop.md"],
            Self::Iterate => [".ralph_iterate", "ralph_iterate.md", "Ralph_iterate.md"],
        }
    }

    pub fn named(file: &str) -> Option<Self> {
        [Self::Stop, Self::Iterate].into_iter().find(|flag| flag.names().contains(&file))
    }

    /// Where this flag can lie for one loop, or for all.
    pub fn paths(self, id: Option<&str>) -> Vec<String> {
        let folders = match id {
            Some(id) => vec![format!("{STATE}/{id}/")],
            None => vec![String::new(), format!("{INBOX}/"), format!("{STATE}/")],
        };
        folders.iter().flat_map(|folder| self.names().map(|name| format!("{folder}{name}"))).collect()
    }
}

impl Vault {
    /// The path of this flag, if it is set for the whole vault.
    pub fn flag(&self, flag: Flag) -> io::Result<Option<String>> {
        for path in flag.paths(None) {
            if self.exists(&path)? {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    pub fn set_flag(&self, flag: Flag, id: Option<&str>) -> io::Result<()> {
        self.write(&flag.paths(id)[0], WriteAt::End, "")
    }

    /// Removes the flag in all its spellings.
    pub fn clear_flag(&self, flag: Flag, id: Option<&str>) -> io::Result<()> {
        flag.paths(id).iter().try_for_each(|path| self.remove(path))
    }
}
