//! `ralph init`

use std::path::{Path, PathBuf};

use anyhow::Result;
use chrono::Utc;

use super::output::say;
use super::target::Location;
use crate::paths::Paths;
use crate::text;
use crate::vault::request::BACKLOG;

/// Make a vault, or add what is missing from one. Nothing is overwritten
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ralph init ~/vault")]
pub struct Init {
    /// The vault's folder [default: the current one]
    dir: Option<PathBuf>,
}

impl Init {
    pub fn run(self, location: &Location) -> Result<()> {
        let (paths, added) = make(location, &location.vault_or_here(self.dir.as_deref())?)?;
        let mut vault_state = paths.vault_state(None)?;
        vault_state.meet(Utc::now())?;
        vault_state.read_notes(Utc::now());
        let vault = paths.vault.display();
        say(match added.len() {
            0 => format!("The vault {vault} is complete."),
            count => format!("Added {} to the vault {vault}.", text::count(count as u64, "file")),
        })?;
        if let Some((_, held @ 1..)) = vault_state.ask_about_backlog(Utc::now())? {
            say(format!(
                "{} were here already, and are held until `ralph approve {BACKLOG}`.",
                text::count(held as u64, "task")
            ))?;
        }
        Ok(say("Next: run `ralph watch` there, and drop a note into Needs_Action/.")?)
    }
}

/// Adds the template to a folder, and returns the files that were missing.
pub fn make(location: &Location, vault: &Path) -> Result<(Paths, Vec<String>)> {
    fs_err::create_dir_all(vault)?;
    let paths = location.paths_of(vault)?;
    let added = paths.folders()?.0.add_template(|_| true)?;
    Ok((paths, added))
}
