//! What can wait until the loops have had their turn: missing folders, stale requests, the dashboard.

use anyhow::Result;
use chrono::TimeDelta;

use super::{Engine, Notice};
use crate::machine::ask::Answer;
use crate::machine::{GRACE, RECHECK, Time};
use crate::process::Crew;
use crate::text;
use crate::vault::dashboard;
use crate::vault::layout::{DASHBOARD, FOLDERS, HISTORY, INBOX, STATE, ended_folder};
use crate::vault::record::Record;
use crate::vault::request::{self, BACKLOG};

/// A sync tool cannot keep up with a file that changes more often.
const DASHBOARD_PACE: TimeDelta = TimeDelta::seconds(5);
const FINISHED_SHOWN: usize = 10;

#[derive(Default)]
pub struct Chores {
    is_stirred: bool,
    has_requests_stirred: bool,
    mend_at: Option<Time>,
    dashboard_at: Option<Time>,
    dashboard_written: Time,
}

impl Chores {
    pub fn all_due(now: Time) -> Self {
        Self { mend_at: Some(now), dashboard_at: Some(now), ..Self::default() }
    }

    pub fn stir(&mut self) {
        (self.is_stirred, self.has_requests_stirred) = (true, true);
    }

    pub fn stir_requests(&mut self) {
        self.has_requests_stirred = true;
    }

    pub fn outdate_dashboard(&mut self, now: Time) {
        self.dashboard_at.get_or_insert((now + GRACE).max(self.dashboard_written.min(now) + DASHBOARD_PACE));
    }

    pub fn next_chore(&self, now: Time) -> Option<Time> {
        let at_once = (self.is_stirred || self.has_requests_stirred).then_some(now);
        [at_once, self.mend_at, self.dashboard_at].into_iter().flatten().min()
    }
}

impl<C: Crew> Engine<C> {
    pub(super) fn keep_house(&mut self) {
        let done = self.do_chores();
        if self.report(STATE, done).is_none() {
            (self.chores.mend_at, self.chores.dashboard_at) = (Some(self.now + RECHECK), None);
        }
    }

    fn do_chores(&mut self) -> Result<()> {
        let (now, chores) = (self.now, &mut self.chores);
        let mends = chores.mend_at.take_if(|at| *at <= now).is_some();
        let is_stirred = std::mem::take(&mut chores.is_stirred);
        let has_requests_stirred = std::mem::take(&mut chores.has_requests_stirred);
        if self.custody.owner.is_none() {
            (chores.mend_at, chores.dashboard_at) = (None, None);
        } else if mends {
            self.mend()?;
        } else if is_stirred && !self.is_whole()? {
            // Whoever is deleting is left to finish.
            self.chores.mend_at.get_or_insert(now + GRACE);
        }
        if has_requests_stirred || mends {
            self.tend_requests()?;
        }
        if self.chores.dashboard_at.take_if(|at| *at <= now).is_some() {
            self.write_dashboard(true)?;
        }
        Ok(())
    }

    fn is_whole(&self) -> Result<bool> {
        let present = FOLDERS.iter().chain(&[DASHBOARD]).map(|path| self.scene.vault.exists(path));
        let has_all = present.collect::<Result<Vec<_>, _>>()?.into_iter().all(|is_there| is_there);
        Ok(has_all
            && self.scene.books.record == self.scene.record
            && self.scene.vault.read_record()? == self.scene.record)
    }

    fn mend(&mut self) -> Result<()> {
        self.scene.vault.make_folders()?;
        self.chores.outdate_dashboard(self.now);
        self.scene.record.clone().map_or(Ok(()), |record| self.keep_record(record))
    }

    fn keep_record(&mut self, record: Record) -> Result<()> {
        if self.scene.books.record.as_ref() != Some(&record) {
            self.journal.keep_record(&self.scene.books, &record)?;
            self.scene.books.record = Some(record.clone());
        }
        self.scene.vault.write_record(&record)?;
        self.scene.record = Some(record);
        Ok(())
    }

    /// Settles the backlog, and takes spent and moot requests out of `Pending_Approval/`.
    fn tend_requests(&mut self) -> Result<()> {
        let backlog = if self.custody.owner.is_some() { self.scene.ask_about_backlog()? } else { None };
        let backlog_waits = matches!(backlog, Some((Answer::Pending | Answer::Unposted, 1..)));
        match backlog {
            Some((Answer::Approved { .. }, _)) => {
                self.keep_record(Record { owner: self.custody.owner.clone(), ..Record::default() })?;
                self.notice(INBOX);
            }
            Some((Answer::Unposted, count @ 1..)) => {
                let tasks = text::count(count as u64, "task");
                self.notices.push(Notice::Said(format!(
                    "{tasks} were here before Ralph, and are held; `ralph approve {BACKLOG}` runs them"
                )));
            }
            _ => {}
        }
        let (vault, loops) = (&self.scene.vault, &self.scene.books.loops);
        for file in vault.pending()? {
            let id = request::loop_id(&file).unwrap_or_default();
            let is_stale = match loops.get(id) {
                Some(state) => state.request().is_none_or(|asked| request::file_name(id, asked) != file),
                None if id == BACKLOG => self.custody.owner.is_some() && !backlog_waits,
                None => vault.exists(&ended_folder(id))?,
            };
            if is_stale {
                vault.retire(&file, &if id == BACKLOG { HISTORY.into() } else { vault.loop_folder(id)? })?;
            }
        }
        self.chores.outdate_dashboard(self.now);
        Ok(())
    }

    /// Rewrites the dashboard, if it would say anything new.
    pub fn write_dashboard(&mut self, is_watching: bool) -> Result<()> {
        let scene = &self.scene;
        let ended = scene.host.recent_history(&scene.vault, FINISHED_SHOWN)?;
        let body = dashboard::body(&scene.overview(self.now)?, &ended, is_watching);
        if !scene.vault.read(DASHBOARD)?.is_some_and(|old| old.bytes.ends_with(body.as_bytes())) {
            scene.vault.replace(DASHBOARD, dashboard::page(&body, self.now))?;
            self.chores.dashboard_written = self.now;
        }
        Ok(())
    }
}
