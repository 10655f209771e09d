//! From the queue to a loop.

mod continuation;

use std::collections::BTreeSet;
use std::io;

use anyhow::{Result, anyhow, ensure};

use super::{Engine, Live, Notice, VaultState};
use crate::machine::inbox::{self, Change, Lane, Standing};
use crate::machine::slot::{Until, Wait};
use crate::machine::task::Task;
use crate::machine::tracked::FileIdentity;
use crate::machine::{Loop, LoopId, RECHECK, Time, Timers};
use crate::note::{Note, VaultPath, name};
use crate::supervisor::JobRunner;
use crate::vault::Flag;
use crate::vault::layout::{INBOX, ended_folder, live_folder};

/// So many loops are begun before gestures get their turn again.
const PER_TURN: usize = 4;

impl<C: JobRunner> Engine<C> {
    pub(super) fn read_inbox(&mut self) {
        let mut changes = Vec::new();
        self.vault_state.read_inbox(self.now, |change| changes.push(change));
        changes.into_iter().for_each(|change| self.take_change(change));
    }

    fn take_change(&mut self, Change { path, old }: Change) {
        let new = self.vault_state.inbox.entries.get(&path).cloned();
        if old.as_ref().map(|old| (&old.standing, &old.hints)) != new.as_ref().map(|new| (&new.standing, &new.hints)) {
            self.mark_queue_dirty();
        }
        if [&old, &new].iter().any(|entry| entry.as_ref().is_some_and(|entry| entry.standing == Standing::Backlog)) {
            self.chores.mark_requests_dirty();
        }
        let Some(new) = new else { return };
        self.mark_dirty_where(|state| {
            state.task.away.is_some()
                && state.task.note.identity.zip(new.identity).is_some_and(|(own, new)| own.resembles(new))
        });
        if let Standing::Held(reason) | Standing::Done(reason) | Standing::AlreadyRun(reason) = &new.standing
            && old.as_ref().is_none_or(|old| old.standing != new.standing)
        {
            self.notices.push(Notice::Said(format!("{path} is held: {reason}")));
        }
        if old.is_none_or(|old| old.hints != new.hints) {
            self.notices.extend(new.hints.iter().map(|hint| Notice::Said(format!("{path}: {hint}"))));
        }
    }

    /// Begins loops for the first notes that can start.
    pub(super) fn admit(&mut self) {
        self.admission = Timers::default();
        let admitted = self.admit_some().and(self.lift_pauses());
        if self.report(INBOX, admitted).is_none() {
            self.admission.recheck = Some(self.now + RECHECK);
        }
    }

    /// The vault's resume flag lifts every agent's pause, and is spent by that.
    fn lift_pauses(&mut self) -> Result<()> {
        let VaultState { vault, journaled, conversation, .. } = &mut self.vault_state;
        if conversation.is_none() && vault.flag(Flag::Resume)?.is_some() {
            vault.clear_flag(Flag::Resume, None)?;
            journaled.usage.lift_pauses();
            self.journal.rewrite(journaled)?;
            self.mark_all_dirty();
        }
        Ok(())
    }

    fn admit_some(&mut self) -> Result<()> {
        let (mut closed, mut lacking) = (BTreeSet::new(), None);
        let mut begun = 0;
        while let Some((lane, rank)) = self.vault_state.inbox.queue.first(&closed) {
            let (lane, path) = (lane.clone(), rank.path.clone());
            if begun == PER_TURN {
                self.mark_queue_dirty();
                break;
            }
            if let Some(wait) = self.vault_state.lane_wait(&lane, self.now) {
                self.admission.await_end_of(&wait, self.now);
                lacking = lacking.or((wait.until == Until::Agent).then_some(wait.reason));
                closed.insert(lane);
            } else if self.is_stopped()? {
                break;
            } else {
                self.begin(&path)?;
                begun += 1;
            }
        }
        lacking.map_or(Ok(()), |reason| Err(anyhow!("tasks wait, because {reason}")))
    }

    fn is_stopped(&self) -> io::Result<bool> {
        let is_set = |flag| self.vault_state.vault.flag(flag).map(|found| found.is_some());
        let (stop, loops) = (is_set(Flag::Stop)?, &self.vault_state.journaled.loops);
        Ok(self.shutdown.is_some() || !inbox::lets_queue_pass(stop, stop && is_set(Flag::Iterate)?, loops))
    }

    /// Begins a loop for the note, unless a fresh look shows that it is no longer first in line.
    fn begin(&mut self, path: &VaultPath) -> Result<()> {
        let (entry, note) = self.vault_state.read_note(path, self.now).unzip();
        let identity = entry.as_ref().and_then(|entry| entry.identity);
        if let Some(change) = self.vault_state.inbox.put(path, entry) {
            self.take_change(change);
            return Ok(());
        }
        let (Some(Some(note)), Some(identity)) = (note, identity) else { return Ok(()) };
        if self.is_a_loops_note(path, identity)? {
            return Ok(());
        }
        let id = self.new_id(path)?;
        let state = self.vault_state.new_loop(id.clone(), path, &note, identity, self.now)?;
        self.vault_state.inbox.put(path, None);
        self.vault_state.journaled.loops.insert(id.clone(), state);
        self.live.insert(id.clone(), Live::default());
        self.reconcile(&id);
        Ok(())
    }

    /// Whether the note turns out to be a loop's own, renamed, though no event has said so yet.
    fn is_a_loops_note(&mut self, path: &VaultPath, identity: FileIdentity) -> Result<bool> {
        let mut suspects = Vec::new();
        for state in self.vault_state.journaled.loops.values() {
            if state.task.note.resembles(identity) && !self.vault_state.vault.exists(&state.task.note.path)? {
                suspects.push(state.id.clone());
            }
        }
        for id in suspects {
            self.reconcile(&id);
            ensure!(!self.problems.contains_key(id.as_str()), "{path} waits, because it may be the note of {id}");
        }
        self.read_inbox();
        Ok(!self.vault_state.inbox.entries.contains_key(path))
    }

    fn new_id(&mut self, path: &VaultPath) -> io::Result<LoopId> {
        let (vault, mut id) = (&self.vault_state.vault, LoopId::new(name::stem(path), self.ids.u16(..)));
        while self.live.contains_key(&id) || vault.exists(&live_folder(&id))? || vault.exists(&ended_folder(&id))? {
            id = id.lengthened(self.ids.u16(..));
        }
        Ok(id)
    }
}

impl VaultState {
    pub(super) fn lane_wait(&self, lane: &Lane, now: Time) -> Option<Wait> {
        lane.wait(&self.journaled.usage, &self.host_facts_with(lane.settings(), &[]), now)
    }

    pub(super) fn new_loop(
        &self,
        id: LoopId,
        path: &VaultPath,
        note: &Note,
        identity: FileIdentity,
        now: Time,
    ) -> io::Result<Loop> {
        let host = self.host_facts(path, [&note.keys])?;
        let mut task = Task::new(path, note, identity, &host.author);
        task.note.namesakes = self.vault.namesakes(path)?;
        let after = host.settings(&[&note.keys]).after;
        task.inherited = self.predecessors(&after)?.iter().map(|predecessor| predecessor.inheritance()).collect();
        self.continue_earlier(&mut task, &host.settings(&[&note.keys]))?;
        Ok(match host.settings(&[&note.keys]).every {
            Some(every) => self.schedules.of(path, identity, &every, now).fire(id, task, &note.keys, &host, now),
            None => Loop::new(id, task, &note.keys, &host, now),
        })
    }
}
