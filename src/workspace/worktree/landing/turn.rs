//! Landings on one target take turns, and each first clears up after one that was cut short.
//!
//! The turn is a lock on a file of the host's. While git changes the user's repository, that file says what it does.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::take_back::take_back;
use crate::git::{Git, Output};
use crate::machine::outcome::Exit;
use crate::text;
use crate::workspace::worktree::{branch, files, reference, replica};

/// What a git of Ralph's has left is no younger than this, counted from its start. A younger lock is the user's.
const LONGEST_RUN: Duration = Duration::from_secs(60);
/// Files are stamped by a coarser clock.
const CLOCK_TICK: Duration = Duration::from_millis(10);
/// A git that is alive lets go of a lock within this time, unless it waits for a person.
const LOCK_GRACE: Duration = Duration::from_millis(200);

const LOCKS_OF_REPOSITORY: [&str; 3] = ["packed-refs.lock", "packed-refs.new", "reftable/tables.list.lock"];
const LOCKS_OF_CHECKOUT: [&str; 4] = ["HEAD.lock", "ORIG_HEAD.lock", "AUTO_MERGE.lock", "reftable/tables.list.lock"];

pub struct Turn {
    pub identity: String,
    file: Arc<File>,
    git: Git<'static>,
}

/// A checkout's way from one commit to another.
#[derive(Serialize, Deserialize)]
pub struct FastForward {
    pub folder: PathBuf,
    pub from: String,
    pub to: String,
}

/// What a git is about to change.
#[derive(Serialize, Deserialize)]
struct Intent {
    branch: String,
    checkout: Option<FastForward>,
    /// When it began, and when the last attempt did to take it back.
    starts: Vec<SystemTime>,
}

impl Turn {
    pub fn take(folder: &Path, git: &Git<'static>, target: &str) -> Result<Self> {
        let identity = format!("{} {target}", replica::common_dir(git.folder())?.display());
        fs_err::create_dir_all(folder)?;
        let path = folder.join(format!("{:x}", text::digest(&identity)));
        let mut file = File::from(fs_err::OpenOptions::new().read(true).write(true).create(true).open(path)?);
        file.lock()?;
        let mut left = Vec::new();
        file.read_to_end(&mut left)?;
        let file = Arc::new(file);
        let turn = Self { identity, git: git.clone().holding(file.clone()), file };
        // Git does not start before the intent is whole.
        if let Some(Ok(intent)) = serde_json::Deserializer::from_slice(&left).into_iter().next() {
            turn.clear_up(intent, true).context("clearing up after a landing that was cut short")?;
        }
        Ok(turn)
    }

    /// Runs a git that changes `branch`, and perhaps a checkout. If it does not finish, all is as it was.
    pub fn run(&self, git: Git, args: &[&str], branch: &str, checkout: Option<FastForward>) -> Result<Output> {
        let mut intent = Intent { branch: branch.into(), checkout, starts: Vec::new() };
        self.announce(&mut intent)?;
        let output = git.holding(self.file.clone()).output(args, b"")?;
        match output.exit {
            Exit::Code(0) => self.file.set_len(0)?,
            Exit::Code(_) => self.clear_up(intent, false)?,
            _ => self.clear_up(intent, true)?,
        }
        Ok(output)
    }

    fn announce(&self, intent: &mut Intent) -> Result<()> {
        intent.starts.push(SystemTime::now() - CLOCK_TICK);
        self.file.write_all_at(&serde_json::to_vec(intent)?, 0)?;
        Ok(self.file.sync_data()?)
    }

    /// A git that exits by itself leaves no lock, so then any that is there is someone else's.
    fn clear_up(&self, mut intent: Intent, was_killed: bool) -> Result<()> {
        let now = branch::find(&self.git, &intent.branch)?;
        // Otherwise the move is complete, or the user has gone on from there.
        let is_half_done = now
            .zip(intent.checkout.as_ref())
            .is_some_and(|(now, change)| now.tip == change.from && now.checkout.as_ref() == Some(&change.folder));
        if was_killed {
            self.drop_locks(&intent, is_half_done)?;
        }
        if is_half_done {
            self.announce(&mut intent)?;
        }
        if let Some(change) = intent.checkout.as_ref().filter(|_| is_half_done) {
            take_back(&self.git.moved_to(&change.folder), change, &|time| intent.covers(time))?;
        }
        Ok(self.file.set_len(0)?)
    }

    fn drop_locks(&self, intent: &Intent, is_half_done: bool) -> Result<()> {
        let common = replica::common_dir(self.git.folder())?;
        let checkout = intent.checkout.as_ref().map(|change| change.folder.as_path()).filter(|it| it.exists());
        let own = replica::git_dir(checkout.unwrap_or(self.git.folder()))?;
        let mut locks = vec![common.join(reference(&intent.branch)).with_added_extension("lock")];
        locks.extend(LOCKS_OF_REPOSITORY.map(|name| common.join(name)));
        locks.extend(LOCKS_OF_CHECKOUT.map(|name| own.join(name)));
        if is_half_done {
            locks.push(own.join("index.lock"));
        }
        let stamp = |lock: &Path| lock.symlink_metadata().and_then(|it| it.modified()).ok();
        let left = |lock: PathBuf| Some((stamp(&lock).filter(|&time| intent.covers(time))?, lock));
        let left: Vec<_> = locks.into_iter().filter_map(left).collect();
        if !left.is_empty() {
            std::thread::sleep(LOCK_GRACE);
        }
        left.iter().filter(|(time, lock)| stamp(lock) == Some(*time)).try_for_each(|(_, lock)| files::remove(lock))
    }
}

impl Intent {
    /// Whether a file with this time may have been written by its git.
    fn covers(&self, time: SystemTime) -> bool {
        self.starts.iter().any(|&start| (start..start + LONGEST_RUN).contains(&time))
    }
}
