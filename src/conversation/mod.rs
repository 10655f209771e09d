//! A loop inside an interactive Claude Code conversation.
//!
//! The conversation is the agent, and its Stop hook is the watcher: each call opens the same engine
//! for this conversation's notes alone, runs it until it wants another iteration, and hands that
//! iteration's prompt back.

mod runner;
mod settings;
mod skills;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use chrono::Utc;

use crate::config::{Config, Launcher};
use crate::disk::RealDisk;
use crate::engine::{Engine, Notice, VaultState};
use crate::format::to_json;
use crate::log::{self, OrLog};
use crate::note::Note;
use crate::paths::{self, Paths};
use crate::process::Waker;
use crate::store::Journal;
use crate::text;
use crate::vault::dashboard::Listed;
use crate::vault::status::StatusFile;
use crate::watcher::OnEvent;
use runner::ConversationRunner;
pub use settings::{install, is_installed};
pub use skills::add_skills;

/// A person is sitting there, so only the moment in which a file settles is waited out.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// What the conversation is to do next.
#[derive(Default)]
pub struct Next {
    /// `None` lets it end.
    pub prompt: Option<String>,
    pub status: Option<StatusFile>,
    pub remarks: Vec<String>,
    pub vault: PathBuf,
}

/// The file that ties a conversation to its vault. Without one, its hook does nothing.
fn binding(session: &str) -> Result<PathBuf> {
    Ok(paths::state_home()?.join(format!("conversations/{:x}.json", text::digest(session))))
}

pub fn bind(session: &str, paths: &Paths) -> Result<()> {
    paths::make_state_home()?;
    Ok(crate::disk::write_atomically(&binding(session)?, to_json(paths))?)
}

/// Moves the conversation's loop on. `answer` is the agent's, if it has just finished an iteration.
pub fn advance(session: &str, answer: Option<String>) -> Result<Next> {
    let path = binding(session)?;
    if !path.try_exists()? {
        return Ok(Next::default());
    }
    let file = fs_err::File::open(&path)?.into_file();
    file.lock()?;
    let paths: Paths = serde_json::from_reader(&file).with_context(|| format!("cannot read {}", path.display()))?;
    // Whatever the host prefers, the agent is the conversation: here, and one task at a time.
    let config = Config {
        agent: Some("claude".into()),
        launcher: Launcher::Local,
        parallel: NonZeroUsize::MIN,
        ..Config::load(&paths.config)?
    };
    let mut vault_state = paths.vault_state_with(config, Some(session.into()), RealDisk::default())?;
    vault_state.has_program = Box::new(|_| true);
    let store = vault_state.store.clone();
    store.make_root()?;
    log::start(&store.log());
    let mut engine = Engine::open(vault_state, ConversationRunner::new(answer), false, fastrand::u64(..), Utc::now())?;
    let next = run(&mut engine)?;
    if !has_work(engine.vault_state())? {
        fs_err::remove_file(path)?;
        store.disk().remove(&Journal::of(&store, Some(session)).path()).or_log("remove the conversation's journal");
    }
    Ok(Next { vault: paths.vault, ..next })
}

/// Whether the conversation has a loop, or a note that may yet become one.
fn has_work(vault_state: &VaultState) -> Result<bool> {
    let is_own = |listed: &Listed| {
        let content = vault_state.vault.read(&listed.task).or_log("read a note").flatten();
        let note = content.and_then(|content| Note::read(&content.bytes).ok());
        note.is_some_and(|note| note.conversation == vault_state.conversation)
    };
    if !vault_state.journaled.loops.is_empty() {
        return Ok(true);
    }
    let overview = vault_state.overview(Utc::now())?;
    Ok(overview.queued.iter().chain(&overview.held).any(is_own))
}

fn run(engine: &mut Engine<ConversationRunner>) -> Result<Next> {
    let (mut next, waker) = (Next::default(), Waker::new()?);
    let mut on_event = OnEvent::default();
    loop {
        engine.turn(Utc::now())?;
        for notice in engine.take_notices() {
            notice.log();
            match notice {
                Notice::Changed { status, is_new_status } => {
                    if is_new_status {
                        let VaultState { config, vault, .. } = engine.vault_state();
                        on_event.send(&config.on_event, vault.root(), &status, &waker);
                    }
                    next.status = Some(*status);
                }
                Notice::Problem(problem) => next.remarks.push(problem),
                Notice::Said(_) => {}
            }
        }
        let soon = engine
            .next_due()
            .map(|at| (at - Utc::now()).to_std().unwrap_or_default())
            .filter(|&wait| wait <= LONGEST_WAIT);
        if soon.is_none() && !engine.runner.is_busy() {
            next.prompt = engine.runner.take_prompt()?;
            next.remarks.extend(on_event.finish());
            return Ok(next);
        }
        engine.runner.wait(&waker, soon).into_iter().for_each(|event| engine.hear(event));
    }
}
