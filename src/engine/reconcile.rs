//! One loop's turn: observe, decide, record, act, and only then show.

use anyhow::{Context, Result};
use chrono::TimeDelta;

use super::ownership::STAND_DOWN;
use super::{Engine, Live, Notice};
use crate::machine::facts::Whereabouts;
use crate::machine::outcome::{JobResult, Outcome};
use crate::machine::slot::Until;
use crate::machine::vault_usage::VaultUsage;
use crate::machine::{Decision, Effect, Facts, Loop, LoopId, Status, Timers};
use crate::note::{VaultPath, name};
use crate::supervisor::{JobId, JobRunner};
use crate::vault::request::{self, RequestNote};
use crate::vault::status::StatusFile;

/// The wait after a turn that the disk did not allow.
const RETRY: TimeDelta = TimeDelta::seconds(1);

impl<C: JobRunner> Engine<C> {
    /// Loops whose jobs have just ended come first, and then the oldest.
    pub(super) fn reconcile_dirty(&mut self) {
        let mut ids: Vec<LoopId> =
            std::mem::take(&mut self.dirty).into_iter().filter(|id| self.live.contains_key(id)).collect();
        ids.sort_by_key(|id| (self.live[id].outcome.is_none(), self.vault_state.journaled.loops[id].started_at));
        ids.iter().for_each(|id| self.reconcile(id));
    }

    pub(super) fn reconcile(&mut self, id: &LoopId) {
        let Some(mut live) = self.live.remove(id) else { return };
        let _span = crate::log::enter_loop(id);
        let result = self.step(id, &mut live);
        if self.report(id, result).is_none() {
            live.timers = Timers { recheck: Some(self.now + RETRY), due: None };
        }
        if self.vault_state.journaled.loops.contains_key(id) {
            self.live.insert(id.clone(), live);
        }
    }

    fn step(&mut self, id: &LoopId, live: &mut Live) -> Result<()> {
        let old = &self.vault_state.journaled.loops[id];
        if live.recover_at.is_some_and(|at| at <= self.now || at > self.now + STAND_DOWN) {
            self.runner.recover(self.vault_state.store.job_id(old)?);
            live.recover_at = None;
        }
        let (mut facts, folder) = self.observe(old, live)?;
        let (mut state, mut usage) = (old.clone(), self.vault_state.journaled.usage.clone());
        let mut host =
            self.vault_state.host_facts(&old.task.origin, old.settings.all().into_iter().chain(facts.keys()))?;
        if old.task.note.path != old.task.origin {
            self.vault_state.add_proposal(&old.task.note.path, &mut host)?;
        }
        let Decision { effects, mut timers, wait } = state.step(&mut usage, &mut facts, &host);
        if let Some(at) = live.recover_at {
            timers.due_by(at);
        }

        if old.verdict().is_none() && state.verdict().is_some() {
            self.secure_claim(&facts)?;
        }
        let job = self.prepare(&state, &effects)?;
        let old = self.record(&mut state, usage)?;
        live.timers = timers;
        live.waits_for_room = wait.is_some_and(|wait| wait.until == Until::Room);
        live.outcome = facts.outcome.take();
        live.queued = facts.queued;

        // What is said is about the past, so it goes into the log before the next job's lines.
        effects.iter().for_each(|effect| self.say(effect, id));
        if let Some(job) = job {
            self.start(&state, job, &facts, live);
        }
        if let Some(old) = &old {
            self.pass_on(old, &state);
        }
        for effect in effects {
            self.act(effect, &state, &facts, live)?;
        }
        let is_shown = !state.shown.status.is_final() && !state.is_tentative() && !facts.filed_away;
        if is_shown && self.vault_state.journaled.loops.contains_key(id) {
            self.publish(&state, &folder, live)?;
        }
        Ok(())
    }

    /// A verdict may rest on a file's move, so a power cut must not undo the one and keep the other.
    fn secure_claim(&self, facts: &Facts) -> std::io::Result<()> {
        let arrived = facts.watched.as_ref().and_then(|watched| watched.arrived.as_ref());
        arrived.map_or(Ok(()), |path| self.vault_state.vault.sync(name::parent(path)))
    }

    /// What has to happen before a step is recorded, or even if it cannot be.
    fn prepare(&mut self, state: &Loop, effects: &[Effect]) -> Result<Option<JobId>> {
        let mut job = None;
        for effect in effects {
            match effect {
                Effect::EndJob => self.runner.end(&state.id),
                Effect::SpendFlag(path) => {
                    self.vault_state.vault.remove_flag(path)?;
                    self.vault_state.vault.sync(name::parent(path))?;
                }
                Effect::StartJob => {
                    let id = self.vault_state.store.job_id(state)?;
                    self.runner.offer(&id)?;
                    job = Some(id);
                    let folder = self.vault_state.vault.loop_folder(&state.id)?;
                    if !state.is_tentative() && !self.vault_state.vault.exists(&folder)? {
                        self.vault_state.vault.make_folder(&folder)?;
                    }
                }
                _ => {}
            }
        }
        Ok(job)
    }

