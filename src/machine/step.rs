//! One step of a loop: from its phase and the facts to its next phase and the effects.

use chrono::TimeDelta;

use super::Time;
use super::facts::{Facts, Host, Whereabouts};
use super::slot::{self, Slot, Until, Wait};
use super::state::{Claimant, Loop, Phase, Place, Shown, Stage, Status};
use super::vault_usage::VaultUsage;
use crate::note::{Flaw, Settings};
use crate::text;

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
    SpendFlag(String),
    PostRequest,
    Return {
        from: String,
        to: String,
    },
    /// Move the note and the loop's folder to where they rest, and forget the loop.
    File,
    Say(String),
}

#[derive(Debug, Default)]
pub struct Decision {
    pub effects: Vec<Effect>,
    /// When the loop will go on by itself.
    pub due: Option<Time>,
    /// When to look whether a person has done what the loop waits for.
    pub recheck: Option<Time>,
    pub wait: Option<Wait>,
}

pub(super) struct Step<'a> {
    pub state: &'a mut Loop,
    pub ledger: &'a mut VaultUsage,
    pub facts: &'a mut Facts,
    pub host: &'a dyn Host,
    pub effects: Vec<Effect>,
    pub abort: Option<&'static str>,
    pub remark: Option<String>,
    decision: Decision,
}

pub(super) enum Flow {
    /// The phase has changed; go on from the new one.
    Again,
    Rest,
}

impl Loop {
    /// Moves the loop on as far as the facts allow. Those that can be used only once are taken out.
    pub fn step(&mut self, ledger: &mut VaultUsage, facts: &mut Facts, host: &dyn Host) -> Decision {
        let (effects, decision) = Default::default();
        let mut step = Step { state: self, ledger, facts, host, effects, abort: None, remark: None, decision };
        if matches!(step.state.phase, Phase::Ending(..) | Phase::Ended(..)) {
            step.follow_rename();
        } else {
            step.follow_note();
            step.take_orders();
        }
        while let Flow::Again = step.advance() {}
        step.show();
        Decision { effects: step.effects, ..step.decision }
    }
}

impl Until {
    /// Sets the timer for the end of a wait.
    pub fn plan(self, decision: &mut Decision, now: Time) {
        match self {
            Self::Time(time) => earliest(&mut decision.due, time),
            Self::Mended(time) => earliest(&mut decision.recheck, time),
            Self::Agent | Self::Workdir => earliest(&mut decision.recheck, now + RECHECK),
            Self::Room => {}
        }
    }
}

pub fn earliest(slot: &mut Option<Time>, time: Time) {
    *slot = Some(slot.map_or(time, |old| old.min(time)));
}

