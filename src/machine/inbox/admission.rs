//! Whether a note may start, and if not, why.

use chrono::TimeDelta;

use super::{EarlierRun, Inbox, InboxEntry, Lane, Predecessor, Rank, Standing, after, paired, sweep};
use crate::machine::schedule::Schedules;
use crate::machine::slot::Place;
use crate::machine::tracked::FileFacts;
use crate::machine::{HostFacts, Loop, Loops, RECHECK, Time, claim, local};
use crate::note::{CONVERSATION_KEY, Flaw, Key, Note, Settings, VaultPath, name};

/// How long a sync tool may take between the two halves of a move.
pub(super) const SYNCED_MOVE: TimeDelta = TimeDelta::seconds(15);

/// What is there now, for a note that has no loop.
#[derive(Debug)]
pub struct Candidate<'a> {
    pub now: Time,
    pub path: &'a VaultPath,
    pub file: FileFacts,
    pub note: &'a Result<Note, Flaw>,
    /// The conversation that is asking; `None` for the watcher.
    pub conversation: Option<&'a str>,
    /// It was here before Ralph, and nobody has approved those notes.
    pub is_backlog: bool,
    /// Another file has its name, in composed Unicode form.
    pub has_composed_double: bool,
    /// The instructions of its rule, if they are not in the vault.
    pub missing_instructions: Option<&'a str>,
    /// Its `continues`, if that is no ended loop.
    pub missing_earlier: Option<&'a str>,
    pub earlier: EarlierRun,
    pub schedules: &'a Schedules,
    pub predecessors: Vec<Predecessor>,
}

impl Inbox {
    pub fn assess(&self, candidate: &Candidate, host: &HostFacts) -> InboxEntry {
        let Candidate { now, path, file, .. } = *candidate;
        let entry = match candidate.note {
            _ if file.is_being_written => InboxEntry::later("it is still being written", now + RECHECK),
            Err(flaw) => InboxEntry::new(Standing::Held(flaw.to_string())),
            Ok(note) => match note.on_hold.clone().or_else(|| self.belongs_to_another(candidate, host.loops)) {
                Some(reason) if note.is_done => InboxEntry::new(Standing::Done(reason)),
                Some(reason) => InboxEntry { hints: note.hints.clone(), ..InboxEntry::new(Standing::Held(reason)) },
                None if host.settings(&[&note.keys]).every.is_some() => assess_task(candidate, note, host),
                None => {
                    candidate.earlier.assess(path, &file, now).unwrap_or_else(|| assess_task(candidate, note, host))
                }
            },
        };
        InboxEntry { identity: Some(file.identity), changed: file.changed, ..entry }
    }

    /// Why this note gets no loop of its own.
    fn belongs_to_another(&self, candidate: &Candidate, loops: &Loops) -> Option<String> {
        let (path, composed) = (candidate.path, name::composed(candidate.path));
        let is_it = |other: &VaultPath| name::composed(other) == composed;
        let tasks = || loops.values().map(|state| &state.task);
        let by_loop = tasks().find(|task| task.watched.as_ref().is_some_and(|file| is_it(&file.path)));
        let by_note = || paired(&self.watchers, composed.to_string()).find(|&watcher| watcher != path);
        if let Some(watcher) = by_loop.map(|task| &task.note.path).or_else(by_note) {
            return Some(format!("it is the watch_file of {watcher}"));
        }
        let is_a_loops = !path.is_ascii() && tasks().any(|task| task.note.path != *path && is_it(&task.note.path));
        (is_a_loops || candidate.has_composed_double)
            .then(|| "another note has the same name, in another Unicode form".into())
    }
}

impl InboxEntry {
    pub(super) fn later(reason: impl Into<String>, alarm: Time) -> Self {
        Self { alarm: Some(alarm), ..Self::new(Standing::Later(reason.into())) }
    }
}

