//! Stands in for `ralph land`. The watcher, people and agents go on while its checks run.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::Result;
use chrono::TimeDelta;
use ralph::engine::landing::{Lander, Site};
use ralph::machine::outcome::{Check, Exit, JobResult};
use ralph::machine::{LoopId, Time};
use ralph::note::{Key, VaultPath};
use ralph::supervisor::{Job, JobId};
use ralph::workspace::worktree::landing::Target;
use serde_json::Value;

use crate::agents::{Act, HOSTILE};
use crate::repository::number;
use crate::run::Run;
use crate::world::{Mishap, World};

impl Site for Run {
    fn target(&mut self, _repository: &Path, _name: Option<&str>) -> Result<Box<dyn Target>> {
        drop(self.door.enter()?);
        Ok(Box::new(self.door.clone()))
    }

    fn run(&mut self, job: Job) -> Result<JobResult> {
        let trial = job.id.loop_id;
        let commit = number(job.worktree.as_ref().and_then(|worktree| worktree.start_from.as_deref()).unwrap());
        assert!(self.door.enter()?.trials.insert(trial.clone()), "promise 1: two checks share a worktree");
        let mut world = self.world();
        let is_stormy = world.supervisors.script.is_none();
        if is_stormy {
            if world.one_in(4) {
                world.repository.user_commits();
            }
            world.work();
            drop(world);
            self.turn();
            world = self.world();
        }
        world.trials.remove(&trial);
        if is_stormy && world.one_in(25) {
            return Ok(JobResult::Lost);
        }
        let (_, first) = job.env.iter().find(|(name, _)| name == "RALPH_LOOP_ID").unwrap();
        let passes = world.repository.check(commit, first);
        Ok(JobResult::Checked(Check { exit: Exit::Code(i32::from(!passes)), output: HOSTILE.into() }))
    }

    fn end(&mut self, trial: JobId, _worktree: &Path) -> Result<()> {
        self.door.enter()?.trials.remove(&trial.loop_id);
        Ok(())
    }

    fn now(&self) -> Time {
        Run::now(self)
    }
}

impl Run {
    /// If it is killed, the watcher goes with it.
    pub fn land(&mut self, ids: &[String]) {
        if ids.is_empty() {
            return;
        }
        self.world().trace(format_args!("ralph land {ids:?}"));
        let ids: Vec<LoopId> = ids.iter().filter_map(|id| LoopId::parse(id)).collect();
        let (door, skips_followers) = (self.door.clone(), self.world().dice.bool());
        if let Ok(vault_state) = self.vault_state() {
            let mut lander = Lander::new(&vault_state, self, skips_followers);
            for (index, id) in ids.iter().enumerate() {
                let account = lander.land(id, &ids[index + 1..]);
                let world = door.0.borrow();
                world.trace(format_args!("  {id}: {account:?}"));
                let Ok(account) = account else { continue };
                assert!(!account.has_landed || world.repository.has_work_of(id), "{id} is said to have landed");
                let is_called_for = world.repository.in_trouble.contains(id.as_str());
                assert!(!account.has_follow_up || is_called_for, "promise 2: {id} gets a needless follow-up");
            }
        }
        self.world().witness_branches();
        if self.world().is_dead {
            self.kill();
        }
    }

    /// What the watcher does about boxes.
    pub fn land_ticked(&mut self) -> bool {
        let ticked = self.world().ticked();
        self.land(&ticked);
        !ticked.is_empty()
    }

    /// Lands each success that has not been `tried`. False if there is none.
    pub fn land_the_rest(&mut self, tried: &mut BTreeSet<String>) -> bool {
        let mut ids = self.world().unlanded_successes();
        ids.retain(|id| tried.insert(id.clone()));
        // One at a time, so that none is passed over.
        ids.chunks(1).for_each(|id| self.land(id));
        assert!(ids.is_empty() || self.world().trials.is_empty(), "promise 5: a check outlives its landing");
        !ids.is_empty()
    }
}

impl World {
    pub fn ended_file(&self, id: &str, file: &str) -> Option<String> {
        self.files.text(&format!("/vault/Ralph_History/{id}/{file}"))
    }

    /// The ended loops that have a branch, each with its status.
    fn with_branches(&self) -> impl Iterator<Item = (&String, Value)> {
        let status = |id| serde_json::from_str::<Value>(&self.ended_file(id, "status.json")?).ok();
        self.repository
            .works
            .keys()
            .filter_map(move |id| Some((id, status(id)?)))
            .filter(|it| it.1["commit"].is_string())
    }

