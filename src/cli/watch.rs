//! `ralph watch` and `ralph shutdown`, and the watcher in the background.

use std::io::Read;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};

use super::display::Display;
use super::output::{self, say};
use super::target::Location;
use super::{ExitStatus, init};
use crate::engine::{Notice, VaultState};
use crate::paths::{self, Paths};
use crate::platform;
use crate::process::Waker;
use crate::vault::layout::{INBOX, STATE};
use crate::vault::record::Owner;
use crate::watcher::{self, Audience, Events, Options, Presence, Root, Watcher};

/// How long `shutdown` waits before it says that iterations are still finishing.
const PATIENCE: Duration = Duration::from_secs(2);

/// Run the tasks that are dropped into a vault. Makes the vault if there is none
#[derive(clap::Args)]
#[command(after_help = "\
Ctrl+C lets the running iterations finish; a second one ends them now.

Examples:
  ralph watch ~/vault
  ralph watch --until-idle && echo all succeeded")]
pub struct Watch {
    /// The vault's folder
    dir: Option<PathBuf>,
    /// Exit when nothing can go on without a person; with 3 if a loop has not succeeded
    #[arg(long)]
    until_idle: bool,
    /// Look for changes every second, instead of relying on events
    #[arg(long)]
    poll: bool,
    /// Make this copy of a synced vault the one that runs its tasks
    #[arg(long)]
    take_over: bool,
    #[arg(long, hide = true)]
    background: bool,
}

/// End the background watcher, once its running iterations have finished
#[derive(clap::Args)]
#[command(after_help = "Run it again to end those iterations at once. Loops go on with the next watcher.")]
pub struct Shutdown {}

impl Watch {
    pub fn run(self, location: &Location) -> Result<ExitStatus> {
        let vault = location.vault_or_here(self.dir.as_deref())?;
        let is_new = !vault.join(INBOX).exists() && !vault.join(STATE).exists();
        let paths = if is_new { init::make(location, &vault)?.0 } else { location.paths_of(&vault)? };
        if self.background {
            rustix::process::setsid()?;
        }
        let Self { until_idle, poll, take_over, background, .. } = self;
        let mut watcher = Watcher::open(paths, Options { until_idle, poll, take_over, succeed: background })?;
        let mut display = Display::new(watcher.vault_state().vault.root());
        greet(watcher.vault_state(), is_new).iter().for_each(|notice| display.log_and_tell(notice));
        if background {
            // Whoever started this watcher reads its errors until here, and then finds its loops begun.
            watcher.turn(&mut display)?;
            rustix::stdio::dup2_stderr(std::io::stdout())?;
        }
        let all_succeeded = watcher.run(&mut display)?;
        Ok(ExitStatus::of(all_succeeded || !until_idle))
    }
}

fn greet(vault_state: &VaultState, is_new: bool) -> Vec<Notice> {
    let made = if is_new { "made a new vault, and " } else { "" };
    let watching =
        Notice::Said(format!("{made}watching {}: drop a markdown note there", vault_state.vault.path(INBOX).display()));
    let fault = match vault_state
        .config
        .installed_agent(vault_state.config.defaults("").agent.as_deref(), &vault_state.has_program)
    {
        Ok(agent) => {
            crate::agent::sandbox_problem(agent.kind).filter(|_| agent.access == crate::agent::Access::Guarded)
        }
        Err(fault) => Some(fault),
    };
    [watching].into_iter().chain(fault.map(Notice::Problem)).collect()
}

impl Shutdown {
    pub fn run(self, location: &Location) -> Result<()> {
        let (vault, store) = location.paths()?.folders()?;
        let Some(watcher) = watcher::presence(&store) else {
            return Ok(say("No watcher runs on this machine.")?);
        };
        let waker = Waker::new()?;
        let mut events = Events::of_writes(vault.root(), vec![Root::flat(store.root().into())], &waker)?;
        kill_process(watcher.pid, Signal::TERM).context("cannot signal the watcher")?;
        let deadline = Instant::now() + if watcher.is_leaving { PATIENCE * 4 } else { PATIENCE };
        while watcher::presence(&store).is_some_and(|other| other.pid == watcher.pid) {
            let Some(left) = deadline.checked_duration_since(Instant::now()) else {
                return Ok(say(
                    "The watcher will exit when its running iterations have finished. Run `ralph shutdown` again to end them now.",
                )?);
            };
            waker.wait(&[], Some(left));
            events.take();
        }
        Ok(say("The watcher has shut down.")?)
    }
}

/// The machine that runs this vault, if it is another.
pub fn other_owner(vault_state: &VaultState) -> Option<&Owner> {
    let owner = vault_state.record.as_ref()?.owner.as_ref()?;
    Some(owner).filter(|owner| !vault_state.is_this_copy(owner))
}

/// Starts a watcher that outlives the terminal, unless one runs or the vault is another machine's.
pub fn ensure_running(paths: &Paths, vault_state: &VaultState) -> Result<()> {
    if let Some(owner) = other_owner(vault_state) {
        return Ok(say(format!("This vault is run by {owner}, which will see this once it is synced."))?);
    }
    let running = watcher::presence(&vault_state.store);
    if running.is_some_and(|watcher| !watcher.is_leaving) {
        return Ok(());
    }
    paths::make_state_home()?;
    let mut command = Command::new(platform::own_program()?);
    command.args(["watch", "--background"]).arg(&paths.vault).current_dir("/").env_remove("RALPH_CONFIG");
    if paths.config.exists() {
        command.arg("--config").arg(&paths.config);
    }
    // Started from a conversation, its agents must not take themselves for part of it.
    for variable in ["CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", super::hook::SESSION_VARIABLE] {
        command.env_remove(variable);
    }
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let mut complaint = String::new();
    if let Some(mut errors) = child.stderr.take().filter(|_| running.is_none()) {
        errors.read_to_string(&mut complaint)?;
    }
    let warnings = complaint.lines().filter_map(|line| line.strip_prefix("warning: "));
    warnings.filter(|warning| !warning.starts_with(INBOX)).for_each(output::warning);
    // Another `ralph start` may have been quicker, and its watcher will do.
    let is_other = |found: Presence| found.pid != Pid::from_child(&child);
    if let Some(error) = complaint
        .lines()
        .find_map(|line| line.strip_prefix("error: "))
        .filter(|_| !watcher::presence(&vault_state.store).is_some_and(is_other))
    {
        bail!("the watcher did not start: {}", error.trim());
    }
    Ok(say("Started a watcher in the background; `ralph shutdown` ends it.")?)
}
