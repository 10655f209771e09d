//! The supervisor process: it takes instructions on standard input, one at a time, until that closes.

use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use anyhow::Result;
use rustix::process::{Signal, kill_process};
use serde::{Deserialize, Serialize};

use super::job::{Job, JobId};
use super::lock::Lock;
use super::{slurm, work};
use crate::format::json_line;
use crate::log::{self, OrLog};
use crate::machine::facts::JobQueue;
use crate::machine::outcome::{JobResult, Outcome};
use crate::platform;
use crate::process::Signals;
use crate::process::tree;
use crate::workspace::checkpoint::Recorder;

#[derive(Serialize, Deserialize)]
pub enum Instruction {
    Run {
        job: Box<Job>,
        ticket: String,
    },
    /// The same, on a node of a cluster.
    RunOnNode {
        job: Box<Job>,
        ticket: String,
    },
    /// Find out what became of a job whose supervisor is not ours, or has died.
    Recover {
        id: JobId,
        ticket: String,
        end_it: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub enum Message {
    Queued(JobQueue),
    Began,
    Ended { outcome: Outcome, takes_more: bool },
}

impl Instruction {
    fn job_id(&self) -> &JobId {
        match self {
            Self::Run { job, .. } | Self::RunOnNode { job, .. } => &job.id,
            Self::Recover { id, .. } => id,
        }
    }
}

/// `ralph supervise [LOG]`
pub fn supervise(log: Option<&Path>) -> Result<()> {
    log.map(log::start);
    let signals = Signals::install()?;
    // Out of reach of the terminal's Ctrl+C and hang-up. Under Slurm it leads a group already.
    match rustix::process::setsid() {
        Ok(_) | Err(rustix::io::Errno::PERM) => {}
        Err(errno) => return Err(errno.into()),
    }
    platform::adopt_orphans()?;
    let mut recorder = Recorder::default();
    let mut instructions = io::stdin().lock().lines();
    while !signals.told_to_end() {
        signals.set_idle(true);
        let Some(line) = instructions.next() else { break };
        signals.set_idle(false);
        let instruction: Instruction = serde_json::from_str(&line?)?;
        let _span = log::enter_loop(&instruction.job_id().loop_id);
        let (outcome, takes_more) = match instruction {
            Instruction::Run { job, ticket } if job.is_for_cluster() => (slurm::relay(job, &ticket, &signals), true),
            Instruction::Run { job, ticket } => (run(&job, &ticket, false, &signals, &mut recorder), true),
            Instruction::RunOnNode { job, ticket } => (run(&job, &ticket, true, &signals, &mut recorder), false),
            Instruction::Recover { id, ticket, end_it } => (recover(&id, &ticket, end_it, &signals), true),
        };
        platform::set_mark(None);
        let takes_more = takes_more && !signals.told_to_end();
        let outcome = outcome?;
        let (serial, result): (_, &str) = (outcome.serial, (&outcome.result).into());
        tell(&Message::Ended { outcome, takes_more });
        tracing::info!(serial, result, "the job is over");
        if !takes_more {
            break;
        }
    }
    Ok(())
}

/// The watcher may have died, and the next one reads the record instead.
pub fn tell(message: &Message) {
    io::stdout().write_all(json_line(message).as_bytes()).or_log("tell the watcher");
}

fn run(job: &Job, ticket: &str, on_node: bool, signals: &Signals, recorder: &mut Recorder) -> Result<Outcome> {
    let taken = Lock::take(&job.id.lock, signals, || {}).and_then(|lock| Ok((lock.take_ticket(ticket)?, lock)));
    let (lock, _presence) = match taken {
        Ok((true, lock)) => (lock, on_node.then(|| slurm::arrive(&job.id, signals)).transpose()?),
        Ok((false, _)) => {
            return Ok(unrecorded(&job.id, JobResult::Refused("its ticket was withdrawn".into())));
        }
        Err(error) => return Ok(unrecorded(&job.id, JobResult::Refused(error.to_string()))),
    };
    platform::set_mark(Some(job.id.mark));
    let outcome = work::perform(job, &lock, signals, recorder);
    record(&job.id, &outcome);
    platform::set_mark(None);
    Ok(outcome)
}

fn recover(id: &JobId, ticket: &str, end_it: bool, signals: &Signals) -> Result<Outcome> {
    if end_it {
        signal_hook::low_level::raise(signal_hook::consts::SIGTERM)?;
    }
    // The host's state may have been wiped under the job.
    id.lock.parent().map(fs_err::create_dir_all).transpose()?;
    let _relay = slurm::await_relay(id, signals, || end_supervisor(id))?;
    settle(id, ticket, signals)
}

/// Waits for the job's supervisor, ends what it may have left, and says what came of the job.
pub fn settle(id: &JobId, ticket: &str, signals: &Signals) -> Result<Outcome> {
    let lock = Lock::take(&id.lock, signals, || end_supervisor(id))?;
    // An outcome is recorded only when no process is left, so the costly search can be skipped.
    if let Some(outcome) = recorded(id) {
        return Ok(outcome);
    }
    let never_started = lock.take_ticket(ticket)?;
    tree::end_marked(id.mark, &signals.waker);
    slurm::await_departure(id, signals)?;
    // If the lock's file was wiped, the job's supervisor has been ended only just now.
    if let Some(outcome) = recorded(id) {
        return Ok(outcome);
    }
    let outcome = unrecorded(id, if never_started { JobResult::NeverStarted } else { JobResult::Lost });
    record(id, &outcome);
    Ok(outcome)
}

/// Tells the job's supervisor to end it. That is the marked process whose parent bears no mark.
fn end_supervisor(id: &JobId) {
    let marked = tree::marked(id.mark);
    for top in marked.iter().filter(|process| !process.has_parent_among(&marked)) {
        kill_process(top.pid, Signal::TERM).or_log("end an earlier supervisor");
    }
    slurm::cancel(id);
}

pub fn unrecorded(id: &JobId, result: JobResult) -> Outcome {
    let now = chrono::Utc::now();
    Outcome { serial: id.serial, started_at: now, ended_at: now, result }
}

/// If the disk is full, the watcher still hears of the outcome through the pipe.
fn record(id: &JobId, outcome: &Outcome) {
    // The first line end closes whatever a crash has left half written.
    let line = format!("\n{}", json_line(outcome));
    log::append_to(&id.records).and_then(|mut file| file.write_all(line.as_bytes())).or_log("record the outcome");
}

fn recorded(id: &JobId) -> Option<Outcome> {
    let file = id.records.exists().then(|| fs_err::File::open(&id.records))?.or_log("read the outcomes")?;
    let lines = BufReader::new(file).split(b'\n').map_while(|line| line.or_log("read the outcomes"));
    let lines = lines.filter(|line| !line.is_empty());
    let mut outcomes = lines.filter_map(|line| serde_json::from_slice::<Outcome>(&line).or_log("read an outcome"));
    outcomes.find(|outcome| outcome.serial == id.serial)
}
