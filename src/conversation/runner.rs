//! Has the conversation do the iterations. Checks and the rest go to a supervisor.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use crate::format::json_line;
use crate::log::OrLog;
use crate::machine::{LoopId, Time};
use crate::process::Waker;
use crate::supervisor::{Job, JobEvent, JobId, JobRunner, Pool, Work};
use crate::workspace::checkpoint::{Recorder, Turn};

pub struct ConversationRunner {
    pool: Pool,
    /// The answer to the iteration that the last call handed out.
    answer: Option<String>,
    /// That iteration, while no answer has come.
    open: Option<Job>,
    prompt: Option<io::Result<String>>,
    jobs_out: usize,
}

/// Where an iteration waits between two calls.
fn parked(id: &JobId) -> PathBuf {
    id.lock.with_file_name("iteration.json")
}

impl ConversationRunner {
    pub fn new(answer: Option<String>) -> Self {
        Self { pool: Pool::default(), answer, open: None, prompt: None, jobs_out: 0 }
    }

    pub fn is_busy(&self) -> bool {
        self.jobs_out > 0
    }

    pub fn take_prompt(&mut self) -> Result<Option<String>> {
        Ok(self.prompt.take().transpose()?)
    }

    pub fn wait(&mut self, waker: &Waker, timeout: Option<Duration>) -> Vec<JobEvent> {
        let events = self.pool.wait(waker, timeout);
        self.jobs_out -= events.iter().filter(|event| matches!(event, JobEvent::Ended { .. })).count();
        events
    }

    /// Has the check run, and the iteration recorded.
    fn conclude(&mut self, mut job: Job, answer: String) {
        if let Work::Iterate(round) = &mut job.work {
            round.answered = round.answered.take().map(|(since, _)| (since, answer));
        }
        self.jobs_out += 1;
        // The machine may have been restarted since the first ticket. Without one the job is refused.
        self.pool.offer(&job.id).or_log("offer the job");
        self.pool.start(job);
    }
}

impl JobRunner for ConversationRunner {
    fn offer(&mut self, id: &JobId) -> io::Result<()> {
        self.pool.offer(id)
    }

    fn start(&mut self, mut job: Job) {
        let Work::Iterate(round) = &mut job.work else {
            self.jobs_out += 1;
            return self.pool.start(job);
        };
        round.answered = Some((Time::from(std::time::SystemTime::now()), String::new()));
        // The supervisor refuses a round whose check cannot run. Better before the work than after.
        if round.check.as_ref().is_some_and(|check| job.call.check(check).is_err()) {
            return self.conclude(job, String::new());
        }
        let prompt = std::mem::take(&mut round.prompt);
        let turn = Turn { iteration: job.iteration, is_check: false, lock: None, is_told_to_end: &|| false };
        let mut recorder = Recorder::default();
        if let Err(error) = recorder.begin(&job.scope, turn).and_then(|_| recorder.sync())
            && job.scope.place.copies
        {
            self.prompt = Some(Err(io::Error::other(format!("no checkpoint could be taken: {error:#}"))));
            return;
        }
        self.prompt = Some(fs_err::write(parked(&job.id), json_line(&job)).map(|()| prompt));
        self.open = Some(job);
    }

    fn recover(&mut self, id: JobId) {
        // Without it the iteration is given back, and its prompt is sent again.
        let read = || anyhow::Ok(serde_json::from_slice::<Job>(&fs_err::read(parked(&id))?)?);
        let job = read().or_log("read the open iteration");
        match job.filter(|job| job.id == id) {
            Some(job) => match self.answer.take() {
                Some(answer) => self.conclude(job, answer),
                None => self.open = Some(job),
            },
            None => {
                self.jobs_out += 1;
                self.pool.recover(id);
            }
        }
    }

    fn end(&mut self, loop_id: &LoopId) {
        // The conversation cannot be interrupted from here; its iteration just stops counting.
        let Some(mut job) = self.open.take_if(|job| job.id.loop_id == *loop_id) else {
            return self.pool.end(loop_id);
        };
        if let Work::Iterate(round) = &mut job.work {
            round.check = None;
            self.prompt = None;
        }
        self.conclude(job, String::new());
    }
}
