//! All that is known of a vault, read without changing anything. Commands need no more than this.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use super::Prompts;
use super::lookups::Lookups;
use crate::config::Config;
use crate::disk::Content;
use crate::machine::inbox::{Inbox, Standing};
use crate::machine::schedule::Schedules;
use crate::machine::slot::{Place, Workspace};
use crate::machine::{Loop, LoopId, Time};
use crate::note::{Settings, VaultPath, name};
use crate::store::{Journal, JournalState, Store};
use crate::vault::Vault;
use crate::vault::layout::in_inbox;
use crate::vault::record::Record;

pub struct VaultState {
    pub vault: Vault,
    pub store: Store,
    pub config: Config,
    pub config_path: PathBuf,
    /// The conversation whose notes and loops these are; `None` for the watcher's.
    pub conversation: Option<String>,
    pub has_program: Box<dyn Fn(&str) -> bool>,
    pub journaled: JournalState,
    /// `None` until Ralph has met the vault.
    pub record: Option<Record>,
    /// The loops that the vault knew better than the journal.
    pub(super) imported: BTreeSet<LoopId>,
    pub(super) inbox: Inbox,
    pub(super) schedules: Schedules,
    pub(super) has_unsaved_schedules: bool,
    pub(super) lookups: Lookups,
}

/// How a note is read.
#[derive(Serialize)]
pub struct Inspection {
    pub held: Option<String>,
    /// When its schedule next fires.
    pub next: Option<Time>,
    pub settings: Settings,
    /// What the first iteration would be told.
    pub prompt: Option<String>,
    pub warnings: Vec<String>,
}

impl VaultState {
    /// Reads the loops. The notes are read when they are first needed.
    pub fn load(
        vault: Vault,
        store: Store,
        config: Config,
        config_path: PathBuf,
        conversation: Option<String>,
    ) -> Result<Self> {
        // The vault and the journal each have a copy of the other's state. One of them may be torn, but not both.
        let record = vault.read_record()?;
        let mut journaled = Journal::of(&store, conversation.as_deref()).read(record.is_some())?;
        if journaled.record.is_none() {
            vault.refuse_torn_record()?;
        }
        let record = record.or(journaled.record.clone());
        // The vault is ahead of the journal if another machine has run it, or this one lost its state.
        let mut imported = BTreeSet::new();
        for mut state in vault.read_loop_states(&journaled.loops)? {
            if journaled.loops.get(&state.id).is_none_or(|known| known.revision < state.revision) {
                if let Some(workspace) = state.workspace.as_mut().filter(|it| it.place.repository().is_some()) {
                    workspace.is_prepared = false;
                }
                imported.insert(state.id.clone());
                journaled.loops.insert(state.id.clone(), state);
            }
        }
        let mut filed = Vec::new();
        for state in journaled.loops.values_mut().filter(|state| !state.shown.status.is_final()) {
            filed.extend(vault.ended_status(&state.id)?.map(|status| status.id));
            if let Some((workspace, old)) = state.workspace.as_mut().zip(store.moved_from()) {
                workspace.place.follow_move(old, vault.root());
            }
        }
        let schedules = super::schedules::read(&vault, &store)?;
        journaled.loops.retain(|id, state| !filed.contains(id) && !schedules.has_overtaken(state));
        let has_program = Box::new(|program: &str| which::which(program).is_ok());
        Ok(Self {
            vault,
            store,
            config,
            config_path,
            conversation,
            has_program,
            journaled,
            record,
            imported,
            inbox: Inbox::default(),
            schedules,
            has_unsaved_schedules: false,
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
    pub fn inspect(&self, path: &VaultPath, content: &Content, now: Time) -> Result<Inspection> {
        let note = self.read_task(path, &content.bytes)?;
        let entry = self.assess(path, content.facts(), &note, now)?;
        let why_no_task = self.why_no_task(path);
        let (held, next) = match entry.standing {
            _ if why_no_task.is_some() => (why_no_task.map(Into::into), None),
            Standing::Held(reason) | Standing::Done(reason) | Standing::AlreadyRun(reason) => (Some(reason), None),
            Standing::Scheduled { next, .. } => (None, Some(next)),
            _ => (None, entry.recurrence.map(|_| now)),
        };
        let (Ok(note), None) = (note, why_no_task) else {
            let settings = self.config.defaults(in_inbox(path));
            return Ok(Inspection { held, next, settings, prompt: None, warnings: Vec::new() });
        };
        let mut state = self.new_loop(LoopId::new(name::stem(path), 0), path, &note, content.identity(), now)?;
        state.settings.approve_pending();
        state.usage.iteration = 1;
        let (host, mut settings) = (self.host_facts(path, [&note.keys])?, self.settings(&state));
        let workspace = |place| Workspace { place, workdir: None, worktree: None, is_prepared: false };
        state.workspace = Place::of(&settings, &host).ok().map(workspace);
        settings.worktree.get_or_insert(state.place().is_some_and(|place| place.repository().is_some()));
        if let Ok(mut agents) = host.installed_agents(&settings) {
            settings.agent = Some(agents.remove(0));
        }
        let prompt = match self.prompt(&Prompts::new(self.config.prompt.as_deref())?, &state, &settings, &note) {
            // What holds the note may well be what the prompt lacks.
            Err(_) if held.is_some() => None,
            prompt => Some(prompt?),
        };
        Ok(Inspection { warnings: crate::machine::claim::hints(&note, &settings), held, next, settings, prompt })
    }
}
