//! `ralph doctor`

use std::path::Path;

use anstyle::AnsiColor;
use anyhow::{Result, ensure};
use chrono::Utc;
use itertools::Itertools;

use super::output::{self, paint, say};
use super::target::Location;
use super::watch;
use crate::agent::{self, Agent, Health};
use crate::config::Config;
use crate::disk::RealDisk;
use crate::engine::{Prompts, VaultState};
use crate::paths::Paths;
use crate::vault::Flag;
use crate::vault::dashboard::Listed;
use crate::vault::layout::{DONE, INBOX, STATE};
use crate::{platform, text, watcher};

/// Editors and sync tools draw on the same allowance of watches.
const SPARE_WATCHES: u64 = 1024;
const NOTES_LISTED: usize = 10;

/// Look for what would spoil an unattended run, and say how to mend it
#[derive(clap::Args)]
#[command(after_help = "\
It changes nothing and calls no model. It exits 1 if it finds a problem.

Example:
  ralph doctor --vault ~/vault")]
pub struct Doctor {}

/// What was seen, or a problem with its remedy.
type Finding = Result<String, String>;

/// Prints findings as they come, since asking an agent about its health takes some seconds.
#[derive(Default)]
struct Findings {
    problems: u64,
}

impl Doctor {
    pub fn run(self, location: &Location) -> Result<()> {
        let mut findings = Findings::default();
        let vault = location.paths();
        // The machine can be examined before there is a vault.
        let config_path = location.paths_of(&std::env::current_dir()?)?.config;
        let config = load(&config_path);
        findings.enter("config", config_finding(&config, &config_path))?;
        if let Ok(config) = &config {
            findings.examine_agents(config, vault.as_ref().map_or(Path::new("."), |paths| &paths.vault))?;
        }
        match vault {
            Ok(paths) => findings.examine_vault(&paths, config.unwrap_or_default())?,
            Err(error) => findings.enter("vault", Err(format!("{error:#}")))?,
        }
        ensure!(findings.problems == 0, "found {}", text::count(findings.problems, "problem"));
        Ok(say("\nNo problem was found.")?)
    }
}

impl Findings {
    fn enter(&mut self, subject: &str, finding: Finding) -> Result<()> {
        self.problems += u64::from(finding.is_err());
        let (mark, line) = match finding {
            Ok(seen) => (paint(AnsiColor::Green.on_default(), "ok     "), seen),
            Err(problem) => (paint(AnsiColor::Red.on_default().bold(), "problem"), problem),
        };
        Ok(output::styled(&format!("{mark}  {subject:9} {}\n", text::one_line(&line, 1000)))?)
    }

    /// The agent that notes get by default, and every other that the config names.
    fn examine_agents(&mut self, config: &Config, folder: &Path) -> Result<()> {
        let default = config.defaults("").agent;
        let names = config.agents.keys().map(|name| Some(name.as_str()));
        let agents = [default.as_deref()]
            .into_iter()
            .chain(names)
            .chain(config.agents.values().flat_map(|entry| entry.fallback.as_deref()).map(Some))
            .map(|name| config.installed_agent(name, |program| which::which(program).is_ok()))
            .unique_by(|found| found.clone().map(|agent| agent.name));
        let mut guarded = None;
        for found in agents {
            let findings = found.as_ref().map_or_else(|fault| vec![Err(fault.clone())], |agent| health(agent, folder));
            findings.into_iter().try_for_each(|finding| self.enter("agent", finding))?;
            guarded = guarded.or(found.ok().filter(Agent::is_guarded));
        }
        let Some(agent) = guarded else { return Ok(()) };
        let confined = || Ok("commands and checks are confined".into());
        self.enter("sandbox", agent::sandbox_problem(agent.kind).map_or_else(confined, Err))
    }

    fn examine_vault(&mut self, paths: &Paths, config: Config) -> Result<()> {
        let mut vault_state = match paths.vault_state_with(config, None, RealDisk::default()) {
            Ok(vault_state) => vault_state,
            Err(error) => return self.enter("vault", Err(format!("{error:#}"))),
        };
        self.enter("vault", ownership(&vault_state))?;
        self.enter("log", Ok(vault_state.store.log().display().to_string()))?;
        self.enter("undo", Ok(checkpoints(&vault_state)))?;
        self.enter("events", events(&paths.vault))?;
        self.enter("stop flag", stop_flags(&vault_state)?)?;

        vault_state.read_notes(Utc::now());
        let overview = vault_state.overview(Utc::now())?;
        for paused in &overview.paused {
            self.enter("agent", Err(paused.reason.clone()))?;
        }
        let held = overview.held.iter().map(|note| ("held", note));
        let notes = held.chain(overview.warnings.iter().map(|note| ("note", note))).collect_vec();
        for (subject, Listed { task, reason }) in notes.iter().take(NOTES_LISTED) {
            self.enter(subject, Err(format!("{task}: {}", reason.as_deref().unwrap_or_default())))?;
        }
        match notes.len() {
            0 => self.enter("notes", Ok("none is held".into())),
            1..=NOTES_LISTED => Ok(()),
            all => {
                let more = all - NOTES_LISTED;
                self.enter("notes", Err(format!("{more} more; `ralph status --all` lists them")))
            }
        }
    }
}

