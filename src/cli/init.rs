//! `ralph init`

use std::path::{Path, PathBuf};

use anyhow::Result;
use chrono::Utc;

use super::output::say;
use super::target::Place;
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
    pub fn run(self, place: &Place) -> Result<()> {
        let (paths, added) = make(place, &place.vault_or_here(self.dir.as_deref())?)?;
        let mut scene = paths.scene(None, false)?;
        scene.meet(Utc::now())?;
        scene.read_notes(Utc::now());
        let vault = paths.vault.display();
        say(match added.len() {
            0 => format!("The vault {vault} is complete."),
            count => format!("Added {} to the vault {vault}.", text::count(count as u64, "file")),
        })?;
        if let Some((_, held @ 1..)) = scene.ask_about_backlog()? {
            say(format!(
                "{} were here already, and are held until `ralph approve {BACKLOG}`.",
                text::count(held as u64, "task")
            ))?;
        }
        Ok(say("Next: run `ralph watch` there, and drop a note into Needs_Action/.")?)
    }
}

/// Adds the template to a folder, and returns the files that were missing.
pub fn make(place: &Place, vault: &Path) -> Result<(Paths, Vec<String>)> {
    fs_err::create_dir_all(vault)?;
    let paths = place.paths_of(vault)?;
    let added = paths.folders(false)?.0.add_template(|_| true)?;
    Ok((paths, added))
}