    pub fn unlanded(&self) -> Vec<String> {
        self.with_branches().filter(|(_, status)| status["landed"].is_null()).map(|(id, _)| id.clone()).collect()
    }

    pub fn unlanded_successes(&self) -> Vec<String> {
        let waits = |status: &Value| status["landed"].is_null() && status["status"] == "succeeded";
        self.with_branches().filter(|(_, status)| waits(status)).map(|(id, _)| id.clone()).collect()
    }

    fn ticked(&self) -> Vec<String> {
        let is_ticked = |id: &&String| self.ended_file(id, "report.md").is_some_and(|it| it.contains("\nland: true\n"));
        self.repository.works.keys().filter(is_ticked).cloned().collect()
    }

    pub fn tick_land(&mut self, id: &str) {
        let Some(report) = self.ended_file(id, "report.md") else { return };
        self.trace(format_args!("tick land in the report of {id}"));
        let path = format!("/vault/Ralph_History/{id}/report.md");
        let ticked = self.save(&path, &report.replacen("\nland: false\n", "\nland: true\n", 1), true);
        // To answer a tick, Ralph writes the report anew.
        self.files.nodes[ticked].is_precious = false;
    }

    fn witness_branches(&self) {
        for (id, status) in self.with_branches() {
            let is_on_target = self.repository.has_work_of(id);
            assert!(is_on_target || status["landed"].is_null(), "promise 4: {id} is marked as landed, and has not");
            let has_branch = self.repository.branches.contains(&format!("ralph/{id}"));
            assert!(is_on_target || has_branch, "promise 3: the work of {id} is lost");
        }
    }
}

/// Of four branches, two land as a batch, one fails the check and one conflicts. Says whether it came as far as the mishap.
fn story(at: u64, mishap: Mishap) -> bool {
    let mut run = Run::new(0, "");
    let mut world = run.world();
    world.supervisors.script = Some(|_, _, _| Act::Promise { is_true: true });
    ["a", "b", "c", "d"].iter().for_each(|name| _ = world.drop_note(name, "verify: it\nworkdir: /repository\n"));
    (world.repository.conflicting, world.repository.breaking) = ([3].into(), [2].into());
    drop(world);
    while run.advance(TimeDelta::seconds(1)) {}

    let mut world = run.world();
    world.repository.user_commits();
    world.unlanded().iter().for_each(|id| world.tick_land(id));
    let at = world.operations + at;
    world.mishaps.insert(at, mishap);
    drop(world);
    run.land_ticked();
    let has_happened = std::mem::take(&mut run.world().mishaps).is_empty();
    let is_killed = matches!(mishap, Mishap::Kill);
    if is_killed {
        run.cut_power();
    }
    // A landing that was killed is still ticked. After one that failed, the person tries again.
    let (mut tried, mut turns) = (BTreeSet::new(), 0..1000);
    while run.land_ticked() || run.advance(TimeDelta::seconds(1)) || (!is_killed && run.land_the_rest(&mut tried)) {
        assert!(turns.next().is_some(), "{mishap:?} at {at}: it never comes to rest");
    }
    let world = run.world();
    assert_eq!((world.unlanded(), world.repository.works.len()), (vec![], 6), "{mishap:?} at {at}");
    assert!(!is_killed || world.repository.branches.is_empty(), "{mishap:?} at {at}");
    has_happened
}

#[test]
fn any_operation_of_a_landing_may_fail_or_meet_a_power_cut() {
    for mishap in [Mishap::Kill, Mishap::Fail(ErrorKind::StorageFull)] {
        let count = (1..).take_while(|&at| story(at, mishap)).count();
        println!("{mishap:?}: {count} operations");
        assert!(count > 100);
    }
}

#[test]
fn the_trust_that_a_follow_up_had_does_not_come_back_after_a_power_cut() {
    let path = VaultPath::new("Needs_Action/land-a.md");
    for seed in 0..20 {
        let mut run = Run::new(seed, "");
        let store = run.vault_state().unwrap().store;
        store.trust(&path, &[(Key::Land, "true".into())].into()).unwrap();
        store.release(&LoopId::new("land-a", 1), &path).unwrap();
        run.cut_power();
        run.turn();
        assert!(run.vault_state().unwrap().store.trusted(&path).unwrap().is_empty(), "seed {seed}");
    }
}
