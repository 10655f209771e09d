//! The vault as a whole: that it is there and ours, its folders, its backlog and its dashboard.

use anyhow::{Result, bail};
use chrono::TimeDelta;

use super::inbox::Standing;
use super::{Engine, Notice, Scene};
use crate::disk::Meta;
use crate::machine::ask::Answer;
use crate::machine::{GRACE, RECHECK, Time};
use crate::process::Crew;
use crate::text;
use crate::vault::dashboard;
use crate::vault::layout::{DASHBOARD, FOLDERS, HISTORY, INBOX, OWNER, STATE, ended_folder};
use crate::vault::record::{Owner, Record, backlog_key};
use crate::vault::request::{self, BACKLOG, Letter};

/// More tasks than this in a vault that Ralph has never met were not written for it.
const BACKLOG_FROM: usize = 10;
/// A sync tool cannot keep up with a file that changes more often.
const DASHBOARD_PACE: TimeDelta = TimeDelta::seconds(5);
/// How long the old owner may take to hear, through a sync tool, that it has been replaced.
pub const STAND_DOWN: TimeDelta = TimeDelta::seconds(20);
const FINISHED_SHOWN: usize = 10;

#[derive(Default)]
pub struct Custody {
    /// `None` for a conversation, which leaves the vault as a whole to the watcher.
    owner: Option<Owner>,
    owned_since: Time,
    device: u64,
    /// The device of the folder beneath, if the vault is mounted on one.
    beneath: Option<u64>,
    owner_seen: Option<Meta>,
    unavailable_until: Option<Time>,
    is_stirred: bool,
    has_requests_stirred: bool,
    mend_at: Option<Time>,
    dashboard_at: Option<Time>,
    dashboard_written: Time,
}

impl Custody {
    pub fn take(scene: &mut Scene, take_over: bool, now: Time) -> Result<Self> {
        let owner = scene.conversation.is_none().then(|| Owner::here(scene.vault.root()));
        scene.host.make_folder("")?;
        if let Some(owner) = &owner {
            let remembered = scene.record.as_ref().and_then(|record| record.owner.clone());
            let named = scene.vault.read_owner()?.or(remembered);
            if let Some(other) = named.filter(|other| !take_over && !owner.succeeds(other, &scene.vault)) {
                bail!(
                    "this vault is run by {other}. Steer it from here, or move the work here with `ralph watch --take-over`"
                );
            }
            scene.vault.make_folders()?;
            let record = Record { owner: Some(owner.clone()), ..scene.meet(now)? };
            scene.vault.write_record(&record)?;
            scene.record = Some(record);
        }
        let device = scene.vault.stat("")?.map_or(0, |meta| meta.device);
        let parent = scene.vault.root().parent().map(|parent| scene.vault.disk().stat(parent));
        let beneath = parent.and_then(|meta| Some(meta.ok()??.device)).filter(|&it| it != device);
        let owned_since = scene.vault.stat(OWNER)?.map_or(Time::MIN_UTC, |meta| meta.modified.min(now));
        Ok(Self { owner, owned_since, device, beneath, mend_at: Some(now), dashboard_at: Some(now), ..Self::default() })
    }

    /// From when on no earlier owner can still have an agent at work.
    pub fn sole_from(&self) -> Time {
        self.owned_since + STAND_DOWN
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

    pub fn unavailable_until(&self) -> Option<Time> {
        self.unavailable_until
    }

    pub fn next_chore(&self, now: Time) -> Option<Time> {
        let at_once = (self.is_stirred || self.has_requests_stirred).then_some(now);
        [at_once, self.mend_at, self.dashboard_at].into_iter().flatten().min()
    }
}

impl Scene {
    /// The vault's record. At the first meeting it is made, with the backlog, and written.
    pub fn meet(&mut self, now: Time) -> Result<Record> {
        if let Some(record) = &self.record {
            return Ok(record.clone());
        }
        self.read_notes(now);
        let entries = std::mem::take(&mut self.inbox).entries;
        let tasks =
            entries.iter().filter(|(_, entry)| !matches!(entry.standing, Standing::Held(_) | Standing::Twin(_)));
        let keys = entries.iter().filter_map(|(path, entry)| Some(backlog_key(path, entry.mark?.digest)));
        let record = Record {
            owner: None,
            backlog: if tasks.count() > BACKLOG_FROM { keys.collect() } else { Default::default() },
        };
        self.vault.add_template(|path| path.starts_with(STATE) || path.starts_with(HISTORY))?;
        self.vault.write_record(&record)?;
        self.record = Some(record.clone());
        Ok(record)
    }