    /// Makes a new state the truth. Returns the old one, if there is a difference.
    fn record(&mut self, state: &mut Loop, usage: VaultUsage) -> Result<Option<Loop>> {
        let journaled = &mut self.vault_state.journaled;
        let old = &journaled.loops[&state.id];
        if *old == *state && journaled.usage == usage && old.revision > 0 {
            return Ok(None);
        }
        // What people are told follows from the rest, so a change of that alone needs no sync.
        let shown = std::mem::replace(&mut state.shown, old.shown.clone());
        let needs_sync = old.revision == 0 || *old != *state || journaled.usage != usage;
        state.shown = shown;
        state.revision = old.revision + 1;
        state.shown.last_updated = self.now;
        self.journal
            .change(journaled, state, &usage, needs_sync)
            .context("nothing starts until this can be recorded")?;
        let frees_agents = journaled.usage.has_other_pauses(&usage);
        journaled.usage = usage;
        let old = journaled.loops.insert(state.id.clone(), state.clone());
        if frees_agents {
            self.mark_all_dirty();
        }
        Ok(old)
    }

    fn start(&mut self, state: &Loop, id: JobId, facts: &Facts, live: &mut Live) {
        let serial = id.serial;
        match self.job(state, id, facts) {
            Ok(job) => self.runner.start(job),
            Err(error) => {
                let result = JobResult::Refused(format!("{error:#}"));
                live.outcome = Some(Outcome { serial, started_at: self.now, ended_at: self.now, result });
                self.dirty.insert(state.id.clone());
            }
        }
    }

    fn act(&mut self, effect: Effect, state: &Loop, facts: &Facts, live: &mut Live) -> Result<()> {
        match effect {
            Effect::PostRequest => self.post(state, facts)?,
            Effect::Return { from, to } => {
                self.vault_state.store.announce_move(&from, self.now);
                let returned = self.vault_state.vault.move_aside(&from, &to)?;
                self.notice(&VaultPath::new(returned));
            }
            Effect::File => self.file(state, facts, live)?,
            Effect::Skip(reason) => self.skip(state, &reason)?,
            Effect::StartJob | Effect::EndJob | Effect::SpendFlag(_) | Effect::Say(_) => {}
        }
        Ok(())
    }

    fn say(&mut self, effect: &Effect, id: &LoopId) {
        if let Effect::Say(line) = effect {
            self.vault_state.vault.log(id, line);
            self.notices.push(Notice::Said(format!("{id}: {line}")));
        }
    }

    fn post(&self, state: &Loop, facts: &Facts) -> Result<()> {
        let (Some(asked), Whereabouts::Here { note: Ok(note), .. }) = (state.request(), &facts.note) else {
            return Ok(());
        };
        let host = self.vault_state.host_facts(&state.task.origin, [])?;
        let (allowance, ceiling) = (state.settings.allowance(&host), host.ceilings.lower(u32::MAX));
        let note = RequestNote::of(state, &asked.ask, &note.text, &allowance, ceiling);
        Ok(self.vault_state.vault.post(&request::file_name(&state.id, asked), &note)?)
    }

    /// Tells everyone whom a change concerns.
    fn pass_on(&mut self, old: &Loop, new: &Loop) {
        if (old.has_job(), old.occupies()) != (new.has_job(), new.occupies()) {
            self.make_room();
        }
        if old.task.note.path != new.task.note.path {
            self.vault_state.inbox.put(&new.task.note.path, None);
            self.vault_state.inbox.mark_dirty(&old.task.note.path);
            self.vault_state.inbox.mark_dependents_dirty(&old.task.note.path);
        }
        let watched = [old, new].map(|state| state.task.watched.as_ref().map(|tracked| &tracked.path));
        if watched[0] != watched[1] {
            watched.into_iter().flatten().for_each(|path| self.vault_state.inbox.mark_watched_dirty(path));
        }
        if old.request().is_some() && old.request() != new.request() {
            self.chores.mark_requests_dirty();
        }
        let told =
            |state: &Loop| (state.shown.status, state.shown.reason.clone(), state.usage.iteration, state.revision > 0);
        if !new.is_tentative() && (told(old) != told(new) || old.is_tentative()) {
            self.chores.outdate_dashboard(self.now);
            // The end is announced once the report is there.
            if !new.shown.status.is_final() {
                self.announce(new, old.shown.status != new.shown.status || old.revision == 0 || old.is_tentative());
            }
        }
    }

    pub(super) fn announce(&mut self, state: &Loop, is_new_status: bool) {
        self.ended_badly |= matches!(state.shown.status, Status::Failed | Status::Aborted);
        self.notices.push(Notice::Changed { status: Box::new(StatusFile::of(state)), is_new_status });
    }

    /// Lets the loops that wait for room, and then the queue, see whether there is some now.
    pub(super) fn make_room(&mut self) {
        self.dirty.extend(self.live.iter().filter(|(_, live)| live.waits_for_room).map(|(id, _)| id.clone()));
        self.mark_queue_dirty();
    }
}
