//! Takes in what came of a job, and applies the completion rule.

use chrono::TimeDelta;

use super::Time;
use super::ask::Ask;
use super::claim::Promise;
use super::facts::{Shutdown, Whereabouts};
use super::outcome::{Changes, Check, Exit, Iteration, JobResult, Outcome, Trouble};
use super::slot::{Slot, Until, Wait};
use super::state::{Claimant, Phase, Stage, Status, Verdict};
use super::step::{Effect, Flow, Step};
use super::vault_usage::backoff;
use crate::note::Key;

const CHECK_RETRY: TimeDelta = TimeDelta::seconds(30);

impl Step<'_> {
    pub(super) fn judge(&mut self, stage: Stage) -> Flow {
        // While the note is in the middle of a save or a move, a claim cannot be weighed.
        let is_unsettled = self.state.away.is_some_and(|away| !away.confirmed);
        let Some(outcome) = self.facts.outcome.take_if(|_| !is_unsettled) else {
            return Flow::Rest;
        };
        self.state.phase = Phase::Ready;
        self.account(&stage, &outcome);
        match (stage, outcome.ran) {
            (Stage::Iterate { verify }, JobResult::Iterated(iteration)) => {
                let check = iteration.check.clone().filter(|_| verify == self.settings().verify);
                let promised = iteration.signals.promise == Promise::Given;
                self.take_iteration(*iteration, outcome.started_at);
                self.weigh_iteration(promised, check)
            }
            (Stage::Iterate { .. }, JobResult::Lost) => {
                self.state.handover.mishap = Some("It was cut short by a crash of Ralph.".into());
                self.weigh_iteration(false, None)
            }
            (Stage::Check(by), JobResult::Checked(check)) => self.weigh(by, Some(check)),
            (Stage::Check(by), JobResult::Refused(cause)) => {
                self.state.phase = Phase::Claimed(by, Some(cause));
                Flow::Again
            }
            (Stage::Check(by), _) => self.weigh(by, None),
            (_, JobResult::Prepared(crate::machine::outcome::Prepared { setup: Some(setup) })) if !setup.passed() => {
                match setup.exit {
                    Exit::Ended => Flow::Again,
                    exit => self.fail(format!("`setup` {exit}.\n{}", setup.output)),
                }
            }
            (_, JobResult::Prepared(_)) => {
                (self.state.prepared, self.state.tally.failures) = (true, 0);
                self.state.handover.mishap = None;
                Flow::Again
            }
            (_, JobResult::Refused(cause)) => self.fail(format!("It could not start: {cause}")),
            _ => Flow::Again,
        }
    }

    /// Counts what a job used up, whatever becomes of the loop.
    fn account(&mut self, stage: &Stage, outcome: &Outcome) {
        let state = &mut *self.state;
        if matches!(outcome.ran, JobResult::Iterated(_)) {
            state.tally.first_began.get_or_insert(outcome.started_at);
        } else if outcome.ran == JobResult::Lost {
            state.tally.first_began.get_or_insert(state.started_at);
        }
        match (stage, &outcome.ran) {
            (_, JobResult::Iterated(iteration)) => {
                let reply = &iteration.reply;
                state.tally.charge(reply);
                state.grants.once.retain(|action| !reply.spent.contains(action));
                self.ledger.charge(&iteration.agent, reply, self.host.retry_delay(), self.facts.now);
            }
            // Nobody knows which approvals were used, and none may be used twice.
            (Stage::Iterate { .. }, JobResult::Lost) => state.grants.once.clear(),
            (Stage::Iterate { .. }, _) => state.tally.iteration -= 1,
            _ => {}
        }
    }

    fn take_iteration(&mut self, iteration: Iteration, began: Time) {
        let Iteration { exit, reply, signals, check, progress, agent_ended_at, .. } = iteration;
        let stall_after = self.settings().stall_after;
        let claims = self.claim(signals.promise == Promise::Given);
        let state = &mut *self.state;
        state.handover.session = reply.session;
        if matches!(reply.trouble, Some(Trouble::UsageLimit { .. } | Trouble::Login)) {
            state.tally.iteration -= u32::from(!claims);
            return;
        }
        state.wish = reply.wanted.map(Ask::Action).or(signals.question.map(Ask::Question));
        if state.wish.is_none() || claims {
            state.tally.stall.record((began, agent_ended_at), check.as_ref(), progress.as_ref(), stall_after);
        } else {
            state.tally.iteration -= 1;
        }
        let handover = &mut state.handover;
        if !reply.answer.trim().is_empty() {
            handover.answer = reply.answer;
        }
        handover.near_miss = signals.promise == Promise::NearMiss;
        handover.false_claim = false;
        handover.check = check.filter(|check| check.exit != Exit::Ended);
        handover.mishap = None;
        let how = match (exit, reply.trouble) {
            (Exit::Ended, _) | (_, Some(Trouble::Budget)) => return,
            (Exit::Code(0), None) => return state.tally.failures = 0,
            (Exit::Code(0), _) => "reported an error".into(),
            (exit, _) => exit.to_string(),
        };
        self.fail(format!("The agent {how}.\n{}", reply.errors));
    }

    fn fail(&mut self, mishap: String) -> Flow {
        self.state.tally.failures += 1;
        self.state.handover.mishap = Some(mishap.trim().into());
        let delay = backoff(self.host.retry_delay(), self.state.tally.failures);
        self.state.phase = Phase::Resting { until: self.facts.now + delay };
        Flow::Again
    }

    /// Whether the task is being called finished: by a move, or by a promise if one was given.
    pub(super) fn claim(&self, promised: bool) -> bool {
        match (&self.facts.note, &self.facts.watched) {
            (Whereabouts::Missing, _) => false,
            (_, Some(watched)) => watched.arrived.is_some(),
            (note, None) => promised || matches!(note, Whereabouts::Done(_)),
        }
    }

    fn weigh_iteration(&mut self, promised: bool, check: Option<Check>) -> Flow {
        if self.claim(promised) { self.weigh(Claimant::Agent, check) } else { self.overturn() }
    }

    /// A claim stands if there is no check, or if `check` passed.
    pub(super) fn weigh(&mut self, by: Claimant, check: Option<Check>) -> Flow {
        if !self.claim(by == Claimant::Agent) {
            return self.overturn();
        }
        let has_check = self.settings().verify.is_some();
        let check = check.filter(|check| check.exit != Exit::Ended);
        if check.is_some() {
            self.state.handover.check.clone_from(&check);
        }
        let flaw = match check {
            _ if !has_check && self.state.terms.pending.contains_key(&Key::Verify) => {
                Some("its check has not been approved")
            }
            _ if !has_check => None,
            Some(check) => (!check.passed()).then_some("its check failed"),
            None => {
                self.state.phase = Phase::Claimed(by, None);
                return Flow::Again;
            }
        };
        let claim = match (&self.facts.note, &self.facts.watched) {
            (_, Some(watched)) => format!("{} was moved", watched.trail.path),
            (Whereabouts::Done(_), _) => "the note was moved to Done/".into(),
            _ => "the agent gave its promise".into(),
        };
        match (flaw, by) {
            (None, _) if has_check => self.end(Status::Succeeded, claim + ", and the check passed", false),
            (None, _) => self.end(Status::Succeeded, claim, false),
            (Some(flaw), Claimant::Person) => self.end(Status::Failed, format!("{claim}, but {flaw}"), true),
            (Some(flaw), Claimant::Agent) => {
                self.say(format!("{claim}, but {flaw}"));
                self.state.handover.false_claim = true;
                self.overturn()
            }
        }
    }

    /// Goes on as if no claim had been made.
    fn overturn(&mut self) -> Flow {
        if self.strays().next().is_some() {
            self.state.phase = Phase::Returning;
        } else if matches!(self.state.phase, Phase::Claimed(..)) {
            self.state.phase = Phase::Ready;
        }
        Flow::Again
    }

    pub(super) fn return_strays(&mut self) -> Flow {
        let returns: Vec<Effect> = self.strays().collect();
        if returns.is_empty() {
            self.state.phase = Phase::Ready;
            return Flow::Again;
        }
        self.effects.extend(returns);
        self.due(self.facts.now);
        Flow::Rest
    }

    /// The moves that take back what was filed as done.
    fn strays(&self) -> impl Iterator<Item = Effect> + use<> {
        let note = match &self.facts.note {
            Whereabouts::Done(from) => Some((from.clone(), self.state.note.path.clone())),
            _ => None,
        };
        let watched = self.facts.watched.as_ref();
        let watched = watched.and_then(|file| Some((file.arrived.clone()?, file.trail.path.clone())));
        note.into_iter().chain(watched).map(|(from, to)| Effect::Return { from, to })
    }

    pub(super) fn start_check(&mut self, by: Claimant, refusal: Option<String>) -> Flow {
        let settings = self.settings();
        if !self.claim(by == Claimant::Agent) || settings.verify.is_none() {
            return self.weigh(by, None);
        }
        let retry_at = self.state.job_since + CHECK_RETRY;
        if let Some(cause) = refusal.filter(|_| self.facts.now < retry_at) {
            return self.wait(Wait::new(format!("its check could not start: {cause}"), Until::Mended(retry_at)));
        }
        let unapproved = !self.state.has_begun() && !self.state.terms.pending.is_empty();
        let place = self.state.place.clone().map_or_else(|| self.host.place(&settings), Ok);
        let Some(place) = place.ok().filter(|place| !unapproved && !self.needs_preparing(place)) else {
            return self.end(Status::Failed, "it was called done before its check could be run", true);
        };
        match self.host.agents(&settings).map(|mut agents| agents.remove(0)) {
            _ if self.facts.shutdown == Some(Shutdown::Now) => Flow::Rest,
            Ok(agent) => {
                let agent = self.state.agent.clone().unwrap_or(agent);
                self.launch(Stage::Check(by), Slot { agent, place })
            }
            Err(fault) => self.wait(Wait::new(fault, Until::Agent)),
        }
    }

    /// Settles the outcome. What is left is to end the job that is out, and to wrap up.
    pub(super) fn end(&mut self, status: Status, reason: impl Into<String>, note_stays: bool) -> Flow {
        let verdict = Verdict { status, reason: reason.into(), note_stays };
        match self.state.stage().cloned() {
            Some(stage) => self.state.phase = Phase::Ending(verdict, stage),
            None => self.wrap(verdict),
        }
        Flow::Again
    }

    fn wrap(&mut self, verdict: Verdict) {
        if self.state.has_begun() {
            self.state.serial += 1;
            self.state.phase = Phase::Ending(verdict, Stage::Wrap);
            self.effects.push(Effect::StartJob);
        } else {
            self.state.phase = Phase::Ended(verdict, Changes::default());
        }
    }

    pub(super) fn wind_up(&mut self, mut verdict: Verdict, stage: Stage) -> Flow {
        let Some(outcome) = self.facts.outcome.take() else {
            self.effects.extend((stage != Stage::Wrap).then_some(Effect::EndJob));
            return Flow::Rest;
        };
        self.account(&stage, &outcome);
        match (stage, outcome.ran) {
            (_, JobResult::Collected(changes)) => self.state.phase = Phase::Ended(verdict, changes),
            (Stage::Wrap, JobResult::Refused(cause)) => {
                verdict.reason += &format!("; its changes could not be collected: {cause}");
                self.state.phase = Phase::Ended(verdict, Changes::default());
            }
            _ => self.wrap(verdict),
        }
        Flow::Again
    }
}
