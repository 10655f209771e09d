//! The watcher: one thread that sleeps until something happens, and then gives the engine a turn.

mod events;
mod lock;
mod on_event;
mod questions;
mod settled;
mod ticks;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use chrono::Utc;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::config::Config;
use crate::disk::RealDisk;
use crate::engine::{Engine, Notice};
use crate::log::{self, OrLog};
use crate::machine::Time;
use crate::machine::facts::Shutdown;
use crate::paths::{self, Paths};
use crate::platform::StayAwake;
use crate::process::Waker;
use crate::supervisor::Pool;
use crate::vault::layout;
use events::Dirty;
pub use events::{Events, Root};
use lock::WatcherLock;
pub use lock::{Presence, Setup, presence};
pub use on_event::OnEvent;
pub use questions::read_notes;
use settled::Settled;
use ticks::Ticks;

/// Timers stand still during a suspend, so a long wait is checked against the clock this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
/// How long a vault that has been moved away is given to come back, or to be replaced.
const FOLLOW_AFTER: chrono::TimeDelta = chrono::TimeDelta::seconds(1);
/// Work that is due later than this is no reason to keep the machine awake.
const AWAKE_AHEAD: chrono::TimeDelta = chrono::TimeDelta::hours(12);
const PRUNE_EVERY: chrono::TimeDelta = chrono::TimeDelta::hours(1);

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub until_idle: bool,
    pub poll: bool,
    pub take_over: bool,
    /// Wait for a watcher that is shutting down, instead of giving way to it.
    pub succeed: bool,
}

/// Whoever is told what goes on.
pub trait Audience {
    fn tell(&mut self, notice: &Notice);

    fn log_and_tell(&mut self, notice: &Notice) {
        notice.log();
        self.tell(notice);
    }
}

pub struct Watcher {
    engine: Engine<Pool>,
    events: Events,
    /// `None` where events are not to be had.
    config_changes: Option<Settled>,
    waker: Waker,
    interrupts: Waker,
    interrupted: usize,
    on_event: OnEvent,
    ticks: Ticks,
    options: Options,
    paths: Paths,
    pruned_at: Time,
    lock: WatcherLock,
}

impl Watcher {
    pub fn open(paths: Paths, options: Options) -> Result<Self> {
        paths::make_state_home()?;
        raise_file_limit();
        let config = Config::load(&paths.config)?;
        let (vault, store) = paths.folders()?;
        let lock = WatcherLock::take(&store, vault.root(), options.succeed)?;
        log::start(&store.log());
        tracing::info!(pid = std::process::id(), "Ralph {} starts", env!("CARGO_PKG_VERSION"));
        Setup::publish(&store, &paths);
        let (waker, interrupts) = (Waker::new()?, Waker::new()?);
        for (signal, waker) in itertools::iproduct!([SIGINT, SIGTERM], [&interrupts, &waker]) {
            waker.wake_on(signal)?;
        }
        let events = watch(&paths, options, &waker)?;
        let vault_state = paths.vault_state_with(config, None, RealDisk { is_remote: events.is_polling() })?;
        Ok(Self {
            engine: Engine::open(vault_state, Pool::default(), options.take_over, fastrand::u64(..), Utc::now())?,
            events,
            config_changes: Settled::of_file(&paths.config, &waker).or_log("watch the config"),
            ticks: Ticks::new(&waker),
            waker,
            interrupts,
            interrupted: 0,
            on_event: OnEvent::default(),
            options,
            paths,
            pruned_at: Time::MIN_UTC,
            lock,
        })
    }

    pub fn vault_state(&self) -> &crate::engine::VaultState {
        self.engine.vault_state()
    }

    /// Takes in all that has happened. Says whether folders were replaced meanwhile, and need a look.
    pub fn turn(&mut self, audience: &mut dyn Audience) -> Result<bool> {
        self.take_signals(audience);
        self.take_config(audience);
        self.follow_move(audience)?;
        let mut questions = Vec::new();
        for dirty in self.events.take() {
            match dirty {
                Dirty::Everything => {
                    self.engine.rescan();
                    self.ticks.rescan();
                }
                Dirty::Outside(path) => questions.push(path),
                Dirty::Path(path) => {
                    self.engine.notice(&path);
                    if let Some(id) = layout::ended_loop(&path) {
                        self.ticks.notice(id);
                        // A decision may have been answered there.
                        self.engine.notice(&crate::note::VaultPath::new(layout::DASHBOARD));
                    }
                }
            }
        }
        self.engine.turn(Utc::now())?;
        for question in questions {
            questions::answer(&question, self.engine.vault_state(), &self.events).or_log("answer a command");
        }
        let has_new_roots = self.events.refresh();
        self.tell(audience);
        Ok(has_new_roots)
    }

