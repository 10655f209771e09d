//! `ralph status`

use std::fmt::Write;
use std::io::IsTerminal;
use std::time::Duration;

use anyhow::Result;
use chrono::Utc;
use serde::Serialize;
use serde_json::json;

use super::output::{self, BOLD, DIM, paint};
use super::target::{self, Location, LoopName};
use super::watch;
use crate::engine::VaultState;
use crate::machine::local;
use crate::note::VaultPath;
use crate::process::Waker;
use crate::text::{self, one_line};
use crate::vault::dashboard::{Listed, LiveLoop, Overview, Scheduled};
use crate::vault::layout::{INBOX, STATE, in_inbox};
use crate::vault::status::StatusFile;
use crate::watcher::{self, Events, Root};

const LISTED: usize = 10;
/// `--watch` draws at most this often, however fast a log grows.
const PACE: Duration = Duration::from_millis(100);

/// Show the loops, the queue, the held notes and what needs you
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ralph status\n  ralph status --json | jq '.loops[].status'")]
pub struct Status {
    #[command(flatten)]
    name: LoopName,
    /// Include the loops that have ended, and every queued and held note
    #[arg(long)]
    all: bool,
    #[arg(long, help = "Print JSON")]
    json: bool,
    /// Keep showing it as it changes
    #[arg(long)]
    watch: bool,
}

#[derive(Serialize)]
struct Json<'a> {
    watcher: Option<serde_json::Value>,
    #[serde(flatten)]
    overview: &'a Overview,
}

impl Status {
    pub fn run(self, location: &Location) -> Result<()> {
        if self.watch {
            self.keep_showing(location)
        } else {
            Ok(output::styled(&self.render(location.vault_state()?)?)?)
        }
    }

    fn keep_showing(&self, location: &Location) -> Result<()> {
        let ((vault, store), waker) = (location.paths()?.folders()?, Waker::new()?);
        let roots = [INBOX, STATE].map(|folder| Root::deep(vault.path(folder)));
        let roots = roots.into_iter().chain([vault.path(""), store.path("")].map(Root::flat)).collect();
        let mut events = Events::of_writes(vault.root(), roots, &waker)?;
        let (terminal, mut shown) = (console::Term::stdout(), String::new());
        waker.wake_on(signal_hook::consts::SIGWINCH)?;
        loop {
            events.refresh();
            events.take();
            let mut screen = self.render(location.vault_state()?)?;
            let redraws = std::io::stdout().is_terminal() && !self.json;
            if redraws {
                let (rows, columns) = terminal.size();
                let fit = |line| format!("{}\n", console::truncate_str(line, columns.into(), "…"));
                screen = screen.lines().take(usize::from(rows).saturating_sub(1)).map(fit).collect();
            }
            if screen != shown {
                if redraws {
                    terminal.clear_screen()?;
                }
                output::styled(&screen)?;
                shown = screen;
            }
            std::thread::sleep(PACE);
            waker.wait(&[], None);
        }
    }

    fn render(&self, mut vault_state: VaultState) -> Result<String> {
        let now = Utc::now();
        let only = self.name.typed().map(|typed| target::any(&vault_state, typed)).transpose()?;
        if only.is_none() {
            watcher::read_notes(&mut vault_state);
        }
        let mut overview = vault_state.overview(now)?;
        let ended = match only {
            Some(only) => {
                overview.loops.retain(|live| live.status.id == only.id);
                overview.to_land.clear();
                overview.doubted.clear();
                overview.requests.retain(|request| request.task.contains(&format!("_{}_", only.id)));
                Vec::from_iter(only.status.is_final().then_some(only))
            }
            None if self.all => {
                // The history's index may be the first thing that is written there.
                crate::paths::make_state_home()?;
                vault_state.store.history(&vault_state.vault, usize::MAX)?
            }
            None => Vec::new(),
        };
        overview.loops.extend(ended.into_iter().map(|status| LiveLoop { status, last_said: String::new(), due: None }));
        if self.json {
            let watcher = watcher::presence(&vault_state.store).map(|found| json!({"pid": found.pid.as_raw_nonzero()}));
            return Ok(crate::format::to_json(&Json { watcher, overview: &overview }));
        }
        Ok(self.text(&vault_state, &overview)?)
    }

