//! Filesystem events, reduced to the paths at which to look.

use std::collections::{BTreeSet, VecDeque};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use notify::event::{CreateKind, ModifyKind};
use notify::{Event, EventKind, EventKindMask, PollWatcher, RecommendedWatcher, RecursiveMode, Watcher};

use crate::log::OrLog;
use crate::note::VaultPath;
use crate::platform;
use crate::process::Waker;
use crate::vault::layout::{self, Concern, DONE, HISTORY, INBOX, STATE};

const POLL_EVERY: Duration = Duration::from_secs(1);
/// Past this many paths, one look at everything is cheaper.
const MOST_PATHS: usize = 50_000;

/// Events as they come. Waiting for them to settle would cost time, and could cancel a pair out.
pub struct Events {
    watcher: Box<dyn Watcher>,
    handler: Handler,
    mask: EventKindMask,
    roots: Vec<Root>,
    /// The folders of the latest reports, the oldest first.
    reports: VecDeque<PathBuf>,
    is_polling: bool,
    remark: Option<String>,
}

/// A folder to watch. A watch goes silent when its folder is replaced, so that is looked out for.
pub struct Root {
    path: PathBuf,
    mode: RecursiveMode,
    watched: Option<(u64, u64, Option<SystemTime>)>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Dirty {
    Everything,
    Path(VaultPath),
    /// In a folder outside the vault.
    Outside(PathBuf),
}

#[derive(Clone)]
struct Handler {
    base: PathBuf,
    matters: fn(&VaultPath) -> bool,
    outside: Arc<OnceLock<PathBuf>>,
    heard: Arc<Mutex<Heard>>,
    waker: Waker,
}

#[derive(Default)]
struct Heard {
    paths: BTreeSet<Dirty>,
    has_new_folder: bool,
    has_lost_events: bool,
    is_out_of_watches: bool,
}

/// Files that come, go or are closed, but no single write and no read: a busy log wakes nobody.
pub fn saves() -> EventKindMask {
    match cfg!(target_os = "linux") {
        true => EventKindMask::CORE.difference(EventKindMask::MODIFY_DATA) | EventKindMask::ACCESS_CLOSE,
        // Other systems report no closing.
        false => EventKindMask::CORE,
    }
}

impl Root {
    pub fn flat(path: PathBuf) -> Self {
        Self { path, mode: RecursiveMode::NonRecursive, watched: None }
    }

    pub fn deep(path: PathBuf) -> Self {
        Self { mode: RecursiveMode::Recursive, ..Self::flat(path) }
    }
}

impl Events {
    pub fn of_vault(vault: &Path, poll: bool, waker: &Waker) -> Result<Self> {
        let roots = [INBOX, STATE, DONE].map(|folder| Root::deep(vault.join(folder)));
        let roots = roots.into_iter().chain([vault.into(), vault.join(HISTORY)].map(Root::flat)).collect();
        let matters =
            |path: &VaultPath| layout::concern(path) != Concern::Nothing || layout::ended_loop(path).is_some();
        Self::new(vault, roots, saves(), matters, poll, waker)
    }

    /// Every change in some folders, for following a log.
    pub fn of_writes(vault: &Path, roots: Vec<Root>, waker: &Waker) -> Result<Self> {
        Self::new(vault, roots, EventKindMask::CORE | EventKindMask::ACCESS_CLOSE, |_| true, false, waker)
    }

    fn new(
        base: &Path,
        roots: Vec<Root>,
        mask: EventKindMask,
        matters: fn(&VaultPath) -> bool,
        poll: bool,
        waker: &Waker,
    ) -> Result<Self> {
        let handler = Handler {
            base: base.into(),
            matters,
            outside: Arc::default(),
            heard: Arc::default(),
            waker: waker.clone(),
        };
        let watcher = Box::new(notify::NullWatcher);
        let mut events =
            Self { watcher, handler, mask, roots, reports: VecDeque::new(), is_polling: false, remark: None };
        match platform::silent_filesystem(base) {
            _ if poll => events.poll("as asked")?,
            Some(kind) => events.poll(&format!("because {kind} does not report changes made elsewhere"))?,
            None => match RecommendedWatcher::new(events.handler.clone(), events.config()) {
                Ok(watcher) => events.watcher = Box::new(watcher),
                Err(error) => events.poll(&format!("because events are not to be had ({error})"))?,
            },
        }
        events.refresh();
        Ok(events)
    }

    pub fn is_polling(&self) -> bool {
        self.is_polling
    }

    /// Whether a change is heard of only after all earlier ones.
    pub fn are_in_order(&self) -> bool {
        cfg!(target_os = "linux") && !self.is_polling
    }

    /// Watches one more folder, which is none of the vault's.
    pub fn add_outside(&mut self, folder: PathBuf) {
        self.roots.push(Root::flat(self.handler.outside.get_or_init(|| folder).clone()));
        self.refresh();
    }

