//! Runs an agent's shell command, or a check.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::{CLOSED, Gate, Verdict, judge};
use crate::agent::bounds::{Bounds, Need};
use crate::agent::sandbox::{Plan, Ran};
use crate::machine::outcome::Action;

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
    pub(super) fn run(&self, command: &str) -> Result<i32> {
        let (asks, command) = command.strip_prefix(ASK).map_or((false, command), |rest| (true, rest));
        let (bounds, folder) = (Bounds::new(&self.fence)?, std::env::current_dir()?);
        let action = action(command, &folder, &bounds.workdir);
        let mut need = judge::command(command, &folder, &bounds, &self.fence.protect.run);
        if asks || !self.has_sandbox {
            need = need.max(Need::Approval);
        }
        // A sandbox can only guard what exists.
        if bounds.closed_in(command).any(|path| !self.has_sandbox || !path.exists()) {
            need = Need::Closed;
        }
        let shell = if which::which("bash").is_ok() { "bash" } else { "sh" };
        match self.decide(&action, need)? {
            Verdict::Refused(message) => Ok(tell(message, REFUSED)),
            Verdict::Approved if self.has_sandbox => Err(Plan::approved(&bounds).command(shell, command).exec().into()),
            Verdict::Approved => Err(Command::new(shell).args(["-c", command]).exec().into()),
            Verdict::Free => {
                let ran = self.confine(&bounds, shell, command)?;
                self.follow_up(&ran, &action, &bounds)
            }
        }
    }

    pub(super) fn check(&self, command: &str) -> Result<i32> {
        Ok(self.confine(&Bounds::new(&self.fence)?, "sh", command)?.code)
    }

    fn confine(&self, bounds: &Bounds, shell: &str, command: &str) -> Result<Ran> {
        let plan = Plan::confined(bounds, &self.folder, Path::new(&self.program))?;
        plan.run(shell, command, &self.fence.protect.except_hosts)
    }

    /// A command that the sandbox made fail has turned out to be sensitive.
    fn follow_up(&self, ran: &Ran, action: &Action, bounds: &Bounds) -> Result<i32> {
        let Some(wall) = &ran.wall else { return Ok(ran.code) };
        let message = if bounds.closed_in(wall).chain(bounds.closed_in(&action.input)).count() > 0 {
            CLOSED
        } else if ran.code == 0 {
            HINT
        } else {
            match self.decide(action, Need::Approval)? {
                Verdict::Refused(message) => message,
                Verdict::Free | Verdict::Approved => HINT,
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
