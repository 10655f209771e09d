//! The engine observes, lets the core decide, records, and acts.
//!
//! It reaches the world only through a [`Disk`](crate::disk::Disk), a [`JobRunner`] and the time that it
//! is given, so the watcher, the Stop hook and the simulation all run this same code. An event only
//! marks what to look at: start-up, recovery, an overflow and a polled folder are one path.

mod admit;
mod backlog;
mod chores;
mod dirty;
mod filing;
mod follow_up;
mod host_facts;
mod ignored;
mod inbox;
mod job;
mod known_notes;
pub mod landing;
mod lookups;
mod notice;
mod observe;
mod overview;
mod ownership;
mod prompt;
mod publish;
mod reconcile;
mod schedules;
mod vault_state;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::config::{Config, Launcher};
use crate::machine::facts::{JobQueue, Shutdown};
use crate::machine::outcome::Outcome;
use crate::machine::{GRACE, LoopId, Status, Time, Timers};
use crate::note::VaultPath;
use crate::store::Journal;
use crate::supervisor::{JobEvent, JobRunner};
use chores::Chores;
pub use notice::Notice;
use ownership::Ownership;
pub use prompt::Prompts;
pub use vault_state::{Inspection, VaultState};

pub struct Engine<C> {
    pub runner: C,
    vault_state: VaultState,
    journal: Journal,
    prompts: Prompts,
    /// What is known of each loop beside its state. All of it can be found out again.
    live: BTreeMap<LoopId, Live>,
    /// The loops to look at in the next turn.
    dirty: BTreeSet<LoopId>,
    /// Files that have just been filed, any of which may be a missing note.
    leads: Vec<VaultPath>,
    /// Whether, and when, to look at the queue again.
    admission: Timers,
    ownership: Ownership,
    chores: Chores,
    shutdown: Option<Shutdown>,
    /// The faults that have been reported and have not gone away, by what they concern.
    problems: BTreeMap<String, String>,
    notices: Vec<Notice>,
    ended_badly: bool,
    ids: fastrand::Rng,
    now: Time,
}

#[derive(Default)]
struct Live {
    outcome: Option<Outcome>,
    queued: Option<JobQueue>,
    /// When to take up the job that an earlier engine left out.
    recover_at: Option<Time>,
    timers: Timers,
    waits_for_room: bool,
    /// The revision that the loop's folder has a copy of, and since when.
    published: Option<(u64, Time)>,
    /// Since when files of Ralph's have been missing from that folder.
    damaged_since: Option<Time>,
    /// Where the note was last found, if that is none of the usual places.
    lead: Option<VaultPath>,
    has_searched: bool,
}

impl<C: JobRunner> Engine<C> {
    /// Takes ownership of the vault, and takes up the jobs that an earlier engine left out.
    pub fn open(mut vault_state: VaultState, runner: C, take_over: bool, seed: u64, now: Time) -> Result<Self> {
        vault_state.journaled.loops.retain(|_, state| state.task.conversation == vault_state.conversation);
        // A restart is how people say that they have logged in.
        vault_state.journaled.usage.retry_mended();
        let ownership = Ownership::take(&mut vault_state, take_over, now)?;
        let mut journal = Journal::of(&vault_state.store, vault_state.conversation.as_deref());
        if vault_state.conversation.is_none() {
            if vault_state.store.moved_from().is_some() {
                journal.rewrite(&vault_state.journaled)?;
            }
            vault_state.store.remember_location(&vault_state.vault)?;
        }
        let (mut live, mut notices) = (BTreeMap::new(), Vec::new());
        let is_on_cluster = matches!(vault_state.config.launcher, Launcher::Slurm { .. });
        for (id, state) in &vault_state.journaled.loops {
            let is_foreign = vault_state.imported.contains(id);
            let recover_at = state.has_job().then(|| if is_foreign { ownership.sole_from().max(now) } else { now });
            if recover_at > Some(now) {
                notices.push(Notice::Said(format!("{id}: giving the machine that ran it time to stand down")));
            }
            live.insert(
                id.clone(),
                Live {
                    recover_at,
                    queued: (state.shown.status == Status::Waiting && is_on_cluster).then_some(JobQueue::Cluster),
                    ..Live::default()
                },
            );
        }
        let mut engine = Self {
            runner,
            journal,
            prompts: Prompts::new(vault_state.config.prompt.as_deref())?,
            live,
            vault_state,
            dirty: BTreeSet::new(),
            leads: Vec::new(),
            admission: Timers::default(),
            ownership,
            chores: Chores::all_due(now),
            shutdown: None,
            problems: BTreeMap::new(),
            notices,
            ended_badly: false,
            ids: fastrand::Rng::with_seed(seed),
            now,
        };
        engine.rescan();
        Ok(engine)
    }

    pub fn vault_state(&self) -> &VaultState {
        &self.vault_state
    }

