//! Carries out an undo's steps. It deletes only empty folders: every file that is in the way is kept.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result};
use bstr::BString;
use rustix::fs::{self, AtFlags, FileType, Gid, Mode, OFlags, RawMode, RenameFlags, Uid};
use rustix::io::Errno;

use super::area::Area;
use super::entry::{Entry, Node, Stat};
use super::path;
use super::plan::Step;
use super::store::Store;
use super::tree::{self, Tree};
use super::undo::{Left, Undone, Why};
use crate::log::OrLog;

const DRAFT: &[u8] = b".ralph-undo.tmp";
/// What its owner needs to work in a folder.
pub const OPEN: u32 = 0o700;

pub struct Restorer<'a> {
    area: &'a Area,
    store: &'a Store,
    tree: Tree,
    kept: &'a Path,
    undone: &'a mut Undone,
    failed: BTreeSet<BString>,
    /// Added folders that stay, since others have put something in them.
    staying: BTreeSet<BString>,
}

/// Where a file of which there is no copy waits, on its way back to its old name.
pub fn parking_name(entry: &Entry) -> BString {
    format!(".ralph-undo-{}.tmp", entry.stat.inode).into()
}

impl<'a> Restorer<'a> {
    pub fn new(area: &'a Area, store: &'a Store, kept: &'a Path, undone: &'a mut Undone) -> Result<Self> {
        let (failed, staying) = Default::default();
        Ok(Self { area, store, tree: Tree::open(&area.root)?, kept, undone, failed, staying })
    }

    pub fn restore(mut self, steps: &[Step]) -> Result<()> {
        let is_folder = |entry: Option<Entry>| entry.is_some_and(|entry| entry.is_folder());
        self.each(steps.iter().filter(|step| is_folder(step.present)), |this, step| {
            this.set_mode(step, step.present, OPEN)
        })?;
        self.each(steps.iter(), Self::park)?;
        let is_in_the_way = |step: &&Step| step.wanted.is_none() || is_folder(step.present) != is_folder(step.wanted);
        self.each(steps.iter().rev().filter(is_in_the_way), Self::clear)?;
        self.each(steps.iter(), Self::place)?;
        self.each(steps.iter().rev(), Self::close)?;
        for folder in steps.iter().map(|step| path::split(&step.path).0).collect::<BTreeSet<_>>() {
            match self.tree.folder(folder) {
                Ok(Some(folder)) => sync(folder)?,
                Err(errno) if !tree::is_denied(errno) => return Err(errno.into()),
                _ => {}
            }
        }
        let is_done = |step: &&Step| {
            step.present != step.wanted && !self.failed.contains(&step.path) && !self.staying.contains(&step.path)
        };
        self.undone.count += steps.iter().filter(is_done).count() as u64;
        Ok(())
    }

