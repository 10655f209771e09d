//! Runs one command to its end: input fed, output streamed, time limits kept, no process left.

use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::ControlFlow;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::process::{Pid, Signal, WaitOptions, wait};

use super::signals::Signals;
use super::tree::{self, Ending};
use crate::machine::outcome::Exit;

const CHUNK_BYTES: usize = 64 * 1024;
const LOOK_EVERY: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Out,
    Err,
}

pub struct Child<'a> {
    pid: Pid,
    exit: Option<Exit>,
    /// What asks the command itself to end.
    pub end_signal: Signal,
    stdin: Option<File>,
    input: &'a [u8],
    outputs: Vec<(Stream, File)>,
    last_output: Instant,
    buffer: Vec<u8>,
}

/// Takes a piece of output. `Break` ends the command.
pub type Sink<'a> = &'a mut dyn FnMut(Stream, &[u8]) -> ControlFlow<()>;

/// Follows a command more closely than a [`Sink`].
pub trait Listener {
    /// Takes a piece of output. `Break` ends the command.
    fn hear(&mut self, stream: Stream, bytes: &[u8]) -> ControlFlow<()>;

    /// Is given the time since the start, twice a second at most. `true` counts as output does.
    fn look(&mut self, elapsed: Duration) -> ControlFlow<(), bool>;

    /// Whether it has to look even while the command is silent.
    fn keeps_looking(&self) -> bool;
}

impl Listener for Sink<'_> {
    fn hear(&mut self, stream: Stream, bytes: &[u8]) -> ControlFlow<()> {
        self(stream, bytes)
    }

    fn look(&mut self, _: Duration) -> ControlFlow<(), bool> {
        ControlFlow::Continue(false)
    }

    fn keeps_looking(&self) -> bool {
        false
    }
}

impl<'a> Child<'a> {
    pub fn spawn(command: &mut Command, input: &'a [u8]) -> io::Result<Self> {
        // In a group of its own, a script's `kill 0` does not reach the supervisor.
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn()?;
        let outputs = [(Stream::Out, unblock(child.stdout.take())), (Stream::Err, unblock(child.stderr.take()))];
        let mut spawned = Self {
            pid: Pid::from_child(&child),
            exit: None,
            end_signal: Signal::TERM,
            stdin: unblock(child.stdin.take()),
            input,
            outputs: outputs.into_iter().filter_map(|(stream, pipe)| Some((stream, pipe?))).collect(),
            last_output: Instant::now(),
            buffer: vec![0; CHUNK_BYTES],
        };
        spawned.feed();
        Ok(spawned)
    }

    /// Returns once the command and all that it started are gone.
    pub fn run(self, timeout: Duration, idle_timeout: Duration, signals: &Signals, mut sink: Sink) -> Exit {
        self.follow(timeout, idle_timeout, signals, &mut sink)
    }

    /// The same, with a listener. The clock of an `Instant` stands still while the machine sleeps,
    /// so that time counts against neither limit.
    pub fn follow(
        mut self,
        timeout: Duration,
        idle_timeout: Duration,
        signals: &Signals,
        listener: &mut dyn Listener,
    ) -> Exit {
        let began = Instant::now();
        let mut looked = began;
        let exit = loop {
            let total_left = timeout.saturating_sub(began.elapsed());
            let idle_left = idle_timeout.saturating_sub(self.last_output.elapsed());
            match self.exit {
                Some(exit) => break exit,
                None if signals.told_to_end() => break Exit::Ended,
                None if total_left.is_zero() => break Exit::TimedOut,
                None if idle_left.is_zero() => break Exit::WentSilent,
                None => {}
            }
            let next_look =
                if listener.keeps_looking() { LOOK_EVERY.saturating_sub(looked.elapsed()) } else { idle_left };
            let ready = self.wait(total_left.min(idle_left).min(next_look), signals);
            // The listener learns the time before it hears what has happened then.
            if looked.elapsed() >= LOOK_EVERY {
                looked = Instant::now();
                match listener.look(began.elapsed()) {
                    ControlFlow::Break(()) => break Exit::Ended,
                    ControlFlow::Continue(true) => self.last_output = looked,
                    ControlFlow::Continue(false) => {}
                }
            }
            if self.transfer(&ready, &mut |stream, bytes| listener.hear(stream, bytes)).is_break() {
                break Exit::Ended;
            }
            self.reap();
        };
        self.end(signals, &mut |stream, bytes| listener.hear(stream, bytes));
        exit
    }

