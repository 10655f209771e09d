//! Stands in for the watcher: opens the real engine on the virtual world, and gives it turns.

use std::cell::{RefCell, RefMut};
use std::path::Path;
use std::rc::Rc;

use chrono::TimeDelta;
use ralph::config::Config;
use ralph::disk::{Disk, Folder};
use ralph::engine::{Engine, Notice, VaultState};
use ralph::note::VaultPath;
use ralph::store::Store;
use ralph::vault::Vault;

use crate::promises::{MOST_ITERATIONS, MOST_PER_HOUR};
use crate::world::{Door, World};

pub struct Run {
    pub door: Door,
    pub engine: Option<Engine<Door>>,
    config: String,
    /// The faults that the engine has reported.
    pub problems: Vec<String>,
}

impl Run {
    pub fn new(seed: u64, config: &str) -> Self {
        let ceilings =
            format!("max_iterations: {MOST_ITERATIONS}, iterations_per_hour: {MOST_PER_HOUR}, cost_per_day: 50");
        let config = format!(
            "agent: it\nagents: {{it: {{command: [it]}}}}\nchecks: {{it: check}}\nworkdirs: [/repository]\nceilings: {{{ceilings}}}\n{config}"
        );
        let mut run =
            Self { door: Door(Rc::new(RefCell::new(World::new(seed)))), engine: None, config, problems: Vec::new() };
        run.turn();
        run
    }

    pub fn world(&self) -> RefMut<'_, World> {
        self.door.0.borrow_mut()
    }

    fn open(&self) -> anyhow::Result<Engine<Door>> {
        let now = self.now();
        let seed = self.world().dice.u64(..);
        Engine::open(self.vault_state()?, self.door.clone(), false, seed, now)
    }

    pub fn vault_state(&self) -> anyhow::Result<VaultState> {
        let (disk, root): (Rc<dyn Disk>, _) = (Rc::new(self.door.clone()), Path::new("/vault"));
        let vault = Vault::new(Folder::new(disk.clone(), root.into()));
        let store = Store::of(&vault, &disk, Path::new("/host"))?;
        let mut vault_state =
            VaultState::load(vault, store, Config::parse(&self.config)?, "/config.yaml".into(), None)?;
        vault_state.has_program = Box::new(|_| true);
        Ok(vault_state)
    }

    pub fn now(&self) -> ralph::machine::Time {
        self.world().files.now
    }

    pub fn kill(&mut self) {
        self.engine = None;
        let mut world = self.world();
        world.trace(format_args!("the watcher is gone"));
        world.is_dead = false;
        world.supervisors.lose_watcher();
    }

    pub fn cut_power(&mut self) {
        self.kill();
        let world = &mut *self.world();
        world.trace(format_args!("POWER CUT"));
        world.files.cut_power(&mut world.dice);
        world.supervisors.cut_power(&mut world.dice);
        world.trials.clear();
    }

    /// Passes on the events and news so far, and gives the engine a turn. Starts it if need be.
    pub fn turn(&mut self) {
        let mut engine = match self.engine.take().map_or_else(|| self.open(), Ok) {
            Ok(engine) => engine,
            Err(error) => {
                self.world().trace(format_args!("it cannot start: {error}"));
                self.problems.push(error.to_string());
                return self.kill();
            }
        };
        let mut world = self.world();
        world.trace(format_args!("turn"));
        (world.witness.turn, world.witness.turn_began) = (world.witness.turn + 1, world.files.nodes.len());
        let (events, job_events) =
            (std::mem::take(&mut world.files.events), std::mem::take(&mut world.supervisors.events));
        drop(world);
        for path in events.iter().filter_map(|path| path.strip_prefix("/vault/")) {
            if path.is_empty() { engine.rescan() } else { engine.notice(&VaultPath::new(path)) }
        }
        job_events.into_iter().for_each(|event| engine.hear(event));
        engine.turn(self.now()).unwrap();
        for notice in engine.take_notices() {
            match notice {
                Notice::Changed { status, .. } => self
                    .world()
                    .trace(format_args!("  {} {} {} {:?}", status.id, status.status, status.iteration, status.reason)),
                Notice::Said(line) => self.world().trace(format_args!("  {line}")),
                Notice::Problem(problem) => {
                    self.world().trace(format_args!("  PROBLEM {problem}"));
                    self.problems.push(problem);
                }
            }
        }
        self.world().witness_loops(engine.vault_state().journaled.loops.values().filter(|state| state.revision > 0));
        self.engine = Some(engine);
        if self.world().is_dead {
            self.kill();
        }
    }

    /// Lets time pass until something is to be done, with each job taking `job_takes`, and does it.
    /// False if nothing will ever happen again.
    pub fn advance(&mut self, job_takes: TimeDelta) -> bool {
        let mut world = self.world();
        let now = world.files.now;
        let ends = world
            .supervisors
            .running
            .iter()
            .map(|run| run.since + if run.told_to_end { TimeDelta::zero() } else { job_takes });
        let job = ends.enumerate().min_by_key(|&(_, end)| end);
        let is_urgent = self.engine.is_none() || !world.files.events.is_empty() || !world.supervisors.events.is_empty();
        let turn = if is_urgent { Some(now) } else { self.engine.as_ref().and_then(Engine::next_turn) };
        let Some(next) = turn.into_iter().chain(job.map(|(_, end)| end)).min() else {
            return false;
        };
        world.files.now = now.max(next);
        if let Some((index, _)) = job.filter(|&(_, end)| end <= next) {
            world.finish(index);
        }
        drop(world);
        self.turn();
        true
    }
}
