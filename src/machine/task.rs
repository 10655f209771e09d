//! What a loop works on, and who asked for it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Time;
use super::schedule::Firing;
use super::tracked::{FileIdentity, TrackedFile};
use crate::note::{Note, VaultPath, name};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub title: String,
    pub author: Author,
    pub note: TrackedFile,
    /// The note's first path. It picks the rule, so that a rename cannot shed one.
    pub origin: VaultPath,
    /// The fingerprint of the note's first text.
    pub origin_digest: u64,
    pub away: Option<Away>,
    /// Keys of the note that look like typos.
    pub hints: Vec<String>,
    /// The file that `watch_file` names.
    pub watched: Option<TrackedFile>,
    /// The Claude Code conversation that drives the loop, instead of the watcher.
    pub conversation: Option<String>,
    /// What the tasks named in `after` left for this one.
    pub inherited: Vec<Inheritance>,
    /// Present if the note has a schedule.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub firing: Option<Firing>,
    /// Its note speaks of all of `Needs_Action/`.
    #[serde(default)]
    pub names_the_inbox: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    /// Someone who may write to the vault.
    #[default]
    Person,
    /// The note is, or once was, a message from outside.
    Stranger,
    /// The guarded agent of the loop with this id.
    Agent(String),
    /// A person's note, fired by its schedule.
    Schedule,
}

/// The note is not in `Needs_Action/`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Away {
    pub since: Time,
    /// It was still gone after the time that an editor needs to save it.
    pub confirmed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inheritance {
    pub task: String,
    pub answer: String,
    /// The repository that it worked in, and its branch there.
    pub branch: Option<(PathBuf, String)>,
    /// Where that branch ended.
    #[serde(default)]
    pub commit: Option<String>,
    #[serde(default)]
    pub doubts: Vec<String>,
}

impl Author {
    /// Who counts as the author once this text has been seen. No edit makes a stranger trusted.
    pub fn after_reading(&self, note: &Note) -> Self {
        if note.outside { Self::Stranger } else { self.clone() }
    }
}

impl Task {
    /// `author` is what the note's place says of it; its text may say otherwise.
    pub fn new(path: &VaultPath, note: &Note, identity: FileIdentity, author: &Author) -> Self {
        Self {
            title: title(path, note),
            author: author.after_reading(note),
            note: TrackedFile::new(path, Some(identity), Vec::new()),
            origin: path.clone(),
            origin_digest: identity.digest,
            away: None,
            hints: note.hints.clone(),
            watched: None,
            conversation: note.conversation.clone(),
            inherited: Vec::new(),
            firing: None,
            names_the_inbox: super::inbox::names_the_inbox(note),
        }
    }

    pub(super) fn reread(&mut self, note: &Note) {
        self.title = title(&self.note.path, note);
        self.author = self.author.after_reading(note);
    }

    /// The note may be in the middle of a save or a move.
    pub(super) fn is_unsettled(&self) -> bool {
        self.away.is_some_and(|away| !away.confirmed)
    }

    pub(super) fn is_withdrawn(&self) -> bool {
        self.away.is_some_and(|away| away.confirmed)
    }
}

fn title(path: &VaultPath, note: &Note) -> String {
    note.title.clone().unwrap_or_else(|| name::stem(path).into())
}
