//! Ending every process of a job, wherever it has moved.

use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, getpid, kill_process, kill_process_group};

use super::signals::Waker;
use crate::log::OrLog;
use crate::platform::{self, Process};

/// The time between SIGTERM and SIGKILL.
const PATIENCE: Duration = Duration::from_secs(4);
/// Only a parent hears of a death, so the others are looked for at this pace.
pub const LOOK_AGAIN: Duration = Duration::from_millis(20);

/// Asks a set of processes to end, and insists once its patience has run out.
pub struct Ending {
    deadline: Instant,
    asked: Vec<Pid>,
    group: Option<Pid>,
}

impl Ending {
    /// Begins with a process group, which is quicker to signal than a tree is to list.
    pub fn begin(group: Option<(Pid, Signal)>) -> Self {
        if let Some((group, signal)) = group {
            sent(kill_process_group(group, signal));
        }
        let group = group.map(|(group, _)| group);
        Self { deadline: Instant::now() + PATIENCE, asked: Vec::new(), group }
    }

    pub fn press(&mut self, processes: &[Process]) {
        let group = self.group.take().map(|group| group.as_raw_nonzero().get());
        // What a process starts after it has been asked is its clean-up, and is left to it.
        let has_asked = !self.asked.is_empty();
        let is_clean_up = |process: &Process| has_asked && process.has_parent_among(processes);
        for process in processes {
            if Instant::now() >= self.deadline {
                sent(kill_process(process.pid, Signal::KILL));
            } else if !self.asked.contains(&process.pid) && !is_clean_up(process) {
                // Many programs take a second SIGTERM as an order to skip their clean-up.
                self.asked.push(process.pid);
                if Some(process.group) != group {
                    sent(kill_process(process.pid, Signal::TERM));
                }
            }
        }
    }
}

/// That the process has ended by itself meanwhile is no error.
fn sent(result: Result<(), Errno>) {
    if result != Err(Errno::SRCH) {
        result.or_log("signal a process");
    }
}

pub fn descendants() -> Vec<Process> {
    let mut others = platform::processes();
    let mut found = Vec::new();
    let mut parents = vec![getpid()];
    while let Some(parent) = parents.pop() {
        for child in others.extract_if(.., |process| process.parent == parent.as_raw_nonzero().get()) {
            parents.push(child.pid);
            found.push(child);
        }
    }
    found
}

/// The other processes that bear this mark.
pub fn marked(mark: u64) -> Vec<Process> {
    platform::marked(mark).into_iter().filter(|process| process.pid != getpid()).collect()
}

/// Ends what a supervisor that died has left behind.
pub fn end_marked(mark: u64, waker: &Waker) {
    end_all(|| marked(mark), waker);
}

/// Ends what a child has left behind on a system that hands orphans to another process.
pub fn end_strays(child: Pid, waker: &Waker) {
    end_all(|| platform::strays(child), waker);
}

fn end_all(find: impl Fn() -> Vec<Process>, waker: &Waker) {
    let mut ending = Ending::begin(None);
    // A process that forks and exits during one look is missed, and its child found by the next.
    while let Some(found) = (0..2).map(|_| find()).find(|found| !found.is_empty()) {
        ending.press(&found);
        waker.wait(&[], Some(LOOK_AGAIN));
    }
}
