//! Ralph's own log on the host. The watcher, its supervisors and the gate all write to it.

mod file;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use tracing::span::EnteredSpan;

pub use file::{RotatingFile, append_to, rotated};

static PATH: OnceLock<PathBuf> = OnceLock::new();

/// Sends this process's events, and a panic, to the file. The first call counts.
pub fn start(path: &Path) {
    if PATH.set(path.into()).is_err() {
        return;
    }
    let writer = Mutex::new(RotatingFile::new(path));
    // Standard error may be an agent's, or a hook's answer.
    tracing_subscriber::fmt().with_writer(writer).log_internal_errors(false).init();
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        tracing::error!("{panic}");
        usual(panic);
    }));
}

/// The file that this process logs to, to hand on to those that it starts.
pub fn path() -> Option<&'static Path> {
    PATH.get().map(PathBuf::as_path)
}

/// Until the result is dropped, each line names this loop.
pub fn enter_loop(id: &str) -> EnteredSpan {
    tracing::info_span!("loop", %id).entered()
}

/// For an error that is no reason to stop.
pub trait OrLog<T> {
    /// Logs "cannot `task`", with the error and the caller's place in the source.
    fn or_log(self, task: &str) -> Option<T>;
}

impl<T, E: Display> OrLog<T> for Result<T, E> {
    #[track_caller]
    fn or_log(self, task: &str) -> Option<T> {
        let at = std::panic::Location::caller();
        let line = |error: E| crate::text::one_line(&format!("cannot {task}: {error:#}"), 2000);
        self.map_err(|error| tracing::warn!(target: "ralph", %at, "{}", line(error))).ok()
    }
}
