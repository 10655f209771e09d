//! The sandbox on Linux.

use std::convert::Infallible;
use std::io;
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use rustix::event::{PollFd, PollFlags, poll};

use crate::log::OrLog;
use crate::sandbox::plan::{Plan, Purpose, Rule};
use crate::sandbox::policy::real;
use crate::sandbox::proxy::Proxy;
use crate::sandbox::server::{receive_descriptors, send_descriptors};

pub const PROGRAM: &str = "bwrap";
/// What programs say when they meet a mount, in lower case.
pub const COMPLAINTS: [&str; 2] = ["read-only file system", "device or resource busy"];
/// One folder can be shown in the place of another.
pub const CAN_REPLACE: bool = true;
/// Where the host's daemons listen.
pub const HOST_FOLDER: &str = "/run";
/// Set on Ubuntu 24.04 and later.
const APPARMOR_SWITCH: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";

pub fn advice() -> &'static str {
    if which::which(PROGRAM).is_ok() && std::fs::read(APPARMOR_SWITCH).is_ok_and(|it| it.starts_with(b"1")) {
        "AppArmor denies bubblewrap its namespaces. As root, put `abi <abi/4.0>, profile bwrap /usr/bin/bwrap \
         flags=(unconfined) { userns, }` into /etc/apparmor.d/bwrap and run `systemctl reload apparmor`"
    } else {
        "Install bubblewrap (`apt install bubblewrap`, `dnf install bubblewrap`) and allow it user namespaces"
    }
}

/// The command to which a program and its arguments are added.
pub fn command(plan: &Plan) -> Command {
    let mut command = Command::new(which::which(PROGRAM).unwrap_or_else(|_| PROGRAM.into()));
    // Without its capabilities, not even root can undo the mounts.
    command.args(["--unshare-user", "--cap-drop", "ALL"]);
    match plan.purpose {
        Purpose::Commands => {
            command.args(["--unshare-pid", "--unshare-net", "--unshare-ipc", "--new-session", "--die-with-parent"]);
            command.args(["--ro-bind", "/", "/", "--dev", "/dev"]).env_clear().envs(plan.env.clone());
        }
        // It stays in its process group, to get the signal that asks it to end.
        Purpose::Cli => {
            command.args(["--ro-bind", "/", "/", "--dev", "/dev", "--bind", "/proc", "/proc"]);
            if rustix::process::geteuid().is_root() {
                // Root needs this to make a user namespace, as Codex does for its own sandbox.
                command.args(["--cap-add", "CAP_SETFCAP"]);
            }
        }
        Purpose::Approved => {
            command.args(["--unshare-pid", "--die-with-parent", "--dev-bind", "/", "/"]);
        }
    }
    // A folder that is a mount point anywhere in the sandbox cannot be renamed. These mounts lie
    // buried under the later ones, so they do not keep `mv` from renaming files across them.
    for pin in plan.pins.iter().rev().filter(|pin| pin.is_dir()) {
        command.arg("--tmpfs").arg(pin);
    }
    for (path, rule) in plan.rules.iter().filter(|(path, _)| path.parent().is_some()) {
        let (how, source) = match rule {
            Rule::Read => ("--ro-bind-try", path.as_path()),
            Rule::Write => ("--bind-try", path.as_path()),
            Rule::Scratch(source) | Rule::Copy(source) => ("--bind", source.as_path()),
            Rule::StandIn(source) if path.is_file() => ("--ro-bind", source.as_path()),
            Rule::Hide | Rule::Omit if path.is_dir() => {
                command.arg("--tmpfs").arg(path);
                continue;
            }
            Rule::Hide | Rule::Omit | Rule::StandIn(_) | Rule::Link(_) => continue,
        };
        command.arg(how).args([source, path]);
    }
    for (path, _) in plan.rules.iter().filter(|(path, rule)| matches!(rule, Rule::Hide | Rule::Omit) && path.is_dir()) {
        command.arg("--remount-ro").arg(path);
    }
    if plan.purpose == Purpose::Commands {
        // A read-only mount does not stop a connection.
        for socket in sockets().iter().filter(|socket| plan.shows(socket)) {
            command.args(["--ro-bind", "/dev/null"]).arg(socket);
        }
        command.env("TMPDIR", "/tmp");
    }
    if plan.purpose != Purpose::Cli {
        command.args(["--proc", "/proc"]);
    }
    command.arg("--");
    command
}

/// The sockets that the host's processes listen on.
fn sockets() -> Vec<PathBuf> {
    let table = fs_err::read("/proc/net/unix").or_log("list the host's sockets").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    let paths = table.lines().filter_map(|line| Some(&line[line.find(" /")? + 1..])).unique();
    let is_socket = |path: &PathBuf| path.metadata().is_ok_and(|it| it.file_type().is_socket());
    paths.map(|path| real(path.as_ref())).filter(is_socket).unique().collect()
}

/// Starts a script behind the proxy.
///
/// The sandbox has a network of its own, so `inside` listens there and sends the listeners out.
pub fn spawn(plan: &Plan, script: &str, proxy: &Arc<Proxy>, prepare: impl FnOnce(&mut Command)) -> Result<Child> {
    let (ours, theirs) = UnixStream::pair()?;
    let ports = proxy.local_ports();
    let mut command = command(plan);
    command.arg(&plan.program).args(["gate", "inside", "/bin/sh", script]);
    prepare(command.args(ports.iter().map(u16::to_string)).stdout(OwnedFd::from(theirs)));
    let child = command.spawn().context("cannot run bubblewrap")?;
    drop(command);
    // If none comes, the sandbox has failed to start, and says so in its output.
    for port in ports {
        if let Some(listener) = receive_descriptors(&ours)?.pop() {
            Proxy::forward(listener.into(), port);
        }
    }
    if let Some(listener) = receive_descriptors(&ours)?.pop() {
        proxy.serve(listener.into());
    }
    Ok(child)
}

/// `ralph gate inside SHELL SCRIPT PORT…`, whose standard output is the socket from `spawn`.
pub fn inside(args: &[&str]) -> Result<Infallible> {
    let [shell, script, ports @ ..] = args else { bail!("there is no script to run") };
    for port in ports {
        send_descriptors(io::stdout(), &[TcpListener::bind(("127.0.0.1", port.parse()?))?.as_fd()])?;
    }
    let listener = TcpListener::bind(("127.0.0.1", 0))?;
    send_descriptors(io::stdout(), &[listener.as_fd()])?;
    let mut command = Command::new(shell);
    Proxy::announce(listener.local_addr()?.port(), &mut command);
    Err(command.args(["-c", script]).stdout(io::stderr()).exec().into())
}

/// The server's watch over its sandbox.
pub struct Inside {
    mounts: fs_err::File,
}

impl Inside {
    pub fn enter() -> Result<Self> {
        Ok(Self { mounts: fs_err::File::open("/proc/self/mountinfo")? })
    }

    /// When the host replaces a hidden file, the kernel drops the mount that hid it, and says so here.
    pub fn is_stale(&self) -> io::Result<bool> {
        Ok(poll(&mut [PollFd::new(self.mounts.file(), PollFlags::PRI)], Some(&Default::default()))? > 0)
    }
}

/// Whether the sandbox holds more than bubblewrap's first process and the server.
pub fn has_other_processes() -> bool {
    let entries = Path::new("/proc").read_dir().into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit)).count() != 2
}
