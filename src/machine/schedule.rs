//! Notes that recur. Each firing is a loop of its own, and the note stays where it is.
//!
//! While a firing is live the note is that loop's, so none overlaps it. Its [`Recurrence`] is stored
//! before the loop is forgotten, so at every moment one of the two shows that it has fired.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::facts::Whereabouts;
use super::layers::SettingLayers;
use super::step::Step;
use super::task::{Author, Task};
use super::tracked::FileIdentity;
use super::{HostFacts, Loop, LoopId, Phase, Status, Time, local};
use crate::note::{Key, Keys, Schedule, VaultPath};
use crate::text;

/// More than this are not counted one by one.
const MOST_COUNTED: usize = 10_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Schedules {
    pub notes: BTreeMap<VaultPath, Recurrence>,
}

/// What is remembered of a note between its firings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recurrence {
    identity: Option<FileIdentity>,
    pub progress: Progress,
    /// What the last firing left for the next.
    author: Author,
    settings: SettingLayers,
    answer: String,
    pub has_run: bool,
    /// Why the last one was skipped, if it was.
    pub skip: Option<String>,
}

/// How far a schedule has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    every: String,
    /// When the note was first seen with this schedule.
    since: Time,
    /// All of its times up to this one have fired or were skipped.
    pub served: Time,
    /// What `served` was before the clock was set far back, in case that is undone.
    rewound_from: Option<Time>,
}

/// A loop's part in a schedule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Firing {
    pub progress: Progress,
    pub last_answer: String,
    /// Its `when` has passed.
    pub is_wanted: bool,
    /// How many later times have come while it waited for a person.
    pub skipped: u32,
    /// A person has moved the note to `Done/`, which ends the schedule.
    pub is_last: bool,
}

impl Progress {
    fn new(schedule: &Schedule, now: Time) -> Self {
        Self { every: schedule.typed.clone(), since: now, served: now, rewound_from: None }
    }

    /// The same, after whatever has happened to the schedule and the clock.
    fn as_of(&self, schedule: &Schedule, now: Time) -> Self {
        match self.rewound_from {
            _ if self.every != schedule.typed => Self::new(schedule, now),
            _ if self.served > now + schedule.patience() => {
                Self { rewound_from: Some(self.served), ..Self::new(schedule, now) }
            }
            Some(served) if served <= now => {
                Self { served: served.max(self.served), rewound_from: None, ..self.clone() }
            }
            _ => self.clone(),
        }
    }

    /// The first time that is not served, and not before `start`. It is past if it was missed.
    pub fn next(&self, schedule: &Schedule, start: Option<Time>) -> Option<Time> {
        let before_start = start.map(|start| start - chrono::TimeDelta::milliseconds(1));
        schedule.next_after(before_start.map_or(self.served, |time| time.max(self.served)), self.since)
    }
}

impl Schedules {
    /// What holds now for the note at `path`, which may be new or have been renamed.
    pub fn of(&self, path: &VaultPath, identity: FileIdentity, schedule: &Schedule, now: Time) -> Recurrence {
        let here = self.notes.get(path);
        let furthest = || {
            let alike = self.notes.values().filter(|known| known.identity.is_some_and(|it| it.resembles(identity)));
            alike.chain(here).max_by_key(|known| known.progress.served)
        };
        match here.filter(|known| known.identity == Some(identity)).or_else(furthest) {
            Some(known) => {
                Recurrence { identity: Some(identity), progress: known.progress.as_of(schedule, now), ..known.clone() }
            }
            None => Recurrence {
                identity: Some(identity),
                progress: Progress::new(schedule, now),
                author: Author::Person,
                settings: SettingLayers::default(),
                answer: String::new(),
                has_run: false,
                skip: None,
            },
        }
    }

    /// Says whether that is a change.
    pub fn put(&mut self, path: &VaultPath, recurrence: Recurrence) -> bool {
        if self.notes.get(path) == Some(&recurrence) {
            return false;
        }
        let is_renamed =
            |old: &Recurrence| old.identity.zip(recurrence.identity).is_some_and(|(a, b)| a.is_same_file(b));
        self.notes.retain(|_, old| !is_renamed(old));
        self.notes.insert(path.clone(), recurrence);
        true
    }

    /// Takes from another copy what it knows to be further on.
    pub fn merge(&mut self, other: Self) {
        for (path, theirs) in other.notes {
            if self.notes.get(&path).is_none_or(|own| own.progress.served < theirs.progress.served) {
                self.notes.insert(path, theirs);
            }
        }
    }

