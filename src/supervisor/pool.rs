//! The watcher's supervisors. One is kept ready, so that a job never waits for a process to start.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::process::{Child, ChildStdout, Stdio};
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::process::{Pid, Signal, kill_process};

use super::job::{Job, JobEvent, JobId, JobRunner};
use super::lock;
use super::serve::{self, Instruction, Message};
use crate::format::json_line;
use crate::log::{self, OrLog};
use crate::machine::LoopId;
use crate::machine::facts::JobQueue;
use crate::machine::outcome::JobResult;
use crate::platform;
use crate::process::Waker;

/// The pause before another try, when a job's fate cannot be found out.
const RETRY: Duration = Duration::from_secs(1);
/// A supervisor that starts at once would take the processor from the job that has just begun.
const SPARE_DELAY: Duration = Duration::from_millis(20);

pub struct Pool {
    boot: String,
    busy: BTreeMap<LoopId, Busy>,
    idle: Vec<Supervisor>,
    /// Jobs that have no supervisor, with whether they were told to end.
    unattended: Vec<(JobId, bool)>,
    retry_at: Option<Instant>,
    /// When to start the next supervisor, if none is idle by then.
    spare_at: Option<Instant>,
    /// Processes that are about to exit, and have to be collected.
    leaving: Vec<Supervisor>,
    events: Vec<JobEvent>,
}

struct Supervisor {
    process: Child,
    reports: BufReader<ChildStdout>,
}

struct Busy {
    supervisor: Supervisor,
    id: JobId,
    is_recovering: bool,
    told_to_end: bool,
}

impl Default for Pool {
    fn default() -> Self {
        Self {
            boot: platform::boot_id().unwrap_or_else(|| fastrand::u64(..).to_string()),
            busy: BTreeMap::new(),
            idle: Vec::new(),
            unattended: Vec::new(),
            retry_at: None,
            spare_at: None,
            leaving: Vec::new(),
            events: Vec::new(),
        }
    }
}

impl Pool {
    /// Sleeps until there is news, the bell rings, or the time is up.
    pub fn wait(&mut self, waker: &Waker, timeout: Option<Duration>) -> Vec<JobEvent> {
        self.reassign();
        let alarm = self.retry_at.into_iter().chain(self.spare_at.filter(|_| self.idle.is_empty())).min();
        let alarm = alarm.map(|at| at.saturating_duration_since(Instant::now()));
        let at_once = (!self.events.is_empty()).then_some(Duration::ZERO);
        let supervisors = self.busy.values().map(|busy| &busy.supervisor).chain(&self.leaving);
        let pipes: Vec<_> = supervisors.map(|one| (one.reports.get_ref().as_fd(), PollFlags::IN)).collect();
        let mut ready = waker.wait(&pipes, [timeout, alarm, at_once].into_iter().flatten().min()).into_iter();
        let heard: Vec<LoopId> = self.busy.keys().filter(|_| ready.next() == Some(true)).cloned().collect();
        self.leaving.retain_mut(|one| ready.next() != Some(true) || one.process.wait().is_err());
        heard.into_iter().for_each(|loop_id| self.hear(loop_id));
        std::mem::take(&mut self.events)
    }

    /// Has exactly one supervisor ready. Call it when nothing is urgent.
    pub fn keep_one_ready(&mut self) {
        while self.idle.len() > 1 {
            let spare = self.idle.remove(0);
            self.dismiss(spare);
        }
        let is_due = self.spare_at.take_if(|at| *at <= Instant::now()).is_some();
        if self.idle.is_empty() && (is_due || self.busy.is_empty()) {
            self.idle.extend(Supervisor::spawn().or_log("start a supervisor"));
        }
    }

    fn hear(&mut self, loop_id: LoopId) {
        let Some(mut busy) = self.busy.remove(&loop_id) else { return };
        let mut line = String::new();
        busy.supervisor.reports.read_line(&mut line).or_log("hear from a supervisor");
        match serde_json::from_str(&line) {
            Ok(report @ (Message::Queued(_) | Message::Began)) => {
                self.events.push(match report {
                    Message::Queued(queue) => JobEvent::Queued { loop_id: loop_id.clone(), queue },
                    _ => JobEvent::Began { loop_id: loop_id.clone() },
                });
                let has_more = !busy.supervisor.reports.buffer().is_empty();
                self.busy.insert(loop_id.clone(), busy);
                if has_more {
                    self.hear(loop_id);
                }
            }
            Ok(Message::Ended { outcome, takes_more }) => {
                self.events.push(JobEvent::Ended { loop_id, outcome });
                // A signal may still be on its way, and must not hit another job.
                if takes_more && !busy.told_to_end {
                    self.idle.push(busy.supervisor);
                } else {
                    self.dismiss(busy.supervisor);
                }
            }
            Err(error) => {
                let _span = log::enter_loop(&loop_id);
                tracing::warn!("its supervisor has died ({error}); another is sent after the job");
                if busy.is_recovering {
                    self.retry_at = Some(Instant::now() + RETRY);
                }
                self.unattended.push((busy.id, busy.told_to_end));
                self.dismiss(busy.supervisor);
                self.reassign();
            }
        }
    }

