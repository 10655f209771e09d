//! What can wait until the loops have had their turn: missing folders, stale requests, the dashboard.

use anyhow::Result;
use chrono::TimeDelta;

use super::{Engine, Notice};
use crate::machine::request::Answer;
use crate::machine::{GRACE, RECHECK, Time};
use crate::note::VaultPath;
use crate::supervisor::JobRunner;
use crate::text;
use crate::vault::dashboard;
use crate::vault::layout::{DASHBOARD, FOLDERS, HISTORY, STATE, ended_folder};
use crate::vault::record::Record;
use crate::vault::request::{self, BACKLOG};

/// A sync tool cannot keep up with a file that changes more often.
const DASHBOARD_PACE: TimeDelta = TimeDelta::seconds(5);
/// So that a watcher that has died shows even when there is nothing to do.
const DASHBOARD_RENEWAL: TimeDelta = TimeDelta::minutes(55);
const FINISHED_SHOWN: usize = 10;

#[derive(Default)]
pub struct Chores {
    is_dirty: bool,
    has_dirty_requests: bool,
    mend_at: Option<Time>,
    /// When a tick in the backlog's request comes to count.
    pub backlog_at: Option<Time>,
    dashboard_at: Option<Time>,
    dashboard_written: Time,
    renewed_at: Time,
    is_renewal_due: bool,
}

impl Chores {
    pub fn all_due(now: Time) -> Self {
        Self { mend_at: Some(now), dashboard_at: Some(now), renewed_at: now, ..Self::default() }
    }

    pub fn mark_dirty(&mut self) {
        self.is_dirty = true;
        self.has_dirty_requests = true;
    }

    pub fn mark_requests_dirty(&mut self) {
        self.has_dirty_requests = true;
    }

    pub fn outdate_dashboard(&mut self, now: Time) {
        self.dashboard_at.get_or_insert((now + GRACE).max(self.dashboard_written.min(now) + DASHBOARD_PACE));
    }

    pub fn next_chore(&self, now: Time) -> Option<Time> {
        let at_once = (self.is_dirty || self.has_dirty_requests).then_some(now);
        [at_once, self.mend_at, self.backlog_at, self.dashboard_at].into_iter().flatten().min()
    }
}

impl<C: JobRunner> Engine<C> {
    pub(super) fn do_chores(&mut self) {
        let done = self.try_chores();
        if self.report(STATE, done).is_none() {
            self.chores.mend_at = Some(self.now + RECHECK);
            self.chores.dashboard_at = None;
        }
    }

    fn try_chores(&mut self) -> Result<()> {
        let (now, chores) = (self.now, &mut self.chores);
        let mends = chores.mend_at.take_if(|at| *at <= now).is_some();
        let is_dirty = std::mem::take(&mut chores.is_dirty);
        let has_dirty_requests =
            std::mem::take(&mut chores.has_dirty_requests) | chores.backlog_at.take_if(|at| *at <= now).is_some();
        if self.ownership.owner.is_none() {
            chores.mend_at = None;
            chores.dashboard_at = None;
        } else if mends {
            self.mend()?;
        } else if is_dirty && !self.is_whole()? {
            // Whoever is deleting is left to finish.
            self.chores.mend_at.get_or_insert(now + GRACE);
        }
        if self.vault_state.has_unsaved_schedules && self.ownership.owner.is_some() {
            self.vault_state.save_schedules(now)?;
        }
        if has_dirty_requests || mends {
            self.tend_requests()?;
        }
        if self.chores.dashboard_at.take_if(|at| *at <= now).is_some() {
            self.write_dashboard(true)?;
        }
        Ok(())
    }

    fn is_whole(&self) -> Result<bool> {
        let present = FOLDERS.iter().chain(&[DASHBOARD]).map(|path| self.vault_state.vault.exists(path));
        let has_all = present.collect::<Result<Vec<_>, _>>()?.into_iter().all(|is_there| is_there);
        Ok(has_all
            && self.vault_state.journaled.record == self.vault_state.record
            && self.vault_state.vault.read_record()? == self.vault_state.record)
    }

    fn mend(&mut self) -> Result<()> {
        self.vault_state.vault.make_folders()?;
        self.chores.outdate_dashboard(self.now);
        self.vault_state.record.clone().map_or(Ok(()), |record| self.keep_record(record))
    }

    fn keep_record(&mut self, record: Record) -> Result<()> {
        if self.vault_state.journaled.record.as_ref() != Some(&record) {
            self.journal.keep_record(&self.vault_state.journaled, &record)?;
            self.vault_state.journaled.record = Some(record.clone());
        }
        self.vault_state.vault.write_record(&record)?;
        self.vault_state.record = Some(record);
        Ok(())
    }

    /// Settles the backlog, and takes spent and moot requests out of `Pending_Approval/`.
    fn tend_requests(&mut self) -> Result<()> {
        let backlog = if self.ownership.owner.is_some() { self.vault_state.ask_about_backlog(self.now)? } else { None };
        let backlog_waits = matches!(backlog, Some((Answer::Pending | Answer::BeingTyped(_) | Answer::Unposted, 1..)));
        match backlog {
            Some((Answer::Approved { .. }, _)) => {
                self.keep_record(Record { owner: self.ownership.owner.clone(), ..Record::default() })?;
                self.rescan();
            }
            Some((Answer::BeingTyped(until), _)) => self.chores.backlog_at = Some(until),
            Some((Answer::Unposted, count @ 1..)) => {
                let tasks = text::count(count as u64, "task");
                self.notices.push(Notice::Said(format!(
                    "{tasks} were here before Ralph, and are held; `ralph approve {BACKLOG}` runs them"
                )));
            }
            _ => {}
        }
        let (vault, loops) = (&self.vault_state.vault, &self.vault_state.journaled.loops);
        for file in vault.pending()? {
            let Some(id) = &request::loop_id(&file) else { continue };
            let is_stale = match loops.get(id) {
                Some(state) => state.request().is_none_or(|asked| request::file_name(id, asked) != file),
                None if id.as_str() == BACKLOG => self.ownership.owner.is_some() && !backlog_waits,
                None => vault.exists(&ended_folder(id))?,
            };
            if is_stale {
                vault.retire(
                    &file,
                    &if id.as_str() == BACKLOG { VaultPath::new(HISTORY) } else { vault.loop_folder(id)? },
                )?;
            }
        }
        self.chores.outdate_dashboard(self.now);
        Ok(())
    }

    /// Gives the dashboard today's time if it is getting old. Returns when to call this again.
    pub fn renew_dashboard(&mut self) -> Time {
        if (self.now - self.chores.renewed_at).abs() >= DASHBOARD_RENEWAL {
            self.chores.renewed_at = self.now;
            self.chores.is_renewal_due = true;
            self.chores.outdate_dashboard(self.now);
        }
        self.chores.renewed_at + DASHBOARD_RENEWAL
    }

    /// Rewrites the dashboard, if it would say anything new.
    pub fn write_dashboard(&mut self, is_watching: bool) -> Result<()> {
        let vault_state = &self.vault_state;
        let ended = vault_state.store.recent_history(&vault_state.vault, FINISHED_SHOWN)?;
        let body = dashboard::body(&vault_state.overview(self.now)?, &ended, is_watching);
        if std::mem::take(&mut self.chores.is_renewal_due)
            || !vault_state.vault.read(DASHBOARD)?.is_some_and(|old| old.bytes.ends_with(body.as_bytes()))
        {
            vault_state.vault.replace(DASHBOARD, dashboard::page(&body, self.now))?;
            self.chores.dashboard_written = self.now;
        }
        Ok(())
    }
}
