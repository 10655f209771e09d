//! Whether work can start now, where, and with which agent. Queued notes and loops are asked alike.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::vault_usage::VaultUsage;
use super::{HostFacts, Loop, Time};
use crate::note::Settings;

pub struct Slot {
    pub agent: String,
    pub place: Place,
}

/// Where a loop works.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Vault,
    Folder(PathBuf),
    /// In `folder` of a worktree of its own.
    Worktree {
        repository: PathBuf,
        folder: PathBuf,
    },
}

/// A loop's place. It is looked up once, so that neither a new link nor `git init` can move the loop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workspace {
    pub place: Place,
    /// The settings that led there.
    pub workdir: Option<String>,
    pub worktree: Option<bool>,
    /// The worktree is made and `setup` has passed.
    pub is_prepared: bool,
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
    /// Someone edits the config or the note.
    Edited,
}

impl Wait {
    pub fn new(reason: impl Into<String>, until: Until) -> Self {
        Self { reason: reason.into(), until }
    }
}

impl Place {
    pub fn of(settings: &Settings, host: &HostFacts) -> Result<Self, String> {
        let workdir = settings.workdir.as_deref().map_or(Ok(&host.vault), |typed| host.workdir(typed))?;
        let is_foreign = workdir.repository.is_some() && workdir.repository != host.vault.repository;
        match (&workdir.repository, settings.worktree.unwrap_or(is_foreign)) {
            (Some(repository), true) => {
                let folder = workdir.path.strip_prefix(repository).unwrap_or(&workdir.path).into();
                Ok(Self::Worktree { repository: repository.clone(), folder })
            }
            (None, true) => Err(format!("worktree: {} is not in a git repository", workdir.path.display())),
            (_, false) if workdir.path == host.vault.path => Ok(Self::Vault),
            (_, false) => Ok(Self::Folder(workdir.path.clone())),
        }
    }

    /// The user's repository, if the loop has a worktree of it.
    pub fn repository(&self) -> Option<&Path> {
        match self {
            Self::Worktree { repository, .. } => Some(repository),
            Self::Vault | Self::Folder(_) => None,
        }
    }

    /// Goes along with a vault that has moved, if it lay inside.
    pub fn follow_move(&mut self, from: &Path, to: &Path) {
        if let Self::Folder(path) | Self::Worktree { repository: path, .. } = self
            && let Ok(inside) = path.strip_prefix(from)
        {
            *path = to.join(inside).components().collect();
        }
    }
}

impl Workspace {
    /// Whether the loop's work ties it to this place, whatever its settings say.
    pub fn is_fixed(&self) -> bool {
        self.is_prepared && self.place.repository().is_some()
    }

    pub fn is_chosen_by(&self, settings: &Settings) -> bool {
        self.workdir == settings.workdir && self.worktree == settings.worktree
    }
}

/// `own` is the loop that asks, or `None` for a queued note.
pub fn find(
    settings: &Settings,
    own: Option<&Loop>,
    usage: &VaultUsage,
    host: &HostFacts,
    now: Time,
) -> Result<Slot, Wait> {
    let place = match own.and_then(|own| own.workspace.as_ref()) {
        Some(workspace) if workspace.is_fixed() || workspace.is_chosen_by(settings) => workspace.place.clone(),
        _ => Place::of(settings, host).map_err(|fault| Wait::new(fault, Until::Workdir))?,
    };
    let agents = host.installed_agents(settings).map_err(|fault| Wait::new(fault, Until::Agent))?;
    let agent = first_unpaused(agents, own, usage, now)?;
    if let Some((reason, until)) = usage.ceiling(&agent, host.ceilings, now) {
        return Err(Wait::new(reason, Until::Time(until)));
    }
    match crowding(&place, own, host) {
        Some(reason) => Err(Wait::new(reason, Until::Room)),
        None => Ok(Slot { agent, place }),
    }
}

/// Why other loops leave no room to work there now.
fn crowding(place: &Place, own: Option<&Loop>, host: &HostFacts) -> Option<String> {
    let others = || host.loops.values().filter(|other| own.is_none_or(|own| own.id != other.id));
    if others().filter(|other| other.has_job()).count() >= host.parallel.get() {
        return Some(format!("waiting for a free slot (parallel: {})", host.parallel));
    }
    // Two loops that have both reserved a workdir take turns, or neither would ever move.
    let has_reserved = own.filter(|own| !own.usage.has_done_nothing()).and_then(Loop::place) == Some(place);
    let mut inside = others().filter(|other| other.occupies() == Some(place) && (!has_reserved || other.has_job()));
    let blocker = inside.nth(host.parallel_per_workdir.get() - 1)?;
    Some(format!("waiting for its workdir, which {} has", blocker.id))
}

fn first_unpaused(agents: Vec<String>, own: Option<&Loop>, usage: &VaultUsage, now: Time) -> Result<String, Wait> {
    let mut pauses = Vec::new();
    for agent in agents {
        match usage.pause(&agent, own.map(|own| &own.id), now) {
            None => return Ok(agent),
            Some(pause) => pauses.push(pause),
        }
    }
    Err(match pauses.into_iter().min_by_key(|pause| pause.until) {
        Some(pause) if pause.needs_person => Wait::new(pause.reason, Until::Mended(pause.until)),
        Some(pause) => Wait::new(pause.reason, Until::Time(pause.until)),
        None => Wait::new("it has no agent", Until::Agent),
    })
}
