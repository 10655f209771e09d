//! What all of a vault's loops have used together, and which agents are paused.

mod pauses;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use pauses::Pause;
use pauses::Streak;

use super::Time;
use super::outcome::Reply;
use crate::note;

const HOUR: TimeDelta = TimeDelta::hours(1);
const DAY: TimeDelta = TimeDelta::days(1);
const DEFAULT_COST_PER_DAY: f64 = 100.0;
const LONGEST_DELAY: Duration = Duration::from_secs(5 * 60);

/// Limits that no file in the vault can lift. 0 is off.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Ceilings {
    /// For one loop.
    #[serde(deserialize_with = "note::number")]
    pub max_iterations: u32,
    #[serde(deserialize_with = "note::number")]
    pub iterations_per_hour: u32,
    /// US dollars in any 24 hours. Default: 100, which leaves flat-rate subscriptions alone.
    #[serde(deserialize_with = "dollars")]
    pub cost_per_day: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct VaultUsage {
    iterations: Window,
    cost: Window,
    billed: Window,
    pauses: BTreeMap<String, Pause>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    streaks: BTreeMap<String, Streak>,
    /// The agents whose last run was paid by a subscription.
    flat_rate: BTreeSet<String>,
}

/// Amounts over a sliding span, merged into at most 60 so that the record stays small. A merged
/// amount bears its latest time, so it is never forgotten early.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Window(Vec<(i64, f64)>);

impl Default for Ceilings {
    fn default() -> Self {
        Self { max_iterations: 100, iterations_per_hour: 120, cost_per_day: None }
    }
}

impl Ceilings {
    pub fn lower(self, iterations: u32) -> u32 {
        if self.max_iterations == 0 { iterations } else { iterations.min(self.max_iterations) }
    }
}

/// As a note's `max_cost` is read, so that no slip turns the ceiling off.
fn dollars<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    let Some(text) = Option::<String>::deserialize(deserializer)? else { return Ok(None) };
    let dollars = if text.trim().parse() == Ok(0.0) { Ok(0.0) } else { note::budget(&text).map(|it| it.dollars) };
    dollars.map(Some).map_err(|fault| serde::de::Error::custom(format!("cost_per_day: {fault}")))
}

/// The wait after the given number of failures in a row.
pub fn backoff(first: Duration, failures: u32) -> Duration {
    let doubled = first.saturating_mul(1 << failures.saturating_sub(1).min(20));
    doubled.min(LONGEST_DELAY.max(first))
}

impl VaultUsage {
    pub fn count_iteration(&mut self, now: Time) {
        self.iterations.add(1.0, now, HOUR);
    }

    /// Takes back the count made at this time, as no agent has started after all.
    pub fn uncount_iteration(&mut self, counted: Time) {
        if let Some((_, count)) = self.iterations.0.iter_mut().find(|(second, _)| *second > counted.timestamp()) {
            *count = (*count - 1.0).max(0.0);
        }
    }

    pub fn charge(&mut self, agent: &str, reply: &Reply, now: Time) {
        if let Some(cost) = reply.usage.cost_usd.filter(|cost| cost.is_finite() && *cost > 0.0) {
            self.cost.add(cost, now, DAY);
            if reply.flat_rate {
                self.flat_rate.insert(agent.into());
            } else {
                self.flat_rate.remove(agent);
                self.billed.add(cost, now, DAY);
            }
        }
    }

    /// Takes what was counted while the clock was ahead as counted now. Says whether there was any.
    pub fn follow_clock(&mut self, now: Time) -> bool {
        let mut was_ahead = false;
        for window in [&mut self.iterations, &mut self.cost, &mut self.billed] {
            for (second, _) in window.0.iter_mut().filter(|(second, _)| *second > now.timestamp() + 1) {
                *second = now.timestamp() + 1;
                was_ahead = true;
            }
        }
        for pause in self.pauses.values_mut().filter(|pause| pause.since > now) {
            pause.until -= pause.since - now;
            pause.since = now;
            was_ahead = true;
        }
        was_ahead
    }

    pub fn is_flat_rate(&self, agent: &str) -> bool {
        self.flat_rate.contains(agent)
    }

    /// The ceiling that keeps this agent from starting, and when it will let go.
    pub fn ceiling(&self, agent: &str, ceilings: Ceilings, now: Time) -> Option<(String, Time)> {
        let hourly = Some(ceilings.iterations_per_hour).filter(|&most| most > 0).and_then(|most| {
            let until = self.iterations.full_until(most.into(), now, HOUR)?;
            Some((format!("the ceiling of {most} iterations_per_hour is reached"), until))
        });
        hourly.or_else(|| {
            let (window, most) = self.daily(agent, ceilings)?;
            let until = window.full_until(most, now, DAY)?;
            Some((format!("the ceiling of ${most} cost_per_day is reached"), until))
        })
    }

    pub fn dollars_left(&self, agent: &str, ceilings: Ceilings, now: Time) -> Option<f64> {
        let (window, most) = self.daily(agent, ceilings)?;
        Some(most - window.recent(now, DAY).map(|(_, amount)| amount).sum::<f64>())
    }

    fn daily(&self, agent: &str, ceilings: Ceilings) -> Option<(&Window, f64)> {
        match ceilings.cost_per_day {
            Some(most) => (most > 0.0).then_some((&self.cost, most)),
            None => (!self.is_flat_rate(agent)).then_some((&self.billed, DEFAULT_COST_PER_DAY)),
        }
    }
}

impl Window {
    fn add(&mut self, amount: f64, now: Time, span: TimeDelta) {
        self.0 = self.recent(now, span).collect();
        let (second, width) = (now.timestamp() + 1, span.num_seconds() / 60);
        match self.0.last_mut() {
            Some((last, sum)) if *last / width >= second / width => {
                *last = second.max(*last);
                *sum += amount;
            }
            _ => self.0.push((second, amount)),
        }
    }

    fn recent(&self, now: Time, span: TimeDelta) -> impl DoubleEndedIterator<Item = (i64, f64)> {
        self.0.iter().copied().filter(move |&(second, _)| second > (now - span).timestamp())
    }

    /// When the sum will fall below `most`; `None` if it is below it now.
    fn full_until(&self, most: f64, now: Time, span: TimeDelta) -> Option<Time> {
        let mut sum = 1e-9;
        let (second, _) = self.recent(now, span).rev().find(|(_, amount)| {
            sum += amount;
            sum >= most
        })?;
        Some(Time::from_timestamp(second, 0)? + span)
    }
}
