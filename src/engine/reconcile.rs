//! One loop's turn: observe, decide, record, act, and only then show.

use anyhow::{Context, Result};
use chrono::TimeDelta;

use super::ownership::STAND_DOWN;
use super::{Engine, Live, Notice};
use crate::format::to_json;
use crate::machine::facts::Whereabouts;
use crate::machine::outcome::{JobResult, Outcome};
use crate::machine::slot::Until;
use crate::machine::vault_usage::VaultUsage;
use crate::machine::{Decision, Effect, Facts, GRACE, Host, Loop, RECHECK, Status, earliest};
use crate::note::name;
use crate::supervisor::{JobId, JobRunner};
use crate::vault::layout::{CONTROL, live_folder};
use crate::vault::request::{self, RequestNote};
use crate::vault::status::StatusFile;
use crate::vault::{LoopFolder, StatusOnDisk, control};

/// The wait after a turn that the disk did not allow.
const RETRY: TimeDelta = TimeDelta::seconds(1);

impl<C: JobRunner> Engine<C> {
    /// Loops whose jobs have just ended come first, and then the oldest.
    pub(super) fn reconcile_dirty(&mut self) {
        let mut ids: Vec<String> =
            std::mem::take(&mut self.dirty).into_iter().filter(|id| self.live.contains_key(id)).collect();
        ids.sort_by_key(|id| (self.live[id].outcome.is_none(), self.vault_state.journaled.loops[id].started_at));
        ids.iter().for_each(|id| self.reconcile(id));
    }

    pub(super) fn reconcile(&mut self, id: &str) {
        let Some(mut live) = self.live.remove(id) else { return };
        let result = self.step(id, &mut live);
        if self.report(id, result).is_none() {
            live.plan = Decision { recheck: Some(self.now + RETRY), ..Decision::default() };
        }
        if self.vault_state.journaled.loops.contains_key(id) {
            self.live.insert(id.into(), live);
        }
    }

    fn step(&mut self, id: &str, live: &mut Live) -> Result<()> {
        let old = &self.vault_state.journaled.loops[id];
        if live.recover_at.is_some_and(|at| at <= self.now || at > self.now + STAND_DOWN) {
            self.runner.recover(self.vault_state.host.job_id(old)?);
            live.recover_at = None;
        }
        let (mut facts, folder) = self.observe(old, live)?;
        let (mut state, mut ledger) = (old.clone(), self.vault_state.journaled.ledger.clone());
        let mut plan = state.step(&mut ledger, &mut facts, &self.vault_state.site_of(old));
        let effects = std::mem::take(&mut plan.effects);
        live.recover_at.into_iter().for_each(|at| earliest(&mut plan.due, at));

        let job = self.prepare(&state, &effects)?;
        let old = self.record(&mut state, ledger)?;
        (live.plan, live.outcome, live.queued) = (plan, facts.outcome.take(), facts.queued);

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
        if self.vault_state.journaled.loops.contains_key(id) && !state.shown.status.is_final() && !facts.filed_away {
            self.publish(&state, &folder, live)?;
        }
        Ok(())
    }

    /// What has to happen before a step is recorded, or even if it cannot be.
    fn prepare(&mut self, state: &Loop, effects: &[Effect]) -> Result<Option<JobId>> {
        let mut job = None;
        for effect in effects {
            match effect {
                Effect::EndJob => self.runner.end(&state.id),
                Effect::SpendFlag(path) => {
                    self.vault_state.vault.remove(path)?;
                    self.vault_state.vault.sync(name::parent(path))?;
                }
                Effect::StartJob => {
                    let id = self.vault_state.host.job_id(state)?;
                    self.runner.offer(&id)?;
                    job = Some(id);
                    let folder = self.vault_state.vault.loop_folder(&state.id)?;
                    if !self.vault_state.vault.exists(&folder)? {
                        self.vault_state.vault.make_folder(&folder)?;
                    }
                }
                _ => {}
            }
        }
        Ok(job)
    }

