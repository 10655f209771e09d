//! Laying keys over settings.

use super::key::{Form, Keys};
use super::table::{Key, Settings};

/// Statuses of a task that is not to be done now, as their words are read.
const NOT_WANTED: &str = "draft, cancelled, canceled, won t do, wont do, won t fix, wontfix, rejected, dropped, \
    abandoned, closed, archived, blocked, on hold, onhold, hold, paused, waiting, deferred, postponed, someday";

impl Settings {
    /// These settings with keys laid over them. A bad value was reported where it was first read.
    pub fn with(mut self, keys: &Keys) -> Self {
        for (&key, text) in keys {
            self.apply(key, text).unwrap_or_default();
        }
        self
    }

    /// These settings with one key set, or what is wrong with its value.
    pub fn set(mut self, key: Key, text: &str) -> Result<Self, String> {
        self.apply(key, text).map(|()| self)
    }

    fn apply(&mut self, key: Key, text: &str) -> Result<(), String> {
        if key.is_blank(text) {
            Ok(())
        } else if matches!(key.form(), Form::Line(_) | Form::Path(_)) && text.contains('\n') {
            Err("it takes one value, on one line".into())
        } else {
            key.parse_into(self, text)
        }
    }

    pub fn is_done(&self) -> bool {
        matches!(self.status.as_deref(), Some("done" | "complete" | "completed" | "finished"))
    }

    /// Why the note's author does not want it started.
    pub fn on_hold(&self) -> Option<String> {
        match self.status.as_deref() {
            _ if self.draft => Some("it is a draft (`draft: true`)".into()),
            Some(status) if self.is_done() || NOT_WANTED.split(", ").any(|held| held == status) => {
                Some(format!("its status is {}", status.replace("won t", "won't")))
            }
            _ => None,
        }
    }
}

impl Key {
    /// `~` is YAML's other spelling of a blank, but as a workdir it is the home folder.
    pub fn is_blank(self, text: &str) -> bool {
        text.is_empty() || (text == "~" && self != Self::Workdir)
    }
}
