//! Has a reviewer judge the work.

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

use super::{IterationJob, Worker};
use crate::agent::Call;
use crate::machine::claim::{self, AnswerTags};
use crate::machine::outcome::{Iteration, Review};
use crate::text;
use crate::text::markdown::fenced;

/// The reviewer reads the rest from the files.
const DIFF_BYTES: usize = 100 * 1024;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReviewJob {
    pub call: Box<Call>,
    /// The line that opens the review in the log.
    pub heading: String,
    /// All of it but the diff.
    pub prompt: String,
}

impl Worker<'_> {
    pub(super) fn review(&mut self, review: &ReviewJob) -> Result<Review> {
        let number = self.job.iteration;
        let prompt = format!(
            "{}\n# What it changed\n\n{}\n\nNow judge it, and end with your verdict.\n",
            review.prompt,
            self.diff()?
        );
        let heading = review.heading.clone();
        let round = IterationJob { number, heading, prompt, promise: String::new(), check: None, answered: None };
        let (exit, mut reply) = self
            .in_copy(&review.call, &[("RALPH_ROLE", "reviewer")], |it, _| it.agent(&round))
            .map_err(|error| anyhow!("{error:#}; `reviewer: none` does without one"))?;
        let passes = claim::verdict(&reply.answer);
        reply.shorten();
        let (agent, signals) = (review.call.agent.name.clone(), AnswerTags::default());
        Ok(Review {
            run: Iteration { commits: None, number, agent, exit, reply, signals, check: None, has_changed: None },
            passes,
        })
    }

    fn diff(&mut self) -> Result<String> {
        let (scope, is_secret) = (&self.job.scope, self.secrets()?);
        let Some(history) = self.recorder.history(&scope.checkpoints, &scope.loop_id)? else {
            return Ok("There is no record of that.".into());
        };
        let mut diff = Vec::new();
        history.diff(None, &is_secret, &mut diff)?;
        let diff = String::from_utf8_lossy(&diff);
        if diff.len() <= DIFF_BYTES {
            return Ok(if diff.is_empty() { "No file.".into() } else { fenced(&diff) });
        }
        let files: Vec<_> = history.summary().files.iter().map(|file| format!("{} {}", file.kind, file.path)).collect();
        Ok(format!(
            "{}\n\nThat is only the start. The files:\n\n{}",
            fenced(&text::head(&diff, DIFF_BYTES)),
            fenced(&files.join("\n"))
        ))
    }
}
