//! `ralph inspect`

use std::path::PathBuf;

use anyhow::{Context, Result};
use chrono::Utc;

use super::output::{self, say};
use super::target::Location;
use crate::machine::local;
use crate::note::{self, VaultPath, name};
use crate::vault::layout::INBOX;
use crate::watcher;

/// Show how a note is read, and the prompt that it would give. Runs nothing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ralph inspect Needs_Action/fix-login.md")]
pub struct Inspect {
    /// The note; it need not be in a vault
    note: PathBuf,
    #[arg(long, help = "Print JSON")]
    json: bool,
}

impl Inspect {
    pub fn run(self, location: &Location) -> Result<()> {
        let fallback = location.vault_or_here(None)?;
        let mut places =
            [self.note.clone(), fallback.join(&self.note), fallback.join(INBOX).join(&self.note)].into_iter();
        let file = fs_err::canonicalize(places.find(|path| path.exists()).unwrap_or(self.note))?;
        let own_vault = file.ancestors().find(|folder| folder.ends_with(INBOX)).and_then(|inbox| inbox.parent());
        let mut vault_state =
            location.as_watched(location.paths_of(own_vault.unwrap_or(&fallback))?)?.vault_state(None)?;
        let content = vault_state.vault.disk().read(&file, note::MAX_BYTES + 1)?;
        let mut content = content.with_context(|| format!("{} is not a regular file", file.display()))?;
        content.is_being_written = false;
        // A note that lies elsewhere is read as if it had just been dropped.
        let path = match own_vault.and_then(|vault| file.strip_prefix(vault).ok()) {
            Some(path) => path.to_string_lossy().into_owned(),
            None => format!("{INBOX}/{}", name::file_name(&file.to_string_lossy())),
        };
        watcher::read_notes(&mut vault_state);
        let inspection = vault_state.inspect(&VaultPath::new(path), &content, Utc::now())?;
        if self.json {
            return Ok(output::json(&inspection)?);
        }
        let start = inspection.next.map_or("It can start.".into(), |next| format!("It next fires at {}.", local(next)));
        say(inspection.held.map_or(start, |reason| format!("It is held: {reason}.")))?;
        inspection.warnings.iter().for_each(|warning| output::warning(warning));
        say(format!("\n{}", serde_yaml::to_string(&inspection.settings)?))?;
        Ok(inspection.prompt.map_or(Ok(()), |prompt| say(format!("The first prompt:\n\n{prompt}")))?)
    }
}