    pub fn hear(&mut self, event: JobEvent) {
        let (id, queued, outcome) = match event {
            JobEvent::Queued { loop_id, queue } => (loop_id, Some(queue), None),
            JobEvent::Began { loop_id } => (loop_id, None, None),
            JobEvent::Ended { loop_id, outcome } => (loop_id, None, Some(outcome)),
        };
        if let Some(live) = self.live.get_mut(&id) {
            live.queued = queued;
            live.outcome = outcome;
            self.dirty.insert(id);
        }
    }

    pub fn reconfigure(&mut self, config: Config) -> Result<()> {
        self.prompts = Prompts::new(config.prompt.as_deref())?;
        self.vault_state.config = config;
        self.vault_state.journaled.usage.retry_mended();
        self.rescan();
        Ok(())
    }

    pub fn shut_down(&mut self, how: Shutdown) {
        self.shutdown = Some(how);
        self.mark_all_dirty();
        if how == Shutdown::Now {
            self.end_jobs();
        }
    }

    /// Looks at all that is dirty or has come due, and acts on it.
    /// It fails only if this engine may no longer run the vault.
    pub fn turn(&mut self, now: Time) -> Result<()> {
        // What was due at once still is, if the clock has been set back.
        let last = std::mem::replace(&mut self.now, now);
        if !self.check_ownership()? {
            return Ok(());
        }
        if self.vault_state.journaled.usage.follow_clock(now) {
            self.mark_all_dirty();
        }
        if now < last - GRACE {
            // Notes have alarms that were set by the old clock.
            self.vault_state.inbox.mark_alarms_dirty();
        }
        self.vault_state.inbox.typing.follow_clock(self.vault_state.config.typing_pause(), now);
        let is_due = |timers: &Timers| timers.next().is_some_and(|at| at <= now.max(last));
        self.dirty.extend(self.live.iter().filter(|(_, live)| is_due(&live.timers)).map(|(id, _)| id.clone()));
        self.read_inbox();
        self.reconcile_dirty();
        // Room that has just been made is for the loops that wait for it, before the queue.
        if self.dirty.iter().any(|id| self.live.get(id).is_some_and(|live| live.waits_for_room)) {
            self.reconcile_dirty();
        }
        self.read_inbox();
        if is_due(&self.admission) {
            self.admit();
        }
        self.leads.clear();
        self.do_chores();
        Ok(())
    }

    /// When the next turn is wanted, if nothing happens before.
    pub fn next_turn(&self) -> Option<Time> {
        if self.ownership.gone_since.is_some() {
            return Some(self.now + GRACE);
        }
        let at_once = (!self.dirty.is_empty()).then_some(self.now);
        let timers = self.timers().filter_map(Timers::next);
        timers
            .chain(at_once)
            .chain(self.vault_state.inbox.next_look(self.now))
            .chain(self.chores.next_chore(self.now))
            .min()
    }

    /// When work will go on by itself, jobs aside.
    pub fn next_due(&self) -> Option<Time> {
        let at_once = (!self.dirty.is_empty()).then_some(self.now);
        self.timers()
            .filter_map(|timers| timers.due)
            .chain(at_once)
            .chain(self.vault_state.inbox.next_due(self.now))
            .chain(self.chores.backlog_at)
            .min()
    }

    /// Whether nothing more will happen unless a person does something.
    pub fn is_idle(&self) -> bool {
        // A shutdown waits for what is being settled or filed, but for no later start.
        let is_awaited = |due| self.shutdown.is_none() || (due <= self.now + GRACE && self.problems.is_empty());
        !self.has_jobs() && !self.next_due().is_some_and(is_awaited)
    }

    pub fn has_jobs(&self) -> bool {
        let is_out = |id: &LoopId| {
            self.live.get(id).is_some_and(|live| live.outcome.is_none() || !self.problems.contains_key(id.as_str()))
        };
        self.vault_state.journaled.loops.values().any(|state| state.has_job() && is_out(&state.id))
    }

    /// Whether a loop has ended badly since the engine was opened, or is left unfinished.
    pub fn fell_short(&self) -> bool {
        self.ended_badly
            || self.vault_state.journaled.loops.values().any(|state| state.shown.status != Status::Succeeded)
    }

    /// The faults that keep work from going on.
    pub fn problems(&self) -> impl Iterator<Item = &String> {
        self.problems.values()
    }

    /// Since when the vault has not been where it was.
    pub fn vault_gone_since(&self) -> Option<Time> {
        self.ownership.gone_since
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    fn timers(&self) -> impl Iterator<Item = &Timers> {
        self.live.values().map(|live| &live.timers).chain([&self.admission])
    }

    fn end_jobs(&mut self) {
        let working = self.vault_state.journaled.loops.values().filter(|state| state.stage().is_some());
        working.for_each(|state| self.runner.end(&state.id));
    }

    /// Says a fault once, however often it recurs, and forgets it when it has gone.
    fn report<T>(&mut self, subject: &str, result: Result<T>) -> Option<T> {
        let error = match result {
            Ok(value) => {
                self.problems.remove(subject);
                return Some(value);
            }
            Err(error) => format!("{subject}: {error:#}"),
        };
        if self.problems.insert(subject.into(), error.clone()).as_ref() != Some(&error) {
            self.notices.push(Notice::Problem(error));
        }
        None
    }
}