    fn text(&self, vault_state: &VaultState, overview: &Overview) -> Result<String, std::fmt::Error> {
        let mut text = text::printable(&headline(vault_state)).into_owned() + "\n";
        if overview.stopped {
            writeln!(text, "All loops are stopped by the vault's stop flag; `ralph resume` removes it.")?;
        }
        for paused in &overview.paused {
            writeln!(text, "{}.", one_line(&paused.reason, 500))?;
        }
        self.section(&mut text, "Needs you: `ralph approve` or `ralph reject`", &overview.requests)?;
        self.decisions(&mut text, "Done, with doubts: `ralph tell` or `undo`", &overview.doubted)?;
        self.decisions(&mut text, "To land: `ralph land`, `tell` or `undo`", &overview.to_land)?;
        let width = overview.loops.iter().map(|live| live.status.id.len()).max().unwrap_or(0);
        writeln!(text, "{}", if overview.loops.is_empty() { "\nNo loop is active." } else { "" })?;
        for LiveLoop { status, last_said, .. } in &overview.loops {
            writeln!(text, "{}", output::summary(status, width))?;
            let said =
                Some(one_line(last_said, 100)).filter(|said| !said.is_empty()).map(|said| format!("last said: {said}"));
            let particulars = self
                .name
                .typed()
                .map(|_| format!("{}, started {}, log {}", status.task, local(status.started_at), status.log_file));
            for detail in [status.reason.clone(), said, particulars].iter().flatten() {
                writeln!(text, "  {}", paint(DIM, &one_line(detail, 400)))?;
            }
        }
        self.section(&mut text, "Queued", &overview.queued)?;
        self.section(&mut text, "Scheduled", &Vec::from_iter(overview.scheduled.iter().map(Scheduled::listed)))?;
        self.section(&mut text, "Held", &overview.held)?;
        self.section(&mut text, "Ignored", &overview.ignored)?;
        self.section(&mut text, "Warnings", &overview.warnings)?;
        Ok(text)
    }

    fn decisions(&self, text: &mut String, heading: &str, ended: &[StatusFile]) -> std::fmt::Result {
        let listed =
            |status: &StatusFile| Listed { task: VaultPath::new(status.id.as_str()), reason: status.assurance() };
        self.section(text, heading, &Vec::from_iter(ended.iter().map(listed)))
    }

    fn section(&self, text: &mut String, heading: &str, items: &[Listed]) -> std::fmt::Result {
        if items.is_empty() {
            return Ok(());
        }
        writeln!(text, "\n{}", paint(BOLD, &format!("{heading} ({})", items.len())))?;
        let shown = if self.all { items.len() } else { items.len().min(LISTED) };
        for Listed { task, reason } in &items[..shown] {
            let reason = reason.as_ref().map(|reason| format!(": {}", paint(DIM, &one_line(reason, 400))));
            writeln!(text, "  {}{}", one_line(in_inbox(task), 200), reason.unwrap_or_default())?;
        }
        if shown < items.len() {
            writeln!(text, "  and {} more; `ralph status --all` lists them", items.len() - shown)?;
        }
        Ok(())
    }
}

fn headline(vault_state: &VaultState) -> String {
    let vault = vault_state.vault.root().display();
    match (watcher::presence(&vault_state.store), watch::other_owner(vault_state)) {
        (Some(found), _) if found.is_leaving => format!("The watcher of {vault} is shutting down."),
        (Some(found), _) => {
            format!("A watcher is running on {vault} (pid {}).", found.pid.as_raw_nonzero())
        }
        (None, Some(owner)) => format!("No watcher is running here: this vault is run by {owner}."),
        (None, None) => {
            format!("No watcher is running on {vault}; `ralph watch` or `ralph start` starts one.")
        }
    }
}
