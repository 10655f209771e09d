//! One step of a loop: from its phase and the facts to its next phase and the effects.

use chrono::TimeDelta;

use super::facts::{Facts, Whereabouts};
use super::pipeline::{Claim, Claimant, Verdict};
use super::slot::{Until, Wait};
use super::state::{Loop, Phase};
use super::vault_usage::VaultUsage;
use super::{HostFacts, Time};
use crate::note::{Flaw, Settings, VaultPath};

/// How long a file may be gone before that means something. Editors and sync tools save by
/// deleting and writing anew.
pub const GRACE: TimeDelta = TimeDelta::milliseconds(200);
/// How often to look for what raises no event: an agent's program, a workdir, a closed file.
pub const RECHECK: TimeDelta = TimeDelta::seconds(2);

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Hand over the job that the phase names.
    StartJob,
    EndJob,
    /// Remove this flag before the step is recorded: a crash may lose its iteration, never double it.
    SpendFlag(VaultPath),
    PostRequest,
    Return {
        from: VaultPath,
        to: VaultPath,
    },
    /// Move the note and the loop's folder to where they stay, and forget the loop.
    File,
    /// Forget a firing, which was skipped for this reason.
    Skip(String),
    Say(String),
}

#[derive(Debug, Default)]
pub struct Decision {
    pub effects: Vec<Effect>,
    pub timers: Timers,
    pub wait: Option<Wait>,
}

/// When to look again, if nothing happens before.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timers {
    /// Work will go on by itself then.
    pub due: Option<Time>,
    /// A person may have done by then what is waited for.
    pub recheck: Option<Time>,
}

pub(super) struct Step<'a> {
    pub state: &'a mut Loop,
    pub vault_usage: &'a mut VaultUsage,
    pub facts: &'a mut Facts,
    pub host: &'a HostFacts<'a>,
    pub decision: Decision,
    /// Why a gesture has aborted the loop.
    pub abort: Option<&'static str>,
    /// What to show beside the status.
    pub remarks: Vec<String>,
}

pub(super) enum Flow {
    /// The phase has changed; go on from the new one.
    Again,
    /// Nothing more can be decided from these facts.
    Done,
}

impl Loop {
    /// Moves the loop on as far as the facts allow. Those that can be used only once are taken out.
    pub fn step(&mut self, vault_usage: &mut VaultUsage, facts: &mut Facts, host: &HostFacts) -> Decision {
        let decision = Decision::default();
        let mut step = Step { state: self, vault_usage, facts, host, decision, abort: None, remarks: Vec::new() };
        if step.state.verdict().is_some() {
            step.follow_rename();
        } else {
            step.take_gestures();
        }
        while let Flow::Again = step.advance() {}
        step.show();
        step.await_next_firing();
        step.decision
    }
}

impl Timers {
    pub fn due_by(&mut self, time: Time) {
        self.due = Some(self.due.map_or(time, |due| due.min(time)));
    }

    pub fn recheck_by(&mut self, time: Time) {
        self.recheck = Some(self.recheck.map_or(time, |recheck| recheck.min(time)));
    }

    pub fn await_end_of(&mut self, wait: &Wait, now: Time) {
        match wait.until {
            Until::Time(time) => self.due_by(time),
            Until::Mended(time) => self.recheck_by(time),
            Until::Agent | Until::Workdir => self.recheck_by(now + RECHECK),
            Until::Room | Until::Edited => {}
        }
    }

    pub fn next(&self) -> Option<Time> {
        self.due.into_iter().chain(self.recheck).min()
    }
}

impl Step<'_> {
    fn advance(&mut self) -> Flow {
        if self.state.verdict().is_none() {
            if let Some(reason) = self.abort.take() {
                return self.end(Verdict::aborted(reason));
            }
            // Until the files have settled, it cannot be told whether the task is being called done.
            if !self.follow_watched_file() || self.state.task.is_unsettled() {
                return Flow::Done;
            }
        }
        match self.state.phase.clone() {
            Phase::Ready | Phase::Backoff { .. } | Phase::Asking(_) => self.between_jobs(),
            Phase::Working(stage) => self.await_job(stage),
            Phase::Claimed { claim, refusal } => self.prove(claim, refusal),
            Phase::Returning => self.return_moved_files(),
            Phase::Cancelling { verdict, stage } => self.await_cancellation(verdict, &stage),
            Phase::Collecting { verdict } => self.await_collection(verdict),
            Phase::Ended { .. } => self.emit(Effect::File),
            Phase::Skipped { reason } => self.emit(Effect::Skip(reason)),
        }
    }

    /// False if `watch_file` has just changed, so that the facts are about another file.
    fn follow_watched_file(&mut self) -> bool {
        self.state.task.watched = self.facts.watched.as_ref().map(|watched| watched.file.clone());
        let is_current = self.state.task.watched.as_ref().map(|file| &file.path) == self.settings().watch_file.as_ref();
        if !is_current {
            self.decision.timers.due_by(self.facts.now);
        }
        is_current
    }

    /// No job is out, and no claim is open.
    fn between_jobs(&mut self) -> Flow {
        self.excuse_false_starts();
        match self.facts.note {
            _ if self.is_claimed(false) => return self.prove(Claim::by(Claimant::Person), None),
            Whereabouts::Done(_) => {
                return self.end(Verdict::failed_in_done("the note was moved to Done/, but its watch_file was not"));
            }
            Whereabouts::BeingWritten => self.decision.timers.due_by(self.facts.now + RECHECK),
            Whereabouts::Here { note: Err(Flaw::Unreadable(_)), .. } => {
                self.decision.timers.recheck_by(self.facts.now + RECHECK);
            }
            _ if self.note_reason().is_some() => self.withdraw_request(),
            _ => return self.test_condition().or_else(|| self.ask()).unwrap_or_else(|| self.start_work()),
        }
        Flow::Done
    }

    pub fn settings(&self) -> Settings {
        self.state.settings.resolve(self.host)
    }

    pub fn enter(&mut self, phase: Phase) -> Flow {
        self.state.phase = phase;
        Flow::Again
    }

    pub fn emit(&mut self, effect: Effect) -> Flow {
        self.decision.effects.push(effect);
        Flow::Done
    }

    pub fn wait(&mut self, wait: Wait) -> Flow {
        self.decision.timers.await_end_of(&wait, self.facts.now);
        self.decision.wait = Some(wait);
        Flow::Done
    }

    pub fn say(&mut self, line: impl Into<String>) {
        self.emit(Effect::Say(line.into()));
    }
}