    /// Asks about the backlog while there is one. Returns the answer, and how many notes it is about.
    pub fn ask_about_backlog(&self) -> Result<Option<(Answer, usize)>> {
        if self.record.as_ref().is_none_or(|record| record.backlog.is_empty()) {
            return Ok(None);
        }
        let held = self.inbox.entries.iter().filter(|(_, entry)| entry.standing == Standing::Backlog);
        let (paths, file) = (held.map(|(path, _)| path.as_str()).collect::<Vec<_>>(), request::backlog_file_name());
        let answer = self.vault.answer(&file, "")?;
        if answer == Answer::Unposted && !paths.is_empty() {
            self.vault.post(&file, &Letter::backlog(&paths))?;
        }
        Ok(Some((answer, paths.len())))
    }
}

impl<C: Crew> Engine<C> {
    /// False while the vault is not there. Fails if another copy has taken it over.
    pub(super) fn keep_custody(&mut self) -> Result<bool> {
        let found = self.look_at_vault();
        let Some(named) = self.report("the vault", found) else {
            self.custody.unavailable_until = Some(self.now + GRACE);
            return Ok(false);
        };
        if self.custody.unavailable_until.take().is_some() {
            self.notices.push(Notice::Said("the vault is back".into()));
            self.notice("");
        }
        match (named, &self.custody.owner) {
            (Some(other), Some(owner)) if other != *owner => {
                self.end_jobs();
                bail!("{other} has taken this vault over, so this watcher stands down")
            }
            _ => Ok(true),
        }
    }

    /// Returns the owner, if that file has changed.
    fn look_at_vault(&mut self) -> Result<Option<Owner>> {
        let vault = &self.scene.vault;
        match vault.stat("")? {
            Some(root)
                if Some(root.device) != self.custody.beneath
                    && (root.device == self.custody.device || vault.exists(INBOX)?) =>
            {
                self.custody.device = root.device
            }
            // An empty mount point must not be taken for a vault whose notes have all gone.
            _ => bail!("{} is gone or unmounted; waiting for it to come back", vault.root().display()),
        }
        let seen = vault.stat(OWNER)?;
        let owner = if seen == self.custody.owner_seen { None } else { vault.read_owner()? };
        self.custody.owner_seen = seen;
        Ok(owner)
    }

    /// The chores that can wait until the loops have had their turn.
    pub(super) fn keep_house(&mut self) {
        let done = self.do_chores();
        if self.report(STATE, done).is_none() {
            (self.custody.mend_at, self.custody.dashboard_at) = (Some(self.now + RECHECK), None);
        }
    }

    fn do_chores(&mut self) -> Result<()> {
        let (now, custody) = (self.now, &mut self.custody);
        let mends = custody.mend_at.take_if(|at| *at <= now).is_some();
        let is_stirred = std::mem::take(&mut custody.is_stirred);
        let has_requests_stirred = std::mem::take(&mut custody.has_requests_stirred);
        if custody.owner.is_none() {
            (custody.mend_at, custody.dashboard_at) = (None, None);
        } else if mends {
            self.mend()?;
        } else if is_stirred && !self.is_whole()? {
            // Whoever is deleting is left to finish.
            self.custody.mend_at.get_or_insert(now + GRACE);
        }
        if has_requests_stirred || mends {
            self.tend_requests()?;
        }
        if self.custody.dashboard_at.take_if(|at| *at <= now).is_some() {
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
        self.custody.outdate_dashboard(self.now);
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
        self.custody.outdate_dashboard(self.now);
        Ok(())
    }

    /// Rewrites the dashboard, if it would say anything new.
    pub fn write_dashboard(&mut self, is_watching: bool) -> Result<()> {
        let scene = &self.scene;
        let ended = scene.host.recent_history(&scene.vault, FINISHED_SHOWN)?;
        let body = dashboard::body(&scene.overview(self.now)?, &ended, is_watching);
        if !scene.vault.read(DASHBOARD)?.is_some_and(|old| old.bytes.ends_with(body.as_bytes())) {
            scene.vault.replace(DASHBOARD, dashboard::page(&body, self.now))?;
            self.custody.dashboard_written = self.now;
        }
        Ok(())
    }
}
