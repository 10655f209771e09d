//! macOS, untested. A process that leaves its group and its parent cannot be followed here.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Pid;

use super::Process;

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

pub fn machine_id() -> Option<String> {
    None
}

pub fn watch_limit() -> Option<u64> {
    None
}
