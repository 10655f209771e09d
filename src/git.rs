//! The one way in which Ralph runs git: under a time limit, with no hook, prompt, network or housekeeping.
//!
//! A repository's config can still name filters and drivers, which commands that read the work tree run. So in a
//! repository whose config an agent can write, git is [`Git::confined`].

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Write;
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::log::OrLog;
use crate::machine::outcome::Exit;
use crate::process::{Child, Signals, Stream};

/// Enough for a very large checkout. Only a filter that hangs should ever meet it.
const TIMEOUT: Duration = Duration::from_secs(3600);
/// With these set, as they are in a git hook, git would work on another repository than the folder's.
const LOCATING_VARIABLES: [&str; 9] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_SHALLOW_FILE",
    "GIT_PREFIX",
];

/// Makes the command that runs a program, given with its arguments, in a sandbox.
pub type Confine<'a> = &'a dyn Fn(&[OsString]) -> Result<Command>;

#[derive(Clone)]
pub struct Git<'a> {
    folder: PathBuf,
    options: Vec<OsString>,
    variables: Vec<(&'static str, OsString)>,
    runs_hooks: bool,
    is_online: bool,
    timeout: Duration,
    signals: Option<&'a Signals>,
    confine: Option<Confine<'a>>,
    lock: Option<Arc<File>>,
}

pub struct Output {
    pub exit: Exit,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl<'a> Git<'a> {
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self {
            folder: folder.into(),
            options: Vec::new(),
            variables: Vec::new(),
            runs_hooks: false,
            is_online: false,
            timeout: TIMEOUT,
            signals: None,
            confine: None,
            lock: None,
        }
    }

    /// For a supervisor, and no other process: git ends when the job is told to, and so does every other child.
    pub fn under(self, signals: &'a Signals) -> Self {
        Self { signals: Some(signals), ..self }
    }

    pub fn confined(self, confine: Confine<'a>) -> Self {
        Self { confine: Some(confine), ..self }
    }

    /// Git outlives a Ralph that is killed. With a locked file as its input, it keeps the lock until it has ended.
    pub fn holding(self, lock: Arc<File>) -> Self {
        Self { lock: Some(lock), ..self }
    }

    /// Lets git and its filters fetch what a partial clone or LFS lacks.
    pub fn online(self) -> Self {
        Self { is_online: true, ..self }
    }

    pub fn with_hooks(self) -> Self {
        Self { runs_hooks: true, ..self }
    }

    pub fn within(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub fn config(mut self, key: &str, value: impl AsRef<OsStr>) -> Self {
        self.options.extend(["-c".into(), assignment(key, value.as_ref())]);
        self
    }

    pub fn env(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name, value.as_ref().into()));
        self
    }

    /// The same git, in another folder.
    pub fn moved_to(&self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), ..self.clone() }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Returns what it printed, as text without the last line's end.
    pub fn run(&self, args: &[impl AsRef<OsStr>]) -> Result<String> {
        Ok(self.output(args, b"")?.expect(&[0])?.text())
    }

    /// Returns exactly what it printed for this input.
    pub fn pipe(&self, args: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>> {
        Ok(self.output(args, input)?.expect(&[0])?.stdout)
    }

    /// For a command that exits with 1 to say no. A git that fails is never taken to have said so.
    pub fn ask(&self, args: &[impl AsRef<OsStr>]) -> Result<Option<String>> {
        let output = self.output(args, b"")?.expect(&[0, 1])?;
        Ok((output.exit == Exit::Code(0)).then(|| output.text()))
    }

    /// The object that a name stands for.
    pub fn resolve(&self, name: &str) -> Result<Option<String>> {
        self.ask(&["rev-parse", "--verify", "--quiet", "--end-of-options", name])
    }

    /// Whether `commit` is `tip`, or one of its ancestors.
    pub fn contains(&self, tip: &str, commit: &str) -> Result<bool> {
        Ok(tip == commit || self.ask(&["merge-base", "--is-ancestor", commit, tip])?.is_some())
    }

    /// Runs it to its end, whatever that is.
    pub fn output(&self, args: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Output> {
        let mut command = self.command(args)?;
        if let Some(signals) = self.signals {
            return supervise(&mut command, input, self.timeout, signals);
        }
        match &self.lock {
            Some(lock) if input.is_empty() => command.stdin(lock.try_clone()?),
            _ => command.stdin(Stdio::piped()),
        };
        await_alone(&mut command, input, self.timeout)
    }

    fn command(&self, args: &[impl AsRef<OsStr>]) -> Result<Command> {
        let mut variables = vec![("GIT_TERMINAL_PROMPT", "0".into()), ("GIT_OPTIONAL_LOCKS", "0".into())];
        if !self.is_online {
            variables.extend([("GIT_ALLOW_PROTOCOL", "".into()), ("GIT_NO_LAZY_FETCH", "1".into())]);
        }
        variables.extend(self.variables.iter().cloned());
        let mut words: Vec<OsString> = vec!["-C".into(), self.folder.clone().into()];
        for setting in ["core.fsmonitor=false", "gc.auto=0", "maintenance.auto=false", "color.ui=false"] {
            words.extend(["-c".into(), setting.into()]);
        }
        if !self.runs_hooks {
            words.extend(["-c".into(), "core.hooksPath=/dev/null".into()]);
        }
        words.extend(self.options.iter().cloned());
        words.extend(args.iter().map(|arg| arg.as_ref().to_owned()));
        let mut command = match self.confine {
            // The variables are arguments of `env`, because a sandbox lets few of them in.
            Some(confine) => {
                let assignments = variables.drain(..).map(|(name, value)| assignment(name, &value));
                confine(
                    &["env".into()].into_iter().chain(assignments).chain(["git".into()]).chain(words).collect_vec(),
                )?
            }
            None => {
                let mut command = Command::new("git");
                command.args(words);
                command
            }
        };
        for variable in LOCATING_VARIABLES {
            command.env_remove(variable);
        }
        command.envs(variables);
        Ok(command)
    }
}

impl Output {
    /// An error with git's own words, unless it exited with one of these codes.
    pub fn expect(self, codes: &[i32]) -> Result<Self> {
        let is_expected = matches!(self.exit, Exit::Code(code) if codes.contains(&code));
        ensure!(is_expected, "git {}: {}", self.exit, String::from_utf8_lossy(&self.stderr).trim());
        Ok(self)
    }

    /// An error if it was killed.
    pub fn expect_any_code(self) -> Result<Self> {
        ensure!(matches!(self.exit, Exit::Code(_)), "git {}", self.exit);
        Ok(self)
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).trim_end().into()
    }
}