    /// Sends a supervisor after each job that has none.
    fn reassign(&mut self) {
        if self.retry_at.is_some_and(|at| at > Instant::now()) {
            return;
        }
        self.retry_at = None;
        for (id, told_to_end) in std::mem::take(&mut self.unattended) {
            let order = Instruction::Recover { id: id.clone(), ticket: self.ticket(&id), end_it: told_to_end };
            if self.assign(&id, &order).or_log("start a supervisor").is_none() {
                self.retry_at = Some(Instant::now() + RETRY);
                self.unattended.push((id, told_to_end));
            }
        }
    }

    fn assign(&mut self, id: &JobId, order: &Instruction) -> io::Result<()> {
        let line = json_line(order);
        let supervisor = loop {
            let is_fresh = self.idle.is_empty();
            let mut supervisor = self.idle.pop().map_or_else(Supervisor::spawn, Ok)?;
            match supervisor.process.stdin.as_mut().map(|orders| orders.write_all(line.as_bytes())) {
                Some(Err(error)) if is_fresh => return Err(error),
                Some(Ok(())) => break supervisor,
                _ => self.dismiss(supervisor),
            }
        };
        self.spare_at = Some(Instant::now() + SPARE_DELAY);
        let is_recovering = matches!(order, Instruction::Recover { .. });
        let told_to_end = matches!(order, Instruction::Recover { end_it: true, .. });
        self.busy.insert(id.loop_id.clone(), Busy { supervisor, id: id.clone(), is_recovering, told_to_end });
        Ok(())
    }

    fn dismiss(&mut self, mut supervisor: Supervisor) {
        supervisor.process.stdin = None;
        self.leaving.push(supervisor);
    }

    fn ticket(&self, id: &JobId) -> String {
        lock::ticket(id.serial, &self.boot)
    }
}

impl JobRunner for Pool {
    fn offer(&mut self, id: &JobId) -> io::Result<()> {
        lock::offer(&id.lock, &self.ticket(id))
    }

    fn start(&mut self, job: Job) {
        let (id, is_for_cluster) = (job.id.clone(), job.is_for_cluster());
        let loop_id = id.loop_id.clone();
        match self.assign(&id, &Instruction::Run { ticket: self.ticket(&id), job: Box::new(job) }) {
            Ok(()) => {
                self.events.extend(is_for_cluster.then_some(JobEvent::Queued { loop_id, queue: JobQueue::Cluster }))
            }
            Err(error) => {
                let refusal = JobResult::Refused(format!("cannot start a supervisor: {error}"));
                self.events.push(JobEvent::Ended { loop_id, outcome: serve::unrecorded(&id, refusal) });
            }
        }
    }

    fn recover(&mut self, id: JobId) {
        // An engine that follows a moved vault has the same pool as the one before it.
        if !self.busy.contains_key(&id.loop_id) && self.unattended.iter().all(|(known, _)| *known != id) {
            self.unattended.push((id, false));
        }
    }

    fn end(&mut self, loop_id: &LoopId) {
        if let Some(busy) = self.busy.get_mut(loop_id).filter(|busy| !busy.told_to_end) {
            // If the signal comes too early and kills it, another is sent after the job at once.
            busy.told_to_end = true;
            busy.is_recovering = false;
            // The supervisor is a child that has not been collected, so its id cannot be another's.
            kill_process(Pid::from_child(&busy.supervisor.process), Signal::TERM).or_log("end a job");
        }
        for (_, told_to_end) in self.unattended.iter_mut().filter(|(id, _)| id.loop_id == *loop_id) {
            *told_to_end = true;
        }
    }
}

impl Drop for Pool {
    /// Idle supervisors go with the watcher. Busy ones finish their jobs.
    fn drop(&mut self) {
        for mut supervisor in self.idle.drain(..).chain(self.leaving.drain(..)) {
            supervisor.process.wait().or_log("wait for a supervisor");
        }
    }
}

impl Supervisor {
    fn spawn() -> io::Result<Self> {
        let mut command = platform::own_command()?;
        command
            .arg("supervise")
            .args(log::path())
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut process = command.spawn()?;
        let reports = process.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self { process, reports: BufReader::with_capacity(1024, reports) })
    }
}