    /// Watches an ended loop's folder, and at most `most` of them. Says whether none goes without.
    pub fn watch_report(&mut self, folder: &Path, most: usize) -> bool {
        self.reports.retain(|other| other != folder);
        if !folder.is_dir() {
            return true;
        }
        let watched = self.watcher.watch(folder, RecursiveMode::NonRecursive).or_log("watch a report");
        self.reports.extend(watched.map(|()| folder.into()));
        if self.reports.len() <= most {
            return watched.is_some();
        }
        if let Some(oldest) = self.reports.pop_front() {
            self.watcher.unwatch(&oldest).or_log("stop watching a report");
        }
        false
    }

    pub fn watches_report(&self, folder: &Path) -> bool {
        self.reports.iter().any(|other| other == folder)
    }

    /// Why it polls, once.
    pub fn take_remark(&mut self) -> Option<String> {
        self.remark.take()
    }

    pub fn take(&mut self) -> BTreeSet<Dirty> {
        let heard = std::mem::take(&mut *self.handler.heard.lock().unwrap());
        if heard.is_out_of_watches {
            self.run_out_of_watches();
        } else if heard.has_lost_events {
            // Folders that were made meanwhile have no watch.
            self.roots.iter_mut().for_each(|root| root.watched = None);
            self.refresh();
        } else if heard.has_new_folder && !self.is_polling {
            // notify reports a folder before it watches it. Once its thread has answered, it does,
            // so nothing can slip in between our listing and its watch.
            self.watcher.configure(self.config()).or_log("wait for a new folder's watch");
        }
        heard.paths
    }

    /// Watches the roots that are new. They count as events. Says whether there were any.
    pub fn refresh(&mut self) -> bool {
        let (mut has_new, mut has_failed) = (false, false);
        for root in &mut self.roots {
            let found =
                std::fs::metadata(&root.path).ok().map(|found| (found.dev(), found.ino(), found.created().ok()));
            if std::mem::replace(&mut root.watched, found) == found {
                continue;
            }
            has_new = true;
            // There is none if the folder is new, or has taken its watch with it.
            self.watcher.unwatch(&root.path).unwrap_or_default();
            if found.is_some() {
                let watched = self.watcher.watch(&root.path, root.mode);
                has_failed |= matches!(watched, Err(notify::Error { kind: notify::ErrorKind::MaxFilesWatch, .. }));
                watched.or_log("watch a folder");
            }
        }
        if has_failed {
            self.run_out_of_watches();
        }
        if has_new {
            self.handler.hear(|heard| heard.paths.extend([Dirty::Everything]));
        }
        has_new
    }

    fn run_out_of_watches(&mut self) {
        if !self.is_polling
            && self
                .poll("because no inotify watches are left (raise fs.inotify.max_user_watches)")
                .or_log("poll")
                .is_some()
        {
            self.refresh();
        }
    }

    fn poll(&mut self, why: &str) -> Result<()> {
        (self.mask, self.is_polling) = (EventKindMask::CORE, true);
        self.watcher = Box::new(PollWatcher::new(self.handler.clone(), self.config())?);
        self.roots.iter_mut().for_each(|root| root.watched = None);
        self.reports.clear();
        self.remark = Some(format!("polling every second, {why}"));
        Ok(())
    }

    fn config(&self) -> notify::Config {
        notify::Config::default().with_event_kinds(self.mask).with_follow_symlinks(false).with_poll_interval(POLL_EVERY)
    }
}

impl Handler {
    fn hear(&self, note: impl FnOnce(&mut Heard)) {
        let mut heard = self.heard.lock().unwrap();
        let was_quiet = heard.paths.is_empty();
        note(&mut heard);
        if heard.paths.len() > MOST_PATHS {
            heard.paths = [Dirty::Everything].into();
        }
        let wakes = was_quiet && !heard.paths.is_empty();
        drop(heard);
        if wakes {
            self.waker.wake();
        }
    }
}

impl notify::EventHandler for Handler {
    fn handle_event(&mut self, event: notify::Result<Event>) {
        self.hear(|heard| match event {
            Ok(event) if !event.need_rescan() => {
                let dirty = |path: &PathBuf| {
                    if self.outside.get().is_some_and(|folder| path.starts_with(folder)) {
                        return Some(Dirty::Outside(path.clone()));
                    }
                    let relative = path.strip_prefix(&self.base).unwrap_or(path).to_string_lossy().into_owned();
                    match VaultPath::try_from(relative) {
                        Ok(path) => (self.matters)(&path).then_some(Dirty::Path(path)),
                        Err(_) => Some(Dirty::Everything),
                    }
                };
                let mut paths = event.paths.iter().filter_map(dirty).peekable();
                if paths.peek().is_none() {
                    return;
                }
                heard.paths.extend(paths);
                heard.has_new_folder |= match event.kind {
                    EventKind::Create(kind) => kind == CreateKind::Folder,
                    EventKind::Modify(ModifyKind::Name(_)) => event.paths.last().is_some_and(|path| path.is_dir()),
                    _ => false,
                };
            }
            // A poll trips over whatever is deleted under its feet, or closed to it.
            Err(notify::Error { kind: notify::ErrorKind::Io(_) | notify::ErrorKind::PathNotFound, .. }) => {}
            lost => {
                heard.has_lost_events = true;
                heard.is_out_of_watches |=
                    matches!(lost, Err(notify::Error { kind: notify::ErrorKind::MaxFilesWatch, .. }));
                heard.paths.insert(Dirty::Everything);
            }
        });
    }
}
