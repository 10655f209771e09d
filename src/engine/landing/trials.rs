//! The checks of merges on one target, one at a time.

use anyhow::Result;

use super::Site;
use crate::engine::VaultState;
use crate::log::OrLog;
use crate::machine::landing::Trial;
use crate::machine::outcome::{Interruption, JobResult};
use crate::machine::{LoopId, Time};
use crate::supervisor::Job;
use crate::text;

pub struct Trials {
    /// What their ids begin with. It is the same for every landing on the target.
    stem: String,
    begun: u16,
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
        Ok(Self { stem, begun: 0 })
    }

    pub fn next_id(&mut self) -> LoopId {
        self.begun = self.begun.wrapping_add(1);
        LoopId::new(&self.stem, self.begun)
    }
}

pub fn run(job: Job, vault_state: &VaultState, site: &mut dyn Site) -> Result<Trial> {
    let id = job.id.loop_id.clone();
    let result = site.run(job)?.output(JobResult::try_as_checked);
    match result {
        // Its supervisor may not have come as far as to delete the worktree.
        Err(_) => end(&id, vault_state, site).or_log("tidy after a check"),
        Ok(_) => vault_state.store.remove(&format!("loops/{id}")).or_log("tidy after a check"),
    };
    Ok(match result {
        Ok(check) => Trial::Ran(check),
        Err(Interruption::Refused(cause)) => Trial::Broken(format!("its check could not be run: {cause}")),
        Err(Interruption::NeverStarted | Interruption::Lost) => Trial::Broken("its check was cut short".into()),
    })
}

fn end(id: &LoopId, VaultState { store, .. }: &VaultState, site: &mut dyn Site) -> Result<()> {
    site.end(store.job_id_of(id, 0, Time::default())?, &store.worktree(id))?;
    Ok(store.remove(&format!("loops/{id}"))?)
}
