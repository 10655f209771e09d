//! The agent's private view of `Needs_Action/`, kept in step with the real folder.
//!
//! Whatever changes in the view is the agent's doing, and whatever changes in the real folder is not.
//! So a note that the agent writes is known for a proposal, and a mail that arrives meanwhile is none.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use notify::{RecursiveMode, Watcher};
use rustix::fs::{AtFlags, Mode, OFlags};
use serde::{Deserialize, Serialize};

use super::policy::{AccessPolicy, ResolvedPolicy, real};
use super::{Plan, Recorder};
use crate::disk::{read_if_present, write_atomically};
use crate::log::OrLog;
use crate::machine::outcome::Proposal;

pub const VIEW: &str = "inbox";
const STATE: &str = "inbox.json";
/// A file is copied once its writer has paused for this long.
const QUIET: Duration = Duration::from_millis(20);

/// Tells whether a file has changed. Renaming it does not count.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Stamp {
    inode: u64,
    size: u64,
    modified: (i64, i64),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct InStep {
    real: Stamp,
    view: Stamp,
}

#[derive(Serialize, Deserialize)]
pub struct Inbox {
    real: PathBuf,
    scratch: PathBuf,
    boot: Option<String>,
    policy: AccessPolicy,
    proposals: PathBuf,
    /// The id of the loop.
    author: String,
    own_note: PathBuf,
    /// Secrets, which are not copied.
    hidden: BTreeSet<PathBuf>,
    files: BTreeMap<PathBuf, InStep>,
}

/// Brings over what a sandbox that has ended left in the view.
pub fn settle(scratch: &Path) -> Result<()> {
    let Some(mut inbox) = Inbox::load(scratch)? else { return Ok(()) };
    inbox.sync(&ResolvedPolicy::new(&inbox.policy)?)
}

impl Inbox {
    pub fn open(plan: &Plan, resolved: &ResolvedPolicy) -> Result<Option<Self>> {
        let (Some(folder), Some(proposals)) = (&plan.inbox, &resolved.policy.proposals) else { return Ok(None) };
        let author = std::env::var("RALPH_LOOP_ID").unwrap_or_default();
        let earlier = Self::load(&plan.scratch)?;
        if earlier.is_none() {
            fs_err::remove_dir_all(plan.scratch.join(VIEW))?;
            fs_err::create_dir(plan.scratch.join(VIEW))?;
        }
        Ok(Some(Self {
            boot: crate::platform::boot_id(),
            real: folder.clone(),
            scratch: plan.scratch.clone(),
            policy: resolved.policy.clone(),
            proposals: proposals.clone(),
            author,
            own_note: real(std::env::var_os("RALPH_TASK").unwrap_or_default().as_ref()),
            hidden: plan.hidden_notes.iter().cloned().collect(),
            files: earlier.map(|earlier| earlier.files).unwrap_or_default(),
        }))
    }

    /// A power cut can have emptied the copies, which must not be taken for the agent's edits.
    fn load(scratch: &Path) -> Result<Option<Self>> {
        let Some(bytes) = read_if_present(&scratch.join(STATE))? else { return Ok(None) };
        let saved = serde_json::from_slice::<Self>(&bytes).or_log("read the state of the inbox's view");
        Ok(saved.filter(|saved| saved.boot == crate::platform::boot_id()))
    }

