//! The vault: every path in it, and the form of every file that Ralph reads or writes there.

pub mod control;
pub mod dashboard;
mod flags;
pub mod layout;
mod links;
mod loop_folder;
pub mod record;
pub mod report;
pub mod request;
pub mod status;
mod template;
mod tick;
mod trace;

use std::io;
use std::ops::Deref;

use crate::disk::Folder;
pub use flags::Flag;
pub use loop_folder::{LoopFolder, StatusOnDisk};
pub use tick::Tick;
pub use trace::Search;

#[derive(Clone)]
pub struct Vault(Folder);

impl Deref for Vault {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.0
    }
}

impl Vault {
    pub fn new(folder: Folder) -> Self {
        Self(folder)
    }

    pub fn make_folders(&self) -> io::Result<()> {
        layout::FOLDERS.iter().try_for_each(|folder| self.make_folder(folder))
    }
}