impl Step<'_> {
    fn advance(&mut self) -> Flow {
        match self.state.phase.clone() {
            Phase::Ended(..) => {
                self.effects.push(Effect::File);
                Flow::Rest
            }
            Phase::Ending(verdict, stage) => self.wind_up(verdict, stage),
            _ if let Some(reason) = self.abort.take() => self.end(Status::Aborted, reason, false),
            _ if !self.follow_watched_file() => Flow::Rest,
            Phase::Working(stage) => self.judge(stage),
            _ if self.state.away.is_some_and(|away| !away.confirmed) => Flow::Rest,
            Phase::Claimed(by, refusal) => self.start_check(by, refusal),
            Phase::Returning => self.return_strays(),
            Phase::Ready | Phase::Resting { .. } | Phase::Asking(_) => self.go_on(),
        }
    }

    /// False if `watch_file` has just changed, so that the facts are about another file.
    fn follow_watched_file(&mut self) -> bool {
        self.state.watched = self.facts.watched.as_ref().map(|watched| watched.trail.clone());
        let is_current = self.state.watched.as_ref().map(|trail| &trail.path) == self.settings().watch_file.as_ref();
        if !is_current {
            self.due(self.facts.now);
        }
        is_current
    }

    /// No job is out, and no claim is open.
    fn go_on(&mut self) -> Flow {
        match self.facts.note {
            _ if self.claim(false) => return self.weigh(Claimant::Person, None),
            Whereabouts::Done(_) => {
                return self.end(Status::Failed, "the note was moved to Done/, but its watch_file was not", true);
            }
            Whereabouts::BeingWritten => {
                self.due(self.facts.now + RECHECK);
                return Flow::Rest;
            }
            Whereabouts::Here { note: Err(Flaw::Unreadable(_)), .. } => {
                self.recheck(self.facts.now + RECHECK);
                return Flow::Rest;
            }
            _ if self.note_reason().is_some() => {
                self.withdraw_request();
                return Flow::Rest;
            }
            _ => {}
        }
        self.ask().unwrap_or_else(|| self.start())
    }

    fn start(&mut self) -> Flow {
        let is_stopped = self.stop_reason().is_some() && self.facts.iterate.is_none();
        if is_stopped || self.facts.shutdown.is_some() {
            return Flow::Rest;
        }
        if let Phase::Resting { until } = self.state.phase {
            if until > self.facts.now {
                let mishap = text::one_line(self.state.handover.mishap.as_deref().unwrap_or_default(), 200);
                return self.wait(Wait::new(format!("it will try again. {mishap}"), Until::Time(until)));
            }
            self.state.phase = Phase::Ready;
        }
        let settings = self.settings();
        // The place is looked up once, so that neither a new link nor `git init` can move the loop.
        let is_unchanged = self.state.placed_by == (settings.workdir.clone(), settings.worktree);
        let settled = self.state.place.as_ref().filter(|place| is_unchanged || matches!(place, Place::Worktree { .. }));
        match slot::find(&settings, settled, self.ledger, self.host, self.facts.now) {
            Err(wait) => self.wait(wait),
            Ok(slot) if self.needs_preparing(&slot.place) => self.launch(Stage::Prepare, slot),
            Ok(slot) => {
                self.state.tally.iteration += 1;
                self.ledger.count_iteration(self.facts.now);
                self.effects.extend(self.facts.iterate.take().map(Effect::SpendFlag));
                self.launch(Stage::Iterate { verify: settings.verify }, slot)
            }
        }
    }

    pub fn needs_preparing(&self, place: &Place) -> bool {
        let is_prepared = self.state.prepared && self.state.place.as_ref() == Some(place);
        !is_prepared && (matches!(place, Place::Worktree { .. }) || self.settings().setup.is_some())
    }

    pub fn launch(&mut self, stage: Stage, slot: Slot) -> Flow {
        let settings = self.settings();
        let state = &mut *self.state;
        state.placed_by = (settings.workdir, settings.worktree);
        if state.agent.as_ref() != Some(&slot.agent) {
            state.handover.session = None;
        }
        state.prepared &= stage != Stage::Prepare;
        (state.agent, state.place) = (Some(slot.agent), Some(slot.place));
        (state.serial, state.job_since) = (state.serial + 1, self.facts.now);
        state.phase = Phase::Working(stage);
        self.facts.queued = false;
        self.effects.push(Effect::StartJob);
        Flow::Rest
    }

    pub fn wait(&mut self, wait: Wait) -> Flow {
        wait.until.plan(&mut self.decision, self.facts.now);
        self.decision.wait = Some(wait);
        Flow::Rest
    }

    fn show(&mut self) {
        let (stop, wait) = (self.stop_reason(), self.decision.wait.clone());
        let (status, reason) = match &self.state.phase {
            Phase::Ended(verdict, _) => (verdict.status, Some(verdict.reason.clone())),
            Phase::Ending(_, Stage::Wrap) if self.state.shown.status == Status::Running => return,
            Phase::Ending(verdict, _) => (Status::Stopping, Some(verdict.reason.clone())),
            Phase::Working(_) if stop.is_some() => (Status::Stopping, stop),
            Phase::Working(_) if self.facts.queued => (Status::Waiting, Some("its job is in Slurm's queue".into())),
            _ if stop.is_some() && wait.is_none() => (Status::Stopped, stop),
            Phase::Asking(request) => (request.ask.status(), Some(request.ask.summary())),
            _ if let Some(wait) = &wait => (Status::Waiting, Some(wait.reason.clone())),
            Phase::Working(_) | Phase::Returning => (Status::Running, None),
            // The note is being saved or moved; in a moment there will be more to say.
            _ => return,
        };
        let (old, now) = (&self.state.shown, self.facts.now);
        self.state.shown = Shown {
            status,
            reason: [reason, self.remark.take()].into_iter().flatten().reduce(|one, other| one + "; " + &other),
            max_iterations: self.settings().max_iterations,
            resume_at: wait.and_then(|wait| if let Until::Time(time) = wait.until { Some(time) } else { None }),
            stopped_at: (status == Status::Stopped).then(|| old.stopped_at.unwrap_or(now)),
            finished_at: status.is_final().then(|| old.finished_at.unwrap_or(now)),
            last_updated: old.last_updated,
        };
    }

    pub fn settings(&self) -> Settings {
        self.state.terms.settings(self.host)
    }

    pub fn say(&mut self, line: impl Into<String>) {
        self.effects.push(Effect::Say(line.into()));
    }

    pub fn due(&mut self, time: Time) {
        earliest(&mut self.decision.due, time);
    }

    pub fn recheck(&mut self, time: Time) {
        earliest(&mut self.decision.recheck, time);
    }
}

impl Decision {
    /// When to step again, if nothing happens before.
    pub fn next(&self) -> Option<Time> {
        self.due.into_iter().chain(self.recheck).min()
    }
}