    /// Runs until it is idle or shut down. Says whether every loop that it saw has succeeded.
    pub fn run(mut self, audience: &mut dyn Audience) -> Result<bool> {
        let mut awake = None;
        loop {
            let has_new_roots = self.turn(audience)?;
            let takes_ticks = self.interrupted == 0 && self.engine.vault_gone_since().is_none();
            if takes_ticks {
                let notices = self.ticks.turn(self.engine.vault_state(), &self.paths, &mut self.events);
                notices.iter().for_each(|notice| audience.log_and_tell(notice));
                if !notices.is_empty() {
                    // A tick's command may have written a note.
                    self.engine.rescan();
                }
            }
            if self.engine.is_idle()
                && self.moved_to().is_none()
                && !has_new_roots
                && (!takes_ticks || self.ticks.is_idle())
                && (self.options.until_idle || self.interrupted > 0)
            {
                break;
            }
            awake = self.should_stay_awake().then(|| awake.unwrap_or_else(StayAwake::begin));
            // Running iterations outlive the watcher, and with no vault it can do nothing for them.
            if self.interrupted > 0 && self.engine.vault_gone_since().is_some() && self.moved_to().is_none() {
                return Ok(false);
            }
            self.engine.runner.keep_one_ready();
            let renewal = (self.engine.renew_dashboard() - Utc::now()).to_std().unwrap_or_default();
            let next = self.engine.next_turn().into_iter().chain(self.ticks.next_turn().filter(|_| takes_ticks)).min();
            let sleep = next.map_or(renewal, |at| (at - Utc::now()).to_std().unwrap_or_default().min(LONGEST_SLEEP));
            self.engine.runner.wait(&self.waker, Some(sleep)).into_iter().for_each(|event| self.engine.hear(event));
        }
        self.lock.announce_leaving();
        if self.engine.vault_gone_since().is_none() {
            self.engine.write_dashboard(false).or_log("write the dashboard");
        }
        self.on_event.finish().iter().for_each(|fault| audience.log_and_tell(&Notice::Problem(fault.clone())));
        match self.engine.problems().next() {
            Some(problem) if self.interrupted == 0 => bail!("{problem}"),
            _ => Ok(!self.engine.fell_short()),
        }
    }

    /// Where the vault is, if it has been moved or renamed. One in the trash is not worked in.
    fn moved_to(&self) -> Option<PathBuf> {
        self.engine.vault_gone_since()?;
        let is_trash = |part: &OsStr| part == "Trash" || part.as_encoded_bytes().starts_with(b".Trash");
        self.lock.vault_path().filter(|path| *path != self.paths.vault && path.is_dir() && !path.iter().any(is_trash))
    }

    fn follow_move(&mut self, audience: &mut dyn Audience) -> Result<()> {
        let has_waited = self.engine.vault_gone_since().is_some_and(|since| (Utc::now() - since).abs() >= FOLLOW_AFTER);
        let Some(vault) = self.moved_to().filter(|_| has_waited) else { return Ok(()) };
        audience.log_and_tell(&Notice::Said(format!("the vault has moved to {}", vault.display())));
        self.paths.vault = vault;
        self.events = watch(&self.paths, self.options, &self.waker)?;
        let (config, disk) = (self.vault_state().config.clone(), RealDisk { is_remote: self.events.is_polling() });
        let vault_state = self.paths.vault_state_with(config, None, disk)?;
        let pool = std::mem::take(&mut self.engine.runner);
        self.engine = Engine::open(vault_state, pool, false, fastrand::u64(..), Utc::now())?;
        self.shut_down_if_interrupted();
        Ok(())
    }

    fn shut_down_if_interrupted(&mut self) {
        match self.interrupted {
            0 => {}
            1 => self.engine.shut_down(Shutdown::AfterJobs),
            _ => self.engine.shut_down(Shutdown::Now),
        }
    }

    fn should_stay_awake(&self) -> bool {
        let is_soon = |due| due < Utc::now() + AWAKE_AHEAD;
        self.vault_state().config.keep_awake && (self.engine.has_jobs() || self.engine.next_due().is_some_and(is_soon))
    }

    fn take_signals(&mut self, audience: &mut dyn Audience) {
        let wakes = self.interrupts.wakes();
        if wakes == 0 {
            return;
        }
        self.interrupted += wakes;
        self.lock.announce_leaving();
        let line = match self.interrupted {
            1 => "shutting down once the running iterations have finished; do it again to end them now",
            _ => "ending the running iterations",
        };
        self.shut_down_if_interrupted();
        if self.engine.has_jobs() {
            audience.log_and_tell(&Notice::Said(line.into()));
        }
    }

    fn take_config(&mut self, audience: &mut dyn Audience) {
        if !self.config_changes.as_mut().is_some_and(Settled::take) {
            return;
        }
        audience.log_and_tell(
            &match Config::load(&self.paths.config).and_then(|config| self.engine.reconfigure(config)) {
                Ok(()) => Notice::Said(format!("reloaded {}", self.paths.config.display())),
                Err(error) => Notice::Problem(format!("{error:#}; the last good config stays in force")),
            },
        );
    }

    fn tell(&mut self, audience: &mut dyn Audience) {
        let faults = self.on_event.take_faults().into_iter().map(Notice::Problem);
        let remarks = self.events.take_remark().map(Notice::Said);
        for notice in remarks.into_iter().chain(self.engine.take_notices()).chain(faults) {
            audience.log_and_tell(&notice);
            if let Notice::Changed { status, is_new_status: true } = notice {
                let vault_state = self.engine.vault_state();
                self.on_event.send(&vault_state.config.on_event, vault_state.vault.root(), &status, &self.waker);
                if status.status.is_final() {
                    // Its report may come with `land` ticked.
                    self.ticks.notice(status.id.clone());
                }
                if status.status.is_final() && Utc::now() > self.pruned_at + PRUNE_EVERY {
                    self.pruned_at = Utc::now();
                    vault_state
                        .store
                        .prune(&vault_state.config.retention, self.pruned_at)
                        .or_log("prune the host's files");
                }
            }
        }
    }
}

fn watch(paths: &Paths, options: Options, waker: &Waker) -> Result<Events> {
    let mut events = Events::of_vault(&paths.vault, options.poll, waker)?;
    questions::listen(&paths.folders()?.1, &mut events).or_log("listen to commands");
    Ok(events)
}

/// Each running job takes two descriptors, and the usual soft limit is 1,024.
fn raise_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(8192, |most| most.min(8192));
    if current.is_some_and(|current| current < wanted) {
        setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).or_log("raise the limit on open files");
    }
}
