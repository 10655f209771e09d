//! The config's `on_event`. It runs in order, on a thread of its own, so it can delay nothing.

use std::io::{ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use wait_timeout::ChildExt;

use crate::format::json_line;
use crate::log::OrLog;
use crate::process::Waker;
use crate::vault::status::StatusFile;

const TIME_LIMIT: Duration = Duration::from_secs(30);
const MOST_WAITING: usize = 1000;
/// How long a watcher that is leaving waits for the last events to go out.
const PARTING: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct OnEvent(Option<Channels>);

/// Commands with their input go in, and complaints come out.
type Channels = (SyncSender<(Command, String)>, Receiver<String>);

impl OnEvent {
    pub fn send(&mut self, command: &[String], vault: &Path, status: &StatusFile, waker: &Waker) {
        let Some((program, args)) = command.split_first() else { return };
        let mut command = Command::new(program);
        command.args(args).env("RALPH_VAULT", vault).env("RALPH_LOOP_ID", status.id.as_str());
        let (events, _) = self.0.get_or_insert_with(|| start(waker.clone()));
        events.try_send((command, json_line(status))).or_log("queue a call of on_event");
    }

    pub fn take_faults(&self) -> Vec<String> {
        self.0.iter().flat_map(|(_, faults)| faults.try_iter()).collect()
    }

    pub fn finish(self) -> Vec<String> {
        let Some((events, faults)) = self.0 else { return Vec::new() };
        drop(events);
        let deadline = Instant::now() + PARTING;
        std::iter::from_fn(|| faults.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok()).collect()
    }
}

fn start(waker: Waker) -> Channels {
    let (events, waiting) = mpsc::sync_channel::<(Command, String)>(MOST_WAITING);
    let (complain, faults) = mpsc::channel();
    std::thread::spawn(move || {
        let mut last = Ok(());
        for (mut command, json) in waiting {
            let result = run(&mut command, &json)
                .map_err(|error| format!("on_event: {}: {error}", command.get_program().display()));
            if let Err(fault) = &result
                && result != last
            {
                complain.send(fault.clone()).or_log("report a fault of on_event");
                waker.wake();
            }
            last = result;
        }
    });
    (events, faults)
}

fn run(command: &mut Command, json: &str) -> anyhow::Result<()> {
    let mut child =
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    match child.stdin.take().map(|mut stdin| stdin.write_all(json.as_bytes())) {
        // It need not read its input.
        Some(Err(error)) if error.kind() != ErrorKind::BrokenPipe => {
            tracing::warn!("cannot write to on_event: {error}")
        }
        _ => {}
    }
    let Some(status) = child.wait_timeout(TIME_LIMIT)? else {
        kill_process_group(Pid::from_child(&child), Signal::KILL).or_log("end on_event");
        child.wait()?;
        anyhow::bail!("it took more than {} s, and was ended", TIME_LIMIT.as_secs());
    };
    anyhow::ensure!(status.success(), "{status}");
    Ok(())
}
