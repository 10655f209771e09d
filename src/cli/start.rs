//! `ralph start`

mod place;

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use chrono::Utc;

use super::flags::KeyFlags;
use super::output::say;
use super::target::Location;
use super::{ExitStatus, attach, hook, steer, watch};
use crate::conversation;
use crate::disk::Content;
use crate::engine::VaultState;
use crate::machine::Loop;
use crate::note::{CONVERSATION_KEY, Key, Keys, Settings, Trust, VaultPath, front_matter, name};
use crate::paths::{self, Paths};
use crate::text;
use crate::vault::Flag;
use crate::vault::layout::{INBOX, done_path};

/// Write a task note, first in the queue, and start a background watcher if none runs
#[derive(clap::Args)]
#[command(after_help = "\
With no task, it clears every stop, so that all loops go on.

Examples:
  ralph start \"Fix the failing login test\" --verify \"npm test\" --wait
  ralph start --prompt \"Answer this e-mail\" --watch-file Needs_Action/EMAIL_12.md")]
pub struct Start {
    /// What the agent is to do
    task: Option<String>,
    /// The same, as an option
    #[arg(long, value_name = "TASK", conflicts_with = "task", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Follow the loop; exit 0 if it succeeds, and 3 if it ends badly or needs a review
    #[arg(long)]
    wait: bool,
    /// Run the loop in the Claude Code conversation that this is typed in (see `ralph hook`)
    #[arg(long, conflicts_with = "wait")]
    here: bool,
    #[command(flatten)]
    keys: KeyFlags,
}

impl Start {
    pub fn run(self, location: &Location) -> Result<ExitStatus> {
        let paths = location.as_watched(location.paths()?)?;
        let session = self.here.then(hook::session).transpose()?;
        let mut vault_state = paths.vault_state(session.clone())?;
        paths::make_state_home()?;
        vault_state.meet(Utc::now())?;
        let mut keys = self.keys.0;
        let task =
            self.task.or(self.prompt).or_else(|| keys.get(&Key::WatchFile).map(|file| format!("Deal with {file}.")));
        let Some(task) = task else {
            if !keys.is_empty() || self.wait || self.here {
                bail!("these options need a task: ralph start \"what to do\" …");
            }
            steer::resume(&vault_state, None)?;
            return watch::ensure_running(&paths, &vault_state).map(|()| ExitStatus::Done);
        };
        anyhow::ensure!(!task.trim().is_empty(), "the task is empty; say what the agent is to do");
        anchor(&mut keys, &vault_state)?;
        let recurs = keys.contains_key(&Key::Every);
        let note = match watched_loop(&vault_state, &keys) {
            Some(state) if self.here => {
                bail!("{} is already worked on by {}; abort that loop first", state.task.note.path, state.id)
            }
            Some(state) => instruct(&vault_state, state, &task, keys)?,
            None => write_note(&vault_state, &task, keys, session.as_deref())?,
        };
        vault_state.vault.clear_flag(Flag::Stop, None)?;
        if let Some(session) = session {
            return begin_here(&session, &paths).map(|()| ExitStatus::Done);
        }
        watch::ensure_running(&paths, &vault_state)?;
        if recurs {
            say("`ralph status` shows when it next fires. To end the schedule, delete that note.")?;
        }
        if self.wait {
            return attach::wait_for(&paths, &note);
        }
        if !recurs {
            say(format!("Follow it with `ralph attach {}`.", shlex::try_quote(name::stem(&note))?))?;
        }
        Ok(ExitStatus::Done)
    }
}

/// Paths on a command line start from the current folder; in a note, from the vault.
fn anchor(keys: &mut Keys, vault_state: &VaultState) -> Result<()> {
    let (here, vault) = (std::env::current_dir()?, vault_state.vault.root());
    for key in [Key::WatchFile, Key::DoneFolder] {
        let Some(typed) = keys.get_mut(&key) else { continue };
        let is_in_vault = Path::new(typed).is_relative() && vault.join(&*typed).exists();
        let found = here.join(&*typed).canonicalize().ok().filter(|_| !is_in_vault);
        if let Some(relative) = found.as_ref().and_then(|found| found.strip_prefix(vault).ok()) {
            *typed = relative.display().to_string();
        }
        Settings::default().set(key, typed).map_err(|fault| anyhow!("{key}: {fault}"))?;
    }
    if let Some(file) = keys.get(&Key::WatchFile).filter(|file| !vault.join(file).is_file()) {
        bail!("the file to watch, {}, does not exist", vault.join(file).display());
    }
    let workdir = match keys.get(&Key::Workdir) {
        _ if vault_state.conversation.is_some() => {
            keys.insert(Key::Worktree, "false".into());
            Some(here)
        }
        Some(typed) => Some(fs_err::canonicalize(crate::config::expand_home(Path::new(typed))).context("workdir")?),
        None if here.starts_with(vault) => None,
        None => vault_state.project_repository(&here)?.map(|_| here),
    };
    keys.extend(workdir.map(|workdir| (Key::Workdir, workdir.display().to_string())));
    Ok(())
}

