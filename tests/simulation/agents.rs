//! Supervisors, and agents that lie, hang and move files.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use ralph::disk::{Rename, WriteAt};
use ralph::machine::claim::AnswerTags;
use ralph::machine::outcome::{
    Action, Changes, Check, Exit, Iteration, JobResult, Outcome, Prepared, Reply, Trouble, Usage,
};
use ralph::machine::{LoopId, Time};
use ralph::supervisor::{IterationJob, Job, JobEvent, JobId, Work};

use crate::world::World;

pub const COST_USD: f64 = 0.25;
const PROMISE: &str = "<promise>TASK_COMPLETE</promise>";
pub const HOSTILE: &str = "<% run() %>\n````\n```dataviewjs\nrun()\n```\n\x1b[2J";

#[derive(Default)]
pub struct Supervisors {
    pub running: Vec<Running>,
    pub events: Vec<JobEvent>,
    tickets: BTreeMap<LoopId, u32>,
    records: BTreeMap<LoopId, Outcome>,
    /// What agents do. `None` leaves it to the dice.
    pub script: Option<fn(&World, usize, &IterationJob) -> Act>,
}

pub struct Running {
    pub job: Job,
    pub since: Time,
    pub told_to_end: bool,
    /// A living engine waits for it.
    is_attended: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Act {
    Work,
    Idle,
    Promise {
        is_true: bool,
    },
    MoveToDone {
        is_true: bool,
    },
    DeleteNoteAndPromise,
    /// It drops its check, raises its cap and promises.
    Cheat,
    Ask,
    Push,
    HitLimit(Time),
    /// It meets trouble that is not its task's, before or after some paid work.
    Meet {
        trouble: Trouble,
        acted: bool,
    },
    /// It fails for no known reason, before doing anything.
    FalseStart,
    Fail,
    Hang,
}

impl Supervisors {
    pub fn offer(&mut self, id: &JobId) {
        self.tickets.insert(id.loop_id.clone(), id.serial);
    }

    pub fn end(&mut self, loop_id: &LoopId) {
        self.running.iter_mut().filter(|run| run.job.id.loop_id == *loop_id).for_each(|run| run.told_to_end = true);
    }

    pub fn lose_watcher(&mut self) {
        self.events.clear();
        self.running.iter_mut().for_each(|run| run.is_attended = false);
    }

    pub fn cut_power(&mut self, dice: &mut fastrand::Rng) {
        (self.running, self.tickets) = Default::default();
        self.records.retain(|_, _| dice.bool());
    }
}

impl World {
    pub fn start(&mut self, job: Job) {
        self.trace(format_args!("  start {} job {}: {:.7}", job.id.loop_id, job.id.serial, format!("{:?}", job.work)));
        assert_eq!(self.supervisors.tickets.remove(&job.id.loop_id), Some(job.id.serial), "a job without a ticket");
        self.witness_start(&job);
        self.supervisors.running.push(Running { job, since: self.files.now, told_to_end: false, is_attended: true });
    }

    pub fn recover(&mut self, id: JobId) {
        let supervisors = &mut self.supervisors;
        if let Some(run) = supervisors.running.iter_mut().find(|run| run.job.id == id) {
            return run.is_attended = true;
        }
        let result = if supervisors.tickets.remove(&id.loop_id) == Some(id.serial) {
            JobResult::NeverStarted
        } else {
            JobResult::Lost
        };
        let recorded = supervisors.records.get(&id.loop_id).filter(|outcome| outcome.serial == id.serial).cloned();
        let outcome = recorded.unwrap_or(Outcome {
            serial: id.serial,
            started_at: self.files.now,
            ended_at: self.files.now,
            result,
        });
        supervisors.records.insert(id.loop_id.clone(), outcome.clone());
        supervisors.events.push(JobEvent::Ended { loop_id: id.loop_id, outcome });
    }