/// The entries of what git prints with `-z`.
pub fn entries(output: &[u8]) -> impl Iterator<Item = &OsStr> {
    output.split(|&byte| byte == 0).filter(|entry| !entry.is_empty()).map(OsStr::from_bytes)
}

pub fn is_object_id(text: &str) -> bool {
    text.len() >= 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Paths as git reads them with `-z`.
pub fn path_list<'p>(paths: impl IntoIterator<Item = &'p PathBuf>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| path.as_os_str().as_bytes().iter().chain(b"\0")).copied().collect()
}

fn assignment(name: &str, value: &OsStr) -> OsString {
    [name.as_ref(), value].join("=".as_ref())
}

fn supervise(command: &mut Command, input: &[u8], timeout: Duration, signals: &Signals) -> Result<Output> {
    ensure!(!signals.told_to_end(), "git {}", Exit::Ended);
    let child = Child::spawn(command, input).context("cannot run git")?;
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let exit = child.run(timeout, Duration::MAX, signals, &mut |stream, bytes| {
        if stream == Stream::Out { &mut stdout } else { &mut stderr }.extend(bytes);
        ControlFlow::Continue(())
    });
    Ok(Output { exit, stdout, stderr })
}

/// Waits for this child only: the process may have others.
fn await_alone(command: &mut Command, input: &[u8], timeout: Duration) -> Result<Output> {
    command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().context("cannot run git")?;
    let group = Pid::from_child(&child);
    if let Some(mut stdin) = child.stdin.take().filter(|_| !input.is_empty()) {
        let input = input.to_vec();
        std::thread::spawn(move || stdin.write_all(&input).or_log("give git its input"));
    }
    let (sender, ended) = mpsc::channel();
    std::thread::spawn(move || sender.send(child.wait_with_output()));
    let Ok(output) = ended.recv_timeout(timeout) else {
        kill_process_group(group, Signal::KILL).or_log("end git");
        return Ok(Output { exit: Exit::TimedOut, stdout: Vec::new(), stderr: Vec::new() });
    };
    let std::process::Output { status, stdout, stderr } = output?;
    let exit = status.code().map_or_else(|| Exit::Signal(status.signal().unwrap_or_default()), Exit::Code);
    Ok(Output { exit, stdout, stderr })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_not_taken_for_a_no() {
        let folder = tempfile::tempdir().unwrap();
        assert!(Git::at(folder.path().join("absent")).resolve("HEAD").is_err());
        let git = Git::at(folder.path());
        git.run(&["init", "--quiet"]).unwrap();
        assert_eq!(git.resolve("HEAD").unwrap(), None);
    }

    #[test]
    fn input_larger_than_a_pipe_comes_back_whole() {
        let input = "line\n".repeat(100_000);
        assert_eq!(Git::at("/").pipe(&["stripspace"], input.as_bytes()).unwrap(), input.as_bytes());
    }

    #[test]
    fn a_git_that_hangs_is_ended() {
        let git = Git::at("/").config("alias.hang", "!sleep 600").within(Duration::from_millis(50));
        assert_eq!(git.output(&["hang"], b"").unwrap().exit, Exit::TimedOut);
    }
}
