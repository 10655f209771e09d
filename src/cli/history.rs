//! `ralph history` and `ralph logs`

use std::fmt::Write;

use anyhow::{Result, bail};
use itertools::Itertools;

use super::output::{self, DIM, paint};
use super::target::{Location, LoopName};
use crate::log::rotated;
use crate::machine::local;
use crate::text;
use crate::vault::layout::LOG;

/// List the loops that have ended, newest first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ralph history --limit 10")]
pub struct History {
    /// At most so many
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    /// Print each loop's status.json, as a list
    #[arg(long)]
    json: bool,
}

/// Print a loop's whole log
#[derive(clap::Args)]
#[command(after_help = "With no live loop, it is that of the last one.\n\nExample:\n  ralph logs fix-login | less")]
pub struct Logs {
    #[command(flatten)]
    name: LoopName,
}

impl History {
    pub fn run(self, location: &Location) -> Result<()> {
        let (vault, store) = location.paths()?.folders()?;
        crate::paths::make_state_home()?;
        let ended = store.history(&vault, self.limit.unwrap_or(usize::MAX))?;
        if self.json {
            return Ok(output::json(&ended)?);
        }
        let width = ended.iter().map(|status| status.id.len()).max().unwrap_or(0);
        let mut text = String::from(if ended.is_empty() { "No loop has ended yet.\n" } else { "" });
        for status in &ended {
            let finished = local(status.finished_at.unwrap_or(status.last_updated)).to_string();
            let facts = std::iter::once(status.duration()).chain(status.assurance()).join("; ");
            writeln!(text, "{}  {} ({facts})", paint(DIM, &finished), output::summary(status, width))?;
            text += &output::doubts(status);
            if let Some(whereabouts) = status.whereabouts() {
                writeln!(text, "  {}", paint(DIM, &text::one_line(&whereabouts, 300)))?;
            }
        }
        Ok(output::styled(&text)?)
    }
}

impl Logs {
    pub fn run(self, location: &Location) -> Result<()> {
        let vault_state = location.vault_state()?;
        let status = self.name.any_or_latest(&vault_state)?;
        let log = vault_state.vault.path(&format!("{}/{LOG}", vault_state.vault.loop_folder(&status.id)?));
        let read = |path: &std::path::Path| {
            vault_state
                .vault
                .disk()
                .read(path, crate::disk::STORED_BYTES)
                .map(|content| content.map(|content| content.bytes))
        };
        let older = read(&rotated(&log))?.unwrap_or_default();
        let Some(newer) = read(&log)? else { bail!("{} has no log at {}", status.id, log.display()) };
        Ok(output::styled(&text::printable(&String::from_utf8_lossy(&[older, newer].concat())))?)
    }
}
