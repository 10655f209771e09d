//! Linux.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::{Pid, Resource, Rlimit};

use super::Process;
use crate::log::OrLog;

/// Runs the command that is added to it, and keeps the machine awake until that ends.
pub(super) fn sleep_inhibitor() -> Option<Command> {
    // Without systemd's bus, as in a container, there is nobody to ask.
    if !Path::new("/run/systemd/system").exists() && std::env::var_os("DBUS_SYSTEM_BUS_ADDRESS").is_none() {
        return None;
    }
    let mut command = Command::new("systemd-inhibit");
    command.args(["--what=sleep", "--who=Ralph", "--why=Tasks are being worked on"]);
    Some(command)
}

/// The path under which other programs can run Ralph.
pub fn own_program() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    // After an upgrade the new binary has the name, and the kernel says so with a suffix.
    Ok(path.to_str().and_then(|path| path.strip_suffix(" (deleted)")).map_or(path.clone(), PathBuf::from))
}

/// Runs this very build, even if its file has been replaced.
pub fn own_command() -> io::Result<Command> {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("ralph");
    Ok(command)
}

/// Makes orphaned descendants children of this process, so that none can slip away.
pub fn adopt_orphans() -> io::Result<()> {
    rustix::thread::set_name(c"ralph")?;
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

/// What a child has left behind that is no descendant of this process. Here orphans are adopted.
pub fn strays(_child: Pid) -> Vec<Process> {
    Vec::new()
}

pub fn processes() -> Vec<Process> {
    let read = |entry: std::fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let [state, parent, group, ..] = fields[..] else { return None };
        // A leader whose other threads still run shows as a zombie too.
        if state == "Z" && fields.get(17) == Some(&"1") {
            return None;
        }
        Some(Process { pid, parent: parent.parse().ok()?, group: group.parse().ok()? })
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(read).collect()
}

/// Marks this process and all that it starts from now on.
///
/// The mark is the limit on file locks, which the kernel has ignored since 2.4 but still hands down.
/// Unlike a variable, a session or an open file, it survives `env -i`, `setsid` and a double fork.
pub fn set_mark(mark: Option<u64>) {
    let maximum = rustix::process::getrlimit(Resource::Locks).maximum;
    let limit = Rlimit { current: mark.or(maximum), maximum };
    rustix::process::setrlimit(Resource::Locks, limit).or_log("mark the job's processes");
}

/// The processes that bear this mark.
pub fn marked(mark: u64) -> Vec<Process> {
    processes().into_iter().filter(|process| mark_of(process.pid) == Some(mark)).collect()
}

fn mark_of(pid: Pid) -> Option<u64> {
    let limits = std::fs::read_to_string(format!("/proc/{}/limits", pid.as_raw_nonzero())).ok()?;
    limits.split_once("Max file locks")?.1.split_whitespace().next()?.parse().ok()
}

/// Where an open file is now, whatever it has been renamed to.
pub fn path_of(file: &File) -> io::Result<PathBuf> {
    std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))
}

/// Whether some process has the file open for writing; `None` if that cannot be told.
pub fn is_being_written(file: &File) -> Option<bool> {
    const F_SETSIG: libc::c_int = 10;
    // SAFETY: these calls take plain integers, on a descriptor that is open.
    let fcntl = |command, value: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), command, value) };
    // A writer that comes while the lease is held raises a signal; this one is ignored by default.
    fcntl(F_SETSIG, libc::SIGURG);
    if fcntl(libc::F_SETLEASE, libc::F_RDLCK) == 0 {
        return Some(false);
    }
    (io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock).then_some(true)
}

/// The kind of filesystem, if it is one where changes from outside raise no events.
pub fn silent_filesystem(path: &Path) -> Option<&'static str> {
    match rustix::fs::statfs(path).ok()?.f_type as u32 {
        0x6573_5546 => Some("FUSE"),
        0x6969 => Some("NFS"),
        0x517b | 0xfe53_4d42 | 0xff53_4d42 => Some("SMB"),
        0x0102_1997 | 0x5346_4846 => Some("9P or a Windows drive"),
        0x00c3_6400 | 0x0bd0_0bd0 | 0x4750_4653 => Some("a cluster filesystem"),
        _ => None,
    }
}

/// Differs after every boot, when what was written but not synced may be gone.
pub fn boot_id() -> Option<String> {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()
}

pub fn machine_id() -> Option<String> {
    std::fs::read_to_string("/etc/machine-id").ok().filter(|id| !id.trim().is_empty())
}

/// How many folders one user can watch.
pub fn watch_limit() -> Option<u64> {
    std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").ok()?.trim().parse().ok()
}