    /// A path that cannot be had is left and named. A disk that fails ends the undo, to be finished later.
    fn each<'s>(
        &mut self,
        steps: impl Iterator<Item = &'s Step>,
        act: impl Fn(&mut Self, &Step) -> io::Result<()>,
    ) -> Result<()> {
        use ErrorKind::{AlreadyExists, CrossesDevices, InvalidData, NotFound, PermissionDenied, ResourceBusy};
        for step in steps {
            let acted = if self.failed.contains(&step.path) { Ok(()) } else { act(self, step) };
            let Err(error) = acted else { continue };
            let path = self.area.absolute(&step.path);
            let why = match error.kind() {
                AlreadyExists | NotFound => Why::ChangedSince,
                CrossesDevices | InvalidData | PermissionDenied | ResourceBusy => Why::Failed(error.to_string()),
                _ => {
                    return Err(error)
                        .with_context(|| format!("cannot restore {}; undo again to finish", path.display()));
                }
            };
            self.undone.left.push(Left { path, why });
            self.failed.insert(step.path.clone());
            if let Some(parked) = step.wanted.as_ref().map(parking_name) {
                self.keep(&parked, &step.path)?;
            }
        }
        Ok(())
    }

    fn park(&mut self, step: &Step) -> io::Result<()> {
        let Some((moved_to, wanted)) = step.moved_to.as_ref().zip(step.wanted) else { return Ok(()) };
        let (root, _) = self.tree.parent(b"")?;
        self.in_parent(moved_to, |folder, name| rename(folder, name, &root, &parking_name(&wanted)))
    }

    fn clear(&mut self, step: &Step) -> io::Result<()> {
        if !self.tree.stat(&step.path)?.is_some_and(|stat| stat.is_folder()) {
            return self.keep(&step.path, &step.path);
        }
        match self.in_parent(&step.path, |folder, name| Ok(fs::unlinkat(folder, name, AtFlags::REMOVEDIR)?)) {
            Err(error) if error.kind() != ErrorKind::DirectoryNotEmpty => return Err(error),
            Err(_) if step.wanted.is_some() => return Err(ErrorKind::AlreadyExists.into()),
            Err(_) => self.staying.extend([step.path.clone()]),
            Ok(()) => {}
        }
        Ok(())
    }

    fn place(&mut self, step: &Step) -> io::Result<()> {
        let Some(wanted) = step.wanted else { return Ok(()) };
        self.make_folders(&self.tree, path::split(&step.path).0)?;
        if wanted.is_folder() {
            return self.in_parent(&step.path, |folder, name| match tree::stat(folder, name)? {
                Some(found) if found.is_folder() => Ok(()),
                _ => Ok(fs::mkdirat(folder, name, mode(OPEN))?),
            });
        }
        let ((root, _), parked) = (self.tree.parent(b"")?, parking_name(&wanted));
        self.in_parent(&step.path, |folder, name| {
            let mut target = Vec::new();
            let (from, draft): (_, &[u8]) = match wanted.node {
                Node::Unread(..) if tree::stat(&root, &parked)?.is_some() => (&root, &parked),
                Node::Link(_) => {
                    self.store.copy(&wanted, &mut target)?;
                    (folder, write_link(folder, &target)?)
                }
                _ => (folder, write_file(folder, &wanted.stat, |file| self.store.copy(&wanted, file))?),
            };
            self.keep(&step.path, &step.path)?;
            rename(from, draft, folder, name)
        })
    }

    fn close(&mut self, step: &Step) -> io::Result<()> {
        if self.staying.contains(&step.path) {
            return self.set_mode(step, step.present, 0);
        }
        let Some(wanted) = step.wanted else { return Ok(()) };
        let (folder, name) = self.tree.parent(&step.path)?;
        if tree::stat(&folder, name)?.is_some_and(|it| (it.user, it.group) != (wanted.stat.user, wanted.stat.group)) {
            let (user, group) = (Uid::from_raw(wanted.stat.user), Gid::from_raw(wanted.stat.group));
            fs::chownat(&folder, name, Some(user), Some(group), AtFlags::SYMLINK_NOFOLLOW)
                .or_log("restore a file's owner");
        }
        self.set_mode(step, Some(wanted), 0)
    }

    fn set_mode(&self, step: &Step, like: Option<Entry>, also: u32) -> io::Result<()> {
        let (folder, name) = self.tree.parent(&step.path)?;
        let Some((found, like)) = tree::stat(&folder, name)?.zip(like) else { return Ok(()) };
        let permissions = like.stat.permissions() | also;
        if found.kind() != FileType::Symlink && found.permissions() != permissions {
            fs::chmodat(&folder, name, mode(permissions), AtFlags::empty())?;
        }
        Ok(())
    }

    /// Moves what is at `path`, if anything, to `to` among the kept files.
    fn keep(&self, path: &[u8], to: &[u8]) -> io::Result<()> {
        let Some(stat) = self.tree.stat(path)? else { return Ok(()) };
        fs_err::create_dir_all(self.kept)?;
        let kept = Tree::open(self.kept)?;
        self.make_folders(&kept, path::split(to).0)?;
        let (shelf, name) = kept.parent(to)?;
        let mut to = name.to_vec();
        for count in 2.. {
            if tree::stat(&shelf, &to)?.is_none() {
                break;
            }
            to = [&name[..name.len().min(240)], format!(".{count}").as_bytes()].concat();
        }
        self.in_parent(path, |folder, name| match rename(folder, name, &shelf, &to) {
            Err(error) if error.kind() == ErrorKind::CrossesDevices && !stat.is_folder() => {
                copy_across(folder, name, &stat, &shelf, &to)?;
                Ok(fs::unlinkat(folder, name, AtFlags::empty())?)
            }
            moved => moved,
        })
    }

    fn make_folders(&self, tree: &Tree, path: &[u8]) -> io::Result<()> {
        if tree.folder(path)?.is_none() {
            self.make_folders(tree, path::split(path).0)?;
            let (folder, name) = tree.parent(path)?;
            fs::mkdirat(&folder, name, mode(0o777))?;
            sync(folder)?;
        }
        Ok(())
    }

    fn in_parent(&self, path: &[u8], act: impl FnOnce(&OwnedFd, &[u8]) -> io::Result<()>) -> io::Result<()> {
        let (folder, name) = self.tree.parent(path)?;
        act(&folder, name)
    }
}

