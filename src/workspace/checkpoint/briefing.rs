//! What a checkpoint has to tell the work that follows it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use bstr::BString;
use itertools::Itertools;

use super::area::Area;
use super::history::Net;
use super::store::Store;
use super::{path, repository};

/// A sandbox pays for each read-only path, so more are named by their folders.
const MOST_READ_ONLY: usize = 200;
const MOST_NAMED: usize = 30;

#[derive(Debug, Default)]
pub struct Briefing {
    /// The files and folders of which there is no copy.
    pub unrecorded: Vec<PathBuf>,
    /// Some of the files that were written since the loop's last checkpoint.
    pub changed_by_others: Vec<PathBuf>,
}

impl Briefing {
    pub(super) fn add(&mut self, store: &Store, area: &Area, loop_id: &str) -> Result<()> {
        self.unrecorded.extend(read_only(store, area, loop_id)?);
        self.changed_by_others.extend(written_since(store, area, loop_id));
        Ok(())
    }
}

fn written_since(store: &Store, area: &Area, loop_id: &str) -> Vec<PathBuf> {
    let state = &store.state;
    let Some(&(closed, _)) = state.last_closed.get(loop_id).filter(|&&(_, found)| found != state.found) else {
        return Vec::new();
    };
    let is_work = |folder: &BString| {
        !area.has_only_notes && !area.is_among_notes(folder) && !area.busy.iter().any(|it| path::is_within(folder, it))
    };
    let written = state.index.listings().filter(|(folder, _)| is_work(folder)).flat_map(|(folder, listing)| {
        let files = listing.entries.iter().filter(|(_, entry)| entry.stat.changed > closed && !entry.is_folder());
        files.map(|(name, _)| area.absolute(&path::join(folder, name)))
    });
    written.filter(|path| repository::locate(path).is_none()).k_smallest(MOST_NAMED).collect()
}

/// What is not recorded, but for what the loop has made itself.
fn read_only(store: &Store, area: &Area, loop_id: &str) -> Result<Vec<PathBuf>> {
    let mut paths: BTreeSet<BString> =
        store.state.index.exposed.iter().filter(|it| !area.is_beside_notes(it)).cloned().collect();
    if !paths.is_empty() {
        let Net { own, .. } = Net::of(&store.rounds(loop_id)?);
        paths.retain(|path| !own.contains_key(path));
    }
    while paths.len() > MOST_READ_ONLY {
        // The area itself has to stay writable, and so does the inbox.
        let is_open =
            |folder: &[u8]| folder.is_empty() || area.note_folders.iter().any(|it| path::is_within(it, folder));
        let counts = paths.iter().map(|path| BString::from(path::split(path).0)).filter(|it| !is_open(it)).counts();
        let Some(&most) = counts.values().max() else { break };
        let fullest: BTreeSet<_> =
            counts.into_iter().filter(|&(_, count)| count * 2 > most).map(|(it, _)| it).collect();
        paths.extend(fullest.iter().cloned());
        paths.retain(|path| !path::parents(path).any(|folder| fullest.contains(folder)));
    }
    Ok(paths.iter().map(|path| area.absolute(path)).collect())
}
