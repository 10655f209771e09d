//! The journal: one line for each change, of which the last about each thing holds.
//!
//! The file is made at its full size, filled with line ends, and then overwritten from the front.
//! So a sync has only data to write, and a torn line is simply not JSON. When the file is full it is
//! made anew from what is live.

use std::collections::BTreeMap;
use std::io;

use serde::{Deserialize, Serialize};

use super::Store;
use crate::disk::WriteAt;
use crate::format::{self, Stored, json_line};
use crate::machine::Loop;
use crate::machine::vault_usage::VaultUsage;
use crate::note::name;
use crate::text;
use crate::vault::record::Record;

const LEAST_ROOM: usize = 256 * 1024;

/// All that the journal holds.
#[derive(Default)]
pub struct JournalState {
    pub loops: BTreeMap<String, Loop>,
    pub ledger: VaultUsage,
    /// The vault's record, in case it is wiped.
    pub record: Option<Record>,
}

/// What one line holds changes together, or not at all.
#[derive(Serialize, Deserialize)]
struct Line<L, G, R> {
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<L>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ledger: Option<G>,
    #[serde(skip_serializing_if = "Option::is_none")]
    record: Option<R>,
    #[serde(skip_serializing_if = "Option::is_none")]
    forget: Option<String>,
}

type Change<'a> = Line<&'a Loop, &'a VaultUsage, &'a Record>;
const NOTHING: Change = Line { state: None, ledger: None, record: None, forget: None };

pub struct Journal {
    host: Store,
    path: String,
    /// Where the next line goes, and where the file ends. `None` after a failed write.
    room: Option<(usize, usize)>,
}

impl Journal {
    /// The watcher's journal, or that of one conversation.
    pub fn of(host: &Store, conversation: Option<&str>) -> Self {
        let path = match conversation {
            Some(id) => format!("conversations/{:x}.journal", text::digest(id)),
            None => "journal".into(),
        };
        Self { host: host.clone(), path, room: None }
    }

    pub fn path(&self) -> std::path::PathBuf {
        self.host.path(&self.path)
    }

    pub fn read(&self) -> anyhow::Result<JournalState> {
        let bytes = self.host.read_last(&self.path, u64::MAX)?.unwrap_or_default();
        let mut lines = bytes.trim_ascii_end().split(|&byte| byte == b'\n');
        format::check(lines.next().unwrap_or_default(), &self.path())?;
        let mut journaled = JournalState::default();
        for line in lines.filter_map(|line| serde_json::from_slice::<Line<Loop, VaultUsage, Record>>(line).ok()) {
            journaled.loops.extend(line.state.map(|state| (state.id.clone(), state)));
            journaled.ledger = line.ledger.unwrap_or(journaled.ledger);
            journaled.record = line.record.or(journaled.record);
            line.forget.and_then(|id| journaled.loops.remove(&id));
        }
        Ok(journaled)
    }

    /// Records a loop's next state. `books` is what held before it.
    pub fn change(
        &mut self,
        journaled: &JournalState,
        state: &Loop,
        ledger: &VaultUsage,
        durably: bool,
    ) -> io::Result<()> {
        let ledger = Some(ledger).filter(|&ledger| *ledger != journaled.ledger);
        self.append(journaled, &Line { state: Some(state), ledger, ..NOTHING }, durably)
    }

    pub fn keep_record(&mut self, journaled: &JournalState, record: &Record) -> io::Result<()> {
        self.append(journaled, &Line { record: Some(record), ..NOTHING }, true)
    }

    /// If this is lost, the loop is filed once more, which changes nothing.
    pub fn forget(&mut self, journaled: &JournalState, id: &str) -> io::Result<()> {
        self.append(journaled, &Line { forget: Some(id.into()), ..NOTHING }, false)
    }

    fn append(&mut self, journaled: &JournalState, change: &Change, durably: bool) -> io::Result<()> {
        let line = json_line(change);
        // After a failed sync the kernel may have dropped earlier pages, so the file is never reused.
        let (at, end) = match self.room.take() {
            Some((at, end)) if at + line.len() <= end => (at, end),
            _ => self.make_anew(journaled, line.len())?,
        };
        self.host.write(&self.path, WriteAt::Offset(at as u64), &line)?;
        if durably {
            self.host.sync(&self.path)?;
        }
        self.room = Some((at + line.len(), end));
        Ok(())
    }

    fn make_anew(&self, journaled: &JournalState, needed: usize) -> io::Result<(usize, usize)> {
        let mut bytes = json_line(&Stored::new(NOTHING));
        bytes.push_str(&json_line(&Line {
            ledger: Some(&journaled.ledger),
            record: journaled.record.as_ref(),
            ..NOTHING
        }));
        bytes.extend(journaled.loops.values().map(|state| json_line(&Line { state: Some(state), ..NOTHING })));
        let used = bytes.len();
        bytes.push_str(&"\n".repeat(needed + used.max(LEAST_ROOM)));
        self.host.make_folder(name::parent(&self.path))?;
        self.host.replace_durably(&self.path, &bytes)?;
        Ok((used, bytes.len()))
    }
}
