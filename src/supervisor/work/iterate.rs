//! One iteration: the agent and then the check, each between two checkpoints.

use std::borrow::Cow;
use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Worker;
use crate::log::OrLog;
use crate::machine::Time;
use crate::machine::claim::AnswerTags;
use crate::machine::outcome::{Exit, Iteration, Reply};
use crate::text;
use crate::text::markdown::fenced;
use crate::workspace::checkpoint::Briefing;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IterationJob {
    pub number: u32,
    /// The line that opens this iteration in the log.
    pub heading: String,
    pub prompt: String,
    pub promise: String,
    pub check: Option<String>,
    /// In a conversation the agent has run already: since this time, and with this answer.
    pub answered: Option<(Time, String)>,
}

impl Worker<'_> {
    pub(super) fn iterate(&mut self, round: &IterationJob) -> Result<Iteration> {
        let job = self.job;
        // An agent whose claim could never be checked is not worth paying for.
        round.check.as_ref().map(|check| job.call.check(check)).transpose()?;
        let ((exit, mut reply), has_changed) = match &round.answered {
            None => {
                let (ran, has_changed) = self.recorded(false, |it, briefing| it.agent(&it.briefed(round, briefing)))?;
                (ran?, has_changed)
            }
            Some((_, answer)) => {
                self.log.line(&format!("{}\n{answer}", round.heading));
                ((Exit::Code(0), Reply { answer: answer.clone(), ..Reply::default() }), self.end_checkpoint(None))
            }
        };
        reply.acted |= has_changed == Some(true);
        if exit != Exit::Code(0) {
            self.log.line(&format!("── The agent {exit}"));
        }
        let signals = AnswerTags::read(&reply.answer, &round.promise);
        reply.shorten();
        let goes_on = !self.signals.told_to_end();
        let check = round
            .check
            .as_ref()
            .filter(|_| goes_on)
            .and_then(|check| self.recorded_check(check).or_log("run the check"));
        let agent = job.call.agent.name.clone();
        Ok(Iteration { commits: None, number: round.number, agent, exit, reply, signals, check, has_changed })
    }

    /// Adds to the prompt what only the checkpoint could find out.
    fn briefed<'r>(&self, round: &'r IterationJob, briefing: &Briefing) -> Cow<'r, IterationJob> {
        if briefing.changed_by_others.is_empty() {
            return Cow::Borrowed(round);
        }
        let name = |path: &PathBuf| {
            text::spelt_out(&path.strip_prefix(&self.job.call.policy.workdir).unwrap_or(path).to_string_lossy())
        };
        let prompt = format!(
            "{}\n\nSince your last iteration, someone else has written these files. Read them again before you rely on \
             them, and keep those changes:\n\n{}\n",
            round.prompt.trim_end(),
            fenced(&briefing.changed_by_others.iter().map(name).join("\n"))
        );
        Cow::Owned(IterationJob { prompt, ..round.clone() })
    }
}
