//! The reviewer: a second agent, which judges the work and costs money but no iteration.

use super::prove::Finding;
use super::{Claim, Claimant};
use crate::machine::outcome::{Exit, Review, Trouble};
use crate::machine::proof::Dispute;
use crate::machine::slot::{self, Wait};
use crate::machine::step::Step;
use crate::note::Settings;
use crate::text;
use crate::text::markdown::fenced;

const MOST_FAILS: u32 = 3;

impl Step<'_> {
    pub(super) fn examine_review(&self, claim: &Claim) -> Finding {
        let settings = self.settings();
        if claim.by == Claimant::Person || self.host.reviewer(&settings).is_none() {
            Finding::NoObjection
        } else if self.state.usage.dollars_left(&settings) <= 0.0 {
            let advice = "There was no money left for its review. If all of the task is done, claim again.";
            Finding::falls("there is no money left for the reviewer", advice)
        } else {
            Finding::NeedsJob
        }
    }

    /// The reviewer waits out a pause or a ceiling as any agent does.
    pub(super) fn choose_reviewer(&mut self, settings: &Settings) -> Result<(), Wait> {
        let settings = Settings { agent: self.host.reviewer(settings).flatten(), ..settings.clone() };
        let slot = slot::find(&settings, Some(self.state), self.vault_usage, self.host, self.facts.now)?;
        self.state.proof.reviewer = Some(slot.agent);
        Ok(())
    }

    pub(super) fn account_review(&mut self, Review { run, .. }: &Review) {
        self.state.usage.charge(&run.reply);
        self.vault_usage.charge(&run.agent, &run.reply, self.facts.now);
        self.vault_usage.take_trouble(&self.state.id, run, self.host.retry_delay, self.facts.now);
    }

    pub(super) fn judge_review(&mut self, Review { run, passes }: Review) -> Finding {
        use Trouble::{Budget, Login, Outage, Unfit, Unreadable, UsageLimit};
        let is_excused = match run.reply.trouble {
            Some(UsageLimit { .. } | Outage | Login | Unfit | Unreadable) => !run.reply.acted || self.may_give_back(),
            Some(Budget) => self.may_give_back(),
            Some(Trouble::Overflow | Trouble::Failed) | None => {
                run.exit == Exit::Ended && self.facts.shutdown.is_some()
            }
        };
        match passes {
            Some(true) => return Finding::NoObjection,
            None if is_excused => return Finding::NeedsJob,
            Some(false) | None => {}
        }
        let has_findings = passes.is_some() || (run.exit == Exit::Code(0) && !run.reply.answer.is_empty());
        let findings = match has_findings {
            true => run.reply.answer,
            false => format!("The reviewer gave no verdict: it {}.\n{}", run.exit, run.reply.errors).trim().into(),
        };
        let proof = &mut self.state.proof;
        if has_findings {
            proof.findings.push(findings.clone());
            proof.findings.drain(..proof.findings.len().saturating_sub(MOST_FAILS as usize));
        }
        proof.fails += 1;
        let advice = format!(
            "A reviewer has judged the work, and not let it pass:\n\n{}\n\nMend what the task requires. If a finding is \
             wrong or goes beyond the task, say why in your answer.",
            fenced(&findings)
        );
        if proof.fails >= MOST_FAILS {
            proof.objection = has_findings.then_some(advice);
            Finding::Disputed(Dispute::Reviewer(findings))
        } else if has_findings {
            Finding::falls(format!("the reviewer objects: {}", text::one_line(&findings, 160)), advice)
        } else {
            // The agent could do nothing about it.
            Finding::NeedsJob
        }
    }
}
