//! Jobs on a Slurm cluster. A local supervisor relays the job to one on a node, through `srun`.
//!
//! Nothing that `srun` says is believed: when a node is lost it exits 0 while the job lives on. Only
//! the lock and the record on the shared filesystem tell what happened.

use std::io;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::job::{Job, JobId};
use super::lock::Lock;
use super::serve::{self, Instruction, Message};
use crate::log::{self, OrLog};
use crate::machine::facts::JobQueue;
use crate::machine::outcome::{JobResult, OUTPUT_BYTES, Outcome};
use crate::process::Signals;
use crate::process::{Child, Stream};
use crate::{platform, text};

/// Held by the relay, so that a new watcher waits for a job in the queue instead of withdrawing it.
fn relay_lock(id: &JobId) -> PathBuf {
    id.lock.with_extension("relay")
}

/// Held by the relay while the job is queued, so that a new watcher can tell.
fn queue_lock(id: &JobId) -> PathBuf {
    id.lock.with_extension("queue")
}

/// Held by the agent itself: on another machine, that is the only sign of an orphan.
fn presence_lock(id: &JobId) -> PathBuf {
    id.lock.with_extension("node")
}

fn job_name(id: &JobId) -> String {
    format!("ralph-{}", id.loop_id)
}

pub fn relay(job: Box<Job>, ticket: &str, signals: &Signals) -> Result<Outcome> {
    let id = job.id.clone();
    let _relay = Lock::take(&relay_lock(&id), signals, || {})?;
    let in_queue = Lock::take(&queue_lock(&id), signals, || {})?;
    platform::set_mark(Some(id.mark));
    let mut srun = Command::new("srun");
    srun.args(job.slurm.iter().flatten()).args(["--ntasks=1", "--job-name", &job_name(&id)]);
    srun.arg(platform::own_program()?).arg("supervise").args(log::path());
    let order = crate::format::json_line(&Instruction::RunOnNode { job, ticket: ticket.into() });
    let complaints = match Child::spawn(&mut srun, order.as_bytes()) {
        Ok(srun) => follow(srun, in_queue, &id, signals),
        Err(error) => {
            format!("cannot run srun ({error}); install Slurm's client, or set `launcher: local`")
        }
    };
    let mut outcome = serve::settle(&id, ticket, signals)?;
    if outcome.result == JobResult::NeverStarted && !signals.told_to_end() {
        outcome.result = JobResult::Refused(format!("Slurm did not run the job: {}", complaints.trim()));
    }
    Ok(outcome)
}

/// Waits for `srun` without a time limit, since the queue costs nothing. Returns its error output.
fn follow(mut srun: Child, in_queue: Lock, id: &JobId, signals: &Signals) -> String {
    let (mut complaints, mut in_queue) = (String::new(), Some(in_queue));
    let mut sink = |stream, bytes: &[u8]| {
        if stream == Stream::Err {
            complaints = text::tail(&format!("{complaints}{}", String::from_utf8_lossy(bytes)), OUTPUT_BYTES);
        } else if in_queue.take().is_some() {
            serve::tell(&Message::Began);
        }
        ControlFlow::Continue(())
    };
    let mut cancelled_at: Option<Instant> = None;
    while !srun.has_exited() {
        // SIGTERM to `srun` would kill the job with no grace. The job may not be listed yet, so repeat.
        let again = Duration::from_secs(1);
        if signals.told_to_end() && cancelled_at.is_none_or(|at| at.elapsed() >= again) {
            cancel(id);
            cancelled_at = Some(Instant::now());
        }
        if srun.pump(cancelled_at.map_or(Duration::MAX, |_| again), signals, &mut sink).is_break() {
            break;
        }
    }
    srun.end(signals, &mut sink);
    complaints
}

/// Cancels the loop's job, if it has ever had one.
pub fn cancel(id: &JobId) {
    if relay_lock(id).exists() {
        let mut scancel = Command::new("scancel");
        scancel.args(["--name", &job_name(id)]).stdin(Stdio::null()).output().or_log("run scancel");
    }
}

/// On the node, before the agent starts.
pub fn arrive(id: &JobId, signals: &Signals) -> io::Result<Lock> {
    let presence = Lock::take(&presence_lock(id), signals, || {})?;
    presence.hand_down()?;
    serve::tell(&Message::Began);
    Ok(presence)
}

/// Waits for an earlier watcher's relay, if the loop has had one.
pub fn await_relay(id: &JobId, signals: &Signals, hurry: impl Fn()) -> io::Result<Option<Lock>> {
    if !relay_lock(id).exists() {
        return Ok(None);
    }
    if Lock::is_held(&queue_lock(id)) {
        serve::tell(&Message::Queued(JobQueue::Cluster));
        Lock::take(&queue_lock(id), signals, &hurry)?;
        serve::tell(&Message::Began);
    }
    Lock::take(&relay_lock(id), signals, hurry).map(Some)
}

/// Returns when no agent of this loop is left on any node.
pub fn await_departure(id: &JobId, signals: &Signals) -> io::Result<()> {
    if presence_lock(id).exists() {
        Lock::take(&presence_lock(id), signals, || cancel(id))?;
    }
    Ok(())
}
