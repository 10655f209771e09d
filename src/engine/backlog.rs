//! The notes that were in a vault before Ralph came.

use anyhow::Result;

use super::VaultState;
use crate::machine::Time;
use crate::machine::inbox::Standing;
use crate::machine::request::Answer;
use crate::vault::layout::{HISTORY, STATE};
use crate::vault::record::{Record, backlog_key};
use crate::vault::request::{self, RequestNote};

/// More tasks than this in a vault that Ralph has never met were not written for it.
const BACKLOG_FROM: usize = 10;

impl VaultState {
    /// The vault's record. At the first meeting it is made, with the backlog, and written.
    pub fn meet(&mut self, now: Time) -> Result<Record> {
        if let Some(record) = &self.record {
            return Ok(record.clone());
        }
        self.read_notes(now);
        let entries = std::mem::take(&mut self.inbox).entries;
        let tasks = entries.iter().filter(|(_, entry)| {
            !matches!(
                entry.standing,
                Standing::Held(_) | Standing::Done(_) | Standing::AlreadyRun(_) | Standing::Ignored(_)
            )
        });
        let keys = entries.iter().filter_map(|(path, entry)| Some(backlog_key(path, entry.identity?.digest)));
        let record = Record {
            owner: None,
            backlog: if tasks.count() > BACKLOG_FROM { keys.collect() } else { Default::default() },
        };
        self.vault.add_template(|path| path.starts_with(STATE) || path.starts_with(HISTORY))?;
        self.vault.write_record(&record)?;
        self.record = Some(record.clone());
        Ok(record)
    }

    /// Asks about the backlog while there is one. Returns the answer, and how many notes it is about.
    pub fn ask_about_backlog(&self, now: Time) -> Result<Option<(Answer, usize)>> {
        if self.record.as_ref().is_none_or(|record| record.backlog.is_empty()) {
            return Ok(None);
        }
        let held = self.inbox.entries.iter().filter(|(_, entry)| entry.standing == Standing::Backlog);
        let (paths, file) = (held.map(|(path, _)| path.as_str()).collect::<Vec<_>>(), request::backlog_file_name());
        let answer = self.vault.answer(&file, None, self.config.typing_pause(), now)?;
        if answer == Answer::Unposted && !paths.is_empty() {
            self.vault.post(&file, &RequestNote::backlog(&paths))?;
        }
        Ok(Some((answer, paths.len())))
    }
}
