//! Changes to the config, reported once an editor has finished saving it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use notify::{RecommendedWatcher, RecursiveMode};
use notify_debouncer_full::{Config, DebounceEventResult, Debouncer, NoCache, new_debouncer_opt};

use crate::log::OrLog;
use crate::process::Waker;

/// Half-way through a save the file is empty or absent, and that would read as "no limits".
const SETTLE: Duration = Duration::from_millis(100);

pub struct Settled {
    file: PathBuf,
    bytes: Option<Vec<u8>>,
    is_dirty: Arc<AtomicBool>,
    debouncer: Debouncer<RecommendedWatcher, NoCache>,
}

impl Settled {
    pub fn of_file(file: &Path, waker: &Waker) -> notify::Result<Self> {
        let is_dirty = Arc::new(AtomicBool::new(false));
        let (flag, waker, targets) = (is_dirty.clone(), waker.clone(), targets(file));
        let handler = move |events: DebounceEventResult| {
            let leads_there = |path: &PathBuf| targets.iter().any(|target| target.starts_with(path));
            if events.is_ok_and(|events| {
                events.iter().any(|event| event.need_rescan() || event.paths.iter().any(leads_there))
            }) {
                flag.store(true, Ordering::SeqCst);
                waker.wake();
            }
        };
        let config = Config::default()
            .with_timeout(SETTLE)
            .with_notify_config(notify::Config::default().with_event_kinds(super::events::saves()));
        let debouncer = new_debouncer_opt(config, handler, NoCache)?;
        let mut settled = Self { file: file.into(), bytes: std::fs::read(file).ok(), is_dirty, debouncer };
        settled.watch();
        Ok(settled)
    }

    /// Whether the file's bytes have changed since the last call.
    pub fn take(&mut self) -> bool {
        if !self.is_dirty.swap(false, Ordering::SeqCst) {
            return false;
        }
        self.watch();
        let bytes = std::fs::read(&self.file).ok();
        std::mem::replace(&mut self.bytes, bytes) != self.bytes
    }

    /// Editors replace the file, so its folder is watched; until that exists, the nearest above.
    fn watch(&mut self) {
        for target in targets(&self.file) {
            if let Some(folder) = target.ancestors().skip(1).find(|folder| folder.is_dir()) {
                self.debouncer.watch(folder, RecursiveMode::NonRecursive).or_log("watch the config");
            }
        }
    }
}

/// Dotfile managers make the config a link.
fn targets(file: &Path) -> Vec<PathBuf> {
    [file.into()].into_iter().chain(file.canonicalize()).collect()
}
