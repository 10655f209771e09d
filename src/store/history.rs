//! An index of the history by time, so that the newest of 100,000 loops are found without a listing.
//!
//! A line has the time at which a loop finished, its id, and a stamp: the history folder's time of
//! change while the index was complete up to that line. A wrong last stamp has the index made anew.

use std::collections::HashMap;
use std::io;

use itertools::Itertools;

use super::Store;
use crate::disk::{FileKind, WriteAt};
use crate::log::OrLog;
use crate::machine::LoopId;
use crate::vault::Vault;
use crate::vault::layout::HISTORY;
use crate::vault::status::StatusFile;

const INDEX: &str = "history";
const LONGEST_LINE: u64 = 128;

struct Line {
    finished: i64,
    id: LoopId,
    stamp: i64,
}

impl Store {
    /// Ended loops, newest first.
    pub fn history(&self, vault: &Vault, limit: usize) -> io::Result<Vec<StatusFile>> {
        let mut lines = self.last_lines(limit)?;
        if lines.last().map(|line| line.stamp) != Some(stamp(vault)?) {
            lines = self.index_anew(vault)?;
        }
        statuses(vault, &lines, limit)
    }

    /// The same, but only as far as the index knows.
    pub fn recent_history(&self, vault: &Vault, limit: usize) -> io::Result<Vec<StatusFile>> {
        statuses(vault, &self.last_lines(limit)?, limit)
    }

    /// Moves a loop's folder to the history, and keeps the index up with it.
    pub fn archive(&self, vault: &Vault, status: &StatusFile) -> io::Result<()> {
        let was_complete = self.last_lines(1)?.last().map(|line| line.stamp) == Some(stamp(vault)?);
        vault.archive(&status.id)?;
        let stamp = if was_complete { stamp(vault)? } else { 0 };
        self.write(INDEX, WriteAt::End, Line { finished: finished(status), id: status.id.clone(), stamp }.to_string())
    }

    fn last_lines(&self, count: usize) -> io::Result<Vec<Line>> {
        let bytes = self.read_last(INDEX, (count as u64).saturating_add(2).saturating_mul(LONGEST_LINE))?;
        let parse = |line: &str| {
            let (finished, id, stamp) = line.strip_prefix("+ ")?.split(' ').collect_tuple()?;
            Some(Line { finished: finished.parse().ok()?, id: LoopId::parse(id)?, stamp: stamp.parse().ok()? })
        };
        Ok(String::from_utf8_lossy(&bytes.unwrap_or_default()).lines().filter_map(parse).collect())
    }

    fn index_anew(&self, vault: &Vault) -> io::Result<Vec<Line>> {
        let stamp = stamp(vault)?;
        let known: HashMap<_, _> =
            self.last_lines(usize::MAX)?.into_iter().map(|line| (line.id, line.finished)).collect();
        let mut lines = Vec::new();
        for entry in vault.list(HISTORY)?.into_iter().filter(|entry| entry.kind == FileKind::Folder) {
            let Some(id) = LoopId::parse(&entry.name) else { continue };
            let finished = match known.get(&id) {
                Some(&finished) => Some(finished),
                None => vault.ended_status(&id)?.as_ref().map(finished),
            };
            lines.extend(finished.map(|finished| Line { finished, id, stamp }));
        }
        lines.sort_by_key(|line| line.finished);
        // Without an index the answer is slower, but still right.
        self.make_root().and_then(|()| self.replace(INDEX, lines.iter().join(""))).or_log("index the history");
        Ok(lines)
    }
}

impl std::fmt::Display for Line {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        writeln!(f, "+ {} {} {}", self.finished, self.id, self.stamp)
    }
}

fn statuses(vault: &Vault, lines: &[Line], limit: usize) -> io::Result<Vec<StatusFile>> {
    let ids = lines.iter().rev().map(|line| &line.id).unique();
    ids.filter_map(|id| vault.ended_status(id).transpose()).take(limit).collect()
}

fn finished(status: &StatusFile) -> i64 {
    status.finished_at.unwrap_or(status.last_updated).timestamp_micros()
}

fn stamp(vault: &Vault) -> io::Result<i64> {
    Ok(vault.stat(HISTORY)?.and_then(|meta| meta.changed.timestamp_nanos_opt()).unwrap_or(-1))
}
