//! The sandbox on Linux.

use std::convert::Infallible;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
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
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};

use super::{Plan, Proxy};
use crate::sandbox::policy::real;

pub const PROGRAM: &str = "bwrap";
pub const ADVICE: &str = "Install bubblewrap (`apt install bubblewrap`, `dnf install bubblewrap`) \
    and allow it user namespaces";
/// What programs say when they meet a mount, in lower case.
pub const COMPLAINTS: [&str; 2] = ["read-only file system", "device or resource busy"];

/// Folders where the host's daemons listen. A read-only mount does not stop a connection.
const PRIVATE: [&str; 2] = ["/tmp", "/run"];

impl Plan {
    /// The script in the sandbox, without a proxy.
    pub fn command(&self, shell: &str, script: &str) -> Command {
        let mut command = self.bubblewrap();
        command.args([shell, "-c", script]);
        command
    }

    fn bubblewrap(&self) -> Command {
        let mut command = Command::new(PROGRAM);
        // Without its capabilities, not even root can undo the mounts.
        command.args(["--unshare-user", "--unshare-pid", "--cap-drop", "ALL", "--die-with-parent"]);
        if self.is_tight {
            command.args(["--unshare-net", "--unshare-ipc", "--new-session"]);
            command.args(["--ro-bind", "/", "/", "--dev", "/dev", "--tmpfs", "/run"]);
            command.arg("--bind").arg(self.temporary()).args(["/tmp", "--setenv", "TMPDIR", "/tmp"]);
        } else {
            command.args(["--dev-bind", "/", "/"]);
        }
        let shown: Vec<_> = self.needed.iter().filter_map(|path| shown(path)).unique().collect();
        let mut bind = |how: &str, paths: &[PathBuf]| {
            for path in paths.iter().filter(|path| path.parent().is_some()) {
                command.arg(how).args([path, path]);
            }
        };
        bind("--ro-bind-try", &shown);
        bind("--bind", &self.writable);
        bind("--ro-bind-try", &self.read_only);
        let is_private = |path: &Path| PRIVATE.iter().any(|folder| path.starts_with(folder));
        let is_seen = |path: &PathBuf| !is_private(path) || shown.iter().any(|s| path.starts_with(s));
        let sockets = if self.is_tight { sockets() } else { Vec::new() };
        for path in self.hidden.iter().chain(&sockets).filter(|path| is_seen(path)) {
            if path.is_dir() {
                command.arg("--tmpfs").arg(path).arg("--remount-ro").arg(path);
            } else {
                command.args(["--ro-bind", "/dev/null"]).arg(path);
            }
        }
        command.args(["--proc", "/proc", "--"]);
        command
    }
}

/// What to show of a private folder, so that a path in it can be used.
fn shown(path: &Path) -> Option<PathBuf> {
    match path.strip_prefix("/tmp") {
        Ok(rest) => Some(Path::new("/tmp").join(rest.iter().next()?)),
        Err(_) => path.starts_with("/run").then(|| path.to_owned()),
    }
}

/// The sockets that the host's processes listen on.
fn sockets() -> Vec<PathBuf> {
    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    let paths = table.lines().filter_map(|line| Some(&line[line.find(" /")? + 1..])).unique();
    let is_socket = |path: &PathBuf| path.metadata().is_ok_and(|it| it.file_type().is_socket());
    paths.map(|path| real(path.as_ref())).filter(is_socket).unique().collect()
}

/// Starts the script behind the proxy.
///
/// The sandbox has a network of its own, so `inside` listens there and sends the listeners out.
pub fn spawn(
    plan: &Plan,
    shell: &str,
    script: &str,
    proxy: &Arc<Proxy>,
    prepare: impl FnOnce(&mut Command),
) -> Result<Child> {
    let (ours, theirs) = UnixStream::pair()?;
    let ports = proxy.local_ports();
    let mut command = plan.bubblewrap();
    command.arg(&plan.program).args(["gate", "inside", shell, script]);
    prepare(command.args(ports.iter().map(u16::to_string)).stdout(OwnedFd::from(theirs)));
    let child = command.spawn().context("cannot run bubblewrap")?;
    drop(command);
    // If none comes, the sandbox has failed to start, and says so in its output.
    let mut listeners = std::iter::from_fn(|| receive(&ours));
    for (port, listener) in ports.into_iter().zip(&mut listeners) {
        Proxy::forward(listener, port);
    }
    if let Some(listener) = listeners.next() {
        proxy.serve(listener);
    }
    Ok(child)
}

/// `ralph gate inside SHELL SCRIPT PORT…`, whose standard output is the socket from `spawn`.
pub fn inside(args: &[&str]) -> Result<Infallible> {
    let [shell, script, ports @ ..] = args else { bail!("there is no script to run") };
    for port in ports {
        send(&TcpListener::bind(("127.0.0.1", port.parse()?))?)?;
    }
    let listener = TcpListener::bind(("127.0.0.1", 0))?;
    send(&listener)?;
    let mut command = Command::new(shell);
    Proxy::announce(listener.local_addr()?.port(), &mut command);
    Err(command.args(["-c", script]).stdout(io::stderr()).exec().into())
}

fn send(listener: &TcpListener) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let descriptors = [listener.as_fd()];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    rustix::net::sendmsg(io::stdout(), &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok(())
}

fn receive(socket: &UnixStream) -> Option<TcpListener> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::CMSG_CLOEXEC;
    rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, flags).ok()?;
    match control.drain().next()? {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next().map(Into::into),
        _ => None,
    }
}
