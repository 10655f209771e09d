//! Which values need approval. Anyone who can write to the vault, the agent included, can write a note.

use std::ffi::OsStr;
use std::path::Path;

use super::HostFacts;
use super::task::Author;
use crate::note::path::{HISTORY, STATE};
use crate::note::{Key, NO_REVIEWER, NO_SETUP, Settings, Trust};

impl HostFacts<'_> {
    /// Whether this value, found in the vault, has to be approved before it is used.
    pub fn needs_approval(&self, key: Key, value: &str, author: &Author) -> bool {
        let is_allowed = match (key.trust(), author) {
            (Trust::Free, Author::Agent(_)) => {
                !key.loosens(&self.defaults, &self.settings(&[&[(key, value.into())].into()]))
            }
            (Trust::Free, _) => true,
            (Trust::Condition | Trust::Personal, Author::Stranger | Author::Agent(_)) => false,
            (Trust::Condition, _) => self.checks.contains_key(value),
            (Trust::Personal, _) => true,
            (Trust::Approved, _) => false,
            (Trust::Command, _) => self.checks.contains_key(value) || (key, value) == (Key::Setup, NO_SETUP),
            (Trust::Workdir, Author::Person | Author::Schedule) => self.is_known_workdir(value),
            (Trust::Agent, Author::Person | Author::Schedule) => true,
            (Trust::Reviewer, Author::Person | Author::Schedule) => value != NO_REVIEWER,
            (Trust::Workdir | Trust::Agent | Trust::Reviewer, Author::Stranger | Author::Agent(_)) => false,
        };
        !(is_allowed || key.is_blank(value) || self.was_typed_here(key, value))
    }

    /// Whether a change of this key, after work has begun, has to be approved.
    pub fn loosens(&self, key: Key, old: &Settings, new: &Settings) -> bool {
        let is_guarded = |settings: &Settings| self.agent(&settings.agent).is_ok_and(|agent| agent.is_guarded);
        let drops_reviewer = self.reviewer(old).is_some() && self.reviewer(new).is_none();
        key.loosens(old, new) || drops_reviewer || (is_guarded(old) && !is_guarded(new))
    }

    pub fn was_typed_here(&self, key: Key, value: &str) -> bool {
        self.typed_here.get(&key).is_some_and(|typed| typed == value)
    }

    fn is_known_workdir(&self, typed: &str) -> bool {
        let Ok(workdir) = self.workdir(typed) else { return false };
        // Inside `.git/` or `.obsidian/`, an agent would stand behind what protects them.
        let is_plain = |part: &OsStr| !part.as_encoded_bytes().starts_with(b".") && part != STATE && part != HISTORY;
        let is_within = |folder: &Path| workdir.path.strip_prefix(folder).is_ok_and(|rest| rest.iter().all(is_plain));
        is_within(&self.vault.path) || self.listed_workdirs.iter().any(|listed| is_within(listed))
    }
}
