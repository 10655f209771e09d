//! The journal: one line for each change, of which the last about each thing holds.
//!
//! The file is made at its full size, filled with line ends, and then overwritten from the front.
//! So a sync has only data to write, and a torn line is simply not JSON. When the file is full it is
//! made anew from what is live.

use std::io;

use serde::{Deserialize, Serialize};

use super::Store;
use crate::disk::WriteAt;
use crate::format::{self, FORMAT, Stored, Unreadable, Versioned, json_line};
use crate::machine::vault_usage::VaultUsage;
use crate::machine::{Loop, LoopId, Loops};
use crate::note::name;
use crate::text;
use crate::vault::record::Record;

const LEAST_ROOM: usize = 256 * 1024;
/// Far above what the live loops of any vault need.
const MOST_BYTES: u64 = 512 << 20;

/// All that the journal holds.
#[derive(Default)]
pub struct JournalState {
    pub loops: Loops,
    pub usage: VaultUsage,
    /// The vault's record, in case it is wiped.
    pub record: Option<Record>,
}

/// What one line holds changes together, or not at all.
#[derive(Serialize, Deserialize)]
struct Line<L, G, R> {
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<L>,
    #[serde(skip_serializing_if = "Option::is_none", alias = "ledger")]
    usage: Option<G>,
    #[serde(skip_serializing_if = "Option::is_none")]
    record: Option<R>,
    #[serde(skip_serializing_if = "Option::is_none")]
    forget: Option<LoopId>,
}

type Change<'a> = Line<&'a Loop, &'a VaultUsage, &'a Record>;
const NOTHING: Change = Line { state: None, usage: None, record: None, forget: None };

impl Stored for Line<Loop, VaultUsage, Record> {
    fn migrate_from_1(json: &mut serde_json::Value) {
        if let Some(state) = json.get_mut("state") {
            format::migrate_loop(state);
        }
    }
}

impl JournalState {
    fn apply(&mut self, line: Line<Loop, VaultUsage, Record>) {
        if let Some(state) = line.state {
            self.loops.insert(state.id.clone(), state);
        }
        if let Some(usage) = line.usage {
            self.usage = usage;
        }
        if line.record.is_some() {
            self.record = line.record;
        }
        if let Some(id) = line.forget {
            self.loops.remove(&id);
        }
    }
}

pub struct Journal {
    store: Store,
    path: String,
    /// Where the next line goes, and where the file ends. `None` after a failed write.
    room: Option<(usize, usize)>,
}

impl Journal {
    /// The watcher's journal, or that of one conversation.
    pub fn of(store: &Store, conversation: Option<&str>) -> Self {
        let path = match conversation {
            Some(id) => format!("conversations/{:x}.journal", text::digest(id)),
            None => "journal".into(),
        };
        Self { store: store.clone(), path, room: None }
    }

    pub fn path(&self) -> std::path::PathBuf {
        self.store.path(&self.path)
    }

    /// One of which no line is left is passed over, provided that the vault `has_copy` of its loops.
    pub fn read(&self, has_copy: bool) -> io::Result<JournalState> {
        let mut state = JournalState::default();
        let Some(bytes) = self.store.read_whole(&self.path, MOST_BYTES)? else { return Ok(state) };
        let unreadable = |fault: Unreadable| fault.in_file(&self.path());
        let lines: Vec<&[u8]> = bytes.trim_ascii_end().split(|&byte| byte == b'\n').collect();
        if has_copy && lines.iter().all(|line| matches!(format::parse(line), Err(Unreadable::Torn(_)))) {
            tracing::warn!("{} is destroyed, so its loops go on from the vault's copies", self.path().display());
            return Ok(state);
        }
        let format = format::parse(lines[0]).map_err(unreadable)?.1.unwrap_or(FORMAT);
        for (number, line) in lines.iter().enumerate().filter(|(_, line)| !line.is_empty()) {
            // What a power cut takes from a line turns back into padding. Other damage is no crash's.
            let is_beside_padding =
                || lines[number - 1].is_empty() || lines.get(number + 1).is_none_or(|it| it.is_empty());
            match format::decode(line, format) {
                Ok(line) => state.apply(line),
                Err(Unreadable::Torn(_)) if is_beside_padding() => {
                    tracing::info!("line {number} of the journal is torn")
                }
                Err(fault) => return Err(unreadable(fault)),
            }
        }
        Ok(state)
    }

    /// Writes all of it anew, for changes that belong to no one loop.
    pub fn rewrite(&mut self, journaled: &JournalState) -> io::Result<()> {
        self.room = None;
        self.room = Some(self.make_anew(journaled, 0)?);
        Ok(())
    }

    /// Records a loop's next state. `journaled` is what held before it.
    pub fn change(
        &mut self,
        journaled: &JournalState,
        state: &Loop,
        usage: &VaultUsage,
        durably: bool,
    ) -> io::Result<()> {
        let usage = Some(usage).filter(|&usage| *usage != journaled.usage);
        self.append(journaled, &Line { state: Some(state), usage, ..NOTHING }, durably)
    }

    pub fn keep_record(&mut self, journaled: &JournalState, record: &Record) -> io::Result<()> {
        self.append(journaled, &Line { record: Some(record), ..NOTHING }, true)
    }

    /// If this is lost, the loop is filed once more, which changes nothing.
    pub fn forget(&mut self, journaled: &JournalState, id: &LoopId) -> io::Result<()> {
        self.append(journaled, &Line { forget: Some(id.clone()), ..NOTHING }, false)
    }

    fn append(&mut self, journaled: &JournalState, change: &Change, durably: bool) -> io::Result<()> {
        let line = json_line(change);
        // After a failed sync the kernel may have dropped earlier pages, so the file is never reused.
        let (at, end) = match self.room.take() {
            Some((at, end)) if at + line.len() <= end => (at, end),
            _ => self.make_anew(journaled, line.len())?,
        };
        self.store.write(&self.path, WriteAt::Offset(at as u64), &line)?;
        if durably {
            self.store.sync(&self.path)?;
        }
        self.room = Some((at + line.len(), end));
        Ok(())
    }

    fn make_anew(&self, journaled: &JournalState, needed: usize) -> io::Result<(usize, usize)> {
        let mut bytes = json_line(&Versioned::new(NOTHING));
        bytes.push_str(&json_line(&Line {
            usage: Some(&journaled.usage),
            record: journaled.record.as_ref(),
            ..NOTHING
        }));
        bytes.extend(journaled.loops.values().map(|state| json_line(&Line { state: Some(state), ..NOTHING })));
        let used = bytes.len();
        bytes.push_str(&"\n".repeat(needed + used.max(LEAST_ROOM)));
        self.store.make_folder(name::parent(&self.path))?;
        self.store.replace_durably(&self.path, &bytes)?;
        Ok((used, bytes.len()))
    }
}
