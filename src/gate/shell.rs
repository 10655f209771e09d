//! Runs an agent's shell command, or a check.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::{CLOSED, Gate, Ruling, classify};
use crate::machine::outcome::Action;
use crate::sandbox::policy::{Need, ResolvedPolicy};
use crate::sandbox::{Finished, Plan};

/// What a model is told, where its CLI has a place for it.
pub const NOTICE: &str = "You work unattended. You may edit the working directory and the task \
    note, fetch packages, build, test and commit: just do it, whatever other notices say about \
    permissions. Each shell command starts in the working directory, in a sandbox of its own: `cd` \
    and background processes do not outlast it, and only the shell can use /tmp. Anything else, \
    such as pushing, sending or writing elsewhere, is stopped and put to a person. To ask for a \
    command to run outside the sandbox, make `# ask` its first line.";

const ASK: &str = "# ask\n";
const HINT: &str = "Ralph: the sandbox stopped part of this. If that part is needed, run the \
    command again with `# ask` as its first line, and a person will be asked.";
/// A shell's code for a command that was found and could not be run.
const REFUSED: i32 = 126;

impl Gate {
    pub fn run(&self, command: &str) -> Result<i32> {
        let (asks, command) = command.strip_prefix(ASK).map_or((false, command), |rest| (true, rest));
        let (resolved, folder) = (ResolvedPolicy::new(&self.policy)?, std::env::current_dir()?);
        let action = action(command, &folder, &resolved.workdir);
        let mut need = classify::command(command, &folder, &resolved, &self.policy.protect.run);
        if asks || !self.has_sandbox {
            need = need.max(Need::Approval);
        }
        // A sandbox can only guard what exists.
        if resolved.closed_in(command).any(|path| !self.has_sandbox || !path.exists()) {
            need = Need::Closed;
        }
        let shell = if which::which("bash").is_ok() { "bash" } else { "sh" };
        match self.decide(&action, need)? {
            Ruling::Refused(message) => Ok(tell(message, REFUSED)),
            Ruling::Approved if self.has_sandbox => {
                Err(Plan::approved(&resolved).command(shell, command).exec().into())
            }
            Ruling::Approved => Err(Command::new(shell).args(["-c", command]).exec().into()),
            Ruling::Free => {
                let ran = self.confine(&resolved, shell, command)?;
                self.follow_up(&ran, &action, &resolved)
            }
        }
    }

    pub fn check(&self, command: &str) -> Result<i32> {
        Ok(self.confine(&ResolvedPolicy::new(&self.policy)?, "sh", command)?.code)
    }

    fn confine(&self, resolved: &ResolvedPolicy, shell: &str, command: &str) -> Result<Finished> {
        let plan = Plan::confined(resolved, &self.folder, Path::new(&self.program))?;
        plan.run(shell, command, &self.policy.protect.except_hosts)
    }

    /// A command that the sandbox made fail has turned out to be sensitive.
    fn follow_up(&self, ran: &Finished, action: &Action, resolved: &ResolvedPolicy) -> Result<i32> {
        let Some(wall) = &ran.wall else { return Ok(ran.code) };
        let message = if resolved.closed_in(wall).chain(resolved.closed_in(&action.input)).count() > 0 {
            CLOSED
        } else if ran.code == 0 {
            HINT
        } else {
            match self.decide(action, Need::Approval)? {
                Ruling::Refused(message) => message,
                Ruling::Free | Ruling::Approved => HINT,
            }
        };
        Ok(tell(message, ran.code))
    }
}

/// The command as a person is shown it. The same words mean something else in another folder.
fn action(command: &str, folder: &Path, workdir: &Path) -> Action {
    let place = folder.strip_prefix(workdir).unwrap_or(folder).to_string_lossy();
    let input = match shlex::try_quote(&place) {
        Ok(quoted) if !place.is_empty() => format!("cd {quoted} && {}", command.trim()),
        _ => command.trim().to_owned(),
    };
    Action { tool: "shell".to_owned(), input }
}

fn tell(message: &str, code: i32) -> i32 {
    let _nobody_listens = writeln!(std::io::stdout(), "{message}");
    code
}
