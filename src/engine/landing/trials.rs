//! The checks that are under way on one target, in the order in which their merges would land.

use std::collections::VecDeque;

use anyhow::{Result, bail};

use super::Site;
use crate::engine::VaultState;
use crate::log::OrLog;
use crate::machine::filing::LoopResult;
use crate::machine::landing::{Candidate, Trial};
use crate::machine::outcome::{Interruption, JobResult};
use crate::machine::{LoopId, Time};
use crate::text;

pub struct Trials {
    /// What their ids begin with. It is the same for every landing on the target.
    stem: String,
    begun: u16,
    running: VecDeque<Running>,
}

struct Running {
    id: LoopId,
    of: LoopId,
    candidate: Candidate,
    has_company: bool,
}

impl Trials {
    /// Ends those that a killed landing has left on this target.
    pub fn on(target: &str, vault_state: &VaultState, site: &mut dyn Site) -> Result<Self> {
        let store = &vault_state.store;
        let stem = format!("landing-{:x}", text::digest(format!("{} {target}", store.root().display())));
        let left = store.list("loops")?.into_iter().filter(|entry| entry.name.starts_with(&stem));
        for id in left.filter_map(|entry| LoopId::parse(&entry.name)) {
            end(&id, vault_state, site)?;
        }
        Ok(Self { stem, begun: 0, running: VecDeque::new() })
    }

    pub fn count(&self) -> usize {
        self.running.len()
    }

    /// The loop that is tried first, and its merge.
    pub fn first(&self) -> Option<(&LoopId, &Candidate)> {
        self.running.front().map(|first| (&first.of, &first.candidate))
    }

    pub fn last(&self) -> Option<&Candidate> {
        self.running.back().map(|last| &last.candidate)
    }

    pub fn begin(
        &mut self,
        vault_state: &VaultState,
        site: &mut dyn Site,
        ended: &LoopResult,
        candidate: &Candidate,
        has_hook: bool,
    ) -> Result<()> {
        self.begun = self.begun.wrapping_add(1);
        let id = LoopId::new(&self.stem, self.begun);
        let hook_onto = has_hook.then(|| candidate.onto.clone());
        site.start(vault_state.trial_job(&id, ended, &candidate.commit, hook_onto)?)?;
        self.running.iter_mut().for_each(|other| other.has_company = true);
        let has_company = !self.running.is_empty();
        self.running.push_back(Running { id, of: ended.id.clone(), candidate: candidate.clone(), has_company });
        Ok(())
    }

    pub fn await_first(&mut self, vault_state: &VaultState, site: &mut dyn Site) -> Result<Trial> {
        let Some(first) = self.running.pop_front() else { bail!("its check was not begun") };
        let result = site.await_result(&first.id).output(JobResult::try_as_checked);
        match result {
            // Its supervisor may not have come as far as to delete the worktree.
            Err(_) => end(&first.id, vault_state, site).or_log("tidy after a check"),
            Ok(_) => vault_state.store.remove(&format!("loops/{}", first.id)).or_log("tidy after a check"),
        };
        match result {
            Ok(check) if first.has_company => Ok(Trial::InCompany(check)),
            Ok(check) => Ok(Trial::Alone(check)),
            Err(Interruption::Refused(cause)) => bail!("its check could not be run: {cause}"),
            Err(Interruption::NeverStarted | Interruption::Lost) => bail!("its check was cut short"),
        }
    }

    pub fn end_all(&mut self, vault_state: &VaultState, site: &mut dyn Site) -> Result<()> {
        while let Some(last) = self.running.back() {
            end(&last.id, vault_state, site)?;
            self.running.pop_back();
        }
        Ok(())
    }
}

fn end(id: &LoopId, VaultState { store, .. }: &VaultState, site: &mut dyn Site) -> Result<()> {
    site.end(store.job_id_of(id, 0, Time::default())?, &store.worktree(id))?;
    Ok(store.remove(&format!("loops/{id}"))?)
}