    /// Makes a new state the truth. Returns the old one, if there is a difference.
    fn record(&mut self, state: &mut Loop, ledger: VaultUsage) -> Result<Option<Loop>> {
        let journaled = &mut self.vault_state.journaled;
        let old = &journaled.loops[&state.id];
        if *old == *state && journaled.ledger == ledger && old.revision > 0 {
            return Ok(None);
        }
        // What people are told follows from the rest, so a change of that alone needs no sync.
        let shown = std::mem::replace(&mut state.shown, old.shown.clone());
        let must_last = *old != *state || journaled.ledger != ledger;
        (state.shown, state.revision) = (shown, old.revision + 1);
        state.shown.last_updated = self.now;
        self.journal
            .change(journaled, state, &ledger, must_last)
            .context("nothing starts until this can be recorded")?;
        let frees_agents = journaled.ledger.has_other_pauses(&ledger);
        journaled.ledger = ledger;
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
                let ran = JobResult::Refused(format!("{error:#}"));
                live.outcome = Some(Outcome { serial, started_at: self.now, ended_at: self.now, ran });
                self.dirty.insert(state.id.clone());
            }
        }
    }

    fn act(&mut self, effect: Effect, state: &Loop, facts: &Facts, live: &mut Live) -> Result<()> {
        match effect {
            Effect::PostRequest => self.post(state, facts)?,
            Effect::Return { from, to } => {
                let returned = self.vault_state.vault.move_aside(&from, &to)?;
                self.notice(&returned);
            }
            Effect::File => self.file(state, facts, live)?,
            Effect::StartJob | Effect::EndJob | Effect::SpendFlag(_) | Effect::Say(_) => {}
        }
        Ok(())
    }

    fn say(&mut self, effect: &Effect, id: &str) {
        if let Effect::Say(line) = effect {
            self.vault_state.vault.log(id, line);
            self.notices.push(Notice::Said(format!("{id}: {line}")));
        }
    }

    fn post(&self, state: &Loop, facts: &Facts) -> Result<()> {
        let (Some(asked), Whereabouts::Here { note: Ok(note), .. }) = (state.request(), &facts.note) else {
            return Ok(());
        };
        let site = self.vault_state.site_of(state);
        let letter = RequestNote::of(
            state,
            &asked.ask,
            &note.text,
            &state.terms.allowance(&site),
            site.ceilings().lower(u32::MAX),
        );
        Ok(self.vault_state.vault.post(&request::file_name(&state.id, asked), &letter)?)
    }

    /// Tells everyone whom a change concerns.
    fn pass_on(&mut self, old: &Loop, new: &Loop) {
        if (old.stage().is_some(), old.occupies()) != (new.stage().is_some(), new.occupies()) {
            self.make_room();
        }
        if old.note.path != new.note.path {
            self.vault_state.inbox.put(&new.note.path, None);
            self.vault_state.inbox.mark_dirty(&old.note.path);
            self.vault_state.inbox.mark_dependents_dirty(&old.note.path);
        }
        let watched = [old, new].map(|state| state.watched.as_ref().map(|trail| &trail.path));
        if watched[0] != watched[1] {
            watched.into_iter().flatten().for_each(|path| self.vault_state.inbox.mark_watched_dirty(path));
        }
        if old.request().is_some() && old.request() != new.request() {
            self.chores.mark_requests_dirty();
        }
        let told =
            |state: &Loop| (state.shown.status, state.shown.reason.clone(), state.tally.iteration, state.revision > 0);
        if told(old) != told(new) {
            self.chores.outdate_dashboard(self.now);
            // The end is announced once the report is there.
            if !new.shown.status.is_final() {
                self.announce(new, old.shown.status != new.shown.status || old.revision == 0);
            }
        }
    }

    pub(super) fn announce(&mut self, state: &Loop, is_new_status: bool) {
        self.ended_badly |= matches!(state.shown.status, Status::Failed | Status::Aborted);
        self.notices.push(Notice::Changed { status: Box::new(StatusFile::of(state)), is_new_status });
    }

    /// Lets the loops that wait for room, and then the queue, see whether there is some now.
    pub(super) fn make_room(&mut self) {
        let is_crowded = |live: &Live| live.plan.wait.as_ref().is_some_and(|wait| wait.until == Until::Room);
        self.dirty.extend(self.live.iter().filter(|(_, live)| is_crowded(live)).map(|(id, _)| id.clone()));
        self.mark_queue_dirty();
    }

    /// Brings Ralph's files in the loop's folder up to date, and back if they have been wiped.
    fn publish(&mut self, state: &Loop, seen: &LoopFolder, live: &mut Live) -> Result<()> {
        let (vault, folder) = (&self.vault_state.vault, live_folder(&state.id));
        if seen.is_being_written {
            earliest(&mut live.plan.recheck, self.now + RECHECK);
        }
        let is_damaged = !seen.has_control || !seen.has_state || seen.status == StatusOnDisk::Missing;
        // Whoever is deleting or replacing these files is left to finish.
        live.damaged_since = is_damaged.then(|| live.damaged_since.unwrap_or(self.now).min(self.now));
        let mends = live.published.is_none() || live.damaged_since.is_some_and(|since| self.now >= since + GRACE);
        if is_damaged && mends {
            vault.make_folder(&folder)?;
            vault.create(&format!("{folder}/{CONTROL}"), control::render(state))?;
            live.damaged_since = None;
        } else if let Some(since) = live.damaged_since {
            earliest(&mut live.plan.due, since + GRACE);
            return Ok(());
        }
        let json = to_json(&StatusFile::of(state));
        if seen.status != StatusOnDisk::BeingWritten && (seen.has_swap || !seen.status.is(&json)) {
            let has_displaced_an_edit = vault.write_status(&folder, &json, &seen.status)?;
            self.dirty.extend(has_displaced_an_edit.then(|| state.id.clone()));
        }
        // The copy is for other machines, and no sync tool follows a burst of quick iterations.
        match live.published.filter(|_| seen.has_state) {
            Some((revision, _)) if revision == state.revision => {}
            Some((_, at)) if state.stage().is_some() && (at..at + GRACE).contains(&self.now) => {
                earliest(&mut live.plan.recheck, at + GRACE);
            }
            _ => {
                vault.write_loop_state(state)?;
                live.published = Some((state.revision, self.now));
            }
        }
        Ok(())
    }
}
