//! The config's `on_event`. It runs in order, on a thread of its own, so it can delay nothing.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use wait_timeout::ChildExt;

use crate::format::json_line;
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
        command.args(args).env("RALPH_VAULT", vault).env("RALPH_LOOP_ID", &status.id);
        let (events, _) = self.0.get_or_insert_with(|| start(waker.clone()));
        // A command this far behind is broken, and has been reported.
        _ = events.try_send((command, json_line(status)));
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
                _ = complain.send(fault.clone());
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
    _ = child.stdin.take().map(|mut stdin| stdin.write_all(json.as_bytes()));
    let Some(status) = child.wait_timeout(TIME_LIMIT)? else {
        _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
        child.wait()?;
        anyhow::bail!("it took more than {} s, and was ended", TIME_LIMIT.as_secs());
    };
    anyhow::ensure!(status.success(), "{status}");
    Ok(())
}
