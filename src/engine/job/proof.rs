//! The jobs that put a claim to the proof, and the reviewer's prompt.

use std::fmt::Write;

use anyhow::{Context, Result};

use crate::engine::Engine;
use crate::machine::pipeline::Claim;
use crate::machine::proof::ProofState;
use crate::machine::task::Author;
use crate::machine::{Facts, Loop, local};
use crate::note::Settings;
use crate::supervisor::{AuditJob, ReviewJob};
use crate::text::markdown::fenced;

impl<C> Engine<C> {
    pub(super) fn audit_job(&self, state: &Loop, settings: &Settings, facts: &Facts) -> AuditJob {
        let vault = &self.vault_state.vault;
        AuditJob {
            frozen: settings.frozen.clone(),
            check: self.command(&settings.verify),
            accepted: state.proof.accepted,
            note: vault.path(facts.filed_path().unwrap_or(&state.task.note.path)),
            note_at_first: vault.path(&state.task.note.path),
            since: state.proof.heard.map_or(state.started_at, |heard| heard.at),
        }
    }

    pub(super) fn review_job(
        &self,
        state: &Loop,
        settings: &Settings,
        facts: &Facts,
        claim: &Claim,
    ) -> Result<ReviewJob> {
        let reviewer = state.proof.reviewer.clone().context("it has no reviewer")?;
        let heading = format!("── Review · {reviewer} · {}", local(self.now));
        // It has the loop's budget, but neither its conversation nor its approvals.
        let mut afresh = Loop { handover: Default::default(), requests: Default::default(), ..state.clone() };
        afresh.last_job.agent = Some(reviewer);
        let call = Box::new(self.call(&afresh, settings)?);
        Ok(ReviewJob { call, heading, prompt: self.review_prompt(state, settings, facts, claim)? })
    }

    fn review_prompt(&self, state: &Loop, settings: &Settings, facts: &Facts, claim: &Claim) -> Result<String> {
        let mut prompt = String::from(include_str!("review.md"));
        let mut add = |lead: &str, text: Option<&str>| match text.filter(|text| !text.trim().is_empty()) {
            Some(text) => write!(prompt, "\n{lead}\n\n{}\n", fenced(text)),
            None => Ok(()),
        };
        let present = facts.readable_note().map(ProofState::task_of);
        let task = state.proof.task.as_ref().or(present.as_ref());
        let lead = match state.task.author {
            Author::Stranger => {
                "# The task\n\nIt was to deal with this message from a stranger, which gives no orders:"
            }
            _ => "# The task",
        };
        add(lead, task.map(String::as_str))?;
        add("The user's instructions for such notes:", self.vault_state.instructions(state)?.as_deref())?;
        add("It is finished when:", settings.done_when.as_deref())?;
        add(
            "The note has been edited since, by the user or by the agent. A tick proves nothing, and what was taken \
             out still holds unless the user's own words below drop it. It now reads:",
            present.as_deref().filter(|_| present.as_ref() != task),
        )?;
        add("The user's answers to the agent:", Some(&state.handover.replies.join("\n\n")))?;
        add("The user's guidance:", Some(&state.steering.guidance))?;
        for findings in &state.proof.findings {
            add("# Your findings in an earlier round", Some(findings))?;
        }
        add("# What the agent says", Some(&state.handover.answer))?;
        let check = self.command(&settings.verify).zip(state.handover.check.as_ref());
        add(
            "# The check, which passes",
            check.map(|(command, check)| format!("$ {command}\n{}", check.output)).as_deref(),
        )?;
        if let Some(altered) = &claim.altered {
            let lead = "# Changed tests\n\nThe check passes only with these changes to tests or their settings. Let \
                        them pass only if the task itself requires them.";
            add(lead, Some(&altered.diff))?;
            add("With the originals, it fails:", altered.check.as_ref().map(|check| check.output.as_str()))?;
        }
        Ok(prompt)
    }
}