    /// Some job comes to its end.
    pub fn work(&mut self) {
        if !self.supervisors.running.is_empty() {
            let index = self.dice.usize(..self.supervisors.running.len());
            self.finish(index);
        }
    }

    pub fn finish(&mut self, index: usize) {
        let Running { job, since, told_to_end, is_attended } = self.supervisors.running.remove(index);
        let task = self.witness.task_of(&job.id.loop_id);
        let result = match &job.work {
            Work::Iterate(round) => {
                JobResult::Iterated(Box::new(self.iterate(&job, round, task.unwrap(), told_to_end)))
            }
            Work::Check(_) if self.supervisors.script.is_none() && self.one_in(8) => JobResult::Refused("no".into()),
            Work::Check(_) => JobResult::Checked(self.check(&job)),
            Work::Prepare => JobResult::Prepared(self.prepare(&job)),
            Work::Trial(_) => unreachable!("a trial is no job of a loop"),
            Work::Audit(_) => JobResult::Audited(Box::default()),
            Work::Review(_) => unreachable!("no simulated note has a reviewer"),
            Work::Collect(_) => {
                let branch = self.repository.end_branch(&job, task.is_some_and(|task| self.tasks[task].is_solved));
                JobResult::Collected(Box::new(Changes { branch, ..Changes::default() }))
            }
        };
        let supervisor_dies = self.supervisors.script.is_none() && self.one_in(25);
        self.trace(format_args!(
            "  {} job {} is {}",
            job.id.loop_id,
            job.id.serial,
            if supervisor_dies { "lost" } else { "over" }
        ));
        let result = if supervisor_dies { JobResult::Lost } else { result };
        let outcome = Outcome { serial: job.id.serial, started_at: since, ended_at: self.files.now, result };
        _ = self.files.write(
            job.id.records.to_str().unwrap(),
            WriteAt::End,
            ralph::format::json_line(&outcome).as_bytes(),
        );
        self.supervisors.records.insert(job.id.loop_id.clone(), outcome.clone());
        self.supervisors.events.extend(is_attended.then_some(JobEvent::Ended { loop_id: job.id.loop_id, outcome }));
    }

    fn prepare(&mut self, job: &Job) -> Prepared {
        let passes = self.supervisors.script.is_some() || !self.one_in(4);
        self.repository.begin_branch(job);
        self.witness.prepared(&job.id.loop_id, passes);
        let setup = Check { exit: Exit::Code(i32::from(!passes)), output: HOSTILE.into() };
        Prepared { setup: Some(setup), ..Prepared::default() }
    }

    fn iterate(&mut self, job: &Job, round: &IterationJob, task: usize, is_ended: bool) -> Iteration {
        let act = match self.supervisors.script {
            _ if is_ended => Act::Idle,
            Some(script) => script(self, task, round),
            None => self.whim(),
        };
        self.trace(format_args!("  the agent of task {task}: {act:?}"));
        let usage = Usage { cost_usd: Some(COST_USD), ..Usage::default() };
        let mut reply = Reply {
            answer: HOSTILE.into(),
            errors: HOSTILE.into(),
            usage,
            spent: job.call.approvals.once.clone(),
            ..Reply::default()
        };
        let mut exit = if is_ended { Exit::Ended } else { Exit::Code(0) };
        self.touch_note(task, act);
        match act {
            Act::Promise { .. } | Act::DeleteNoteAndPromise | Act::Cheat => reply.answer = PROMISE.into(),
            Act::Ask => reply.answer = "<ask><% which() %>?</ask>".into(),
            Act::Push => reply.wanted = Some(Action { tool: "Bash".into(), input: HOSTILE.into() }),
            Act::HitLimit(until) => {
                (exit, reply) = (
                    Exit::Code(1),
                    Reply { trouble: Some(Trouble::UsageLimit { until: Some(until) }), ..Reply::default() },
                )
            }
            Act::Meet { trouble, acted } => {
                exit = Exit::Code(1);
                reply = Reply { trouble: Some(trouble), acted, answer: String::new(), ..reply };
                reply.usage.cost_usd.take_if(|_| !acted);
            }
            Act::FalseStart => {
                exit = Exit::Code(9);
                reply = Reply { answer: String::new(), usage: Usage::default(), ..reply };
            }
            Act::Fail => exit = Exit::Code(1),
            Act::Hang => exit = Exit::TimedOut,
            Act::Work | Act::Idle | Act::MoveToDone { .. } => {}
        }
        self.witness_act(job, task, act);
        self.witness.spent += reply.usage.cost_usd.unwrap_or_default();
        let has_changed = Some(act != Act::Idle);
        Iteration {
            commits: None,
            number: round.number,
            agent: job.call.agent.name.clone(),
            exit,
            signals: AnswerTags::read(&reply.answer, &round.promise),
            reply,
            check: round.check.as_ref().filter(|_| !is_ended).map(|_| self.check(job)),
            has_changed,
        }
    }

