//! The boxes among a report's properties. Each stands for the command of the same name.
//!
//! A report is the user's once it is written, so Ralph touches it only to answer a tick.

use std::io;

use anyhow::{Context, Result};
use strum::VariantArray;

use super::Vault;
use super::layout::{REPORT, ended_folder};
use crate::machine::{LoopId, Time, local};
use crate::note::front_matter::{self, FrontMatter};
use crate::{note, text};

/// A report is far shorter, unless someone has pasted a lot into it.
const REPORT_BYTES: u64 = 32 << 20;
/// A report's last heading, under which a person writes what is to be done `again`.
pub const FOLLOW_UP: &str = "\n## Follow up\n";

#[derive(Clone, Copy, Debug, PartialEq, VariantArray, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Tick {
    Undo,
    Land,
    Again,
}

impl Tick {
    /// The name of the property, and of the command that the watcher runs with the loop's id.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Vault {
    pub fn ticked(&self, id: &LoopId) -> io::Result<Vec<Tick>> {
        let text = self.read_report(id)?.unwrap_or_default();
        let Ok(front) = FrontMatter::of(&text) else { return Ok(Vec::new()) };
        let is_ticked = |tick: &Tick| front.first(tick.name()).is_some_and(|value| note::boolean(&value) == Ok(true));
        Ok(Tick::VARIANTS.iter().copied().filter(is_ticked).collect())
    }

    /// Ticks a box, as a person would.
    pub fn tick(&self, id: &LoopId, tick: Tick) -> Result<()> {
        let text = self.read_report(id)?.with_context(|| format!("{id} has no report"))?;
        Ok(self.replace(&ended_folder(id).join(REPORT), front_matter::set(&text, tick.name(), "true"))?)
    }

    /// Clears a box, and says above the report's first section what came of it. `answer` is markdown.
    pub fn answer_tick(&self, id: &LoopId, tick: Tick, answer: &str, now: Time) -> io::Result<()> {
        let Some(text) = self.read_report(id)? else { return Ok(()) };
        let mut text = front_matter::set(&text, tick.name(), "false");
        let at = text.find("\n## ").unwrap_or(text.len());
        text.insert_str(at, &format!("\n**{tick:?}**, {}. {answer}\n", local(now)));
        self.replace_durably(&ended_folder(id).join(REPORT), text)
    }

    pub fn follow_up_text(&self, id: &LoopId) -> io::Result<String> {
        let text = self.read_report(id)?.unwrap_or_default().replace("\r\n", "\n");
        Ok(text.rsplit_once(FOLLOW_UP).map_or("", |(_, wish)| wish.trim()).into())
    }

    /// Replaces what stands under the last heading. A report of format 1 gains that heading.
    pub fn edit_follow_up_text(&self, id: &LoopId, wish: &str) -> Result<()> {
        let text = self.read_report(id)?.with_context(|| format!("{id} has no report"))?.replace("\r\n", "\n");
        let above = text.rsplit_once(FOLLOW_UP).map_or(&*text, |(above, _)| above);
        Ok(self.replace_durably(&ended_folder(id).join(REPORT), format!("{above}{FOLLOW_UP}\n{wish}\n"))?)
    }

    fn read_report(&self, id: &LoopId) -> io::Result<Option<String>> {
        let bytes = self.read_whole(&ended_folder(id).join(REPORT), REPORT_BYTES)?;
        Ok(bytes.and_then(|bytes| text::decode(&bytes).ok()))
    }
}
