//! Does one job, under its loop's lock.

use std::ops::ControlFlow;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use super::child::{Child, Stream};
use super::job::{Job, Round, Work};
use super::lock::Lock;
use super::log::{Log, Raw};
use super::signals::Signals;
use super::survey;
use super::worktree::Checkout;
use crate::agent::Kind;
use crate::machine::Time;
use crate::machine::claim::Signals as Said;
use crate::machine::outcome::{ANSWER_BYTES, Changes, Check, Exit, Iteration, OUTPUT_BYTES, Outcome, Ran, Reply};
use crate::text;

struct Worker<'a> {
    job: &'a Job,
    lock: &'a Lock,
    signals: &'a Signals,
    log: Log<'a>,
}

pub fn perform(job: &Job, lock: &Lock, signals: &Signals) -> Outcome {
    let started_at = match &job.work {
        Work::Iterate(Round { answered: Some((since, _)), .. }) => *since,
        _ => lock.now(),
    };
    let mut worker = Worker { job, lock, signals, log: Log::new(&job.log) };
    let ran = match worker.run(started_at) {
        // Git may have been cut short, and what it was doing can be done again.
        Err(_) | Ok(Ran::Wrapped(_)) if signals.told_to_end() => Ran::NeverStarted,
        Ok(ran) => ran,
        Err(error) => {
            worker.log.line(&format!("── Could not be done: {error:#}"));
            Ran::Refused(format!("{error:#}"))
        }
    };
    Outcome { serial: job.id.serial, started_at, ended_at: chrono::Utc::now(), ran }
}

impl Worker<'_> {
    fn run(&mut self, started_at: Time) -> Result<Ran> {
        let job = self.job;
        Ok(match &job.work {
            _ if self.signals.told_to_end() => Ran::NeverStarted,
            Work::Prepare { worktree, setup } => {
                if let Some(worktree) = worktree {
                    Checkout::of(worktree, self.signals)?.make()?;
                }
                Ran::Prepared { setup: setup.as_ref().map(|setup| self.check("Setup", setup)) }
            }
            Work::Iterate(round) => Ran::Iterated(Box::new(self.iterate(round, started_at)?)),
            Work::Check(check) => Ran::Checked(self.check("Check", check)),
            Work::Wrap { worktree: Some(worktree), commit_message, .. } => {
                // No later job would make up for a git that was killed or found a lock taken.
                let finish = || Checkout::of(worktree, self.signals)?.finish(commit_message);
                Ran::Wrapped(finish().or_else(|_| finish()).or_else(|_| finish())?)
            }
            Work::Wrap { since: None, .. } => Ran::Wrapped(Changes::default()),
            Work::Wrap { since: Some(since), .. } => {
                Ran::Wrapped(survey::changes(&job.call.fence.workdir, &job.unseen, *since))
            }
        })
    }

    fn iterate(&mut self, round: &Round, started_at: Time) -> Result<Iteration> {
        let job = self.job;
        // An agent whose claim could never be checked is not worth paying for.
        round.check.as_ref().map(|check| job.call.check(check)).transpose()?;
        let (exit, mut reply) = match &round.answered {
            None => self.agent(round)?,
            Some((_, answer)) => {
                self.log.line(&format!("{}\n{answer}", round.heading));
                (Exit::Code(0), Reply { answer: answer.clone(), ..Reply::default() })
            }
        };
        let agent_ended_at = self.lock.now();
        if exit != Exit::Code(0) {
            self.log.line(&format!("── The agent {exit}"));
        }
        let signals = Said::read(&reply.answer, &round.promise);
        reply.answer = text::tail(reply.answer.trim(), ANSWER_BYTES);
        reply.errors = text::tail(reply.errors.trim(), OUTPUT_BYTES);
        let goes_on = !self.signals.told_to_end();
        let look = round.look.as_ref().filter(|_| goes_on);
        let ran = (started_at, agent_ended_at);
        let progress = look.map(|look| survey::progress(&job.call.fence.workdir, &job.unseen, look, ran));
        let check = round.check.as_ref().filter(|_| goes_on).map(|check| self.check("Check", check));
        let agent = job.call.agent.name.clone();
        Ok(Iteration { number: round.number, agent, exit, agent_ended_at, reply, signals, check, progress })
    }

    fn agent(&mut self, round: &Round) -> Result<(Exit, Reply)> {
        let job = self.job;
        let (command, mut reader) = job.call.start(&round.prompt)?;
        let mut child = self.spawn(command, round.prompt.as_bytes())?;
        child.farewell = job.call.agent.farewell();
        self.log.line(&round.heading);
        // A plain agent's stream is its log.
        let mut raw = Raw::new((job.call.agent.kind != Kind::Plain).then_some(&job.raw));
        let mut lines = String::new();
        let exit = child.run(job.limits.timeout, job.limits.idle_timeout, self.signals, &mut |stream, bytes| {
            let flow = match stream {
                Stream::Out => reader.stdout(bytes, &mut lines),
                Stream::Err => reader.stderr(bytes, &mut lines),
            };
            self.log.write(&lines);
            lines.clear();
            raw.write(bytes);
            flow
        });
        let reply = reader.finish(exit, chrono::Utc::now(), &mut lines);
        self.log.write(&lines);
        self.log.end_line();
        Ok((exit, reply))
    }

    fn check(&mut self, name: &str, shell_command: &str) -> Check {
        self.log.line(&format!("── {name}: {shell_command}"));
        let check = match self.job.call.check(shell_command).and_then(|command| self.spawn(command, b"")) {
            Ok(child) => self.collect(child),
            Err(error) => Check { exit: Exit::Code(127), output: format!("{error:#}") },
        };
        let result = if check.passed() { "passed".into() } else { format!("failed: it {}", check.exit) };
        self.log.line(&format!("── {name} {result}"));
        check
    }

    fn collect(&mut self, child: Child) -> Check {
        let mut last = Vec::new();
        let exit = child.run(self.job.limits.timeout, Duration::MAX, self.signals, &mut |_, bytes| {
            self.log.write(&String::from_utf8_lossy(bytes));
            last.extend_from_slice(bytes);
            last.drain(..last.len().saturating_sub(2 * OUTPUT_BYTES));
            ControlFlow::Continue(())
        });
        let output = String::from_utf8_lossy(&last);
        Check { exit, output: text::tail(text::printable(&output).trim_end(), OUTPUT_BYTES) }
    }

    fn spawn<'i>(&self, mut command: Command, input: &'i [u8]) -> Result<Child<'i>> {
        let workdir = &self.job.call.fence.workdir;
        command.current_dir(workdir).env("PWD", workdir).envs(self.job.env.iter().cloned());
        Child::spawn(&mut command, input)
            .with_context(|| format!("cannot run {} in {}", command.get_program().display(), workdir.display()))
    }
}
