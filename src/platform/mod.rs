//! All that differs between systems. Only Linux is tested.

mod awake;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod system;

pub use awake::StayAwake;
use rustix::process::Pid;
pub use system::*;

/// A process that is alive.
#[derive(Clone, Copy, Debug)]
pub struct Process {
    pub pid: Pid,
    pub parent: i32,
    pub group: i32,
}

impl Process {
    pub fn has_parent_among(&self, others: &[Self]) -> bool {
        others.iter().any(|other| other.pid.as_raw_nonzero().get() == self.parent)
    }
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