fn copy_across(folder: &OwnedFd, name: &[u8], stat: &Stat, shelf: &OwnedFd, to: &[u8]) -> io::Result<()> {
    let draft = match stat.kind() {
        FileType::Symlink => write_link(shelf, fs::readlinkat(folder, name, Vec::new())?.as_bytes())?,
        FileType::RegularFile => {
            let mut from = tree::file(folder, name)?.ok_or(ErrorKind::NotFound)?;
            write_file(shelf, stat, |file| io::copy(&mut from, file).map(drop))?
        }
        // A pipe or a socket holds nothing.
        _ => return Ok(()),
    };
    rename(shelf, draft, shelf, to)?;
    sync(shelf)
}

/// Returns the draft's name.
fn write_file(
    folder: &OwnedFd,
    like: &Stat,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<&'static [u8]> {
    tree::present(fs::unlinkat(folder, DRAFT, AtFlags::empty()))?;
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(fs::openat(folder, DRAFT, flags, mode(0o600))?);
    fill(&mut file).inspect_err(|_| {
        fs::unlinkat(folder, DRAFT, AtFlags::empty()).or_log("remove a draft");
    })?;
    fs::fchmod(&file, mode(like.permissions()))?;
    file.set_modified(UNIX_EPOCH + Duration::from_nanos(like.modified.max(0) as u64))?;
    sync(&file)?;
    Ok(DRAFT)
}

fn write_link(folder: &OwnedFd, target: &[u8]) -> io::Result<&'static [u8]> {
    tree::present(fs::unlinkat(folder, DRAFT, AtFlags::empty()))?;
    fs::symlinkat(target, folder, DRAFT)?;
    Ok(DRAFT)
}

/// Never over another file.
fn rename(folder: &OwnedFd, name: &[u8], to_folder: &OwnedFd, to: &[u8]) -> io::Result<()> {
    Ok(match fs::renameat_with(folder, name, to_folder, to, RenameFlags::NOREPLACE) {
        // NFS and most of FUSE do not know the flag.
        Err(Errno::INVAL | Errno::NOTSUP) if tree::stat(to_folder, to)?.is_none() => {
            fs::renameat(folder, name, to_folder, to)
        }
        renamed => renamed,
    }?)
}

/// Not by a bare `fsync`, which on macOS does not flush the drive.
fn sync(open: impl AsFd) -> io::Result<()> {
    crate::disk::where_possible(File::from(open.as_fd().try_clone_to_owned()?).sync_all())
}

fn mode(permissions: u32) -> Mode {
    Mode::from_raw_mode(permissions as RawMode)
}
