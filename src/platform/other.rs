//! macOS, untested. A process that leaves its group and its parent cannot be followed here.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Pid;

use super::Process;

pub const ADOPTS_ORPHANS: bool = false;

/// Runs the command that is added to it, and keeps the machine awake until that ends.
pub(super) fn sleep_inhibitor() -> Option<Command> {
    let mut command = Command::new("caffeinate");
    command.arg("-i");
    Some(command)
}

pub fn own_program() -> io::Result<PathBuf> {
    std::env::current_exe()
}

pub fn own_command() -> io::Result<Command> {
    own_program().map(Command::new)
}

pub fn adopt_orphans() -> io::Result<()> {
    Ok(())
}

pub fn processes() -> Vec<Process> {
    let listing = Command::new("ps").args(["-axo", "pid=,state=,ppid=,pgid="]).output();
    let listing = listing.map(|output| output.stdout).unwrap_or_default();
    let read = |line: &str| {
        let mut fields = line.split_whitespace();
        Process::parse(fields.next()?, fields)
    };
    String::from_utf8_lossy(&listing).lines().filter_map(read).collect()
}

pub fn set_mark(_: Option<u64>) {}

pub fn mark_of(_: Pid) -> Option<u64> {
    None
}

pub fn is_being_written(_: &File) -> Option<bool> {
    None
}

pub fn silent_filesystem(_: &Path) -> Option<&'static str> {
    None
}

pub fn boot_id() -> Option<String> {
    None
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
