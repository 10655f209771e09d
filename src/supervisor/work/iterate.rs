//! One iteration: the agent, a look for progress, and the check.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Worker;
use crate::machine::Time;
use crate::machine::claim::AnswerTags;
use crate::machine::outcome::{ANSWER_BYTES, Exit, Iteration, OUTPUT_BYTES, Reply};
use crate::text;
use crate::workspace::survey::{self, Look};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IterationJob {
    pub number: u32,
    /// The line that opens this iteration in the log.
    pub heading: String,
    pub prompt: String,
    pub promise: String,
    pub check: Option<String>,
    pub look: Option<Look>,
    /// In a conversation the agent has run already: since this time, and with this answer.
    pub answered: Option<(Time, String)>,
}

impl Worker<'_> {
    pub(super) fn iterate(&mut self, round: &IterationJob, started_at: Time) -> Result<Iteration> {
        let job = self.job;
        // An agent whose claim could never be checked is not worth paying for.
        round.check.as_ref().map(|check| job.call.check(check)).transpose()?;
        let (exit, mut reply) = match &round.answered {
            None => self.agent(round)?,
            Some((_, answer)) => {
                self.log.line(&format!("{}\n{answer}", round.heading));
                (Exit::Code(0), Reply { answer: answer.clone(), ..Reply::default() })
            }
        };
        let agent_ended_at = self.lock.now();
        if exit != Exit::Code(0) {
            self.log.line(&format!("── The agent {exit}"));
        }
        let signals = AnswerTags::read(&reply.answer, &round.promise);
        reply.answer = text::tail(reply.answer.trim(), ANSWER_BYTES);
        reply.errors = text::tail(reply.errors.trim(), OUTPUT_BYTES);
        let goes_on = !self.signals.told_to_end();
        let look = round.look.as_ref().filter(|_| goes_on);
        let ran = (started_at, agent_ended_at);
        let progress = look.map(|look| survey::progress(&job.call.policy.workdir, &job.unseen, look, ran));
        let check = round.check.as_ref().filter(|_| goes_on).map(|check| self.check("Check", check));
        let agent = job.call.agent.name.clone();
        Ok(Iteration { number: round.number, agent, exit, agent_ended_at, reply, signals, check, progress })
    }
}