    /// Takes in a firing that has ended, or was skipped for this reason.
    pub fn remember(&mut self, state: &Loop, skip: Option<&str>) {
        let Some(firing) = &state.task.firing else { return };
        let has_run = self.notes.remove(&state.task.origin).is_some_and(|old| old.has_run) || skip.is_none();
        let answer = if state.handover.answer.is_empty() { &firing.last_answer } else { &state.handover.answer };
        let recurrence = Recurrence {
            identity: state.task.note.identity,
            progress: firing.progress.clone(),
            author: state.task.author.clone(),
            settings: state.settings.of_note_alone(),
            answer: answer.clone(),
            has_run,
            skip: skip.map(|reason| format!("skipped at {}, as {reason}", local(state.started_at))),
        };
        self.put(&state.task.note.path, recurrence);
    }

    /// Whether this firing, which never got past its `when`, has been dealt with since.
    pub fn has_overtaken(&self, state: &Loop) -> bool {
        let both = state.task.firing.as_ref().zip(self.notes.get(&state.task.origin));
        state.is_tentative() && both.is_some_and(|(firing, known)| known.progress.served >= firing.progress.served)
    }
}

impl Recurrence {
    pub fn has_approved(&self, key: Key, value: &str) -> bool {
        self.settings.in_force(key) == Some(value)
    }

    /// The loop for all the times that are due. What was approved for the last firing holds for it.
    pub fn fire(self, id: LoopId, mut task: Task, keys: &Keys, host: &HostFacts, now: Time) -> Loop {
        if task.author == Author::Person {
            task.author = if self.author == Author::Person { Author::Schedule } else { self.author };
        }
        task.firing = Some(Firing::new(Progress { served: now, ..self.progress }, self.answer));
        let mut settings = self.settings;
        settings.take_note(keys, false, &task.author, host);
        Loop { settings, ..Loop::new(id, task, keys, host, now) }
    }
}

impl Firing {
    fn new(progress: Progress, last_answer: String) -> Self {
        Self { progress, last_answer, is_wanted: false, skipped: 0, is_last: false }
    }

    pub fn skips(&self) -> Option<String> {
        (self.skipped > 0).then(|| format!("{} skipped meanwhile", text::count(self.skipped, "later firing")))
    }
}

impl Loop {
    /// Whether its note stays in `Needs_Action/` for another firing.
    pub fn recurs(&self) -> bool {
        self.task.firing.as_ref().is_some_and(|firing| !firing.is_last)
    }
}

impl Step<'_> {
    /// A note can gain, change or lose its schedule while it has a loop.
    pub(super) fn follow_schedule(&mut self) {
        let (now, status) = (self.facts.now, self.state.shown.status);
        let Some(schedule) = self.settings().every else {
            self.state.task.firing = None;
            return;
        };
        let is_between_jobs = matches!(self.state.phase, Phase::Ready | Phase::Backoff { .. } | Phase::Asking(_));
        let has_begun = self.state.has_begun();
        let firing = self.state.task.firing.get_or_insert_with(|| Firing {
            is_wanted: has_begun,
            ..Firing::new(Progress::new(&schedule, now), String::new())
        });
        firing.progress = firing.progress.as_of(&schedule, now);
        if is_between_jobs {
            firing.is_last = matches!(self.facts.note, Whereabouts::Done(_));
        }
        // Times that pass while it waits for a person are skipped. The others become one firing after it.
        let Progress { since, served, .. } = firing.progress;
        if status.asks() || status == Status::Stopped {
            let times = std::iter::successors(Some(served), |&time| schedule.next_after(time, since)).skip(1);
            let passed = times.take_while(|&time| time <= now).take(MOST_COUNTED).count();
            if passed > 0 {
                firing.skipped = firing.skipped.saturating_add(passed as u32);
                firing.progress.served = now;
            }
            self.remarks.extend(firing.skips());
        }
    }

    /// So that the dashboard shows each firing that is skipped.
    pub(super) fn await_next_firing(&mut self) {
        let status = self.state.shown.status;
        if let Some(firing) = self.state.task.firing.as_ref().filter(|_| status.asks() || status == Status::Stopped)
            && let Some(next) = self.settings().every.and_then(|schedule| firing.progress.next(&schedule, None))
        {
            self.decision.timers.recheck_by(next);
        }
    }
}
