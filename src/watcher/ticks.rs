//! Notices a box that is ticked in a report, and runs its command.
//!
//! Only the latest reports are watched. The others are swept: at the start, for what was ticked
//! while no watcher ran, and then at intervals, which a small history does not need.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::mpsc::{self, Receiver};
use std::time::Instant;

use anyhow::Result;
use chrono::{TimeDelta, Utc};
use itertools::Itertools;

use super::Events;
use crate::engine::{Notice, VaultState};
use crate::log::OrLog;
use crate::machine::inbox::quiet_at;
use crate::machine::{LoopId, Time};
use crate::paths::Paths;
use crate::process::Waker;
use crate::vault::Tick;
use crate::vault::layout::{HISTORY, REPORT, STATUS, ended_folder};
use crate::{platform, text};

const REPORTS_WATCHED: usize = 100;
const SWEEP_EVERY: TimeDelta = TimeDelta::seconds(30);
/// Sweeps take at most one part in so many of the time.
const SWEEP_SHARE: i32 = 1000;
/// A file on the host with a time before which no report has an unanswered tick.
const SWEPT: &str = "reports-swept";

pub struct Ticks {
    waker: Waker,
    /// The reports to look at, and when.
    due: BTreeMap<LoopId, Time>,
    to_watch: Vec<LoopId>,
    sweep_at: Option<Time>,
    /// The sweep and the commands that are under way.
    sweeping: Option<Receiver<Sweep>>,
    running: Vec<(Order, Receiver<Vec<Notice>>)>,
    /// The reports to look at when one of those has ended.
    waiting: BTreeSet<LoopId>,
    /// When each report had last changed, if its command has failed to answer in it.
    unanswered: BTreeMap<LoopId, Time>,
}

/// A command to run. Landings in one repository share one, so that they can be tried as a batch.
#[derive(Clone)]
struct Order {
    tick: Tick,
    /// By when they ended, and so after those that they waited for.
    loops: BTreeSet<(Option<Time>, LoopId)>,
    lands_in: Option<PathBuf>,
}

#[derive(Default)]
struct Sweep {
    ticked: BTreeSet<LoopId>,
    /// The reports that have changed last, the oldest first.
    latest: Vec<LoopId>,
    has_more: bool,
    took: TimeDelta,
}

impl Ticks {
    pub fn new(waker: &Waker) -> Self {
        Self {
            waker: waker.clone(),
            due: BTreeMap::new(),
            to_watch: Vec::new(),
            sweep_at: Some(Time::MIN_UTC),
            sweeping: None,
            running: Vec::new(),
            waiting: BTreeSet::new(),
            unanswered: BTreeMap::new(),
        }
    }

    /// An ended loop's folder has come, or its report has changed.
    pub fn notice(&mut self, id: LoopId) {
        self.due.insert(id.clone(), Time::MIN_UTC);
        self.to_watch.push(id);
    }

    /// Events may have been lost.
    pub fn rescan(&mut self) {
        self.sweep_at = Some(Time::MIN_UTC);
    }

    pub fn next_turn(&self) -> Option<Time> {
        self.due.values().copied().chain(self.sweep_at.filter(|_| self.sweeping.is_none())).min()
    }

    pub fn is_idle(&self) -> bool {
        self.due.is_empty() && self.sweeping.is_none() && self.running.is_empty()
    }

    pub fn turn(&mut self, vault_state: &VaultState, paths: &Paths, events: &mut Events) -> Vec<Notice> {
        let (now, folder) = (Utc::now(), |id: &LoopId| vault_state.vault.path(&ended_folder(id)));
        if let Some(sweep) = self.sweeping.as_ref().and_then(|sweep| sweep.try_recv().ok()) {
            self.sweeping = None;
            let unwatched = sweep.latest.into_iter().filter(|id| !events.watches_report(&folder(id)));
            unwatched.chain(sweep.ticked).for_each(|id| self.notice(id));
            if sweep.has_more {
                self.sweep_at.get_or_insert(now + SWEEP_EVERY.max(sweep.took * SWEEP_SHARE));
            }
        }
        for id in std::mem::take(&mut self.to_watch).into_iter().tail(REPORTS_WATCHED + 1) {
            if !events.watch_report(&folder(&id), REPORTS_WATCHED) {
                self.sweep_at.get_or_insert(now + SWEEP_EVERY);
            }
        }
        if self.sweeping.is_none() && self.sweep_at.take_if(|at| *at <= now).is_some() {
            let paths = paths.clone();
            let failed = Sweep { has_more: true, ..Sweep::default() };
            self.sweeping = Some(self.beside(move || sweep(&paths).or_log("look at the reports").unwrap_or(failed)));
        }
        let (mut notices, were_running) = (Vec::new(), self.running.len());
        self.running.retain(|(_, said)| said.try_recv().map(|said| notices.extend(said)).is_err());
        if self.running.len() < were_running {
            self.due.extend(std::mem::take(&mut self.waiting).into_iter().map(|id| (id, now)));
        }
        let mut orders: Vec<Order> = Vec::new();
        for (id, _) in self.due.extract_if(.., |_, at| *at <= now).collect::<Vec<_>>() {
            let Some(order) = self.look(id, vault_state, now).or_log("read a report").flatten() else { continue };
            match orders.iter_mut().find(|other| other.lands_with(&order)) {
                Some(other) => other.loops.extend(order.loops),
                None => orders.push(order),
            }
        }
        for order in orders {
            let (paths, to_run) = (paths.clone(), order.clone());
            self.running.push((order, self.beside(move || to_run.run(&paths))));
        }
        notices
    }

