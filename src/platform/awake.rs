//! Keeps the machine from going to sleep, through the system's own program for that.

use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::log::OrLog;

/// No machine falls asleep this soon, and a start or a short task is spared a process.
const DELAY: Duration = Duration::from_secs(2);

/// The machine stays awake until this is dropped, or the process ends in whatever way.
pub struct StayAwake {
    _held: Sender<()>,
}

impl StayAwake {
    pub fn begin() -> Self {
        let (held, released) = mpsc::channel();
        if let Some(inhibitor) = super::system::sleep_inhibitor() {
            let hold = move || hold(inhibitor, &released).or_log("keep the machine awake");
            std::thread::Builder::new().spawn(hold).or_log("keep the machine awake");
        }
        Self { _held: held }
    }
}

fn hold(mut inhibitor: Command, released: &Receiver<()>) -> Result<()> {
    if released.recv_timeout(DELAY) != Err(RecvTimeoutError::Timeout) {
        return Ok(());
    }
    // `cat` ends when its input closes, which it does even if this process is killed.
    let child = inhibitor.arg("cat").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let _until_dropped = released.recv();
    let output = child.wait_with_output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
