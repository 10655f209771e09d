//! Sums up a run that has ended.

use super::{FUTILE_TRIES, Retries, Run};
use crate::agent::read::trouble;
use crate::agent::{Kind, health};
use crate::machine::Time;
use crate::machine::outcome::{Exit, Reply, Session, Trouble};

const UNREADABLE: &str = "Ralph cannot read what this version of the agent's CLI writes. \
    Update Ralph, or go back to a version that `ralph doctor` names.";
const UNMETERED: &str = "The agent reported no tokens and no cost, so only `max_iterations` bounds what it spends.";
const SILENT: &str = "Its model never answered.";
const SENT_BACK: &str = "A Stop hook in the agent's settings keeps making it go on after its answer, which costs money. \
    Ralph does the repeating itself, so remove a hook that was meant for that.";

impl Run {
    /// A CLI that has given its result has done its work, however it then has to be ended.
    pub fn exit(&self, exit: Exit) -> Exit {
        match exit {
            // OpenCode exits 1 after any error, even one that it has got over.
            Exit::Code(1)
                if self.kind == Kind::OpenCode && self.failure.is_none() && !self.answer.text().is_empty() =>
            {
                Exit::Code(0)
            }
            Exit::Code(_) | Exit::Signal(_) => exit,
            _ if !self.answer.text().is_empty() && self.given_up.is_none() => Exit::Code(0),
            _ if self.lingered => Exit::Code(self.failure.is_some().into()),
            _ => exit,
        }
    }

    pub fn reply(mut self, exit: Exit, now: Time) -> Reply {
        let (trouble, errors) = self.trouble(exit, now);
        let before = self.used_before();
        let (bill, total) = self.meter.close(before);
        let mut warnings = Vec::from_iter(bill.unpriced);
        if bill.usage.cost_usd.is_none() && !self.answer.text().is_empty() {
            warnings.push(UNMETERED.into());
        }
        if self.sent_back >= FUTILE_TRIES {
            warnings.push(SENT_BACK.into());
        }
        warnings.extend(self.missing_servers.iter().map(|name| health::missing_server(self.kind, name)));
        Reply {
            answer: self.answer.text().to_owned(),
            errors,
            usage: bill.usage,
            is_estimate: bill.is_estimate,
            flat_rate: self.flat_rate && !self.metered,
            session: self.session.filter(|_| trouble != Some(Trouble::Overflow)).map(|id| Session { id, total }),
            trouble,
            acted: self.acted,
            warnings,
            missing_servers: self.missing_servers.into_iter().collect(),
            ..Reply::default()
        }
    }

    /// What went wrong, and the words for it.
    fn trouble(&mut self, exit: Exit, now: Time) -> (Option<Trouble>, String) {
        if let Some((trouble, words)) = self.given_up.take() {
            self.answer.act();
            return (Some(trouble.timed(&words, now)), words);
        }
        if matches!(exit, Exit::TimedOut | Exit::WentSilent) && !self.answer.is_under_way() {
            match self.retries.take() {
                Some(Retries { cause, words, .. }) => return (Some(cause.timed(&words, now)), words),
                None if !self.acted && exit == Exit::WentSilent => return (Some(Trouble::Outage), SILENT.into()),
                None => {}
            }
        }
        // OpenCode has no closing event, and may end on a tool call.
        let has_end = self.has_result || self.kind == Kind::OpenCode && self.acted;
        let is_lost =
            self.cause.take_if(|cause| *cause == Trouble::Unreadable).is_some() && self.answer.text().is_empty();
        if is_lost || exit == Exit::Code(0) && !has_end {
            return (Some(Trouble::Unreadable), UNREADABLE.into());
        }
        let reported = self.failure.is_some();
        let errors = self.failure.take().unwrap_or_else(|| self.stderr.as_str().to_owned());
        let words = if reported { &errors } else { trouble::last_words(&errors) };
        let trouble = match self.cause {
            Some(cause) => Some(cause),
            None if reported || matches!(exit, Exit::Code(1..)) => {
                trouble::of_cli(words).or(reported.then_some(Trouble::Failed))
            }
            None => None,
        };
        (trouble.map(|trouble| trouble.timed(words, now)), errors)
    }
}
