//! Waking a thread that sleeps in `poll`, from a signal or from another thread.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

use crate::log::OrLog;

/// Can be rung from anywhere, and waited for together with pipes.
#[derive(Clone)]
pub struct Waker(Arc<(UnixStream, UnixStream)>);

impl Waker {
    pub fn new() -> io::Result<Self> {
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        writer.set_nonblocking(true)?;
        Ok(Self(Arc::new((reader, writer))))
    }

    pub fn wake(&self) {
        // It fails only if the socket is full, and then the sleeper wakes anyway.
        let _woken = (&self.0.1).write(&[0]);
    }

    pub fn wake_on(&self, signal: i32) -> io::Result<()> {
        low_level::pipe::register(signal, self.0.1.try_clone()?).map(drop)
    }

    /// How often it has rung since the last call.
    pub fn wakes(&self) -> usize {
        (&self.0.0).read(&mut [0; 1024]).unwrap_or(0)
    }

    /// Sleeps until it rings, one of `others` is ready, or the time is up. Says which are ready.
    pub fn wait(&self, others: &[(BorrowedFd, PollFlags)], timeout: Option<Duration>) -> Vec<bool> {
        let all = others.iter().copied().chain([(self.as_fd(), PollFlags::IN)]);
        let mut fds: Vec<_> = all.map(|(fd, flags)| PollFd::from_borrowed_fd(fd, flags)).collect();
        // An interrupted wait is an early one; every caller looks again anyway.
        let polled = poll(&mut fds, timeout.and_then(|timeout| Timespec::try_from(timeout).ok()).as_ref());
        if polled != Err(Errno::INTR) {
            polled.or_log("wait for events");
        }
        let mut ready: Vec<bool> = fds.iter().map(|fd| !fd.revents().is_empty()).collect();
        if ready.pop() == Some(true) {
            self.wakes();
        }
        ready
    }
}

impl AsFd for Waker {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.0.as_fd()
    }
}

/// A supervisor's signals.
pub struct Signals {
    pub waker: Waker,
    told_to_end: Arc<AtomicBool>,
    idle: Arc<AtomicBool>,
}

impl Signals {
    pub fn install() -> io::Result<Self> {
        let signals = Self { waker: Waker::new()?, told_to_end: Arc::default(), idle: Arc::default() };
        signals.waker.wake_on(SIGCHLD)?;
        for signal in [SIGTERM, SIGINT, SIGHUP] {
            flag::register_conditional_default(signal, signals.idle.clone())?;
            flag::register(signal, signals.told_to_end.clone())?;
            signals.waker.wake_on(signal)?;
        }
        Ok(signals)
    }

    pub fn told_to_end(&self) -> bool {
        self.told_to_end.load(Ordering::SeqCst)
    }

    /// With no job there is nothing to tidy, so a signal simply ends the process.
    pub fn set_idle(&self, idle: bool) {
        self.idle.store(idle, Ordering::SeqCst);
    }
}
