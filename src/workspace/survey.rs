//! What has changed in a workdir, told from the times of its files.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ignore::{DirEntry, WalkBuilder};
use serde::{Deserialize, Serialize};

use crate::machine::Time;
use crate::machine::outcome::{Changes, Progress};

const FILES_LISTED: usize = 200;

/// Asks whether the workdir changed while the agent ran. What a check changes is no progress.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Look {
    /// From when to when it ran before this job.
    pub earlier: Vec<(Time, Time)>,
    pub last: Progress,
}

/// Looks for one change made while the agent ran, and stops at the first.
pub fn progress(workdir: &Path, unseen: &[PathBuf], look: &Look, ran: (Time, Time)) -> Progress {
    let change = |metadata: &Metadata| {
        let mut runs = look.earlier.iter().chain([&ran]);
        changed_at(metadata).filter(|at| runs.any(|(from, to)| (from..=to).contains(&at)))
    };
    let found = |path: &Path, at| Progress { changed_at: Some(at), hint: Some(path.into()), files: None };
    if let Some(hint) = &look.last.hint
        && let Some(at) = hint.symlink_metadata().ok().and_then(|metadata| change(&metadata))
    {
        return found(hint, at);
    }
    let (mut files, mut folder_changed_at) = (0, None);
    // Ignored files count: filling a folder of downloads is work too.
    for (entry, metadata) in walk(WalkBuilder::new(workdir).standard_filters(false), unseen) {
        match change(&metadata) {
            Some(at) if metadata.is_dir() => folder_changed_at = folder_changed_at.max(Some(at)),
            // A name that is not UTF-8 cannot be recorded.
            Some(at) => return found(Path::new(&*entry.path().to_string_lossy()), at),
            None => {}
        }
        files += 1;
    }
    // A scratch file that came and went changes its folder, but not the count.
    let changed_at = folder_changed_at.filter(|_| look.last.files != Some(files));
    Progress { changed_at, hint: None, files: Some(files) }
}

/// The files that were made or changed since a time, but for those that git ignores.
pub fn changes(workdir: &Path, unseen: &[PathBuf], since: Time) -> Changes {
    let mut builder = WalkBuilder::new(workdir);
    let all = walk(builder.standard_filters(false).git_ignore(true), unseen);
    let mut changed = all.filter(|(_, metadata)| !metadata.is_dir() && changed_at(metadata) >= Some(since));
    let name = |(entry, _): (DirEntry, _)| Some(entry.path().strip_prefix(workdir).ok()?.display().to_string());
    let mut files: Vec<String> = changed.by_ref().take(FILES_LISTED).filter_map(name).collect();
    files.sort();
    Changes { files, more_files: changed.count() as u64, ..Changes::default() }
}

fn walk(builder: &mut WalkBuilder, unseen: &[PathBuf]) -> impl Iterator<Item = (DirEntry, Metadata)> + use<> {
    let unseen = unseen.to_vec();
    let is_seen = move |entry: &DirEntry| {
        entry.file_name() != ".git" && !unseen.iter().any(|path| path.as_os_str() == entry.path().as_os_str())
    };
    let entries = builder.filter_entry(is_seen).build().flatten();
    entries.filter_map(|entry| entry.metadata().ok().map(|metadata| (entry, metadata)))
}

/// Unlike the time of modification, this one is also set by a move, and cannot be set back.
fn changed_at(metadata: &Metadata) -> Option<Time> {
    Time::from_timestamp(metadata.ctime(), metadata.ctime_nsec().try_into().ok()?)
}