fn assess_task(candidate: &Candidate, note: &Note, host: &HostFacts) -> InboxEntry {
    let Candidate { now, path, file, .. } = *candidate;
    let settings = host.settings(&[&note.keys]);
    let start = settings.not_before.map(|time| time.moment(file.modified)).filter(|&start| start > now);
    let recurrence = settings.every.as_ref().map(|every| candidate.schedules.of(path, file.identity, every, now));
    let next = recurrence.as_ref().zip(settings.every.as_ref()).and_then(|(recurrence, every)| {
        recurrence.progress.next(every, settings.not_before.map(|time| time.moment(file.modified)))
    });
    let author = host.author.after_reading(note);
    let sweeper = sweep::sweeper(host.loops, &author, &file).filter(|_| recurrence.is_none());
    let sweeper = sweeper.map(|state| name::stem(&state.task.origin).to_owned());
    let entry = if note.conversation.as_deref() != candidate.conversation {
        InboxEntry::new(Standing::Held(format!("it belongs to a Claude Code conversation (`{CONVERSATION_KEY}`)")))
    } else if candidate.is_backlog {
        InboxEntry::new(Standing::Backlog)
    } else if let Err(lack) = check_host(candidate, &settings, host) {
        InboxEntry { alarm: Some(now + RECHECK), ..InboxEntry::new(Standing::Held(lack)) }
    } else if let Some(entry) = host.loops.values().find_map(|state| half_of_a_move(state, &file, now)) {
        entry
    } else if let Some((next, recurrence)) = next.filter(|&next| next > now).zip(recurrence.as_ref()) {
        InboxEntry { alarm: Some(next), ..InboxEntry::new(Standing::Scheduled { next, has_run: recurrence.has_run }) }
    } else if let Some(standing) = after::standing(&candidate.predecessors) {
        InboxEntry::new(standing)
    } else if let Some(sweeper) = &sweeper {
        InboxEntry::new(Standing::After(vec![sweeper.clone()]))
    } else if let Some(start) = start {
        InboxEntry::later(format!("not before {}", local(start)), start)
    } else {
        let needs_approval = |(&key, value): (&Key, &String)| {
            host.needs_approval(key, value, &author)
                && !recurrence.as_ref().is_some_and(|it| it.has_approved(key, value))
        };
        let asks = settings.requires_approval || host.proposal.is_some() || note.keys.iter().any(needs_approval);
        InboxEntry::new(Standing::Queued(
            Lane::new(&settings, asks),
            Rank::new(&settings, note.ordinal, next.unwrap_or(file.modified), path),
        ))
    };
    InboxEntry {
        depends_on: settings.after.iter().chain(&sweeper).map(|task| name::task_name(task)).collect(),
        hints: claim::hints(note, &settings),
        watch_file: settings.watch_file,
        recurrence: recurrence.map(Box::new),
        ..entry
    }
}

/// What the note needs of this host, and does not find.
fn check_host(candidate: &Candidate, settings: &Settings, host: &HostFacts) -> Result<(), String> {
    host.agent(&settings.agent)?;
    if let Some(reviewer) = host.reviewer(settings) {
        host.agent(&reviewer).map_err(|fault| format!("reviewer: {fault}"))?;
    }
    Place::of(settings, host)?;
    if let Some(id) = candidate.missing_earlier {
        return Err(format!("continues: no loop with the id {id} has ended; `ralph history` lists them"));
    }
    match candidate.missing_instructions {
        Some(file) => Err(format!("its rule's instructions, {file}, are not in the vault")),
        None => Ok(()),
    }
}

/// A sync tool may make the new name of a note before it deletes the old. It sets the copy's
/// time back, which tells it from a second task that happens to have the same text.
fn half_of_a_move(state: &Loop, file: &FileFacts, now: Time) -> Option<InboxEntry> {
    let own = state.task.note.identity?;
    let is_fresh_copy = own.digest == file.identity.digest
        && file.modified < file.appeared
        && file.appeared > state.started_at
        && (now - file.appeared).abs() < SYNCED_MOVE;
    let until = if own.is_same_file(file.identity) {
        now + RECHECK
    } else {
        is_fresh_copy.then_some(file.appeared + SYNCED_MOVE)?
    };
    Some(InboxEntry::later(format!("it may be the note of {}, being moved", state.id), until))
}

/// Whether a queued note may start, given the vault's flags.
pub fn lets_queue_pass(has_stop_flag: bool, has_iterate_flag: bool, loops: &Loops) -> bool {
    // A flag that asks for one iteration is for the queue only if no loop is about to take it.
    let will_take_it = |state: &Loop| state.has_job() || !state.has_begun();
    !has_stop_flag || (has_iterate_flag && !loops.values().any(will_take_it))
}
