//! Trouble that is no task's fault pauses the agent, for all loops.

use std::time::Duration;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::{VaultUsage, backoff};
use crate::machine::outcome::{Exit, Iteration, Trouble};
use crate::machine::{LoopId, Time, local};
use crate::text;

/// Clocks differ, and a call just before a limit resets would hit it again.
const AFTER_RESET: TimeDelta = TimeDelta::seconds(3);
/// A login or an update happens outside the vault, so the only way to learn of it is to try.
const MENDED_RETRY: TimeDelta = TimeDelta::minutes(15);
/// Each try of a CLI that cannot be read spends money that is not counted.
const UNREADABLE_RETRY: TimeDelta = TimeDelta::days(1);
const SHORTEST_DELAY: Duration = Duration::from_secs(1);
/// After so many limits in a row, a stated time is no longer taken to be enough.
const LIMITS_BELIEVED: u32 = 2;
/// When so many loops fail alike, it is taken for the agent's fault.
const SEVERAL: usize = 3;
const LONGEST_STREAK: usize = 32;
/// How much longer those loops wait, so that another one tries first.
const HEAD_START: TimeDelta = TimeDelta::seconds(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    #[serde(default)]
    pub(super) since: Time,
    pub until: Time,
    pub reason: String,
    /// Only a person can end the cause.
    #[serde(alias = "is_login")]
    pub needs_person: bool,
    in_a_row: u32,
}

/// The loops whose last run of one agent failed in the same way, before doing anything.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Streak {
    exit: Exit,
    loops: Vec<LoopId>,
    /// The agent has since worked for another loop, so these fail for reasons of their own.
    is_disproved: bool,
}

impl VaultUsage {
    /// Pauses the agent if this run has shown cause.
    pub fn take_trouble(&mut self, id: &LoopId, iteration: &Iteration, retry_delay: Duration, now: Time) {
        let agent = iteration.agent.as_str();
        // Runs that were under way together have met one trouble, not several.
        let in_a_row = self.pauses.get(agent).map_or(1, |old| old.in_a_row.saturating_add((old.until <= now).into()));
        let delayed = now + backoff(retry_delay.max(SHORTEST_DELAY), in_a_row);
        let said = || text::one_line(&iteration.reply.errors, 240);
        let fails_for_several = self.follow_streak(id, iteration);
        let (until, needs_person, what) = match iteration.reply.trouble {
            Some(Trouble::UsageLimit { until }) => {
                let until = match until.filter(|&until| until > now).map(|until| until + AFTER_RESET) {
                    Some(stated) if in_a_row <= LIMITS_BELIEVED => stated,
                    stated => stated.unwrap_or(delayed).max(delayed),
                };
                (until, false, format!("has hit its usage limit ({})", said()))
            }
            Some(Trouble::Outage) => (delayed, false, format!("cannot reach its model ({})", said())),
            Some(Trouble::Login) => {
                (now + MENDED_RETRY, true, format!("is not logged in ({}); log in or correct its key", said()))
            }
            Some(Trouble::Unfit) => (now + MENDED_RETRY, true, format!("cannot work ({})", said())),
            Some(Trouble::Unreadable) => (now + UNREADABLE_RETRY, true, format!("cannot work ({})", said())),
            _ if fails_for_several => {
                (delayed, false, format!("fails for several tasks: it {} ({})", iteration.exit, said()))
            }
            // A run that began before the pause says nothing about it.
            _ => return self.pauses.retain(|name, pause| name != agent || pause.until > now),
        };
        let reason = match needs_person {
            true => format!("{agent} {what}, then run `ralph resume`"),
            false => format!("{agent} {what}; it goes on at {}", local(until)),
        };
        if !self.pauses.get(agent).is_some_and(|old| old.until > until && old.needs_person == needs_person) {
            self.pauses.insert(agent.into(), Pause { since: now, until, reason, needs_person, in_a_row });
        }
    }

    /// The agent's pause, as it holds for the loop `own` or for a queued note.
    pub fn pause(&self, agent: &str, own: Option<&LoopId>, now: Time) -> Option<Pause> {
        let mut pause = self.pauses.get(agent)?.clone();
        if own.is_some_and(|own| self.excuses(agent, own)) {
            pause.until += HEAD_START;
        }
        (pause.until > now).then_some(pause)
    }

    pub fn pauses(&self, now: Time) -> impl Iterator<Item = (&String, &Pause)> {
        self.pauses.iter().filter(move |(_, pause)| pause.until > now)
    }

    /// Whether this loop's false starts are taken for the agent's fault.
    pub fn excuses(&self, agent: &str, id: &LoopId) -> bool {
        let holds =
            |streak: &Streak| !streak.is_disproved && streak.loops.len() >= SEVERAL && streak.loops.contains(id);
        self.streaks.get(agent).is_some_and(holds)
    }

    /// Lets agents be tried again that only a person could mend, because someone may have.
    pub fn retry_mended(&mut self) {
        self.pauses.retain(|_, pause| !pause.needs_person);
    }

    pub fn lift_pauses(&mut self) {
        self.pauses.clear();
    }

    pub fn has_other_pauses(&self, other: &Self) -> bool {
        self.pauses != other.pauses || self.streaks != other.streaks
    }

    /// Says whether this run is one of several loops' false starts.
    fn follow_streak(&mut self, id: &LoopId, iteration: &Iteration) -> bool {
        let (agent, exit) = (&iteration.agent, iteration.exit);
        if !iteration.is_false_start() {
            let has_worked = iteration.reply.acted || exit == Exit::Code(0) && iteration.reply.trouble.is_none();
            match self.streaks.get_mut(agent).filter(|_| has_worked) {
                Some(streak) if streak.loops.contains(id) && !streak.is_disproved => drop(self.streaks.remove(agent)),
                Some(streak) => streak.is_disproved = true,
                None => {}
            }
            return false;
        }
        let fresh = Streak { exit, loops: Vec::new(), is_disproved: false };
        let streak = self.streaks.entry(agent.clone()).or_insert(fresh.clone());
        if streak.exit != exit || streak.is_disproved && !streak.loops.contains(id) {
            *streak = fresh;
        }
        if !streak.loops.contains(id) {
            streak.loops.push(id.clone());
            streak.loops.drain(..streak.loops.len().saturating_sub(LONGEST_STREAK));
        }
        self.excuses(agent, id)
    }
}
