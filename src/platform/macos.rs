//! macOS. This has been compiled, but has never run.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, getpid, getsid, getuid};

use super::Process;
use crate::log::OrLog;

/// Process ids are below this.
const PIDS: usize = 100_000;

/// The file that this process holds open as its mark.
static MARK: Mutex<Option<(PathBuf, File)>> = Mutex::new(None);

/// Runs the command that is added to it, and keeps the machine awake until that ends.
pub(super) fn sleep_inhibitor() -> Option<Command> {
    let mut command = Command::new("/usr/bin/caffeinate");
    command.arg("-i");
    Some(command)
}

pub fn own_program() -> io::Result<PathBuf> {
    // Seatbelt knows a file only by its path without links.
    fs_err::canonicalize(std::env::current_exe()?)
}

pub fn own_command() -> io::Result<Command> {
    own_program().map(Command::new)
}

/// All orphans go to launchd here, so `strays` has to look for them.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(())
}

/// Those of this user.
pub fn processes() -> Vec<Process> {
    let mut pids = vec![0_i32; PIDS];
    // SAFETY: the call writes no more bytes than it is told that there is room for.
    let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&*pids) as i32) };
    pids.truncate(usize::try_from(count).or_log("list the processes").unwrap_or_default());
    pids.into_iter().filter_map(process).collect()
}

fn process(pid: i32) -> Option<Process> {
    // SAFETY: this holds only integers.
    let mut info: libc::proc_bsdshortinfo = unsafe { std::mem::zeroed() };
    let size = size_of_val(&info) as i32;
    // SAFETY: the call writes no more bytes than it is told that there is room for.
    let written = unsafe { libc::proc_pidinfo(pid, libc::PROC_PIDT_SHORTBSDINFO, 0, (&raw mut info).cast(), size) };
    if written != size || info.pbsi_status == libc::SZOMB || info.pbsi_uid != getuid().as_raw() {
        return None;
    }
    Some(Process {
        pid: Pid::from_raw(pid)?,
        parent: info.pbsi_ppid.cast_signed(),
        group: info.pbsi_pgid.cast_signed(),
    })
}

/// What a child has left behind: its group, and all of this process's session if it leads one.
pub fn strays(child: Pid) -> Vec<Process> {
    let is_stray = |it: &Process| it.group == child.as_raw_pid() || getsid(Some(it.pid)) == Ok(getpid());
    processes().into_iter().filter(|it| it.pid != getpid() && is_stray(it)).collect()
}

/// Marks this process and all that it starts from now on.
///
/// The mark is an open file, which children inherit unless their parent takes care to close it.
pub fn set_mark(mark: Option<u64>) {
    let mut held = MARK.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((path, _)) = held.take() {
        fs_err::remove_file(path).or_log("remove the job's mark");
    }
    let Some(path) = mark.map(mark_file) else { return };
    let opened = rustix::fs::open(&path, OFlags::RDONLY | OFlags::CREATE | OFlags::NOFOLLOW, Mode::RUSR);
    *held = opened.or_log("mark the job's processes").map(|file| (path, file.into()));
}

/// The processes that bear this mark.
pub fn marked(mark: u64) -> Vec<Process> {
    let listed = Command::new("/usr/sbin/lsof").arg("-t").arg(mark_file(mark)).output();
    let listed = listed.or_log("look for a job's processes").map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&listed).lines().flat_map(str::parse).filter_map(process).collect()
}

fn mark_file(mark: u64) -> PathBuf {
    format!("/private/tmp/ralph-{}-mark-{mark:x}", getuid().as_raw()).into()
}

/// Where an open file is now, whatever it has been renamed to.
pub fn path_of(file: &File) -> io::Result<PathBuf> {
    Ok(std::ffi::OsStr::from_bytes(rustix::fs::getpath(file)?.as_bytes()).into())
}

pub fn is_being_written(_: &File) -> Option<bool> {
    None
}

/// The kind of filesystem, if it is one where changes from outside raise no events.
pub fn silent_filesystem(path: &Path) -> Option<&'static str> {
    let is_local = rustix::fs::statfs(path).ok()?.f_flags & libc::MNT_LOCAL.cast_unsigned() != 0;
    (!is_local).then_some("a network volume")
}

/// Differs after every boot, when what was written but not synced may be gone.
pub fn boot_id() -> Option<String> {
    let (name, mut id) = (c"kern.bootsessionuuid", [0_u8; 64]);
    let mut size = id.len();
    // SAFETY: the name ends in a NUL, and the call writes no more than `size` bytes.
    let code = unsafe { libc::sysctlbyname(name.as_ptr(), id.as_mut_ptr().cast(), &mut size, std::ptr::null_mut(), 0) };
    let id = CStr::from_bytes_until_nul(&id).ok().filter(|_| code == 0)?;
    Some(id.to_string_lossy().into_owned())
}

/// Unlike its name, which follows the network that it is in.
pub fn machine_id() -> Option<String> {
    let mut id = [0_u8; 16];
    let patience = libc::timespec { tv_sec: 1, tv_nsec: 0 };
    // SAFETY: the call writes a UUID, which is these sixteen bytes.
    let is_known = unsafe { libc::gethostuuid(id.as_mut_ptr(), &patience) } == 0;
    is_known.then(|| format!("{:032x}", u128::from_be_bytes(id)))
}

pub fn watch_limit() -> Option<u64> {
    None
}
