//! A finished note that a sync race or git brings back must not run twice.

use chrono::TimeDelta;

use super::admission::SYNCED_MOVE;
use super::{InboxEntry, Standing};
use crate::machine::filing::LoopResult;
use crate::machine::tracked::{FileFacts, FileIdentity};
use crate::machine::{RECHECK, Time};
use crate::note::{VaultPath, name};

/// Files are stamped by a clock that lags by up to this much.
const STAMP_LAG: TimeDelta = TimeDelta::milliseconds(20);
/// Syncthing puts a file in place first, and gives it its time only then.
const RESTAMPING: TimeDelta = TimeDelta::milliseconds(500);

/// What there is of earlier notes at the same path.
#[derive(Debug, Default)]
pub struct EarlierRun {
    /// The files under its name in `Done/`.
    pub in_done: Vec<(VaultPath, FileIdentity)>,
    pub last: Option<LoopResult>,
    /// Where the note of that loop still lies as it was filed.
    pub still_filed: Option<VaultPath>,
    /// Present if there was such a loop, and the vault is in a repository.
    pub git: Option<GitFacts>,
}

#[derive(Debug)]
pub struct GitFacts {
    pub has_report: bool,
    /// When the folders of finished notes last changed. `None` while there is no `Done/`.
    pub done_changed: Option<Time>,
}

impl EarlierRun {
    /// The note's entry, if it is or may be a finished note come back.
    pub(super) fn assess(&self, path: &VaultPath, file: &FileFacts, now: Time) -> Option<InboxEntry> {
        let digest = file.identity.digest;
        let has_its_text = self.last.as_ref().is_some_and(|last| last.digests.contains(&digest));
        let is_older = self.last.as_ref().is_some_and(|last| file.modified < last.at - STAMP_LAG);
        let in_done = self.in_done.iter().find(|(_, found)| found.digest == digest).map(|(path, _)| path);
        if let Some(finished) = in_done.or(self.still_filed.as_ref().filter(|_| has_its_text || is_older)) {
            let reason = format!(
                "it has already run, and {finished} is still there; to run it again, change it or move that one back; to have it recur, give it `every`"
            );
            return Some(InboxEntry {
                // The second half of a move out of the history raises no event.
                alarm: ((now - file.changed).abs() < SYNCED_MOVE * 4).then_some(now + RECHECK),
                depends_on: vec![name::task_name(path), name::task_name(finished)],
                ..InboxEntry::new(Standing::AlreadyRun(reason))
            });
        }
        if self.still_filed.is_some() && (now - file.changed).abs() < RESTAMPING {
            return Some(InboxEntry::later("a sync tool may be bringing it back", file.changed + RESTAMPING));
        }
        // A note that was moved back keeps its time. One that git has written is new.
        let last = self.last.as_ref().filter(|last| has_its_text && file.modified > last.at)?;
        restored_by_git(last, self.git.as_ref()?, now)
    }
}

/// `git clean` and `git stash -u` take the finished copy away, but the loop's report as well.
fn restored_by_git(last: &LoopResult, git: &GitFacts, now: Time) -> Option<InboxEntry> {
    if !git.has_report {
        let reason = format!(
            "it has already run as {}, and git seems to have brought it back; to run it again, change it",
            last.id
        );
        return Some(InboxEntry::new(Standing::AlreadyRun(reason)));
    }
    // Git empties `Done/` first, and may not have come to the report yet.
    let changed = git.done_changed.unwrap_or(now);
    ((now - changed).abs() < RECHECK).then(|| InboxEntry::later("git may be restoring it", changed + RECHECK))
}
