//! The sandbox of agents' shell commands and of checks: bubblewrap, or Seatbelt on macOS.
//!
//! It is Ralph's own, so that all four CLIs and their checks are held by the same walls.

mod activity;
#[cfg(not(target_os = "macos"))]
#[path = "bubblewrap.rs"]
mod jail;
#[cfg(target_os = "macos")]
#[path = "seatbelt.rs"]
mod jail;
mod plan;
pub mod policy;
mod protect;
mod proxy;
mod quarantine;
mod repository;
mod survey;

use std::io::{self, PipeReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;

pub use activity::{Activity, Recorder};
pub use jail::inside;
pub use plan::Plan;
pub use policy::AccessPolicy;
pub use protect::Protect;
pub use quarantine::sweep;

use crate::text::Tail;
use proxy::Proxy;
use quarantine::Quarantine;

/// Names the gate's folder. An argument would not do: rules let `ralph gate run` out of a CLI's
/// own sandbox, and a model could point that at terms of its own.
pub const GATE_VARIABLE: &str = "RALPH_GATE";
/// Endings of the names of variables that hold keys.
const SECRET_VARIABLES: [&str; 5] = ["_KEY", "_TOKEN", "_SECRET", "_PASSWORD", "_AUTH_SOCK"];
/// How far back in a command's output a complaint about the sandbox is looked for.
const COMPLAINT_BYTES: usize = 16 * 1024;
/// Locks that git fails to take after each commit in a worktree, with no harm done.
const HOUSEKEEPING: [&str; 2] = ["packed-refs.lock", "gc.pid"];
/// How long a process that the command left behind may hold its output open.
const LINGER: Duration = Duration::from_secs(2);

pub struct Finished {
    pub code: i32,
    /// A sign that the sandbox stopped something, as the output has it.
    pub wall: Option<String>,
}

/// Why no command can be confined on this host, and what to do about it.
pub fn problem() -> Option<String> {
    let cause = match Plan::default().command("sh", ":").stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => return None,
        Ok(output) => crate::text::one_line(&String::from_utf8_lossy(&output.stderr), 200),
        Err(error) => format!("{}: {error}", jail::PROGRAM),
    };
    Some(format!("there is no sandbox ({cause}). {}, or give the agent `access: full` in the config", jail::ADVICE))
}

impl Plan {
    /// Runs a script that can reach `hosts` and no others. All its output goes to standard output.
    pub fn run(&self, shell: &str, script: &str, hosts: &[String]) -> Result<Finished> {
        let proxy = Proxy::new(hosts);
        let quarantine = Quarantine::begin(&self.scratch, &self.absent)?;
        let (output, writer) = io::pipe()?;
        let mut child = jail::spawn(self, shell, script, &proxy, |command| {
            let is_secret = |name: &str| SECRET_VARIABLES.iter().any(|end| name.ends_with(end));
            for (name, _) in std::env::vars_os() {
                if name.to_str().is_some_and(is_secret) {
                    command.env_remove(name);
                }
            }
            command.env_remove(GATE_VARIABLE).envs(self.env.clone());
            command.stderr(writer);
        })?;
        let (sender, relayed) = mpsc::channel();
        std::thread::spawn(move || sender.send(relay(output)));
        let status = child.wait()?;
        let complaint = relayed.recv_timeout(LINGER).ok().flatten();

        let mut code = status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default());
        let mut remarks = Vec::new();
        for host in proxy.refused() {
            remarks.push(format!("Ralph: {host} is not in the config's `protect.except_hosts`."));
        }
        for path in quarantine.set_aside() {
            remarks.push(format!("Ralph: {} is protected, and was set aside.", path.display()));
            code = code.max(1);
        }
        for remark in &remarks {
            writeln!(io::stdout(), "{remark}")?;
        }
        Ok(Finished { code, wall: remarks.pop().or(complaint) })
    }
}

/// Passes output on, and returns its last complaint about the sandbox.
fn relay(mut output: PipeReader) -> Option<String> {
    let mut tail = Tail::new(COMPLAINT_BYTES);
    let mut buffer = vec![0; 64 * 1024];
    let mut stdout = io::stdout();
    while let Ok(count @ 1..) = output.read(&mut buffer) {
        stdout.write_all(&buffer[..count]).and_then(|()| stdout.flush()).ok()?;
        tail.push(&String::from_utf8_lossy(&buffer[count.saturating_sub(COMPLAINT_BYTES)..count]));
    }
    let has = |line: &str, words: &[&str]| words.iter().any(|it| line.to_lowercase().contains(it));
    let complains = |line: &&str| has(line, &jail::COMPLAINTS) && !has(line, &HOUSEKEEPING);
    tail.as_str().lines().rfind(complains).map(str::to_owned)
}
