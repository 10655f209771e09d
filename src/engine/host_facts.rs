//! The core's questions about this machine, answered for one loop or note.

use std::path::Path;
use std::time::Duration;

use super::VaultState;
use crate::agent::{Access, Kind};
use crate::machine::state::Place;
use crate::machine::vault_usage::Ceilings;
use crate::machine::{Host, Loop};
use crate::note::{Key, Settings};
use crate::vault::layout::{HISTORY, STATE, in_inbox};

pub struct HostFacts<'a> {
    vault_state: &'a VaultState,
    /// The note's first path.
    origin: String,
    outside: bool,
    /// The loop's id, and whether it has begun.
    own: Option<(String, bool)>,
}

impl VaultState {
    pub(super) fn site(&self, path: &str, has_sender: bool) -> HostFacts<'_> {
        let outside = has_sender || self.config.rule(in_inbox(path)).is_some_and(|rule| rule.outside);
        HostFacts { vault_state: self, origin: path.into(), outside, own: None }
    }

    pub(super) fn site_of(&self, state: &Loop) -> HostFacts<'_> {
        HostFacts { own: Some((state.id.clone(), state.has_begun())), ..self.site(&state.origin, state.outside) }
    }
}

impl HostFacts<'_> {
    pub fn is_outside(&self) -> bool {
        self.outside
    }

    fn is_known_workdir(&self, workdir: &str) -> bool {
        let Ok(path) = self.vault_state.folder(Path::new(workdir)) else { return false };
        let mut listed = self.vault_state.config.workdirs.iter().flat_map(|known| self.vault_state.folder(known));
        // Inside `.git/` or `.obsidian/`, an agent would stand behind what protects them.
        let is_plain =
            |part: &std::ffi::OsStr| !part.as_encoded_bytes().starts_with(b".") && part != STATE && part != HISTORY;
        let is_within = |folder: &Path| path.strip_prefix(folder).is_ok_and(|rest| rest.iter().all(is_plain));
        is_within(self.vault_state.vault.root()) || listed.any(|known| is_within(&known))
    }
}

impl Host for HostFacts<'_> {
    fn defaults(&self) -> Settings {
        self.vault_state.config.defaults(in_inbox(&self.origin))
    }

    fn ceilings(&self) -> Ceilings {
        self.vault_state.config.ceilings
    }

    fn retry_delay(&self) -> Duration {
        self.vault_state.config.retry_delay.0.0
    }

    fn distrusts(&self, key: Key, value: &str) -> bool {
        let is_suspect = match key {
            Key::Verify | Key::Setup => value != "~" && !self.vault_state.config.checks.contains_key(value),
            Key::Workdir => self.outside || !self.is_known_workdir(value),
            Key::Agent => self.outside,
            _ => false,
        };
        let was_typed_here = || {
            self.vault_state
                .host
                .trusted(&self.origin)
                .is_ok_and(|keys| keys.get(&key).is_some_and(|typed| typed == value))
        };
        is_suspect && !was_typed_here()
    }

    fn confines(&self, settings: &Settings) -> bool {
        let agent = self.vault_state.config.installed_agent(settings.agent.as_deref(), |_| true);
        agent.is_ok_and(|agent| agent.kind != Kind::Plain && agent.access == Access::Guarded)
    }

    fn agents(&self, settings: &Settings) -> Result<Vec<String>, String> {
        let installed =
            |name| self.vault_state.config.installed_agent(name, self.vault_state.has_program).map(|agent| agent.name);
        let mut agents = vec![installed(settings.agent.as_deref())?];
        while let Some(Ok(next)) =
            agents.last().and_then(|last| self.vault_state.config.fallback(last)).map(|name| installed(Some(name)))
        {
            if agents.contains(&next) {
                break;
            }
            agents.push(next);
        }
        Ok(agents)
    }

    fn place(&self, settings: &Settings) -> Result<Place, String> {
        let root = self.vault_state.vault.root();
        let folder = settings
            .workdir
            .as_deref()
            .map_or_else(|| Ok(root.into()), |workdir| self.vault_state.folder(Path::new(workdir)))?;
        if folder == root && settings.worktree != Some(true) {
            return Ok(Place::Vault);
        }
        match (self.vault_state.repository(&folder), settings.worktree) {
            (Some(repository), wanted)
                if wanted.unwrap_or_else(|| Some(&repository) != self.vault_state.repository(root).as_ref()) =>
            {
                let folder = folder.strip_prefix(&repository).unwrap_or(&folder).into();
                Ok(Place::Worktree { repository, folder })
            }
            (None, Some(true)) => Err(format!("worktree: {} is not in a git repository", folder.display())),
            _ => Ok(Place::Folder(folder)),
        }
    }

    fn crowding(&self, place: &Place) -> Option<String> {
        let (config, own) = (&self.vault_state.config, self.own.as_ref());
        let others =
            || self.vault_state.journaled.loops.values().filter(|other| own.is_none_or(|(id, _)| *id != other.id));
        if others().filter(|other| other.stage().is_some()).count() >= config.parallel.get() {
            return Some(format!("waiting for a free slot (parallel: {})", config.parallel));
        }
        // Two loops that both have a claim on a workdir take turns, or neither would ever move.
        let has_claim = own.is_some_and(|(id, has_begun)| {
            *has_begun && self.vault_state.journaled.loops[id].place.as_ref() == Some(place)
        });
        let mut inside =
            others().filter(|other| other.occupies() == Some(place) && (!has_claim || other.stage().is_some()));
        let blocker = inside.nth(config.parallel_per_workdir.get() - 1)?;
        Some(format!("waiting for its workdir, which {} has", blocker.id))
    }

    fn has_request(&self, number: u32) -> bool {
        self.own.as_ref().is_some_and(|(id, _)| self.vault_state.vault.has_request(id, number))
    }
}
