//! Runs an agent's shell command, or a check.

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, poll};

use super::keeper::HOST_SOCKET;
use super::ruling::{Hook, Level, Objection, Ruling};
use super::tools::{Judge, OWN_SETTINGS_ASK};
use super::{Gate, classify, dialect};
use crate::machine::outcome::Action;
use crate::sandbox::policy::ResolvedPolicy;
use crate::sandbox::proxy::RefusedHosts;
use crate::sandbox::server::{Order, Running};
use crate::sandbox::{self, Plan, Recorder};
use crate::text::{Tail, one_line};

pub const ASK: &str = "# ask\n";
const HIDDEN_HINT: &str = "Ralph: commands see only the system, the work, toolchains and caches. \
    If you need more, run the command again with `# ask` as its first line, and a person will be asked.";
/// A shell's code for a command that was found and could not be run.
const REFUSED: i32 = 126;
/// How far back in a command's output a complaint about the sandbox is looked for.
const COMPLAINT_BYTES: usize = 16 * 1024;
/// Locks that git fails to take after each commit in a linked worktree, with no harm done.
const HOUSEKEEPING: [&str; 2] = ["packed-refs.lock", "gc.pid"];

struct Finished {
    code: i32,
    /// The last line of its output that speaks of a wall.
    complaint: Option<String>,
    refused_hosts: Vec<String>,
    set_aside: Vec<PathBuf>,
}

impl Gate {
    /// `prelude` defines what the CLI's own shell would have.
    pub fn run(&self, command: &str, prelude: &str) -> Result<i32> {
        let (resolved, folder) = (ResolvedPolicy::new(&self.policy)?, std::env::current_dir()?);
        let (action, plan) = (action(command, &folder, &resolved.workdir), self.plan(&resolved)?);
        let judge = Judge { resolved: &resolved, plan: &plan, cli: self.confined_cli() };
        let mut findings = classify::command(command, &folder, &judge)?;
        if command.starts_with(ASK) {
            let refused = Objection::gravest(findings.objections.clone());
            let asked = refused.unwrap_or_else(|| Level::Asked.because("the agent asks to run it outside the sandbox"));
            findings.objections.push(Objection { level: Level::Asked, ..asked });
        }
        if !self.has_sandbox {
            findings.objections.push(Level::Asked.because("this machine has no sandbox"));
        }
        // A sandbox can only guard what exists.
        if resolved
            .closed_in(command)
            .any(|path| !self.has_sandbox || (path.starts_with(&resolved.vault) && !path.exists()))
        {
            findings.objections.push(Objection::closed());
        }
        match self.rule(&action, Objection::gravest(findings.objections.drain(..)), Hook::Last)? {
            Ruling::Refused(message) => {
                writeln!(io::stdout(), "{message} No part of the command ran.").map(|()| REFUSED).map_err(Into::into)
            }
            Ruling::Approved => self.hand_to_keeper(command),
            Ruling::Free => {
                let finished = self.confine(&plan, &resolved, dialect::shell(), &format!("{prelude}{command}"))?;
                self.follow_up(&finished, &findings, &action, &judge)?;
                Ok(finished.code)
            }
        }
    }

    /// Why a command that the user's own settings ask about may not run, if it may not.
    pub fn refusal_of_asked(&self, command: &str, folder: &Path) -> Result<Option<String>> {
        let action = action(command, folder, &sandbox::policy::real(&self.policy.workdir));
        Ok(match self.rule(&action, Some(Level::Asked.because(OWN_SETTINGS_ASK)), Hook::First)? {
            Ruling::Refused(message) => Some(message),
            Ruling::Free | Ruling::Approved => None,
        })
    }

    pub(super) fn check(&self, command: &str) -> Result<i32> {
        let resolved = ResolvedPolicy::new(&self.policy)?;
        let finished = self.confine(&*self.plan(&resolved)?, &resolved, vec!["sh".into()], command)?;
        for host in &finished.refused_hosts {
            writeln!(io::stdout(), "Ralph: {host} is out of reach; `allow: [{host}]` in the note would change that.")?;
        }
        Ok(finished.code)
    }

    fn hand_to_keeper(&self, command: &str) -> Result<i32> {
        if self.kept.is_none() {
            return self.run_approved(command);
        }
        let recorder = Recorder::at(&self.folder);
        recorder.command_began()?;
        let ended = Order::new([&self.program, "gate", "approved", command])?.run(&self.folder.join(HOST_SOCKET))?;
        recorder.command_ended(false)?;
        // What a person has let it make is no longer to be set aside.
        sandbox::forget_present(&self.folder)?;
        Ok(ended.code)
    }

    pub(super) fn run_approved(&self, command: &str) -> Result<i32> {
        let mut runner = match self.has_sandbox {
            true => Plan::approved(&ResolvedPolicy::new(&self.policy)?).command(),
            false => Command::new("/usr/bin/env"),
        };
        Err(runner.args(dialect::shell()).args(["-c", command]).exec().into())
    }

