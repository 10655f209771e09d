//! A note that was first saved empty is being typed, and has to wait until its author pauses.

use std::collections::BTreeMap;

use chrono::TimeDelta;

use super::{InboxEntry, Standing};
use crate::disk::Content;
use crate::machine::Time;
use crate::machine::tracked::FileIdentity;
use crate::note::{Flaw, Note};

const PAUSE: TimeDelta = TimeDelta::seconds(30);
/// A program's file is empty for a moment too, but nobody types this fast.
const BLINK: TimeDelta = TimeDelta::milliseconds(20);

/// The notes being typed, each with its last mark and time of change.
#[derive(Default)]
pub struct Typing(BTreeMap<String, (FileIdentity, Option<Time>)>);

impl Typing {
    pub fn delay(
        &mut self,
        path: &str,
        content: &Content,
        note: &Result<Note, Flaw>,
        entry: &mut InboxEntry,
        now: Time,
    ) {
        let (mark, changed) = (content.mark(), content.meta.changed.min(now));
        if content.is_being_written {
            return;
        }
        if *note == Err(Flaw::Empty) {
            if now < changed + BLINK && content.meta.changed <= now {
                entry.alarm = Some(changed + BLINK);
            } else {
                self.0.insert(path.into(), (mark, None));
            }
            return;
        }
        // Obsidian renames `Untitled.md` while one types.
        let is_this = |known: &String, (old, at): &mut (FileIdentity, Option<Time>)| {
            known == path
                || old.is_same_file(mark)
                || (at.is_some_and(|at| now < at + PAUSE) && old.digest == mark.digest)
        };
        let Some((_, (old, since))) = self.0.extract_if(.., is_this).last() else { return };
        let changed = since.filter(|_| old.digest == mark.digest).unwrap_or(changed);
        if now < changed + PAUSE {
            self.0.insert(path.into(), (mark, Some(changed)));
            entry.alarm = Some(changed + PAUSE);
            if !matches!(entry.standing, Standing::Held(_)) {
                entry.standing = Standing::Later("it is being typed, and starts 30 s after the last change".into());
            }
        }
    }
}
