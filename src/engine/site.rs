//! The core's questions about this machine, answered for one loop or note.

use std::path::Path;
use std::time::Duration;

use super::Scene;
use crate::agent::{Access, Kind};
use crate::machine::ledger::Ceilings;
use crate::machine::state::Place;
use crate::machine::{Host, Loop};
use crate::note::{Key, Settings};
use crate::vault::layout::{HISTORY, STATE, in_inbox};

pub struct Site<'a> {
    scene: &'a Scene,
    /// The note's first path.
    origin: String,
    outside: bool,
    /// The loop's id, and whether it has begun.
    own: Option<(String, bool)>,
}

impl Scene {
    pub(super) fn site(&self, path: &str, has_sender: bool) -> Site<'_> {
        let outside = has_sender || self.config.rule(in_inbox(path)).is_some_and(|rule| rule.outside);
        Site { scene: self, origin: path.into(), outside, own: None }
    }

    pub(super) fn site_of(&self, state: &Loop) -> Site<'_> {
        Site { own: Some((state.id.clone(), state.has_begun())), ..self.site(&state.origin, state.outside) }
    }
}

impl Site<'_> {
    pub fn is_outside(&self) -> bool {
        self.outside
    }

    fn is_known_workdir(&self, workdir: &str) -> bool {
        let Ok(path) = self.scene.folder(Path::new(workdir)) else { return false };
        let mut listed = self.scene.config.workdirs.iter().flat_map(|known| self.scene.folder(known));
        // Inside `.git/` or `.obsidian/`, an agent would stand behind what protects them.
        let is_plain =
            |part: &std::ffi::OsStr| !part.as_encoded_bytes().starts_with(b".") && part != STATE && part != HISTORY;
        let is_within = |folder: &Path| path.strip_prefix(folder).is_ok_and(|rest| rest.iter().all(is_plain));
        is_within(self.scene.vault.root()) || listed.any(|known| is_within(&known))
    }
}

impl Host for Site<'_> {
    fn defaults(&self) -> Settings {
        self.scene.config.defaults(in_inbox(&self.origin))
    }

    fn ceilings(&self) -> Ceilings {
        self.scene.config.ceilings
    }

    fn retry_delay(&self) -> Duration {
        self.scene.config.retry_delay.0.0
    }

    fn distrusts(&self, key: Key, value: &str) -> bool {
        let is_suspect = match key {
            Key::Verify | Key::Setup => value != "~" && !self.scene.config.checks.contains_key(value),
            Key::Workdir => self.outside || !self.is_known_workdir(value),
            Key::Agent => self.outside,
            _ => false,
        };
        let was_typed_here = || {
            self.scene.host.trusted(&self.origin).is_ok_and(|keys| keys.get(&key).is_some_and(|typed| typed == value))
        };
        is_suspect && !was_typed_here()
    }

    fn confines(&self, settings: &Settings) -> bool {
        let agent = self.scene.config.installed_agent(settings.agent.as_deref(), |_| true);
        agent.is_ok_and(|agent| agent.kind != Kind::Plain && agent.access == Access::Guarded)
    }

    fn agents(&self, settings: &Settings) -> Result<Vec<String>, String> {
        let installed = |name| self.scene.config.installed_agent(name, self.scene.has_program).map(|agent| agent.name);
        let mut agents = vec![installed(settings.agent.as_deref())?];
        while let Some(Ok(next)) =
            agents.last().and_then(|last| self.scene.config.fallback(last)).map(|name| installed(Some(name)))
        {
            if agents.contains(&next) {
                break;
            }
            agents.push(next);
        }
        Ok(agents)
    }

    fn place(&self, settings: &Settings) -> Result<Place, String> {
        let root = self.scene.vault.root();
        let folder = settings
            .workdir
            .as_deref()
            .map_or_else(|| Ok(root.into()), |workdir| self.scene.folder(Path::new(workdir)))?;
        if folder == root && settings.worktree != Some(true) {
            return Ok(Place::Vault);
        }
        match (self.scene.repository(&folder), settings.worktree) {
            (Some(repository), wanted)
                if wanted.unwrap_or_else(|| Some(&repository) != self.scene.repository(root).as_ref()) =>
            {
                let folder = folder.strip_prefix(&repository).unwrap_or(&folder).into();
                Ok(Place::Worktree { repository, folder })
            }
            (None, Some(true)) => Err(format!("worktree: {} is not in a git repository", folder.display())),
            _ => Ok(Place::Folder(folder)),
        }
    }

    fn crowding(&self, place: &Place) -> Option<String> {
        let (config, own) = (&self.scene.config, self.own.as_ref());
        let others = || self.scene.books.loops.values().filter(|other| own.is_none_or(|(id, _)| *id != other.id));
        if others().filter(|other| other.stage().is_some()).count() >= config.parallel.get() {
            return Some(format!("waiting for a free slot (parallel: {})", config.parallel));
        }
        // Two loops that both have a claim on a workdir take turns, or neither would ever move.
        let has_claim =
            own.is_some_and(|(id, has_begun)| *has_begun && self.scene.books.loops[id].place.as_ref() == Some(place));
        let mut inside =
            others().filter(|other| other.occupies() == Some(place) && (!has_claim || other.stage().is_some()));
        let blocker = inside.nth(config.parallel_per_workdir.get() - 1)?;
        Some(format!("waiting for its workdir, which {} has", blocker.id))
    }

    fn has_request(&self, number: u32) -> bool {
        self.own.as_ref().is_some_and(|(id, _)| self.scene.vault.has_request(id, number))
    }
}
