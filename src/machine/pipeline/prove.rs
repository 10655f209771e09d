//! Prove: a claim to have finished stands only if it passes each step of the proof, in order.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::{Stage, Verdict};
use crate::machine::facts::{Shutdown, Whereabouts};
use crate::machine::outcome::{Altered, Check, Exit, Interruption, JobResult};
use crate::machine::proof::{Dispute, Proof};
use crate::machine::request::Ask;
use crate::machine::slot::{Place, Slot, Until, Wait};
use crate::machine::state::Phase;
use crate::machine::step::{Effect, Flow, Step};
use crate::note::{Key, Note};

/// The wait before another try, when a job of the proof could not start.
const RETRY: TimeDelta = TimeDelta::seconds(30);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub by: Claimant,
    pub passed: Vec<ProofStep>,
    #[serde(default)]
    pub doubts: Vec<String>,
    /// The changed tests that are for the reviewer to decide on.
    #[serde(default)]
    pub altered: Option<Box<Altered>>,
    /// The note's wording when the claim was made.
    #[serde(default)]
    pub note: Option<u64>,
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
    Check,
    /// The worktree can become the branch as it is, and the check passes on the original tests.
    Audit,
    /// This step and the next need no job, and are asked anew after each.
    Checklist,
    Guidance,
    Reviewer,
}

/// What a step makes of a claim.
pub(super) enum Finding {
    NoObjection,
    Doubt(String),
    NeedsJob,
    Falls {
        /// For the user, and for the agent's next prompt.
        flaw: String,
        advice: Option<String>,
    },
    Disputed(Dispute),
}

impl Finding {
    pub(super) fn falls(flaw: impl Into<String>, advice: impl Into<String>) -> Self {
        Self::Falls { flaw: flaw.into(), advice: Some(advice.into()) }
    }
}

impl Claim {
    pub fn by(by: Claimant) -> Self {
        Self { by, passed: Vec::new(), doubts: Vec::new(), altered: None, note: None }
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
    pub(in crate::machine) fn prove(&mut self, mut claim: Claim, refusal: Option<String>) -> Flow {
        if !self.is_claimed(claim.by == Claimant::Agent) {
            return self.drop_claim();
        }
        claim.note = claim.note.or_else(|| self.facts.readable_note().map(Note::wording));
        let mut doubts = claim.doubts.clone();
        for &step in ProofStep::VARIANTS.iter().filter(|step| !claim.passed.contains(step)) {
            match self.examine(step, &claim) {
                Finding::NoObjection => {}
                Finding::Doubt(doubt) => doubts.push(doubt),
                Finding::NeedsJob => return self.start_proof(claim.clone(), step, refusal),
                Finding::Falls { flaw, advice } => return self.reject(&claim, &flaw, advice),
                Finding::Disputed(dispute) => return self.dispute(dispute),
            }
        }
        let mut verdict = Verdict { doubts, ..Verdict::succeeded(self.describe_claim()) };
        for (step, proof, words) in [
            (ProofStep::Check, Proof::Check, ", and the check passed"),
            (ProofStep::Reviewer, Proof::Reviewer, ", and the reviewer agreed"),
        ] {
            if claim.passed.contains(&step) {
                verdict.proof.push(proof);
                verdict.reason += words;
            }
        }
        self.end(verdict)
    }

    fn examine(&mut self, step: ProofStep, claim: &Claim) -> Finding {
        match step {
            ProofStep::Check if self.settings().verify.is_some() => Finding::NeedsJob,
            ProofStep::Check if self.state.settings.pending.contains_key(&Key::Verify) => {
                Finding::Falls { flaw: "its check has not been approved".into(), advice: None }
            }
            ProofStep::Audit if self.state.usage.first_began.is_some() => Finding::NeedsJob,
            ProofStep::Check | ProofStep::Audit => Finding::NoObjection,
            ProofStep::Checklist => self.examine_checklist(claim),
            ProofStep::Guidance => self.examine_guidance(claim),
            ProofStep::Reviewer => self.examine_review(claim),
        }
    }

    /// Takes in what came of a step's job.
    pub(super) fn proved(&mut self, mut claim: Claim, step: ProofStep, result: JobResult) -> Flow {
        if !self.is_claimed(claim.by == Claimant::Agent) {
            return self.drop_claim();
        }
        let finding = match step {
            ProofStep::Check => result.output(JobResult::try_as_checked).map(|it| self.judge_check(it)),
            ProofStep::Audit => result.output(JobResult::try_as_audited).map(|it| self.judge_audit(&mut claim, *it)),
            ProofStep::Reviewer => result.output(JobResult::try_as_reviewed).map(|it| self.judge_review(*it)),
            ProofStep::Checklist | ProofStep::Guidance => Err(Interruption::Lost),
        };
        match finding {
            Ok(Finding::NoObjection) => claim.passed.push(step),
            Ok(Finding::Doubt(doubt)) => {
                claim.passed.push(step);
                claim.doubts.push(doubt);
            }
            Ok(Finding::Falls { flaw, advice }) => return self.reject(&claim, &flaw, advice),
            Ok(Finding::Disputed(dispute)) => return self.dispute(dispute),
            Ok(Finding::NeedsJob) | Err(Interruption::NeverStarted | Interruption::Lost) => {}
            Err(Interruption::Refused(cause)) => return self.prove(claim, Some(cause)),
        }
        self.prove(claim, None)
    }

    pub(super) fn checked(&mut self, claim: Claim, check: Check) -> Flow {
        self.proved(claim, ProofStep::Check, JobResult::Checked(check))
    }

    fn judge_check(&mut self, check: Check) -> Finding {
        if check.exit == Exit::Ended {
            return Finding::NeedsJob;
        }
        match self.state.handover.check.insert(check).passed() {
            true => Finding::NoObjection,
            // The check has been dropped meanwhile.
            false if self.settings().verify.is_none() => Finding::NeedsJob,
            false => Finding::Falls { flaw: "its check failed".into(), advice: None },
        }
    }

    fn dispute(&mut self, dispute: Dispute) -> Flow {
        self.state.requests.pending_ask = Some(Ask::Dispute(dispute));
        self.drop_claim()
    }

    /// A person has approved.
    pub(in crate::machine) fn settle_dispute(&mut self, dispute: &Dispute) -> Flow {
        self.state.requests.pending_ask = None;
        match dispute {
            Dispute::Tests(altered) => {
                self.state.proof.accepted = Some(altered.fingerprint);
                self.prove(Claim::by(Claimant::Agent), None)
            }
            Dispute::Reviewer(_) => {
                self.state.proof.fails = 0;
                Flow::Again
            }
        }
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
        let reviewer = if step == ProofStep::Reviewer { self.choose_reviewer(&settings) } else { Ok(()) };
        match self.require_checks().and(reviewer).and(agents) {
            _ if self.facts.shutdown == Some(Shutdown::Now) => Flow::Done,
            Ok(mut agents) => {
                let agent = self.state.last_job.agent.clone().unwrap_or_else(|| agents.remove(0));
                self.launch(Stage::Prove { claim, step }, Slot { agent, place })
            }
            Err(wait) => self.wait(wait),
        }
    }

    /// A person's claim that falls ends the loop; an agent's sends it back to work.
    fn reject(&mut self, claim: &Claim, flaw: &str, advice: Option<String>) -> Flow {
        let reason = format!("{}, but {flaw}", self.describe_claim());
        match claim.by {
            Claimant::Person => self.end(Verdict::failed_in_done(reason)),
            Claimant::Agent => {
                self.say(reason);
                self.state.handover.false_claim = true;
                self.state.proof.objection = advice;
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
