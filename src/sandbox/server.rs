//! Runs commands for a client on the other side of a wall. The client hands over its open streams.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{FdFlags, retry_on_intr};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use rustix::process::{Pid, Signal, kill_process_group};
use serde::{Deserialize, Serialize};

use crate::log::OrLog;

/// The server's exit code when the sandbox has to be made anew.
pub const STALE: i32 = 75;
/// A shell's code for a command that was not found.
const NOT_FOUND: i32 = 127;
/// The time between SIGTERM and SIGKILL, for a command whose client has gone.
const PATIENCE: Duration = Duration::from_secs(2);
/// The three standard streams, and the other end of the output's pipe.
const STREAMS: usize = 4;

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub argv: Vec<OsString>,
    pub folder: OsString,
    /// Added to the server's own, unless it is whole.
    pub env: Vec<(OsString, OsString)>,
    pub is_env_whole: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Ended {
    pub code: i32,
    /// Some process of the sandbox lives on.
    pub left_processes: bool,
}

/// A command that has been handed over. Dropping this ends it.
pub struct Running(UnixStream);

impl Order {
    /// For the current folder.
    pub fn new(argv: impl IntoIterator<Item = impl Into<OsString>>) -> io::Result<Self> {
        let argv = argv.into_iter().map(Into::into).collect();
        Ok(Self { argv, folder: std::env::current_dir()?.into(), env: Vec::new(), is_env_whole: false })
    }

    /// `streams` are input, output and errors. A fourth is read to its end after the client has gone,
    /// so that a process in the background can go on writing.
    pub fn send(&self, socket: &Path, streams: &[BorrowedFd]) -> Result<Running> {
        let mut stream = beside(socket, |name| UnixStream::connect(name)).context("the sandbox is not there")?;
        send_descriptors(&stream, streams)?;
        stream.write_all((serde_json::to_string(self)? + "\n").as_bytes())?;
        Ok(Running(stream))
    }

    /// Runs it on this process's own streams.
    pub fn run(&self, socket: &Path) -> Result<Ended> {
        self.send(socket, &[io::stdin().as_fd(), io::stdout().as_fd(), io::stderr().as_fd()])?.wait()
    }
}

impl Running {
    pub fn wait(self) -> Result<Ended> {
        read_line(&self.0).context("the sandbox ended before the command did")
    }
}

/// It can be read once the command has ended.
impl AsFd for Running {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub fn listen(socket: &Path) -> io::Result<UnixListener> {
    if socket.exists() {
        fs_err::remove_file(socket)?;
    }
    beside(socket, |name| UnixListener::bind(name))
}

/// A socket's address holds only about 100 bytes, so it is named from its own folder.
fn beside<T>(socket: &Path, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let (folder, name) = socket.parent().zip(socket.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let before = std::env::current_dir()?;
    std::env::set_current_dir(folder)?;
    let opened = open(name.as_ref());
    std::env::set_current_dir(before)?;
    opened
}

/// `ralph gate serve`, inside the sandbox, with the listener as its standard input.
pub fn serve_inside() -> Result<i32> {
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    // It ends with its keeper. An agent's `pkill -f serve` is meant for another.
    signal_hook::flag::register(signal_hook::consts::SIGTERM, Arc::default())?;
    let inside = super::system::Inside::enter()?;
    loop {
        retry_on_intr(|| poll(&mut [PollFd::new(&listener, PollFlags::IN)], None))?;
        if inside.is_stale()? {
            return Ok(STALE);
        }
        take(listener.accept()?.0, super::system::has_other_processes);
    }
}

/// Serves on the host, in threads, until this process ends.
pub fn serve_outside(listener: UnixListener) {
    let span = tracing::Span::current();
    thread::spawn(move || {
        let _in_loop = span.enter();
        while let Some((client, _)) = listener.accept().or_log("accept a command") {
            take(client, || false);
        }
    });
}

fn take(client: UnixStream, has_other_processes: fn() -> bool) {
    let span = tracing::Span::current();
    thread::spawn(move || span.in_scope(|| answer(client, has_other_processes).or_log("run a command")));
}

fn answer(mut client: UnixStream, has_other_processes: fn() -> bool) -> Result<()> {
    let mut streams = receive_descriptors(&client)?.into_iter();
    let mut next = || streams.next().context("a stream is missing");
    let (input, output, errors) = (next()?, next()?, next()?);
    let order: Order = read_line(&client)?;
    let (program, args) = order.argv.split_first().context("there is no program")?;
    let mut complaints = File::from(errors.try_clone()?);
    let mut command = Command::new(program);
    if order.is_env_whole {
        command.env_clear();
    }
    command.args(args).current_dir(&order.folder).envs(order.env).env("PWD", &order.folder).process_group(0);
    let spawned = command.stdin(input).stdout(output).stderr(errors).spawn();
    drop(command);
    if let Err(error) = &spawned {
        writeln!(complaints, "cannot run {} in {}: {error}", program.display(), order.folder.display())?;
    }
    drop(complaints);

    let (has_ended, end) = mpsc::channel::<()>();
    let mut code = NOT_FOUND;
    if let Ok(mut child) = spawned {
        let (watched, group) = (client.try_clone()?, Pid::from_child(&child));
        let leftover_output = streams.next().map(File::from);
        thread::spawn(move || outlast(&watched, group, &end, leftover_output).or_log("end a command"));
        code = exit_code(child.wait()?);
    }
    drop(has_ended);
    let ended = Ended { code, left_processes: has_other_processes() };
    Ok(client.write_all((serde_json::to_string(&ended)? + "\n").as_bytes())?)
}

/// Waits for the client to go. A command that is still running then has been given up on.
fn outlast(mut client: &UnixStream, group: Pid, end: &mpsc::Receiver<()>, output: Option<File>) -> Result<()> {
    let gone = io::copy(&mut client, &mut io::sink());
    for (delay, signal) in [(Duration::ZERO, Signal::TERM), (PATIENCE, Signal::KILL)] {
        if end.recv_timeout(delay) == Err(RecvTimeoutError::Timeout) {
            kill_process_group(group, signal)?;
        }
    }
    if let Some(mut output) = output {
        io::copy(&mut output, &mut io::sink())?;
    }
    Ok(gone.map(drop)?)
}

pub fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default())
}

fn read_line<T: for<'a> Deserialize<'a>>(stream: &UnixStream) -> Result<T> {
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

pub(super) fn send_descriptors(socket: impl AsFd, descriptors: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(STREAMS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(descriptors));
    rustix::net::sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok(())
}

/// None are returned if the other side has hung up.
pub(super) fn receive_descriptors(socket: &UnixStream) -> io::Result<Vec<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(STREAMS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    #[cfg(target_os = "linux")]
    let flags = RecvFlags::CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = RecvFlags::empty();
    rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, flags)?;
    let Some(RecvAncillaryMessage::ScmRights(descriptors)) = control.drain().next() else { return Ok(Vec::new()) };
    // macOS has no flag that does this on arrival.
    descriptors.map(|it| Ok(rustix::io::fcntl_setfd(&it, FdFlags::CLOEXEC).map(|()| it)?)).collect()
}
