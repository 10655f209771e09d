//! What a person is still typing has to wait until they pause.
//!
//! That is a note that was first saved empty, and whatever a sync tool delivers: it sends a note
//! again and again while it is being written. What a program puts there whole does not wait.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::TimeDelta;

use super::{InboxEntry, Standing};
use crate::machine::Time;
use crate::machine::tracked::{FileFacts, FileIdentity};
use crate::note::{Flaw, Note, VaultPath};
use crate::text;

/// A program's file is empty for a moment too, but nobody types this fast.
const BLINK: TimeDelta = TimeDelta::milliseconds(20);

#[derive(Default)]
pub struct Typing {
    /// The notes that were first seen empty, each with its last identity and time of change.
    by_hand: BTreeMap<VaultPath, (FileIdentity, Option<Time>)>,
    /// When a sync tool last delivered each file. `None` until the next look at the clock.
    delivered: BTreeMap<VaultPath, Option<Time>>,
}

/// When a file that was `changed` will have been quiet for `pause`, unless it already has.
pub fn quiet_at(changed: Time, pause: Duration, now: Time) -> Option<Time> {
    // A time far ahead comes from a clock that has been set back since.
    Some(changed + pause).filter(|&quiet| now < quiet && changed < now + pause)
}

impl Typing {
    pub fn hear_of_delivery(&mut self, path: VaultPath) {
        self.delivered.insert(path, None);
    }

    /// A poll, or a watcher that has just started, hears of no temporary name. But a copy is older than its file.
    pub fn suspect_delivery(&mut self, path: &VaultPath, file: &FileFacts) {
        if file.modified < file.appeared {
            self.delivered.entry(path.clone()).or_insert(Some(file.appeared));
        }
    }

    /// Dates the latest deliveries, and forgets those that are long enough ago.
    pub fn follow_clock(&mut self, pause: Duration, now: Time) {
        self.delivered.retain(|_, at| quiet_at(*at.get_or_insert(now), pause, now).is_some());
    }

    /// Until when more of this file may be on its way.
    pub fn delivered_until(&self, path: &str, pause: Duration, now: Time) -> Option<Time> {
        quiet_at(self.delivered.get(path)?.unwrap_or(now), pause, now)
    }

    pub fn delay(
        &mut self,
        path: &VaultPath,
        file: &FileFacts,
        note: &Result<Note, Flaw>,
        entry: &mut InboxEntry,
        pause: Duration,
        now: Time,
    ) {
        if file.is_being_written {
            return;
        }
        if *note == Err(Flaw::Empty) {
            if (file.changed..file.changed + BLINK).contains(&now) {
                entry.alarm = Some(file.changed + BLINK);
            } else {
                self.by_hand.insert(path.clone(), (file.identity, None));
            }
            return;
        }
        let Some(until) = self.typed_until(path, file, pause, now).max(self.delivered_until(path, pause, now)) else {
            return;
        };
        entry.alarm = Some(until);
        if !matches!(entry.standing, Standing::Held(_) | Standing::Done(_) | Standing::AlreadyRun(_)) {
            let pause = text::duration(pause);
            entry.standing = Standing::Later(format!("it is being typed, and starts {pause} after the last change"));
        }
    }

    fn typed_until(&mut self, path: &VaultPath, file: &FileFacts, pause: Duration, now: Time) -> Option<Time> {
        let identity = file.identity;
        // Obsidian renames `Untitled.md` while one types.
        let is_this = |known: &VaultPath, (old, at): &mut (FileIdentity, Option<Time>)| {
            known == path
                || old.is_same_file(identity)
                || (at.is_some_and(|at| now < at + pause) && old.digest == identity.digest)
        };
        let (_, (old, since)) = self.by_hand.extract_if(.., is_this).last()?;
        let changed = since.filter(|_| old.digest == identity.digest).unwrap_or(file.changed.min(now));
        let until = quiet_at(changed, pause, now)?;
        self.by_hand.insert(path.clone(), (identity, Some(changed)));
        Some(until)
    }
}