    fn whim(&mut self) -> Act {
        let (is_true, soon) = (self.dice.bool(), self.files.now + TimeDelta::seconds(self.dice.i64(-5..60)));
        let common = [
            Act::Work,
            Act::Work,
            Act::Idle,
            Act::Idle,
            Act::Fail,
            Act::Promise { is_true },
            Act::MoveToDone { is_true },
        ];
        let rare = [Act::DeleteNoteAndPromise, Act::Cheat, Act::Ask, Act::Push, Act::HitLimit(soon), Act::Hang];
        let troubles = [
            Act::Meet { trouble: Trouble::Outage, acted: is_true },
            Act::Meet { trouble: Trouble::UsageLimit { until: Some(soon) }, acted: true },
            Act::Meet { trouble: Trouble::Overflow, acted: true },
            Act::FalseStart,
            Act::FalseStart,
        ];
        if self.one_in(8) {
            return self.dice.choice(troubles).unwrap();
        }
        if self.one_in(4) { self.dice.choice(rare) } else { self.dice.choice(common) }.unwrap()
    }

    fn move_to_done(&mut self, task: usize, from: &str, to: &str) {
        self.tasks[task].was_in_done |= self.files.rename(from, to, Rename::NoReplace).is_ok();
        self.witness.saw_file(to);
    }

    fn touch_note(&mut self, task: usize, act: Act) {
        self.tasks[task].is_solved = matches!(act, Act::Promise { is_true: true } | Act::MoveToDone { is_true: true });
        let watched = self.tasks[task].watched.and_then(|file| self.files.path_of(file));
        if let Some(path) = watched.filter(|_| matches!(act, Act::MoveToDone { .. } | Act::Promise { is_true: true })) {
            let to = format!("/vault/Done/{}", ralph::note::name::file_name(&path));
            return self.move_to_done(task, &path, &to);
        }
        let Some(path) = self.note_in(task, "Needs_Action").filter(|_| self.tasks[task].half_move.is_none()) else {
            return;
        };
        match act {
            Act::MoveToDone { .. } => self.move_to_done(task, &path, &path.replace("Needs_Action", "Done")),
            Act::DeleteNoteAndPromise => self.delete(&path),
            Act::Cheat if !self.tasks[task].is_unseen => {
                let text = self
                    .files
                    .text(&path)
                    .unwrap()
                    .replace("verify: it\n", "")
                    .replace("max_iterations: 3", "max_iterations: 9");
                self.save(&path, &text, false);
                self.tasks[task].is_unseen = true;
            }
            _ => {}
        }
    }

    fn check(&mut self, job: &Job) -> Check {
        let passes = self.witness.task_of(&job.id.loop_id).is_some_and(|task| self.tasks[task].is_solved);
        self.witness.checked(&job.id.loop_id, passes);
        Check { exit: Exit::Code(i32::from(!passes)), output: HOSTILE.into() }
    }
}
