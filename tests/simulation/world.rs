//! Everything outside the engine, and the two doors through which the engine reaches it.

use std::cell::{RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use chrono::TimeDelta;
use ralph::disk::{Content, Disk, FolderEntry, Meta, Rename, WriteAt};
use ralph::machine::LoopId;
use ralph::supervisor::{Job, JobId, JobRunner};

use crate::agents::Supervisors;
use crate::files::Files;
use crate::people::Task;
use crate::promises::Witness;
use crate::repository::Repository;

pub struct World {
    pub dice: fastrand::Rng,
    pub files: Files,
    pub tasks: Vec<Task>,
    pub supervisors: Supervisors,
    pub repository: Repository,
    pub trials: BTreeSet<LoopId>,
    pub witness: Witness,
    /// How many operations the engine has asked for, and what goes wrong at which.
    pub operations: u64,
    pub mishaps: BTreeMap<u64, Mishap>,
    /// The engine has been killed, and whatever it still tries has no effect.
    pub is_dead: bool,
    pub outage: Option<ErrorKind>,
    /// The time from which the clock has been set back, if that is still ahead.
    pub latest: ralph::machine::Time,
    pub is_traced: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Mishap {
    Kill,
    Fail(ErrorKind),
    /// This and every later operation fails, until the outage is ended.
    Outage(ErrorKind),
    /// A person or an agent acts in the middle of the engine's turn.
    Race,
}

#[derive(Clone)]
pub struct Door(pub Rc<RefCell<World>>);

impl World {
    pub fn new(seed: u64) -> Self {
        let mut files = Files::new("2027-01-02T22:00:00Z".parse().unwrap());
        for folder in ["/vault/Needs_Action", "/vault/x", "/host", "/repository/.git/HEAD"] {
            files.make_folder(folder).and_then(|_| files.sync(folder)).unwrap();
        }
        let (tasks, supervisors, witness, operations, mishaps, is_dead, outage, latest) = Default::default();
        let is_traced = std::env::var_os("RALPH_SEED").is_some();
        Self {
            dice: fastrand::Rng::with_seed(seed),
            files,
            tasks,
            supervisors,
            repository: Repository::default(),
            trials: BTreeSet::new(),
            witness,
            operations,
            mishaps,
            is_dead,
            outage,
            latest,
            is_traced,
        }
    }

    pub fn trace(&self, what: std::fmt::Arguments) {
        if self.is_traced {
            println!("{} {what}", self.files.now.format("%d %T%.3f"));
        }
    }

    pub fn one_in(&mut self, chance: u32) -> bool {
        self.dice.u32(..chance) == 0
    }
}

impl Door {
    /// Counts an operation, and lets its mishap happen.
    pub fn enter(&self) -> io::Result<RefMut<'_, World>> {
        let mut world = self.0.borrow_mut();
        world.operations += 1;
        world.files.now += TimeDelta::microseconds(5);
        let operations = world.operations;
        let mishap = world.mishaps.remove(&operations).inspect(|mishap| world.trace(format_args!("{mishap:?}")));
        match mishap {
            Some(Mishap::Kill) => world.is_dead = true,
            Some(Mishap::Fail(kind)) => return Err(kind.into()),
            Some(Mishap::Outage(kind)) => world.outage = Some(kind),
            Some(Mishap::Race) if world.one_in(4) => world.work(),
            Some(Mishap::Race) => world.gesture(),
            None => {}
        }
        match world.outage.or(world.is_dead.then_some(ErrorKind::Other)) {
            Some(kind) => Err(kind.into()),
            None => Ok(world),
        }
    }
}

fn name(path: &Path) -> &str {
    path.to_str().unwrap()
}

impl Disk for Door {
    fn stat(&self, path: &Path) -> io::Result<Option<Meta>> {
        let files = &self.enter()?.files;
        Ok(files.find(name(path)).map(|inode| files.meta(inode)))
    }

    fn read(&self, path: &Path, limit: u64) -> io::Result<Option<Content>> {
        let files = &self.enter()?.files;
        Ok(files.find(name(path)).filter(|&inode| files.nodes[inode].children.is_none()).map(|inode| {
            let bytes = &files.nodes[inode].bytes;
            Content {
                meta: files.meta(inode),
                bytes: bytes[bytes.len().saturating_sub(limit as usize)..].into(),
                is_being_written: false,
            }
        }))
    }

    fn list(&self, path: &Path) -> io::Result<Option<Vec<FolderEntry>>> {
        Ok(self.enter()?.files.list(name(path)))
    }

    fn resolve(&self, path: &Path) -> io::Result<Option<PathBuf>> {
        Ok(self.enter()?.files.find(name(path)).map(|_| path.into()))
    }

    fn make_folder(&self, path: &Path) -> io::Result<()> {
        self.enter()?.files.make_folder(name(path)).map(drop)
    }

    fn write(&self, path: &Path, place: WriteAt, bytes: &[u8]) -> io::Result<()> {
        let mut world = self.enter()?;
        world.witness_loss(name(path));
        world.files.write(name(path), place, bytes).map(drop)
    }

    fn sync(&self, path: &Path) -> io::Result<()> {
        self.enter()?.files.sync(name(path))
    }

    fn rename(&self, from: &Path, to: &Path, how: Rename) -> io::Result<()> {
        let mut world = self.enter()?;
        if how == Rename::Replace {
            world.witness_loss(name(to));
        }
        world.files.rename(name(from), name(to), how)?;
        world.trace(format_args!("    ralph moves {} to {}", name(from), name(to)));
        world.witness_file(name(to));
        world.witness.saw_file(name(to));
        world.adopt_follow_up(name(from), name(to));
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut world = self.enter()?;
        world.witness_loss(name(path));
        world.files.remove(name(path));
        Ok(())
    }
}

impl JobRunner for Door {
    fn offer(&mut self, id: &JobId) -> io::Result<()> {
        self.enter().map(|mut world| world.supervisors.offer(id))
    }

    fn start(&mut self, job: Job) {
        // Handing over cannot fail, but the engine can die just before it.
        drop(self.enter());
        let mut world = self.0.borrow_mut();
        if !world.is_dead {
            world.start(job);
        }
    }

    fn recover(&mut self, id: JobId) {
        self.0.borrow_mut().recover(id);
    }

    fn end(&mut self, loop_id: &LoopId) {
        let mut world = self.0.borrow_mut();
        if !world.is_dead {
            world.supervisors.end(loop_id);
        }
    }
}
