//! Processes that a test has started.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use rustix::process::{Pid, Signal, kill_process};

use super::{wait_for, wait_until};

pub struct Running {
    child: Child,
    streams: [Arc<Mutex<Vec<u8>>>; 2],
    readers: Vec<JoinHandle<()>>,
}

#[derive(Debug)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self::with_input(command, "")
    }

    pub fn with_input(command: &mut Command, input: &str) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        let streams: [Arc<Mutex<Vec<u8>>>; 2] = Default::default();
        let readers = vec![
            collect(child.stdout.take().unwrap(), &streams[0]),
            collect(child.stderr.take().unwrap(), &streams[1]),
        ];
        Self { child, streams, readers }
    }

    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.streams[0].lock().unwrap()).into()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.streams[1].lock().unwrap()).into()
    }

    /// Waits until it has printed this, on either stream.
    #[track_caller]
    pub fn wait_output(&self, text: &str) -> &Self {
        wait_until(&format!("the output `{text}`"), || self.stdout().contains(text) || self.stderr().contains(text));
        self
    }

    pub fn signal(&self, signal: Signal) -> &Self {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self
    }

    /// `kill -9`
    pub fn kill(self) {
        self.signal(Signal::KILL);
        self.finish();
    }

    #[track_caller]
    pub fn finish(mut self) -> Output {
        let status = wait_for("a process to exit", || self.child.try_wait().unwrap());
        self.readers.drain(..).for_each(|reader| reader.join().unwrap());
        Output { code: status.code(), stdout: self.stdout(), stderr: self.stderr() }
    }
}

/// Two different signals, because two of a kind can arrive as one: a watcher ends its jobs at once.
impl Drop for Running {
    fn drop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            self.signal(Signal::INT).signal(Signal::TERM).signal(Signal::CONT);
            if wait_timeout::ChildExt::wait_timeout(&mut self.child, super::DEADLINE).unwrap().is_none() {
                _ = self.child.kill();
            }
        }
        if std::thread::panicking() {
            eprintln!("── output of process {}:\n{}{}", self.pid(), self.stdout(), self.stderr());
        }
    }
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

pub fn is_alive(pid: i32) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, fields)| !fields.starts_with('Z'))
}

fn collect(mut pipe: impl Read + Send + 'static, into: &Arc<Mutex<Vec<u8>>>) -> JoinHandle<()> {
    let into = into.clone();
    std::thread::spawn(move || {
        let mut buffer = [0; 8192];
        while let Ok(count @ 1..) = pipe.read(&mut buffer) {
            into.lock().unwrap().extend(&buffer[..count]);
        }
    })
}