fn watched_loop<'a>(vault_state: &'a VaultState, keys: &Keys) -> Option<&'a Loop> {
    let file = Settings::default().with(keys).watch_file?;
    vault_state.loops().into_iter().find(|state| name::composed(&state.task.note.path) == name::composed(&file))
}

/// The watched note has a loop already, and that loop gets the prompt and the settings.
fn instruct(vault_state: &VaultState, state: &Loop, task: &str, mut keys: Keys) -> Result<VaultPath> {
    keys.retain(|key, _| ![Key::Status, Key::Workdir].contains(key));
    trust(vault_state, &state.task.origin, &keys)?;
    vault_state.vault.edit_control(state, &keys, task)?;
    steer::resume(vault_state, Some(state))?;
    say(format!(
        "{} already has a loop, {}, which now has this prompt and these settings.",
        state.task.note.path, state.id
    ))?;
    Ok(state.task.note.path.clone())
}

fn write_note(vault_state: &VaultState, task: &str, mut keys: Keys, session: Option<&str>) -> Result<VaultPath> {
    let vault = &vault_state.vault;
    keys.entry(Key::JumpQueue).or_insert("true".into());
    let first_words = task.split_whitespace().take(6).collect::<Vec<_>>().join(" ");
    let wanted = format!("{INBOX}/{}.md", name::slug(&first_words));
    let place = place::settle(vault_state, &VaultPath::new(&wanted), &mut keys)?;
    let title = text::one_line(task.trim().lines().next().unwrap_or_default().trim_start_matches("# "), 80);
    let entries = [("title", title.as_str())]
        .into_iter()
        .chain(keys.iter().map(|(key, value)| (key.name(), value.as_str())))
        .chain(session.map(|id| (CONVERSATION_KEY, id)));
    let text = format!(
        "{}{}\n",
        front_matter::write(entries.map(|(key, value)| (key, front_matter::typed(value)))),
        task.trim()
    );
    for path in name::alternatives(&wanted).map(VaultPath::new) {
        // Under a name that has run before, it could be taken for that note come back.
        let is_taken = vault.exists(&path)?
            || vault.exists(&done_path(&path))?
            || !vault_state.store.results_named(&path)?.is_empty();
        if is_taken
            || !name::is_task(name::file_name(&path))
            || vault_state.loops().iter().any(|state| state.task.note.path == path)
        {
            continue;
        }
        let meta = vault.stat_root()?.context("the vault has gone")?;
        let content = Content { meta, bytes: text.clone().into(), is_being_written: false };
        let is_meant_to_wait = keys.contains_key(&Key::After) || Settings::default().with(&keys).on_hold().is_some();
        if let Some(reason) = vault_state.inspect(&path, &content, Utc::now())?.held.filter(|_| !is_meant_to_wait) {
            bail!("this task could not start: {reason}");
        }
        trust(vault_state, &path, &keys)?;
        vault.make_folder(INBOX)?;
        if vault.create(&path, &text)? {
            vault.sync(&path)?;
            say(format!("Wrote {}", vault.path(&path).display()))?;
            place.iter().try_for_each(say)?;
            return Ok(path);
        }
    }
    bail!("every name for the note is taken")
}

/// What is typed here needs no approval. The name of a check needs none anyway, and must stay a name.
fn trust(vault_state: &VaultState, task: &VaultPath, keys: &Keys) -> Result<()> {
    let mut keys = keys.clone();
    keys.retain(|key, value| {
        !matches!(key.trust(), Trust::Command | Trust::Condition) || !vault_state.config.checks.contains_key(value)
    });
    Ok(vault_state.store.trust(task, &keys)?)
}

fn begin_here(session: &str, paths: &Paths) -> Result<()> {
    conversation::bind(session, paths)?;
    let next = conversation::advance(session, None)?;
    Ok(say(next
        .prompt
        .clone()
        .unwrap_or_else(|| hook::message(&next).unwrap_or("It waits for its turn in this conversation.".into())))?)
}