    /// The command that a report asks for, if it is time for that.
    fn look(&mut self, id: LoopId, vault_state: &VaultState, now: Time) -> Result<Option<Order>> {
        let Some(meta) = vault_state.vault.stat(&ended_folder(&id).join(REPORT))? else { return Ok(None) };
        let Some(&tick) = vault_state.vault.ticked(&id)?.first() else { return Ok(None) };
        // A sync tool keeps the time of the last keystroke, by a clock that may be ahead.
        let quiet = quiet_at(meta.modified.min(meta.changed), vault_state.config.typing_pause(), now);
        // The status is written after the report, so a report that is no newer was ticked by `land: true`.
        let status = vault_state.vault.stat(&ended_folder(&id).join(STATUS))?;
        let is_ralphs = tick == Tick::Land && status.is_some_and(|status| meta.changed <= status.changed);
        if let Some(quiet) = quiet.filter(|_| !is_ralphs) {
            self.due.insert(id, quiet);
            return Ok(None);
        }
        let ended = vault_state.vault.ended_status(&id).or_log("read an ended loop's status").flatten();
        let loops = [(ended.as_ref().and_then(|it| it.finished_at), id.clone())].into();
        let order = Order { tick, loops, lands_in: ended.and_then(|it| it.repository).filter(|_| tick == Tick::Land) };
        let is_busy = self.running.iter().any(|(other, _)| other.lands_with(&order) || other.ids().contains(&id));
        let is_ready = !is_busy && self.unanswered.insert(id.clone(), meta.changed) != Some(meta.changed);
        // After its own command too, since another box may be ticked.
        if is_busy || is_ready {
            self.waiting.insert(id);
        }
        Ok(is_ready.then_some(order))
    }

    fn beside<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Receiver<T> {
        let ((sender, receiver), waker) = (mpsc::channel(), self.waker.clone());
        std::thread::spawn(move || {
            sender.send(work()).or_log("tell the watcher");
            waker.wake();
        });
        receiver
    }
}

impl Order {
    fn ids(&self) -> impl Iterator<Item = &LoopId> {
        self.loops.iter().map(|(_, id)| id)
    }

    fn lands_with(&self, other: &Self) -> bool {
        self.lands_in.is_some() && self.lands_in == other.lands_in
    }

    /// Returns what the command said of each loop. It answers in the reports itself, and so outlasts the watcher.
    fn run(&self, paths: &Paths) -> Vec<Notice> {
        let (name, said) = (self.tick.name(), self.output(paths));
        let notice = |id: &LoopId| match &said {
            Ok(said) => {
                let own = said.lines().find_map(|line| line.strip_prefix(&format!("{id}: ")));
                Notice::Said(format!("{id}: {name}: {}", text::one_line(own.unwrap_or(said), 400)))
            }
            Err(error) => Notice::Problem(format!("{id}: cannot run `ralph {name}`: {error:#}")),
        };
        self.ids().map(notice).collect()
    }

    fn output(&self, paths: &Paths) -> Result<String> {
        let mut command = platform::own_command()?;
        command.arg(self.tick.name()).args(self.ids().map(LoopId::as_str)).arg("--vault").arg(&paths.vault);
        let mut output = command.current_dir("/").stdin(Stdio::null()).output()?;
        // One that was killed has not answered, and the next finishes its work.
        if output.status.code().is_none() {
            output = command.output()?;
        }
        Ok(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
    }
}

fn sweep(paths: &Paths) -> Result<Sweep> {
    let (began, stopwatch, (vault, store)) = (Utc::now(), Instant::now(), paths.folders()?);
    let swept = store.read(SWEPT)?.and_then(|file| String::from_utf8(file.bytes).ok()?.parse::<Time>().ok());
    let swept = swept.filter(|swept| *swept <= began);
    let (mut reports, mut ticked, mut has_read) = (Vec::new(), BTreeSet::new(), false);
    for id in vault.list(HISTORY)?.into_iter().filter_map(|entry| LoopId::parse(&entry.name)) {
        let Some(meta) = vault.stat(&ended_folder(&id).join(REPORT)).or_log("look at a report").flatten() else {
            continue;
        };
        if Some(meta.changed) >= swept {
            has_read = true;
            if vault.ticked(&id).or_log("read a report").is_some_and(|ticks| !ticks.is_empty()) {
                ticked.insert(id.clone());
            }
        }
        reports.push((meta.changed, id));
    }
    if has_read && ticked.is_empty() {
        // Some filesystems stamp files only to every other second.
        store.replace(SWEPT, (began - TimeDelta::seconds(2)).to_rfc3339())?;
    }
    let took = TimeDelta::from_std(stopwatch.elapsed())?;
    store.checkpoints(&vault).finish_undoing().or_log("finish an undo");
    let has_more = reports.len() > REPORTS_WATCHED;
    let latest = reports.into_iter().k_largest(REPORTS_WATCHED).rev().map(|(_, id)| id).collect();
    Ok(Sweep { ticked, latest, has_more, took })
}