fn load(path: &Path) -> Result<Config> {
    let config = Config::load(path)?;
    Prompts::new(config.prompt.as_deref())?;
    Ok(config)
}

fn config_finding(config: &Result<Config>, path: &Path) -> Finding {
    match config {
        Ok(_) if path.exists() => Ok(path.display().to_string()),
        Ok(_) => Ok(format!("the defaults, as there is no {}", path.display())),
        Err(error) => Err(format!("{error:#}; correct it, for no watcher starts until then")),
    }
}

fn health(agent: &Agent, folder: &Path) -> Vec<Finding> {
    let Health { version, problems } = agent.health(folder);
    if !problems.is_empty() {
        return problems.into_iter().map(Err).collect();
    }
    let program = which::which(&agent.command[0]).unwrap_or_default();
    let version = version.map(|version| format!(", version {version}")).unwrap_or_default();
    let how = if agent.is_guarded() { "guarded" } else { "not confined" };
    vec![Ok(format!("{} ({}){version}, {how}", agent.name, program.display()))]
}

fn ownership(vault_state: &VaultState) -> Finding {
    let vault = vault_state.vault.root().display();
    match (watch::other_owner(vault_state), watcher::presence(&vault_state.store)) {
        (Some(owner), _) => Err(format!(
            "{vault} is run by {owner}, so no task starts here; `ralph watch --take-over` moves \
             the work to this machine"
        )),
        (None, Some(_)) => Ok(format!("{vault}, and its watcher is running")),
        (None, None) => Ok(format!("{vault}; `ralph watch` or `ralph service install` runs it")),
    }
}

fn checkpoints(vault_state: &VaultState) -> String {
    let checkpoints = vault_state.store.checkpoints(&vault_state.vault);
    let megabytes = |folder: &Path| {
        let files = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
        let sizes = files.filter_map(|file| file.metadata().ok()).filter(|it| it.is_file()).map(|it| it.len());
        format!("{:.1} MB in {}", sizes.sum::<u64>() as f64 / f64::from(1 << 20), folder.display())
    };
    let kept = if checkpoints.kept.exists() {
        format!("; undos have kept {}", megabytes(&checkpoints.kept))
    } else {
        String::new()
    };
    format!("checkpoints take {}{kept}", megabytes(&checkpoints.folder))
}

fn events(vault: &Path) -> Finding {
    if let Some(kind) = platform::silent_filesystem(vault) {
        return Err(format!(
            "the vault is on {kind}, which does not report changes made elsewhere, so Ralph has to \
             poll it; move the vault to a local disk"
        ));
    }
    let folders = [INBOX, DONE, STATE]
        .iter()
        .flat_map(|root| ignore::WalkBuilder::new(vault.join(root)).standard_filters(false).build())
        .flatten()
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_dir()));
    watches(folders.count() as u64, platform::watch_limit())
}

fn watches(folders: u64, limit: Option<u64>) -> Finding {
    let wanted = folders + SPARE_WATCHES;
    match limit {
        Some(limit) if limit < wanted => Err(format!(
            "{} need a watch each, and all your programs share {limit}; raise that with `sudo \
             sysctl fs.inotify.max_user_watches={}`",
            text::count(folders, "folder"),
            (2 * wanted).next_power_of_two()
        )),
        _ => Ok("changes are seen at once".into()),
    }
}

fn stop_flags(vault_state: &VaultState) -> Result<Finding> {
    let loops = vault_state.loops().into_iter().map(|state| Some(&state.id));
    let mut set = Vec::new();
    for path in [None].into_iter().chain(loops).flat_map(|id| Flag::Stop.paths(id)) {
        if vault_state.vault.exists(&path)? {
            set.push(path);
        }
    }
    Ok(match set.is_empty() {
        true => Ok("none is set".into()),
        false => Err(format!("work is stopped by {}; `ralph resume` clears that", set.iter().join(", "))),
    })
}

#[cfg(test)]
mod tests {
    use super::watches;

    #[test]
    fn a_vault_must_leave_watches_for_other_programs() {
        assert!(watches(7_000, Some(8_192)).is_ok());
        assert!(watches(8_000, None).is_ok());
        assert!(watches(8_000, Some(8_192)).unwrap_err().contains("max_user_watches=32768"));
    }
}
