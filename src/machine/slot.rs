//! Whether work can start now. Queued notes and live loops are asked the same question.

use super::Time;
use super::facts::Host;
use super::state::Place;
use super::vault_usage::VaultUsage;
use crate::note::Settings;

pub struct Slot {
    pub agent: String,
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    pub reason: String,
    pub until: Until,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Until {
    Time(Time),
    /// Another loop makes room.
    Room,
    /// Someone mends what only a try can show to be mended, such as a login. The next is at this time.
    Mended(Time),
    /// Someone installs the agent.
    Agent,
    /// Someone makes the workdir, or names another.
    Workdir,
}

impl Wait {
    pub fn new(reason: impl Into<String>, until: Until) -> Self {
        Self { reason: reason.into(), until }
    }
}

/// `settled` is the place that a loop already has, and keeps.
pub fn find(
    settings: &Settings,
    settled: Option<&Place>,
    ledger: &VaultUsage,
    host: &dyn Host,
    now: Time,
) -> Result<Slot, Wait> {
    let place = settled.map_or_else(|| host.place(settings), |place| Ok(place.clone()));
    let place = place.map_err(|fault| Wait::new(fault, Until::Workdir))?;
    let agents = host.agents(settings).map_err(|fault| Wait::new(fault, Until::Agent))?;
    let agent = first_awake(agents, ledger, now)?;
    if let Some((reason, until)) = ledger.ceiling(&agent, host.ceilings(), now) {
        return Err(Wait::new(reason, Until::Time(until)));
    }
    match host.crowding(&place) {
        Some(reason) => Err(Wait::new(reason, Until::Room)),
        None => Ok(Slot { agent, place }),
    }
}

/// A fallback takes over during a usage limit, but does not hide a missing login.
fn first_awake(agents: Vec<String>, ledger: &VaultUsage, now: Time) -> Result<String, Wait> {
    let mut pauses = Vec::new();
    for agent in agents {
        match ledger.pause(&agent, now) {
            None => return Ok(agent),
            Some(pause) if pause.is_login && pauses.is_empty() => {
                return Err(Wait::new(&pause.reason, Until::Mended(pause.until)));
            }
            Some(pause) => pauses.push(pause),
        }
    }
    Err(match pauses.into_iter().min_by_key(|pause| pause.until) {
        Some(pause) => Wait::new(&pause.reason, Until::Time(pause.until)),
        None => Wait::new("it has no agent", Until::Agent),
    })
}
