//! A loop inside an interactive Claude Code conversation.
//!
//! The conversation is the agent, and its Stop hook is the watcher: each call opens the same engine
//! for this conversation's notes alone, runs it until it wants another iteration, and hands that
//! iteration's prompt back.

mod crew;
mod settings;
mod skills;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use chrono::Utc;

use crate::config::{Config, Launcher};
use crate::engine::{Engine, Notice, Scene};
use crate::format::to_json;
use crate::host::Journal;
use crate::note::Note;
use crate::paths::{self, Paths};
use crate::process::Bell;
use crate::text;
use crate::vault::dashboard::Listed;
use crate::vault::status::StatusFile;
use crew::Participant;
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
    fs_err::create_dir_all(paths::make_state_home()?.join("conversations"))?;
    Ok(fs_err::write(binding(session)?, to_json(paths))?)
}

/// Moves the conversation's loop on. `answer` is the agent's, if it has just finished an iteration.
pub fn advance(session: &str, answer: Option<String>) -> Result<Next> {
    let path = binding(session)?;
    let Ok(file) = std::fs::File::open(&path) else { return Ok(Next::default()) };
    file.lock()?;
    let paths: Paths = serde_json::from_reader(&file).with_context(|| format!("cannot read {}", path.display()))?;
    // Whatever the host prefers, the agent is the conversation: here, and one task at a time.
    let config = Config {
        agent: Some("claude".into()),
        launcher: Launcher::Local,
        parallel: NonZeroUsize::MIN,
        ..Config::load(&paths.config)?
    };
    let mut scene = paths.scene_with(config, Some(session.into()), false)?;
    scene.has_program = |_| true;
    let host = scene.host.clone();
    let mut engine = Engine::open(scene, Participant::new(answer), false, fastrand::u64(..), Utc::now())?;
    let next = run(&mut engine)?;
    if !has_work(engine.scene())? {
        fs_err::remove_file(path)?;
        _ = fs_err::remove_file(Journal::of(&host, Some(session)).path());
    }
    Ok(Next { vault: paths.vault, ..next })
}

/// Whether the conversation has a loop, or a note that may yet become one.
fn has_work(scene: &Scene) -> Result<bool> {
    let is_own = |listed: &Listed| {
        let content = scene.vault.read(&listed.task).ok().flatten();
        let note = content.and_then(|content| Note::read(&content.bytes).ok());
        note.is_some_and(|note| note.conversation == scene.conversation)
    };
    if !scene.books.loops.is_empty() {
        return Ok(true);
    }
    let overview = scene.overview(Utc::now())?;
    Ok(overview.queued.iter().chain(&overview.held).any(is_own))
}

fn run(engine: &mut Engine<Participant>) -> Result<Next> {
    let (mut next, bell) = (Next::default(), Bell::new()?);
    loop {
        engine.turn(Utc::now())?;
        for notice in engine.take_notices() {
            match notice {
                Notice::Changed { status, .. } => next.status = Some(*status),
                Notice::Problem(problem) => next.remarks.push(problem),
                Notice::Said(_) => {}
            }
        }
        let soon = engine
            .next_due()
            .map(|at| (at - Utc::now()).to_std().unwrap_or_default())
            .filter(|&wait| wait <= LONGEST_WAIT);
        if soon.is_none() && !engine.crew.is_busy() {
            next.prompt = engine.crew.take_prompt()?;
            return Ok(next);
        }
        engine.crew.wait(&bell, soon).into_iter().for_each(|news| engine.hear(news));
    }
}
