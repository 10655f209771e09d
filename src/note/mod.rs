//! Notes as people, editors and scripts really write them. Pure: bytes in, meaning out.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod checklist;
mod foreign;
pub mod front_matter;
mod key;
pub mod links;
pub mod litter;
pub mod name;
pub mod path;
mod schedule;
mod settings;
mod table;
mod value;

pub use checklist::Boxes;
pub use key::{Form, Keys, Trust};
pub use path::VaultPath;
pub use schedule::Schedule;
pub use table::{Key, NO_SETUP, Settings};
pub use value::{Budget, Context, NotBefore, Priority, boolean, budget, duration, number};

use crate::text;
use front_matter::FrontMatter;

pub const MAX_BYTES: u64 = 1024 * 1024;
pub const NO_REVIEWER: &str = "none";
pub const CONVERSATION_KEY: &str = "ralph_conversation";

/// A task note that could be read.
#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    /// All of it, front matter included.
    pub text: String,
    pub title: Option<String>,
    pub keys: Keys,
    /// It has a sender, so it is a stranger's message.
    pub outside: bool,
    /// The Claude Code conversation that works on it, instead of the watcher.
    pub conversation: Option<String>,
    /// Why its author does not want it started.
    pub on_hold: Option<String>,
    /// It is marked as done, so the tasks after it need not wait.
    pub is_done: bool,
    /// Its place among notes of its priority.
    pub ordinal: Option<u64>,
    /// Keys that look like typos.
    pub hints: Vec<String>,
}

/// Why a note cannot be worked on.
#[derive(Clone, Debug, PartialEq)]
pub enum Flaw {
    Empty,
    /// The disk refused it. That can pass without any event.
    Unreadable(String),
    Other(String),
}

impl Note {
    /// The task that a file stands for. One that is no markdown is a stranger's, and the agent opens it itself.
    pub fn of_file(path: &str, bytes: &[u8]) -> Result<Self, Flaw> {
        if name::is_markdown(path) || bytes.is_empty() {
            return Self::read(bytes);
        }
        let title = text::one_line(name::file_name(path), 120);
        Ok(Self { title: Some(title), outside: true, ..Self::read(b"(It is a file. Open it at that path.)")? })
    }

    /// Its text without the front matter.
    pub fn body(&self) -> &str {
        FrontMatter::of(&self.text).map_or(&self.text, |front| front.body)
    }

    pub fn read(bytes: &[u8]) -> Result<Self, Flaw> {
        if bytes.len() as u64 > MAX_BYTES {
            return Err("it is too large: a note may have 1 MiB".into());
        }
        let text = text::decode(bytes)?;
        check_for_conflict_markers(&text)?;
        let front = FrontMatter::of(&text)?;
        if front.is_empty() && front.body.trim().is_empty() {
            return Err(Flaw::Empty);
        }
        let (mut keys, faults) = front.keys();
        if let Some((_, fault)) = faults.into_iter().next() {
            return Err(fault.into());
        }
        let foreign = foreign::read(&front, &mut keys)?;
        let settings = Settings::default().with(&keys);
        let mut hints = [front.hints(), foreign.hints].concat();
        // In a calendar's note it is a date.
        if !keys.contains_key(&Key::Every) && keys.remove(&Key::When).is_some() {
            hints.push("`when` is ignored without `every`".into());
        }
        let heading = || front.body.trim_start().lines().next()?.strip_prefix("# ");
        let title = front.first("subject").or_else(|| front.first("title")).or_else(|| heading().map(str::to_owned));
        Ok(Self {
            title: title.map(|title| text::one_line(&title, 120)).filter(|title| !title.is_empty()),
            outside: front.has("from"),
            conversation: front.first(CONVERSATION_KEY),
            on_hold: settings.on_hold().or(foreign.on_hold),
            is_done: settings.is_done() || foreign.is_done,
            ordinal: foreign.ordinal,
            hints,
            keys,
            text,
        })
    }
}

/// Markers inside a code fence are a sample that the note talks about.
pub fn check_for_conflict_markers(text: &str) -> Result<(), &'static str> {
    let (mut fenced, mut opened) = (false, false);
    let found = text.lines().any(|line| {
        fenced ^= line.starts_with("```");
        opened |= !fenced && line.starts_with("<<<<<<<");
        opened && line.starts_with(">>>>>>>")
    });
    if found { Err("it has git's conflict markers; resolve the conflict") } else { Ok(()) }
}

impl std::fmt::Display for Flaw {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Empty => f.write_str("it is empty"),
            Self::Unreadable(cause) | Self::Other(cause) => f.write_str(cause),
        }
    }
}

impl<T: Into<String>> From<T> for Flaw {
    fn from(cause: T) -> Self {
        Self::Other(cause.into())
    }
}
