//! All that is known of a vault, read without changing anything. Commands need no more than this.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use super::Prompts;
use super::folders::Lookups;
use super::inbox::{Inbox, Standing};
use crate::config::Config;
use crate::disk::Content;
use crate::machine::state::Place;
use crate::machine::{Host, Loop, Time};
use crate::note::{Note, Settings};
use crate::store::{Journal, JournalState, Store};
use crate::vault::Vault;
use crate::vault::record::Record;

pub struct VaultState {
    pub vault: Vault,
    pub host: Store,
    pub config: Config,
    pub config_path: PathBuf,
    /// The conversation whose notes and loops these are; `None` for the watcher's.
    pub conversation: Option<String>,
    pub has_program: fn(&str) -> bool,
    pub journaled: JournalState,
    /// `None` until Ralph has met the vault.
    pub record: Option<Record>,
    /// The loops that the vault knew better than the journal.
    pub(super) imported: BTreeSet<String>,
    pub(super) inbox: Inbox,
    pub(super) lookups: Lookups,
}

/// How a note is read.
#[derive(Serialize)]
pub struct Inspection {
    pub held: Option<String>,
    pub settings: Settings,
    /// What the first iteration would be told.
    pub prompt: Option<String>,
    pub warnings: Vec<String>,
}

impl VaultState {
    /// Reads the loops. The notes are read when they are first needed.
    pub fn load(
        vault: Vault,
        host: Store,
        config: Config,
        config_path: PathBuf,
        conversation: Option<String>,
    ) -> Result<Self> {
        let mut journaled = Journal::of(&host, conversation.as_deref()).read()?;
        let record = vault.read_record()?.or(journaled.record.clone());
        // The vault is ahead of the journal if another machine has run it, or this one lost its state.
        let mut imported = BTreeSet::new();
        for mut state in vault.read_loop_states()? {
            if journaled.loops.get(&state.id).is_none_or(|known| known.revision < state.revision) {
                state.prepared &= !matches!(state.place, Some(Place::Worktree { .. }));
                imported.insert(state.id.clone());
                journaled.loops.insert(state.id.clone(), state);
            }
        }
        let mut filed = Vec::new();
        for state in journaled.loops.values().filter(|state| !state.shown.status.is_final()) {
            filed.extend(vault.ended_status(&state.id)?.map(|status| status.id));
        }
        journaled.loops.retain(|id, _| !filed.contains(id));
        let has_program = |program: &str| which::which(program).is_ok();
        Ok(Self {
            vault,
            host,
            config,
            config_path,
            conversation,
            has_program,
            journaled,
            record,
            imported,
            inbox: Inbox::default(),
            lookups: Lookups::default(),
        })
    }

    /// The loops that have not ended, oldest first.
    pub fn loops(&self) -> Vec<&Loop> {
        let mut loops: Vec<_> = self.journaled.loops.values().filter(|state| !state.shown.status.is_final()).collect();
        loops.sort_by_key(|state| state.started_at);
        loops
    }

    /// How the note with this content would be read at this path, running nothing.
    pub fn inspect(&self, path: &str, content: &Content, now: Time) -> Result<Inspection> {
        let note = Note::read(&content.bytes);
        let held = match self.assess(path, content, &note, now)?.standing {
            Standing::Held(reason) | Standing::AlreadyRun(reason) => Some(reason),
            _ => None,
        };
        let Ok(note) = note else {
            return Ok(Inspection {
                held,
                settings: self.site(path, false).defaults(),
                prompt: None,
                warnings: Vec::new(),
            });
        };
        let mut state = self.new_loop(String::new(), path, &note, content.mark(), now)?;
        let site = self.site_of(&state);
        state.terms.approve_pending();
        state.tally.iteration = 1;
        let mut settings = state.terms.settings(&site);
        settings.agent = site.agents(&settings).ok().map(|mut agents| agents.remove(0)).or(settings.agent);
        settings.worktree = settings.worktree.or(Some(matches!(site.place(&settings), Ok(Place::Worktree { .. }))));
        let prompts = Prompts::new(self.config.prompt.as_deref())?;
        let prompt = prompts
            .render(self, &state, &settings, &note)
            .map_or_else(|error| held.is_none().then_some(Err(error)), |prompt| Some(Ok(prompt)));
        Ok(Inspection { held, settings, prompt: prompt.transpose()?, warnings: note.hints })
    }
}
