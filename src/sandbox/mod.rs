//! The walls around an agent: what it sees, what it may write, and the hosts that it reaches.
//!
//! An [`AccessPolicy`] says where a loop works. A [`Plan`] turns that into a rule for each path, and
//! bubblewrap (Seatbelt on macOS) enforces it. The commands of an iteration share one [`Sandbox`],
//! in which a small server starts them. The agent's CLI runs beside it, under nearly the same plan.

mod activity;
mod environment;
mod inbox;
mod patterns;
mod plan;
pub mod policy;
mod protect;
pub mod proxy;
mod quarantine;
pub mod server;
mod system;

use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Result, ensure};

pub use activity::{Activity, Recorder, Span};
pub use plan::{CliNeeds, Plan, imports};
pub use policy::AccessPolicy;
pub use protect::Protect;
pub use quarantine::{forget_present, set_aside};
pub use system::{CAN_REPLACE, COMPLAINTS, inside};

use crate::log::OrLog;
use crate::text::one_line;
use inbox::Inbox;
use policy::ResolvedPolicy;
use proxy::Proxy;

/// Names the gate's folder. An argument would not do: rules let `ralph gate run` out of a CLI's
/// own sandbox, and a model could point that at terms of its own.
pub const GATE_VARIABLE: &str = "RALPH_GATE";
/// How much of what a sandbox says about itself is kept.
const COMPLAINT_BYTES: u64 = 4096;

/// Why no command can be confined on this host, and what to do about it.
pub fn problem() -> Option<String> {
    let cause = match Plan::open().command().args(["sh", "-c", ":"]).stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => return None,
        Ok(output) => one_line(&String::from_utf8_lossy(&output.stderr), 200),
        Err(error) => format!("{}: {error}", system::PROGRAM),
    };
    Some(format!("there is no sandbox ({cause}). {}, or give the agent `access: full` in the config", system::advice()))
}

/// Where the commands of one iteration run, or one check.
pub struct Sandbox {
    plan: Plan,
    proxy: Arc<Proxy>,
    listener: UnixListener,
}

impl Sandbox {
    /// Serves the commands that arrive at the listener, until this process ends.
    pub fn start(plan: &Plan, resolved: &ResolvedPolicy, listener: UnixListener) -> Result<()> {
        quarantine::begin(&plan.scratch, &plan.absent)?;
        if let Some(inbox) = Inbox::open(plan, resolved)? {
            inbox.keep_in_step()?;
        }
        plan.clear_mount_points()?;
        let proxy = Proxy::new(&resolved.hosts(), &plan.scratch);
        let (sandbox, span) = (Self { plan: plan.clone(), proxy, listener }, tracing::Span::current());
        // The sandbox lives as long as the thread that started it.
        std::thread::spawn(move || {
            if let Err(error) = span.in_scope(|| sandbox.serve()) {
                span.in_scope(|| tracing::error!("{error:#}"));
                eprintln!("Ralph: {error:#}");
            }
        });
        Ok(())
    }

    /// Starts it again when a mount has been lost, or a command has killed the server.
    fn serve(&self) -> Result<()> {
        loop {
            let (mut complaints, writer) = io::pipe()?;
            let script = format!("exec {} gate serve", shlex::try_quote(&self.plan.program.to_string_lossy())?);
            let listener = OwnedFd::from(self.listener.try_clone()?);
            let mut child = system::spawn(&self.plan, &script, &self.proxy, |command| {
                command.stdin(listener).stderr(writer);
            })?;
            let status = child.wait()?;
            let may_restart = status.code().is_none_or(|code| code == server::STALE || code > 128);
            let mut said = String::new();
            if !may_restart {
                complaints.by_ref().take(COMPLAINT_BYTES).read_to_string(&mut said)?;
            }
            ensure!(may_restart, "the sandbox failed: {}", one_line(&said, 500));
            tracing::info!("the sandbox starts afresh ({status})");
            self.plan.clear_mount_points()?;
        }
    }
}

/// Finishes what the last sandbox of a loop has left open. Returns what was set aside.
pub fn settle(scratch: &Path) -> Vec<std::path::PathBuf> {
    inbox::settle(scratch).or_log("bring the agent's notes to the inbox");
    let set_aside = set_aside(scratch);
    quarantine::end(scratch).or_log("end the watch for planted files");
    Recorder::at(scratch).sandbox_ended().or_log("record the sandbox's end");
    set_aside
}
