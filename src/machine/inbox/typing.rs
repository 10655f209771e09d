//! A note that was first saved empty is being typed, and has to wait until its author pauses.

use std::collections::BTreeMap;

use chrono::TimeDelta;

use super::{InboxEntry, Standing};
use crate::machine::Time;
use crate::machine::tracked::{FileFacts, FileIdentity};
use crate::note::{Flaw, Note, VaultPath};

const PAUSE: TimeDelta = TimeDelta::seconds(30);
/// A program's file is empty for a moment too, but nobody types this fast.
const BLINK: TimeDelta = TimeDelta::milliseconds(20);

/// The notes being typed, each with its last identity and time of change.
#[derive(Default)]
pub struct Typing(BTreeMap<VaultPath, (FileIdentity, Option<Time>)>);

impl Typing {
    pub fn delay(
        &mut self,
        path: &VaultPath,
        file: &FileFacts,
        note: &Result<Note, Flaw>,
        entry: &mut InboxEntry,
        now: Time,
    ) {
        let (identity, changed) = (file.identity, file.changed.min(now));
        if file.is_being_written {
            return;
        }
        if *note == Err(Flaw::Empty) {
            if now < changed + BLINK && file.changed <= now {
                entry.alarm = Some(changed + BLINK);
            } else {
                self.0.insert(path.clone(), (identity, None));
            }
            return;
        }
        // Obsidian renames `Untitled.md` while one types.
        let is_this = |known: &VaultPath, (old, at): &mut (FileIdentity, Option<Time>)| {
            known == path
                || old.is_same_file(identity)
                || (at.is_some_and(|at| now < at + PAUSE) && old.digest == identity.digest)
        };
        let Some((_, (old, since))) = self.0.extract_if(.., is_this).last() else { return };
        let changed = since.filter(|_| old.digest == identity.digest).unwrap_or(changed);
        if now < changed + PAUSE {
            self.0.insert(path.clone(), (identity, Some(changed)));
            entry.alarm = Some(changed + PAUSE);
            if !matches!(entry.standing, Standing::Held(_)) {
                entry.standing = Standing::Later("it is being typed, and starts 30 s after the last change".into());
            }
        }
    }
}
