//! A folder in which one runner is measured, and what can be seen of its processes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::stand_in::{self, now};

/// Only the ceilings differ from the defaults, since they would end a measure early.
const CONFIG: &str =
    "agent: plain\nagents: {plain: {command: [claude]}}\nceilings: {max_iterations: 0, iterations_per_hour: 0}\n";

pub struct Stage {
    folder: tempfile::TempDir,
    mode: &'static str,
}

/// A runner. It is ended, with all that it started, when this is dropped.
pub struct Runner(pub Child);

pub fn pause(milliseconds: u64) {
    std::thread::sleep(Duration::from_millis(milliseconds));
}

/// Returns the time at which it was found to hold, looking every `microseconds`.
pub fn until(microseconds: u64, mut holds: impl FnMut() -> bool) -> f64 {
    let began = now();
    while !holds() {
        assert!(now() - began < 900_000.0, "a measure is stuck");
        std::thread::sleep(Duration::from_micros(microseconds));
    }
    now()
}

impl Stage {
    pub fn new(mode: &'static str) -> Self {
        let stage = Self { folder: tempfile::Builder::new().prefix("ralph-bench-").tempdir().unwrap(), mode };
        ["bin", "home/.config/ralph", "work"].iter().for_each(|folder| fs::create_dir_all(stage.path(folder)).unwrap());
        let tools = ["sh", "git", "node", "env", "which", "bwrap"].map(|name| Some((name, which::which(name).ok()?)));
        for (name, program) in tools.into_iter().flatten().chain([("claude", std::env::current_exe().unwrap())]) {
            std::os::unix::fs::symlink(program, stage.path("bin").join(name)).unwrap();
        }
        stage
    }

    /// With a vault as the work folder, and these lines added to the config.
    pub fn vault(mode: &'static str, config: &str) -> Self {
        let stage = Self::new(mode);
        fs::write(stage.path("home/.config/ralph/config.yaml"), format!("{CONFIG}{config}")).unwrap();
        stage.time(&["init"]);
        stage
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join(path)
    }

    pub fn work(&self, path: &str) -> PathBuf {
        self.path("work").join(path)
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().env("HOME", self.path("home")).env("PATH", self.path("bin")).current_dir(self.work(""));
        command.env(stand_in::FOLDER, self.folder.path()).env(stand_in::MODE, self.mode);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    pub fn ralph(&self, args: &[&str]) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_ralph"));
        command.args(args).stderr(Stdio::inherit());
        command
    }

    /// How long a command of Ralph's takes.
    pub fn time(&self, args: &[&str]) -> f64 {
        let began = now();
        let status = self.ralph(args).status().unwrap();
        assert!(matches!(status.code(), Some(0 | 3)), "ralph {args:?}: {status}");
        now() - began
    }

    /// A watcher that has come to rest.
    pub fn watch(&self) -> Runner {
        _ = fs::remove_file(self.work("Ralph_State/Dashboard.md"));
        let watcher = Runner::start(&mut self.ralph(&["watch"]));
        until(5000, || self.work("Ralph_State/Dashboard.md").exists());
        pause(100);
        watcher
    }

    /// Moves a note in, and returns the time of the move.
    pub fn drop_note(&self, name: &str, front: &str) -> f64 {
        fs::write(self.path("draft"), format!("---\n{front}\n---\nDo the task called {name}.\n")).unwrap();
        let dropped = now();
        fs::rename(self.path("draft"), self.work(&format!("Needs_Action/{name}.md"))).unwrap();
        dropped
    }

    /// The folder of the live loop whose id begins so.
    pub fn live(&self, name: &str) -> PathBuf {
        let find = || {
            fs::read_dir(self.work("Ralph_State")).unwrap().flatten().map(|entry| entry.path()).find(|path| {
                path.file_name().unwrap().to_str().unwrap().starts_with(&format!("{name}-"))
                    && path.join("state.json").exists()
            })
        };
        until(1000, || find().is_some());
        find().unwrap()
    }

    pub fn ended(&self, name: &str) -> PathBuf {
        let mut folders = fs::read_dir(self.work("Ralph_History")).unwrap().flatten();
        folders.find(|entry| entry.file_name().to_str().unwrap().starts_with(&format!("{name}-"))).unwrap().path()
    }

    /// The times and process ids of the agent's `start`s or `end`s.
    pub fn stamps(&self, kind: &str) -> Vec<(f64, i32)> {
        let parse = |line: &str| {
            let (time, pid) = line.strip_prefix(kind)?.trim().split_once(' ')?;
            Some((time.parse().ok()?, pid.parse().ok()?))
        };
        fs::read_to_string(self.path("stamps")).unwrap_or_default().lines().filter_map(parse).collect()
    }

    /// Waits for the agent's start number `index`, from 0.
    pub fn start(&self, index: usize) -> (f64, i32) {
        until(5000, || self.stamps("start").len() > index);
        self.stamps("start")[index]
    }

    /// The time from the moment that `cause` returns to the agent's next start.
    pub fn time_to_start(&self, cause: impl FnOnce() -> f64) -> f64 {
        let index = self.stamps("start").len();
        let caused = cause();
        pause(10);
        self.start(index).0 - caused
    }

    /// From each end of the agent to its next start.
    pub fn gaps(&self) -> Vec<f64> {
        self.stamps("end").iter().zip(&self.stamps("start")[1..]).map(|(end, start)| start.0 - end.0).collect()
    }
}

impl Runner {
    pub fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap_or_else(|error| panic!("{:?}: {error}", command.get_program())))
    }

    /// The runner's own processes: all below it, but not the agents.
    pub fn processes(&self) -> Vec<u32> {
        let agent = std::env::current_exe().unwrap();
        let mut all = self.tree();
        all.retain(|pid| fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|program| program != agent));
        all
    }

    /// The sum of a field of `/proc/PID/<file>` over its processes, in MB.
    pub fn megabytes(&self, file: &str, name: &str) -> f64 {
        self.processes().iter().map(|pid| field(format!("/proc/{pid}/{file}"), name)).sum::<f64>() / 1000.0
    }

    pub fn context_switches(&self) -> f64 {
        let switches = |thread: PathBuf| {
            ["voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"].map(|name| field(thread.join("status"), name))
        };
        self.processes().into_iter().flat_map(threads).flat_map(switches).sum()
    }

    fn tree(&self) -> Vec<u32> {
        let (mut all, mut next) = (vec![self.0.id()], 0);
        while let Some(&pid) = all.get(next) {
            let children: String =
                threads(pid).flat_map(|thread| fs::read_to_string(thread.join("children"))).collect();
            all.extend(children.split_whitespace().flat_map(str::parse::<u32>));
            next += 1;
        }
        all
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        if self.0.try_wait().unwrap().is_none() {
            self.tree()
                .into_iter()
                .filter_map(|pid| Pid::from_raw(pid as i32))
                .for_each(|pid| _ = kill_process(pid, Signal::KILL));
            self.0.wait().unwrap();
        }
    }
}

pub fn threads(pid: u32) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten().map(|thread| thread.path())
}

pub fn field(file: impl AsRef<Path>, name: &str) -> f64 {
    let text = fs::read_to_string(file).unwrap_or_default();
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.split_whitespace().next());
    value.map_or(0.0, |value| value.parse().unwrap())
}
