//! Files that mean something by being there.

use std::io;

use super::Vault;
use super::layout::{HISTORY, INBOX, STATE, live_folder};
use crate::disk::WriteAt;
use crate::machine::{LoopId, Time};
use crate::note::{VaultPath, name};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flag {
    Stop,
    Iterate,
    /// Lets one loop pass the vault's stop flag. For the whole vault, it lifts the agents' pauses.
    Resume,
}

impl Flag {
    /// Obsidian Sync skips dotfiles, and a phone's keyboard starts a name with a capital.
    pub fn names(self) -> [&'static str; 3] {
        match self {
            Self::Stop => [".ralph_stop", "ralph_stop.md", "Ralph_stop.md"],
            Self::Iterate => [".ralph_iterate", "ralph_iterate.md", "Ralph_iterate.md"],
            Self::Resume => [".ralph_resume", "ralph_resume.md", "Ralph_resume.md"],
        }
    }

    pub fn named(file: &str) -> Option<Self> {
        [Self::Stop, Self::Iterate, Self::Resume].into_iter().find(|flag| flag.names().contains(&file))
    }

    /// Where this flag can lie for one loop, or for all.
    pub fn paths(self, id: Option<&LoopId>) -> Vec<VaultPath> {
        let folders = match id {
            Some(id) => vec![format!("{}/", live_folder(id))],
            None => vec![String::new(), format!("{INBOX}/"), format!("{STATE}/")],
        };
        folders.iter().flat_map(|folder| self.names().map(|name| VaultPath::new(format!("{folder}{name}")))).collect()
    }
}

impl Vault {
    /// The newest of the files that set this flag for the whole vault, and when it came.
    pub fn flag(&self, flag: Flag) -> io::Result<Option<(Time, VaultPath)>> {
        let mut newest = None;
        for path in flag.paths(None) {
            newest = newest.max(self.stat(&path)?.map(|meta| (meta.changed, path)));
        }
        Ok(newest)
    }

    pub fn set_flag(&self, flag: Flag, id: Option<&LoopId>) -> io::Result<()> {
        // A stop has to be lifted again, perhaps from a phone, which shows no dotfiles.
        self.write(&flag.paths(id)[usize::from(flag == Flag::Stop)], WriteAt::End, "")
    }

    /// Removes the flag in all its spellings.
    pub fn clear_flag(&self, flag: Flag, id: Option<&LoopId>) -> io::Result<()> {
        flag.paths(id).iter().try_for_each(|path| self.remove_flag(path))
    }

    /// A flag with text in it is a person's note too, and goes to the history.
    pub fn remove_flag(&self, path: &VaultPath) -> io::Result<()> {
        if self.read(path)?.is_none_or(|content| content.bytes.trim_ascii().is_empty()) {
            return self.remove(path);
        }
        let name = name::stem(path).trim_start_matches('.');
        self.move_aside(path, &format!("{HISTORY}/Typed in {name}.md")).map(drop)
    }
}
