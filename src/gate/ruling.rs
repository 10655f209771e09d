//! Weighs what speaks against a call with what a person has said about it.

use anyhow::Result;

use super::Gate;
use crate::machine::outcome::{Action, Refusal};
use crate::text::one_line;

const REJECTED: &str = "Ralph: a person rejected this action. Go on without it, and do not try another way.";

/// What speaks against a call.
#[derive(Clone, Debug, PartialEq)]
pub struct Objection {
    pub level: Level,
    pub why: String,
    /// The entry of `allow` that would lift it.
    pub allow: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// A person is asked if the agent wants that, or gets nowhere.
    Refused,
    /// A person is asked in any case.
    Asked,
    /// No approval would help.
    Closed,
}

/// Some CLIs put one call to the gate twice. It spends one approval.
#[derive(Clone, Copy, PartialEq)]
pub enum Hook {
    First,
    Last,
}

pub enum Ruling {
    Free,
    Approved,
    /// With the words for the agent.
    Refused(String),
}

impl Level {
    pub fn because(self, why: impl Into<String>) -> Objection {
        Objection { level: self, why: why.into(), allow: None }
    }
}

impl Objection {
    pub fn closed() -> Self {
        Level::Closed.because("Ralph's own files are closed to agents, and no approval opens them")
    }

    pub fn secret(name: impl std::fmt::Display) -> Self {
        Level::Refused.because(format!("{name} holds secrets"))
    }

    pub fn host(host: &str) -> Self {
        Level::Refused.because(format!("{host} is not among the hosts that this task may reach")).lifted_by(host)
    }

    pub fn lifted_by(self, entry: &str) -> Self {
        Self { allow: Some(entry.to_owned()), ..self }
    }

    /// The gravest of them, or the first among equals.
    pub fn gravest(objections: impl IntoIterator<Item = Self>) -> Option<Self> {
        objections.into_iter().min_by_key(|objection| std::cmp::Reverse(objection.level))
    }

    /// What the agent is told.
    pub fn message(&self, action: &Action) -> String {
        let how = if action.tool == "shell" {
            "run it again with `# ask` as its first line"
        } else {
            "end your answer with <ask>why you need it</ask>"
        };
        match self.level {
            Level::Closed => format!("Ralph refused this: {}.", self.why),
            Level::Asked => format!(
                "Ralph held this back: {}. A person will be asked when you end your turn. \
                 Do not try another way; go on with whatever does not depend on it.",
                self.why
            ),
            Level::Refused => format!(
                "Ralph refused this: {}. Go on without it if you can. If the task needs it, {how}, and a person will be asked.",
                self.why
            ),
        }
    }
}

impl Gate {
    pub(super) fn rule(&self, action: &Action, objection: Option<Objection>, hook: Hook) -> Result<Ruling> {
        let mut log = self.approval_log().open()?;
        let approvals = self.approvals.once.iter().filter(|approved| *approved == action).count();
        let is_open = objection.as_ref().is_none_or(|it| it.level != Level::Closed);
        let shown = format!("{}: {}", action.tool, one_line(&action.input, 200));
        if is_open && approvals > 0 && hook == Hook::Last && log.take_pass(action)? {
            return Ok(Ruling::Approved);
        }
        if is_open && self.approvals.always.contains(action) {
            tracing::info!("approved for always: {shown}");
            return Ok(Ruling::Approved);
        }
        if is_open && approvals > 0 && log.times_spent(action)? < approvals {
            log.spend(action)?;
            if hook == Hook::First {
                log.leave_pass(action)?;
            }
            tracing::info!("approval spent: {shown}");
            return Ok(Ruling::Approved);
        }
        drop(log);
        Ok(match objection {
            Some(objection) => Ruling::Refused(self.refuse(action, objection)?),
            None => Ruling::Free,
        })
    }

    /// Writes a refusal down, and returns the words for the agent.
    pub(super) fn refuse(&self, action: &Action, objection: Objection) -> Result<String> {
        tracing::info!("refused, as {}: {}: {}", objection.why, action.tool, one_line(&action.input, 200));
        let message = objection.message(action);
        let Objection { level, why, allow } = objection;
        let mut log = self.approval_log().open()?;
        match level {
            Level::Closed => {}
            _ if self.approvals.rejected.contains(action) => return Ok(REJECTED.into()),
            _ if self.needs.is_none() => log.want(action)?,
            _ => log.refuse(Refusal { action: action.clone(), why, is_asked: level == Level::Asked, allow })?,
        }
        Ok(message)
    }
}
