//! `ralph attach`, and `ralph start --wait`

mod tail;

use anyhow::{Context, Result, bail};
use chrono::Utc;
use signal_hook::consts::SIGINT;

use super::output::{self, BOLD, DIM, clock, colour, paint, say};
use super::target::{Location, LoopName};
use super::{ExitStatus, watch};
use crate::engine::VaultState;
use crate::log::OrLog;
use crate::machine::{Loop, Status};
use crate::note::VaultPath;
use crate::paths::Paths;
use crate::process::Waker;
use crate::text;
use crate::vault::layout::{HISTORY, INBOX, LOG, REPORT, STATE, ended_folder, live_folder};
use crate::vault::status::{StatusFile, dollars};
use crate::watcher::{self, Events, Root};
use tail::Tail;

/// Follow a loop's log. Ctrl+C only detaches
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ralph attach\n  ralph attach fix-login")]
pub struct Attach {
    #[command(flatten)]
    name: LoopName,
}

struct Follower<'a> {
    vault_state: &'a VaultState,
    status: StatusFile,
    tail: Tail,
    /// `None` where this machine's watcher is not what runs the loop.
    has_watcher: Option<bool>,
}

impl Attach {
    pub fn run(self, location: &Location) -> Result<()> {
        let vault_state = location.vault_state()?;
        let state = self.name.live_or_only(&vault_state)?;
        let log = vault_state.vault.path(&format!("{}/{LOG}", live_folder(&state.id)));
        // Until its first agent has started, a loop has no log.
        let is_expected = state.usage.first_began.is_some()
            || Utc::now() > state.last_job.since + crate::machine::RECHECK && state.shown.status == Status::Running;
        let tail = Tail::from_end(&log, is_expected);
        let tail = tail.with_context(|| {
            format!("`ralph status {}` shows this loop, but its log cannot be read at {}", state.id, log.display())
        })?;
        Follower::new(&vault_state, StatusFile::of(state), tail, Some(state)).follow(Status::is_final).map(drop)
    }
}

/// Follows the loop of a note from its start.
pub fn wait_for(paths: &Paths, note: &VaultPath) -> Result<ExitStatus> {
    let ((vault, store), waker) = (paths.folders()?, Waker::new()?);
    let roots = vec![Root::deep(vault.path(STATE)), Root::flat(vault.path(INBOX)), Root::flat(store.path(""))];
    let (mut events, mut told) = (Events::of_writes(vault.root(), roots, &waker)?, None);
    let (vault_state, status) = loop {
        events.take();
        let mut vault_state = paths.vault_state(None)?;
        let live = vault_state
            .journaled
            .loops
            .values()
            .find(|state| state.task.origin == *note || state.task.note.path == *note)
            .map(StatusFile::of);
        let ended =
            || vault_state.store.results_named(note).ok()?.pop().and_then(|last| vault.ended_status(&last.id).ok()?);
        // A loop that has just been given new settings shows its old status until it has read them.
        let is_current = |status: &StatusFile| {
            let Some(state) = vault_state.journaled.loops.get(&status.id) else { return true };
            let control = vault.read_control(&status.id).or_log("read control.md").flatten();
            let watched = state.task.watched.as_ref().map(|file| &file.path);
            control.is_none_or(|control| control.guidance == state.steering.guidance)
                && (state.verdict().is_some() || watched == vault_state.settings(state).watch_file.as_ref())
        };
        if let Some(status) = live.or_else(ended).filter(is_current) {
            break (vault_state, status);
        }
        vault_state.read_notes(Utc::now());
        let overview = vault_state.overview(Utc::now())?;
        if let Some(held) = overview.held.iter().find(|held| held.task == *note) {
            bail!("{note} is held: {}", held.reason.as_deref().unwrap_or_default());
        }
        let reason = overview.queued.into_iter().find(|queued| queued.task == *note).and_then(|queued| queued.reason);
        if let Some(reason) = reason.filter(|reason| told.as_ref() != Some(reason)) {
            say(format!("Queued: {reason}."))?;
            told = Some(reason);
        }
        waker.wait(&[], None);
    };
    drop(events);
    let follower = Follower::new(&vault_state, status, Tail::default(), None);
    let last = follower.follow(|status| status.is_final() || status == Status::NeedsReview)?;
    Ok(ExitStatus::of(last == Status::Succeeded))
}

impl<'a> Follower<'a> {
    fn new(vault_state: &'a VaultState, status: StatusFile, tail: Tail, state: Option<&Loop>) -> Self {
        let runs_here =
            watch::other_owner(vault_state).is_none() && state.is_none_or(|state| state.task.conversation.is_none());
        Self { vault_state, status, tail, has_watcher: runs_here.then_some(true) }
    }

