//! What a machine can do to Ralph: kill it, fill its disk, take its vault, or flood it.

mod crowd;
mod disks;
mod floods;
mod landing;
mod storm;
mod undo;

use std::fs;

use crate::support::Test;

/// Has strace make the `nth` such call fail, or kill its caller.
fn strace(t: &Test, call: &str, fault: &str, nth: usize) -> std::process::Command {
    let mut strace = t.command(which::which("strace").unwrap());
    strace
        .arg("-o")
        .arg(t.outside("trace"))
        .args([format!("-etrace={call}"), format!("-einject={call}:{fault}:when={nth}")]);
    strace
}

fn was_injected(t: &Test) -> bool {
    let trace = fs::read_to_string(t.outside("trace")).unwrap();
    trace.contains("(INJECTED)") || trace.contains("killed by SIGKILL")
}
