//! The sandbox on macOS. It can deny a path or a port, but cannot give a process folders or a network of its own.

mod profile;

use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, getpid, getppid, kill_process, test_kill_process};

use crate::log::OrLog;
use crate::platform;
use crate::sandbox::Activity;
use crate::sandbox::plan::{Plan, Purpose, Rule};
use crate::sandbox::policy::real;
use crate::sandbox::proxy::Proxy;
use profile::{Profile, Shared};

pub const PROGRAM: &str = "/usr/bin/sandbox-exec";
/// What programs say when they meet a rule, in lower case.
pub const COMPLAINTS: [&str; 1] = ["operation not permitted"];
pub const CAN_REPLACE: bool = false;
/// Where the host's programs keep their temporary files and caches.
pub const HOST_FOLDER: &str = "/private/var/folders";
const TMP: &str = "/private/tmp";

pub fn advice() -> &'static str {
    "Run Ralph outside any other sandbox"
}

/// The command to which a program and its arguments are added.
pub fn command(plan: &Plan) -> Command {
    with_loopback(plan, "")
}

fn with_loopback(plan: &Plan, loopback: &str) -> Command {
    let mut command = Command::new(PROGRAM);
    let mut shared = Shared { link: link(plan), ..Shared::default() };
    if plan.purpose != Purpose::Approved {
        shared.others_files = others_files(plan).or_log("list /tmp");
    }
    if plan.purpose == Purpose::Commands {
        let env = plan.env.iter().map(|(name, value)| (name, as_seen(plan, value.as_ref())));
        command.env_clear().envs(env).env("HOME", plan.scratch_home());
        command.env("TMPDIR", &shared.link).env("TMPPREFIX", shared.link.join("zsh"));
        // Apple's tools ignore `TMPDIR`, and ask the system for a folder. This gives them another.
        let suffix = shared.link.file_name().unwrap_or_default();
        command.env("DIRHELPER_USER_DIR_SUFFIX", suffix);
        for folder in system_folders().or_log("find the user's temporary folders").into_iter().flatten() {
            fs_err::create_dir_all(folder.join(suffix)).or_log("make a temporary folder");
            shared.system_folders.push(folder.join(suffix));
        }
    }
    command.args(Profile::of(plan, &shared).arguments(plan.purpose, loopback));
    command
}

/// A socket's address holds only about 100 bytes, so the temporary folder needs a short name.
fn link(plan: &Plan) -> PathBuf {
    Path::new(TMP).join(format!("ralph-{:x}", crate::text::digest(&*plan.scratch.to_string_lossy())))
}

fn others_files(plan: &Plan) -> io::Result<Vec<PathBuf>> {
    let began = fs_err::metadata(&plan.scratch)?.created()?;
    let activity = Activity::since(&plan.scratch, SystemTime::UNIX_EPOCH);
    let is_new = |path: &Path| path.symlink_metadata().and_then(|it| it.created()).is_ok_and(|born| born >= began);
    let mut paths = fs_err::read_dir(TMP)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| !(is_new(path) && activity.may_have_made(path)));
    // These have rules already.
    paths.retain(|path| !profile::is_never_ours(path));
    Ok(paths)
}

/// The user's folders for temporary files and for caches.
fn system_folders() -> Result<[PathBuf; 2]> {
    let output = Command::new("/usr/bin/getconf").arg("DARWIN_USER_TEMP_DIR").env_clear().output()?;
    let temporary = real(String::from_utf8(output.stdout)?.trim_end().as_ref());
    ensure!(temporary.starts_with(HOST_FOLDER), "they are not in {HOST_FOLDER}");
    Ok([temporary.with_file_name("C"), temporary])
}

/// A variable that names a hidden part of the home folder has to name the scratch folder that stands for it.
fn as_seen(plan: &Plan, value: &Path) -> PathBuf {
    match plan.rule_at(value) {
        (folder, Rule::Scratch(scratch)) if !value.to_string_lossy().contains(':') => {
            scratch.join(value.strip_prefix(folder).unwrap_or(value))
        }
        _ => value.into(),
    }
}

/// Starts a script behind the proxy. Its standard output is a line to this process, for [`Inside`].
pub fn spawn(plan: &Plan, script: &str, proxy: &Arc<Proxy>, prepare: impl FnOnce(&mut Command)) -> Result<Child> {
    match fs_err::os::unix::fs::symlink(plan.temporary(), link(plan)) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists && real(&link(plan)) == plan.temporary() => {}
        made => made?,
    }
    let listener = TcpListener::bind(("127.0.0.1", 0))?;
    let port = listener.local_addr()?.port();
    let listing = Command::new("/usr/sbin/netstat").args(["-an", "-p", "tcp"]).output();
    let listing = listing.or_log("list the host's servers").map(|output| output.stdout).unwrap_or_default();
    let loopback = profile::loopback(&String::from_utf8_lossy(&listing), port, &proxy.local_ports());

    let (ours, theirs) = UnixStream::pair()?;
    let mut command = with_loopback(plan, &loopback);
    command.args(["/bin/sh", "-c", script]).stdout(OwnedFd::from(theirs));
    Proxy::announce(port, &mut command);
    proxy.serve(listener);
    prepare(&mut command);
    let mut child = command.spawn().context("cannot run sandbox-exec")?;
    child.stdout = Some(OwnedFd::from(ours).into());
    Ok(child)
}

pub fn inside(_args: &[&str]) -> Result<Infallible> {
    bail!("`ralph gate inside` is a step of the sandbox on Linux")
}

/// The server's watch over its sandbox.
pub struct Inside;

impl Inside {
    /// Sees to it that the sandbox ends with the process that started it.
    pub fn enter() -> Result<Self> {
        // The processes that this one can signal are taken for the sandbox's, and killed. So that wall has to hold.
        let keeper = getppid().filter(|parent| !parent.is_init()).context("the sandbox has no keeper")?;
        ensure!(test_kill_process(keeper) == Err(Errno::PERM), "the sandbox can signal the host's processes");
        let mut line = UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?);
        std::thread::spawn(move || {
            io::copy(&mut line, &mut io::sink()).or_log("wait for the keeper's end");
            while let others @ [_, ..] = &others()[..] {
                for pid in others {
                    kill_process(*pid, Signal::KILL).or_log("end a command");
                }
            }
            std::process::exit(0);
        });
        Ok(Self)
    }

    /// Rules hold for paths here, whichever file has them.
    pub fn is_stale(&self) -> io::Result<bool> {
        Ok(false)
    }
}

/// Whether the sandbox holds more than the server.
pub fn has_other_processes() -> bool {
    !others().is_empty()
}

fn others() -> Vec<Pid> {
    let pids = platform::processes().into_iter().map(|process| process.pid);
    pids.filter(|pid| *pid != getpid() && test_kill_process(*pid).is_ok()).collect()
}