    /// Runs a script in the sandbox. All its output goes to standard output.
    fn confine(&self, plan: &Plan, resolved: &ResolvedPolicy, shell: Vec<String>, script: &str) -> Result<Finished> {
        let mut order = Order::new(shell.iter().map(String::as_str).chain(["-c", script]))?;
        order.env.push(("PATH".into(), self.search_path()?));
        self.in_sandbox(plan, resolved, |socket| {
            let (recorder, hosts) = (Recorder::at(&self.folder), RefusedHosts::watch(&self.folder)?);
            let (output, writer) = io::pipe()?;
            recorder.command_began()?;
            let running = order.send(socket, &[io::stdin().as_fd(), writer.as_fd(), writer.as_fd(), output.as_fd()])?;
            let complaint = relay(&output, &running)?;
            let ended = running.wait()?;
            recorder.command_ended(ended.left_processes)?;
            let set_aside = sandbox::set_aside(&self.folder);
            for path in &set_aside {
                writeln!(io::stdout(), "Ralph: {} is protected, and was set aside.", path.display())?;
            }
            let code = ended.code.max((!set_aside.is_empty()).into());
            Ok(Finished { code, complaint, refused_hosts: hosts.list()?.into_iter().collect(), set_aside })
        })
    }

    /// Tells the agent of the walls that a command has met. If one of them mattered, that is a refusal.
    fn follow_up(&self, ran: &Finished, findings: &classify::Findings, action: &Action, judge: &Judge) -> Result<()> {
        let (has_failed, resolved) = (ran.code != 0, judge.resolved);
        let mut walls = Vec::new();
        walls.extend(
            ran.refused_hosts.iter().map(|host| (Objection::host(host), has_failed || action.input.contains(host))),
        );
        if let Some(complaint) = &ran.complaint {
            let is_closed = resolved.closed_in(complaint).chain(resolved.closed_in(&action.input)).next().is_some();
            let wall = Level::Refused.because(format!("a part of it met the sandbox ({})", one_line(complaint, 200)));
            walls.push((if is_closed { Objection::closed() } else { wall }, has_failed));
        }
        for path in &ran.set_aside {
            walls.push((Level::Refused.because(format!("{} is protected", path.display())), true));
        }
        for path in &findings.hidden_writes {
            let why = format!("{} is out of sight here, so a write does not reach the user's own", path.display());
            walls.push((Level::Refused.because(why), true));
        }
        for (wall, has_mattered) in walls {
            let message = if has_mattered { self.refuse(action, wall)? } else { wall.message(action) };
            writeln!(io::stdout(), "{message}")?;
        }
        if has_failed && findings.named.iter().any(|path| judge.is_hidden(path)) {
            writeln!(io::stdout(), "{HIDDEN_HINT}")?;
        }
        Ok(())
    }
}

/// The command as a person is shown it. The same words mean something else in another folder.
fn action(command: &str, folder: &Path, workdir: &Path) -> Action {
    let command = command.strip_prefix(ASK).unwrap_or(command).trim();
    let place = folder.strip_prefix(workdir).unwrap_or(folder).to_string_lossy();
    let input = match shlex::try_quote(&place) {
        Ok(quoted) if !place.is_empty() => format!("cd {quoted} && {command}"),
        _ => command.to_owned(),
    };
    Action { tool: "shell".to_owned(), input }
}

/// Passes output on until the command has ended, and returns its last complaint about the sandbox.
fn relay(mut output: &PipeReader, running: &Running) -> Result<Option<String>> {
    let (mut tail, mut buffer) = (Tail::new(COMPLAINT_BYTES), vec![0; 64 * 1024]);
    let mut stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut has_ended = false;
    while !has_ended {
        let mut ready = [PollFd::new(running, PollFlags::IN), PollFd::new(output, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut ready, None))?;
        has_ended = !ready[0].revents().is_empty();
        // No more than is there now: a process in the background may never stop writing.
        let mut waiting = usize::try_from(rustix::io::ioctl_fionread(output)?)?;
        while waiting > 0 {
            let room = waiting.min(buffer.len());
            let count = output.read(&mut buffer[..room])?;
            stdout.write_all(&buffer[..count])?;
            tail.push(&String::from_utf8_lossy(&buffer[count.saturating_sub(COMPLAINT_BYTES)..count]));
            waiting -= count;
        }
    }
    let has = |line: &str, words: &[&str]| words.iter().any(|it| line.to_lowercase().contains(it));
    let complains = |line: &&str| has(line, &sandbox::COMPLAINTS) && !has(line, &HOUSEKEEPING);
    Ok(tail.as_str().lines().rfind(complains).map(str::to_owned))
}