    /// Moves input and output for at most `timeout`.
    pub fn pump(&mut self, timeout: Duration, signals: &Signals, sink: Sink) -> ControlFlow<()> {
        let ready = self.wait(timeout, signals);
        self.transfer(&ready, sink)
    }

    /// Says which outputs can be read.
    fn wait(&self, timeout: Duration, signals: &Signals) -> Vec<bool> {
        let outputs = self.outputs.iter().map(|(_, pipe)| (pipe.as_fd(), PollFlags::IN));
        let pipes: Vec<_> = outputs.chain(self.stdin.iter().map(|pipe| (pipe.as_fd(), PollFlags::OUT))).collect();
        signals.waker.wait(&pipes, Some(timeout))
    }

    fn transfer(&mut self, ready: &[bool], sink: Sink) -> ControlFlow<()> {
        self.feed();
        for index in (0..self.outputs.len()).rev().filter(|&index| ready[index]) {
            self.read(index, sink)?;
        }
        ControlFlow::Continue(())
    }

    pub fn has_exited(&mut self) -> bool {
        self.reap();
        self.exit.is_some()
    }

    /// Ends whatever is left, and passes on its last words.
    pub fn end(mut self, signals: &Signals, sink: Sink) {
        self.stdin = None;
        if self.reap() {
            let signal = if self.exit.is_none() { self.end_signal } else { Signal::TERM };
            let mut ending = Ending::begin(Some((self.pid, signal)));
            let mut next_look = Instant::now();
            while self.reap() {
                if Instant::now() >= next_look {
                    ending.press(&tree::descendants());
                    next_look = Instant::now() + tree::LOOK_AGAIN;
                }
                let _ending_already = self.pump(tree::LOOK_AGAIN, signals, sink);
            }
        }
        tree::end_strays(self.pid, &signals.waker);
        // No waiting for the pipes to close: one may have been passed to a process that is not ours.
        for index in (0..self.outputs.len()).rev() {
            // A pipe holds 1 MiB at most.
            for _ in 0..16 {
                if self.read(index, sink) == ControlFlow::Continue(false) {
                    break;
                }
            }
        }
    }

    fn feed(&mut self) {
        let Some(stdin) = &mut self.stdin else { return };
        match stdin.write(self.input) {
            Ok(written) if written < self.input.len() => self.input = &self.input[written..],
            Err(error) if is_passing(&error) => {}
            // Either all is written, or the command does not read its input.
            _ => self.stdin = None,
        }
    }

    /// Says whether there was anything to read.
    fn read(&mut self, index: usize, sink: Sink) -> ControlFlow<(), bool> {
        let (stream, pipe) = &mut self.outputs[index];
        match pipe.read(&mut self.buffer) {
            Ok(count @ 1..) => {
                self.last_output = Instant::now();
                sink(*stream, &self.buffer[..count])?;
                return ControlFlow::Continue(true);
            }
            Err(error) if is_passing(&error) => {}
            _ => drop(self.outputs.remove(index)),
        }
        ControlFlow::Continue(false)
    }

    /// Collects the dead. Says whether any child lives on; orphans are the supervisor's children too.
    fn reap(&mut self) -> bool {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.pid => {
                    let signal = status.terminating_signal().map(Exit::Signal);
                    self.exit = status.exit_status().map(Exit::Code).or(signal);
                }
                Ok(Some(_)) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }
}

fn unblock(pipe: Option<impl Into<OwnedFd>>) -> Option<File> {
    let pipe = pipe?.into();
    rustix::io::ioctl_fionbio(&pipe, true).ok()?;
    Some(pipe.into())
}

fn is_passing(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}
