//! A finished note that a sync race or git brings back must not run twice.

use std::io;

use chrono::TimeDelta;

use super::assess::MOVE;
use super::{InboxEntry, Standing};
use crate::disk::Content;
use crate::engine::VaultState;
use crate::machine::{RECHECK, Time};
use crate::note::name;
use crate::store::Finished;
use crate::vault::layout::{DONE, REPORT, done_path, ended_folder};

/// Files are stamped by a clock that lags by up to this much.
const STAMP_LAG: TimeDelta = TimeDelta::milliseconds(20);
/// Syncthing puts a file in place first, and gives it its time only then.
const RESTAMPING: TimeDelta = TimeDelta::milliseconds(500);

impl VaultState {
    /// The note's entry, if it is or may be a finished note come back.
    pub(super) fn already_run(&self, path: &str, content: &Content, now: Time) -> io::Result<Option<InboxEntry>> {
        let digest = content.mark().digest;
        let last = self.host.finished(path)?.into_iter().rfind(|one| name::composed(&one.task) == name::composed(path));
        let has_its_text = last.as_ref().is_some_and(|last| last.digests.contains(&digest));
        let is_older = last.as_ref().is_some_and(|last| content.meta.modified < last.at - STAMP_LAG);

        let mut twins = self.vault.marks_at(&done_path(path))?;
        twins.retain(|(_, mark)| mark.digest == digest);
        if let Some(filed_at) =
            last.as_ref().and_then(|last| last.filed_at.as_ref()).filter(|_| has_its_text || is_older)
        {
            twins.extend(self.vault.marks_at(filed_at)?);
        }
        if let Some((twin, _)) = twins.first() {
            let reason = format!(
                "it has already run, and {twin} is still there; to run it again, change it or move that one back"
            );
            return Ok(Some(InboxEntry {
                // The second half of a move out of the history raises no event.
                alarm: ((now - content.meta.changed).abs() < MOVE * 4).then_some(now + RECHECK),
                depends_on: vec![name::task_name(path), name::task_name(twin)],
                ..InboxEntry::new(Standing::AlreadyRun(reason))
            }));
        }
        let stamped_by = content.meta.changed + RESTAMPING;
        if now < stamped_by
            && stamped_by < now + RESTAMPING * 2
            && let Some(filed_at) = last.as_ref().and_then(|last| last.filed_at.as_ref())
            && self.vault.exists(filed_at)?
        {
            let later = Standing::Later("a sync tool may be bringing it back".into());
            return Ok(Some(InboxEntry { alarm: Some(stamped_by), ..InboxEntry::new(later) }));
        }
        // A note that was moved back keeps its time. One that git has written is new.
        match last.filter(|last| has_its_text && content.meta.modified > last.at) {
            Some(last) if self.repository(self.vault.root()).is_some() => self.restored_by_git(&last, now),
            _ => Ok(None),
        }
    }

    /// `git clean` and `git stash -u` take the finished copy away, but the loop's report as well.
    fn restored_by_git(&self, last: &Finished, now: Time) -> io::Result<Option<InboxEntry>> {
        if !self.vault.exists(&format!("{}/{REPORT}", ended_folder(&last.id)))? {
            let reason = format!(
                "it has already run as {}, and git seems to have brought it back; to run it again, change it",
                last.id
            );
            return Ok(Some(InboxEntry::new(Standing::AlreadyRun(reason))));
        }
        // Git empties `Done/` first, and may not have come to the report yet.
        let mut changed = Time::MIN_UTC;
        for folder in [DONE, last.filed_at.as_deref().map_or(DONE, name::parent)] {
            changed = changed.max(self.vault.stat(folder)?.map_or(changed, |meta| meta.changed));
        }
        let until = if self.vault.exists(DONE)? { changed } else { now } + RECHECK;
        let later = Standing::Later("git may be restoring it".into());
        Ok((now < until && until < now + RECHECK * 2)
            .then(|| InboxEntry { alarm: Some(until), ..InboxEntry::new(later) }))
    }
}
