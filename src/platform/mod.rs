//! All that differs between systems. Linux is tested; elsewhere the guarantees are weaker.

mod awake;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "other.rs")]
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

    /// From its state, parent and group, in that order.
    fn parse<'a>(pid: &str, mut fields: impl Iterator<Item = &'a str>) -> Option<Self> {
        let pid = Pid::from_raw(pid.parse().ok()?)?;
        fields.next()?;
        Some(Self { pid, parent: fields.next()?.parse().ok()?, group: fields.next()?.parse().ok()? })
    }
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
