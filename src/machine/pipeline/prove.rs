//! Prove: a claim to have finished stands only if it passes each step of the proof, in order.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::{Stage, Verdict};
use crate::machine::facts::{Shutdown, Whereabouts};
use crate::machine::outcome::{Check, Exit, Interruption, JobResult};
use crate::machine::slot::{Place, Slot, Until, Wait, Workspace};
use crate::machine::state::Phase;
use crate::machine::step::{Effect, Flow, Step};
use crate::note::Key;

/// The wait before another try, when a job of the proof could not start.
const RETRY: TimeDelta = TimeDelta::seconds(30);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub by: Claimant,
    pub passed: Vec<ProofStep>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Claimant {
    Agent,
    /// Whoever moved the note between iterations.
    Person,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, VariantArray, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ProofStep {
    /// The worktree can become the branch as it is.
    Audit,
    Check,
}

/// What a step makes of a claim before any job has run for it.
enum Finding {
    NoObjection,
    NeedsJob,
    Falls(String),
}

impl Claim {
    pub fn by(by: Claimant) -> Self {
        Self { by, passed: Vec::new() }
    }
}

impl Step<'_> {
    /// Whether the task is being called finished: by a move, or by a promise if one was given.
    pub(in crate::machine) fn is_claimed(&self, promised: bool) -> bool {
        match (&self.facts.note, &self.facts.watched) {
            (Whereabouts::Missing, _) => false,
            (_, Some(watched)) => watched.arrived.is_some(),
            (note, None) => promised || matches!(note, Whereabouts::Done(_)),
        }
    }

    /// Takes the claim through the steps that it has not passed yet.
    pub(in crate::machine) fn prove(&mut self, claim: Claim, refusal: Option<String>) -> Flow {
        if !self.is_claimed(claim.by == Claimant::Agent) {
            return self.drop_claim();
        }
        for &step in ProofStep::VARIANTS.iter().filter(|step| !claim.passed.contains(step)) {
            match self.examine(step) {
                Finding::NoObjection => {}
                Finding::NeedsJob => return self.start_proof(claim.clone(), step, refusal),
                Finding::Falls(flaw) => return self.reject(&claim, &flaw),
            }
        }
        let checked = if claim.passed.contains(&ProofStep::Check) { ", and the check passed" } else { "" };
        self.end(Verdict::succeeded(self.describe_claim() + checked))
    }

    fn examine(&self, step: ProofStep) -> Finding {
        match step {
            ProofStep::Audit if self.state.workspace.as_ref().is_some_and(Workspace::is_fixed) => Finding::NeedsJob,
            ProofStep::Audit => Finding::NoObjection,
            ProofStep::Check if self.settings().verify.is_some() => Finding::NeedsJob,
            ProofStep::Check if self.state.settings.pending.contains_key(&Key::Verify) => {
                Finding::Falls("its check has not been approved".into())
            }
            ProofStep::Check => Finding::NoObjection,
        }
    }

    /// Takes in what came of a step's job.
    pub(super) fn proved(&mut self, claim: Claim, step: ProofStep, result: JobResult) -> Flow {
        let taken = match step {
            ProofStep::Audit => result.output(JobResult::try_as_audited).map(|flaw| self.audited(claim.clone(), flaw)),
            ProofStep::Check => {
                result.output(JobResult::try_as_checked).map(|check| self.checked(claim.clone(), check))
            }
        };
        taken.unwrap_or_else(|interruption| match interruption {
            Interruption::Refused(cause) => self.prove(claim, Some(cause)),
            Interruption::NeverStarted | Interruption::Lost => self.prove(claim, None),
        })
    }

    fn audited(&mut self, mut claim: Claim, flaw: Option<String>) -> Flow {
        match flaw {
            None => claim.passed.push(ProofStep::Audit),
            Some(flaw) if self.is_claimed(claim.by == Claimant::Agent) => {
                self.state.handover.last_error = Some(format!("The claim to have finished fell. {flaw}"));
                let gist = flaw.lines().next().unwrap_or_default().trim_end_matches('.');
                return self.reject(&claim, &format!("its work cannot go onto the branch: {gist}"));
            }
            Some(_) => {}
        }
        self.prove(claim, None)
    }

    pub(super) fn checked(&mut self, mut claim: Claim, check: Check) -> Flow {
        if check.exit == Exit::Ended || !self.is_claimed(claim.by == Claimant::Agent) {
            return self.prove(claim, None);
        }
        let passed = check.passed();
        self.state.handover.check = Some(check);
        if !passed && self.settings().verify.is_some() {
            return self.reject(&claim, "its check failed");
        }
        claim.passed.extend(passed.then_some(ProofStep::Check));
        self.prove(claim, None)
    }

    fn start_proof(&mut self, claim: Claim, step: ProofStep, refusal: Option<String>) -> Flow {
        self.state.phase = Phase::Claimed { claim: claim.clone(), refusal: refusal.clone() };
        let (now, since) = (self.facts.now, self.state.last_job.since);
        if let Some(cause) = refusal.filter(|_| (since..since + RETRY).contains(&now)) {
            return self.wait(Wait::new(format!("its {step} could not start: {cause}"), Until::Mended(since + RETRY)));
        }
        let settings = self.settings();
        let is_unapproved = !self.state.has_begun() && !self.state.settings.pending.is_empty();
        let place = self.state.place().cloned().or_else(|| Place::of(&settings, self.host).ok());
        let Some(place) = place.filter(|place| !is_unapproved && !self.needs_preparing(place)) else {
            return self.end(Verdict::failed_in_done(format!("it was called done before its {step} could be run")));
        };
        let agents = self.host.installed_agents(&settings).map_err(|fault| Wait::new(fault, Until::Agent));
        match self.require_checks().and(agents) {
            _ if self.facts.shutdown == Some(Shutdown::Now) => Flow::Done,
            Ok(mut agents) => {
                let agent = self.state.last_job.agent.clone().unwrap_or_else(|| agents.remove(0));
                self.launch(Stage::Prove { claim, step }, Slot { agent, place })
            }
            Err(wait) => self.wait(wait),
        }
    }

    /// A person's claim that falls ends the loop; an agent's sends it back to work.
    fn reject(&mut self, claim: &Claim, flaw: &str) -> Flow {
        let reason = format!("{}, but {flaw}", self.describe_claim());
        match claim.by {
            Claimant::Person => self.end(Verdict::failed_in_done(reason)),
            Claimant::Agent => {
                self.say(reason);
                self.state.handover.false_claim = true;
                self.drop_claim()
            }
        }
    }

    fn describe_claim(&self) -> String {
        match (&self.facts.note, &self.facts.watched) {
            (_, Some(watched)) => format!("{} was moved", watched.file.path),
            (Whereabouts::Done(_), None) => "the note was moved to Done/".into(),
            (_, None) => "the agent gave its promise".into(),
        }
    }

    /// Goes on as if no claim had been made.
    pub(super) fn drop_claim(&mut self) -> Flow {
        if !self.returns().is_empty() {
            self.state.phase = Phase::Returning;
        } else if matches!(self.state.phase, Phase::Claimed { .. }) {
            self.state.phase = Phase::Ready;
        }
        Flow::Again
    }

    pub(in crate::machine) fn return_moved_files(&mut self) -> Flow {
        let returns = self.returns();
        if returns.is_empty() {
            return self.enter(Phase::Ready);
        }
        self.decision.effects.extend(returns);
        self.decision.timers.due_by(self.facts.now);
        Flow::Done
    }

    /// The moves that take back what was filed as done.
    fn returns(&self) -> Vec<Effect> {
        let mut returns = Vec::new();
        if let Whereabouts::Done(from) = &self.facts.note {
            returns.push(Effect::Return { from: from.clone(), to: self.state.task.note.path.clone() });
        }
        if let Some(watched) = &self.facts.watched
            && let Some(from) = &watched.arrived
        {
            returns.push(Effect::Return { from: from.clone(), to: watched.file.path.clone() });
        }
        returns
    }
}