    /// Returns the status at which it left.
    fn follow(mut self, is_over: fn(Status) -> bool) -> Result<Status> {
        let (vault, waker, interrupts) = (&self.vault_state.vault, Waker::new()?, Waker::new()?);
        [&interrupts, &waker].into_iter().try_for_each(|waker| waker.wake_on(SIGINT))?;
        let id = self.status.id.clone();
        let folders = [
            vault.path(&live_folder(&id)),
            vault.path(&ended_folder(&id)),
            vault.path(STATE),
            vault.path(HISTORY),
            self.vault_state.store.path(""),
        ];
        let mut events = Events::of_writes(vault.root(), folders.map(Root::flat).into(), &waker)?;
        let StatusFile { title, iteration, max_iterations, .. } = &self.status;
        say(format!(
            "Attached to {id} ({}), iteration {iteration} of {max_iterations}. Ctrl+C detaches.",
            text::one_line(title, 60)
        ))?;
        if self.status.status != Status::Running {
            self.tell_status()?;
        }
        while interrupts.wakes() == 0 {
            events.take();
            self.print_log()?;
            events.refresh();
            self.look_at_status()?;
            // The end is told only once the folder is in the history, where the banner points.
            let has_arrived = !self.status.status.is_final() || vault.ended_status(&id)?.is_some();
            if is_over(self.status.status) && has_arrived {
                self.print_log()?;
                return self.banner().map(|()| self.status.status);
            }
            self.look_at_watcher()?;
            waker.wait(&[], None);
        }
        say(format!("\nDetached. The loop goes on; `ralph stop {id}` stops it."))?;
        Ok(self.status.status)
    }

    fn print_log(&mut self) -> Result<()> {
        let vault = &self.vault_state.vault;
        let log = vault.path(&format!("{}/{LOG}", vault.loop_folder(&self.status.id)?));
        Ok(self.tail.print_new(&log)?)
    }

    fn look_at_status(&mut self) -> Result<()> {
        let vault = &self.vault_state.vault;
        let found = vault.read_status::<StatusFile>(&vault.loop_folder(&self.status.id)?)?;
        // The journal can be ahead of the file.
        let Some(found) =
            found.filter(|found| found.last_updated > self.status.last_updated || found.status.is_final())
        else {
            return Ok(());
        };
        let old = std::mem::replace(&mut self.status, found);
        if (old.status, &old.reason) != (self.status.status, &self.status.reason) {
            self.tell_status()?;
        }
        Ok(())
    }

    fn tell_status(&mut self) -> Result<()> {
        let StatusFile { id, status, reason, .. } = &self.status;
        let advice = match status {
            Status::Stopped => format!(" Go on with `ralph resume {id}`."),
            _ if status.asks() => {
                format!(" Answer with `ralph approve {id}` or `ralph reject {id}`.")
            }
            _ if status.is_final() => return Ok(()),
            _ => String::new(),
        };
        let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let line = text::sentence(&format!("{status}{reason}")) + &advice;
        self.remark(&paint(colour(*status), &line))
    }

    fn look_at_watcher(&mut self) -> Result<()> {
        let is_there = watcher::presence(&self.vault_state.store).is_some();
        match self.has_watcher.as_mut().map(|had| std::mem::replace(had, is_there)) {
            Some(true) if !is_there => {
                self.remark("No watcher is running: no further iteration starts until `ralph watch` or `ralph start`.")
            }
            Some(false) if is_there => self.remark("A watcher is running again."),
            _ => Ok(()),
        }
    }

    fn remark(&mut self, line: &str) -> Result<()> {
        Ok(output::styled(&format!("{}{} ── {line}\n", self.tail.end_line(), paint(DIM, &clock().to_string())))?)
    }

    fn banner(&mut self) -> Result<()> {
        let status = &self.status;
        if !status.status.is_final() {
            return Ok(());
        }
        let rule = paint(colour(status.status), &"━".repeat(usize::from(console::Term::stdout().size().1).min(60)));
        let report = self.vault_state.vault.path(&format!("{}/{REPORT}", ended_folder(&status.id)));
        let rows = [
            ("Outcome", Some(format!("{}: {}", status.status, status.reason.as_deref().unwrap_or_default()))),
            ("Proof", (status.status == Status::Succeeded).then(|| status.proved_by().unwrap_or("none".into()))),
            ("Doubts", Some(status.doubts.join("\n           ")).filter(|doubts| !doubts.is_empty())),
            ("Loop", Some(status.id.to_string())),
            ("Iterations", Some(status.iteration.to_string())),
            ("Duration", Some(status.duration())),
            ("Cost", dollars(status.cost_usd)),
            ("Report", Some(report.display().to_string())),
            ("Next", status.awaits_landing().then(|| format!("`ralph diff {0}`, then `ralph land {0}`", status.id))),
        ];
        let row = |(name, value): (&str, Option<String>)| {
            Some(format!("{} {}\n", paint(BOLD, &format!("{name:10}")), text::printable(&value?)))
        };
        let rows: String = rows.into_iter().filter_map(row).collect();
        Ok(output::styled(&format!("{}{rule}\n{rows}{rule}\n", self.tail.end_line()))?)
    }
}