    /// Fills the view, and follows both folders until this process ends.
    pub fn keep_in_step(mut self) -> Result<()> {
        let (sender, changes) = std::sync::mpsc::channel();
        let watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            if !event.is_ok_and(|event| event.kind.is_access()) {
                sender.send(()).or_log("pass on a change in the inbox");
            }
        });
        let mut watcher = watcher.context("cannot watch the inbox")?;
        for folder in [&self.real, &self.view()] {
            // The agent's notes then arrive when its iteration ends.
            watcher.watch(folder, RecursiveMode::Recursive).or_log("watch the inbox");
        }
        let (resolved, span) = (ResolvedPolicy::new(&self.policy)?, tracing::Span::current());
        self.sync(&resolved)?;
        std::thread::spawn(move || {
            let (_in_loop, _watcher) = (span.enter(), watcher);
            while changes.recv().is_ok() {
                while changes.recv_timeout(QUIET).is_ok() {}
                self.sync(&resolved).or_log("keep the inbox in step");
            }
        });
        Ok(())
    }

    fn view(&self) -> PathBuf {
        self.scratch.join(VIEW)
    }

    fn sync(&mut self, resolved: &ResolvedPolicy) -> Result<()> {
        // One process may still follow the folders while another settles them.
        let lock = crate::log::append_to(&self.scratch.join(STATE).with_extension("lock"))?;
        lock.lock()?;
        if let Some(saved) = Self::load(&self.scratch)? {
            self.files = saved.files;
        }
        let (real, view) = (list(&self.real)?, list(&self.view())?);
        let names: BTreeSet<_> = real.keys().chain(view.keys()).chain(self.files.keys()).cloned().collect();
        // What the agent has added comes first, so that a renamed note is not taken for removed.
        let (added, others): (Vec<_>, Vec<_>) = names.iter().partition(|name| !self.files.contains_key(*name));
        for name in added.into_iter().chain(others) {
            if !self.real.join(name).ancestors().any(|path| self.hidden.contains(path)) {
                self.sync_file(name, &view, resolved).or_log(&format!("keep {} in step", name.display()));
            }
        }
        // Not synced, since it counts only until the next boot.
        let draft = self.scratch.join(STATE).with_extension("new");
        fs_err::write(&draft, serde_json::to_vec(self)?)?;
        Ok(fs_err::rename(draft, self.scratch.join(STATE))?)
    }

    fn sync_file(&mut self, name: &Path, view: &BTreeMap<PathBuf, Stamp>, resolved: &ResolvedPolicy) -> Result<()> {
        let (path, known) = (self.real.join(name), self.files.get(name).copied());
        let (in_real, in_view) = (stamp_of(&path), view.get(name).copied());
        let by_others = in_real != known.map(|it| it.real);
        let by_agent = in_view != known.map(|it| it.view);
        let is_protected =
            || resolved.is_closed(&path) || resolved.is_instruction(&path) || resolved.guarded(&path).cover(&path);
        if by_agent && !is_protected() {
            match in_view {
                Some(stamp) if !by_others => return self.bring_over(name, stamp, view),
                None if !by_others => {
                    Recorder::at(&self.scratch).note_changed(&path)?;
                    self.files.remove(name);
                    return Ok(fs_err::remove_file(path)?);
                }
                // Both have written. The other's version stays, and the agent's is kept where it is no task.
                Some(_) => write_atomically(&path.with_added_extension("agents-version"), self.read_in_view(name)?)?,
                None => {}
            }
        }
        if by_others || (by_agent && in_real.is_some()) {
            self.refresh(name, in_real, in_view.is_some())?;
        }
        Ok(())
    }

    fn bring_over(&mut self, name: &Path, stamp: Stamp, view: &BTreeMap<PathBuf, Stamp>) -> Result<()> {
        let path = self.real.join(name);
        let is_source = |(old, known): &(&PathBuf, &InStep)| {
            known.view == stamp && !view.contains_key(*old) && stamp_of(&self.real.join(old)) == Some(known.real)
        };
        let source = self.files.iter().find(is_source).map(|(old, _)| old.clone());
        if source.as_ref().is_some_and(|old| self.real.join(old) == self.own_note) {
            self.own_note.clone_from(&path);
        }
        let bytes = self.read_in_view(name)?;
        // The record comes first: no crash may leave the note without it.
        if path != self.own_note {
            let (author, digest) = (self.author.clone(), crate::text::digest(&bytes));
            let proposal = Proposal { author, digest, is_from_stranger: self.policy.is_from_stranger };
            let record = self.proposals.join(Proposal::file_name(&name.to_string_lossy()));
            write_atomically(&record, serde_json::to_vec(&proposal)?)?;
        }
        let recorder = Recorder::at(&self.scratch);
        recorder.note_changed(&path)?;
        if let Some(old) = source {
            recorder.note_changed(&self.real.join(&old))?;
            fs_err::create_dir_all(path.parent().unwrap_or(&self.real))?;
            fs_err::rename(self.real.join(&old), &path)?;
            self.files.remove(&old);
        } else {
            write_atomically(&path, bytes)?;
        }
        self.files.insert(name.into(), InStep { real: stamp_of(&path).context("it has gone")?, view: stamp });
        Ok(())
    }

    fn read_in_view(&self, name: &Path) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open_in_view(name, OFlags::RDONLY)?.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Makes the view show what the real folder has.
    fn refresh(&mut self, name: &Path, in_real: Option<Stamp>, is_in_view: bool) -> Result<()> {
        self.files.remove(name);
        if is_in_view {
            rustix::fs::unlinkat(self.folder_in_view(name)?, name.file_name().unwrap_or_default(), AtFlags::empty())?;
        }
        let Some(real) = in_real else { return Ok(()) };
        let mut source = File::from(fs_err::File::open(self.real.join(name))?);
        let mut copy = self.open_in_view(name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
        io::copy(&mut source, &mut copy)?;
        copy.set_permissions(source.metadata()?.permissions())?;
        copy.set_modified(source.metadata()?.modified()?)?;
        self.files.insert(name.into(), InStep { real, view: stamp(&copy.metadata()?) });
        Ok(())
    }

    /// The agent can put a link in the place of any part of the path, at any time. None is followed.
    fn open_in_view(&self, name: &Path, flags: OFlags) -> io::Result<File> {
        let (folder, flags) =
            (self.folder_in_view(name)?, flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC);
        Ok(rustix::fs::openat(folder, name.file_name().unwrap_or_default(), flags, Mode::RUSR | Mode::WUSR)?.into())
    }

    fn folder_in_view(&self, name: &Path) -> io::Result<File> {
        let mut folder = File::open(self.view())?;
        for part in name.parent().into_iter().flatten() {
            match rustix::fs::mkdirat(&folder, part, Mode::RWXU) {
                Ok(()) | Err(rustix::io::Errno::EXIST) => {}
                Err(error) => return Err(error.into()),
            }
            let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            folder = rustix::fs::openat(&folder, part, flags, Mode::empty())?.into();
        }
        Ok(folder)
    }
}

/// The plain files under a folder.
fn list(root: &Path) -> Result<BTreeMap<PathBuf, Stamp>> {
    let (mut files, mut folders) = (BTreeMap::new(), vec![PathBuf::new()]);
    while let Some(folder) = folders.pop() {
        for entry in fs_err::read_dir(root.join(&folder))? {
            let entry = entry?;
            let name = folder.join(entry.file_name());
            if entry.file_type()?.is_dir() {
                folders.push(name);
            } else if let Some(stamp) = stamp_of(&entry.path()).filter(|_| name.to_str().is_some()) {
                files.insert(name, stamp);
            }
        }
    }
    Ok(files)
}

fn stamp_of(path: &Path) -> Option<Stamp> {
    path.symlink_metadata().ok().filter(|it| it.is_file()).map(|it| stamp(&it))
}

fn stamp(metadata: &std::fs::Metadata) -> Stamp {
    Stamp { inode: metadata.ino(), size: metadata.len(), modified: (metadata.mtime(), metadata.mtime_nsec()) }
}
