//! Finding where a file has gone.

use std::io;

use super::Vault;
use super::layout::{DONE, HISTORY, INBOX, STATE, ended_folder, live_folder};
use crate::disk::FileKind;
use crate::machine::facts::{Watched, Whereabouts};
use crate::machine::tracked::{FileIdentity, TrackedFile};
use crate::machine::{LoopId, Time};
use crate::note::{VaultPath, name};

/// The search for one loop's note.
pub struct Search<'a> {
    pub vault: &'a Vault,
    pub id: &'a LoopId,
    pub tracked: &'a TrackedFile,
    pub since: Time,
    /// Whether the file at a path is known to be another loop's note.
    pub is_anothers: &'a dyn Fn(&VaultPath, FileIdentity) -> io::Result<bool>,
}

impl Search<'_> {
    /// Tries the usual places and the `leads`. Where the note's name is `taken` by another file, a
    /// name proves nothing: that file may be the note, edited.
    pub fn nearby(&self, leads: &[VaultPath], taken: bool) -> io::Result<Option<VaultPath>> {
        let home = arrivals(&self.tracked.path, DONE);
        let file = name::file_name(&self.tracked.path);
        let others =
            [VaultPath::new(HISTORY), ended_folder(self.id), live_folder(self.id)].map(|folder| folder.join(file));
        for path in home.iter().chain(&others).chain(leads) {
            if self.is_note(path, home.contains(path), taken)? {
                return Ok(Some(path.clone()));
            }
        }
        Ok(None)
    }

    /// Goes through the whole vault. It reads only folders, and the few files that could be the note:
    /// those with its name or inode, and those in `Needs_Action/` of which no event has told.
    pub fn everywhere(&self, is_unread: impl Fn(&VaultPath) -> bool) -> io::Result<Option<VaultPath>> {
        let inode = self.tracked.identity.and_then(|identity| identity.inode).map(|(inode, _)| inode);
        let mut folders = vec![String::new()];
        while let Some(folder) = folders.pop() {
            // A folder that is closed to Ralph is no place that it could take the note from. But it could start
            // the note anew from the inbox, once that is open again.
            let may_be_closed = !["", INBOX].contains(&folder.trim_end_matches('/'));
            let entries = match self.vault.list(&folder) {
                Err(error) if may_be_closed && error.kind() == io::ErrorKind::PermissionDenied => continue,
                entries => entries?,
            };
            for entry in entries.iter().filter(|entry| !entry.name.starts_with('.')) {
                let path = || VaultPath::new(format!("{folder}{}", entry.name));
                let could_be = Some(entry.inode) == inode || self.has_its_name(&entry.name);
                match entry.kind {
                    FileKind::Folder if name::parent(&path()) == HISTORY => {}
                    FileKind::Folder if [STATE, "node_modules"].contains(&&*path()) => {}
                    FileKind::Folder => folders.push(format!("{}/", path())),
                    FileKind::File if folder.starts_with(INBOX) && is_unread(&path()) && self.is_renamed(&path())? => {
                        return Ok(Some(path()));
                    }
                    FileKind::File if could_be && self.is_note(&path(), false, false)? => {
                        return Ok(Some(path()));
                    }
                    _ => {}
                }
            }
        }
        Ok(None)
    }

    pub fn located(path: VaultPath) -> Whereabouts {
        match path.split('/').next() {
            Some(DONE) => Whereabouts::Done(path),
            Some(HISTORY) => Whereabouts::History(path),
            _ => Whereabouts::Elsewhere(path),
        }
    }

    fn is_note(&self, path: &VaultPath, is_home: bool, taken: bool) -> io::Result<bool> {
        let (Some(content), Some(own)) = (self.vault.read(path)?, self.tracked.identity) else {
            return Ok(false);
        };
        let identity = content.identity();
        let is_likely = match is_home {
            _ if own.is_same_file(identity) => return Ok(true),
            true => self.tracked.recognises(identity) || (!taken && self.tracked.is_newcomer(identity)),
            // No namesakes are known there, so it has to be a new file with the same name and text.
            false => {
                own.digest == identity.digest
                    && self.has_its_name(name::file_name(path))
                    && content.meta.appeared() >= self.since
            }
        };
        Ok(is_likely && !(self.is_anothers)(path, identity)?)
    }

    /// Whether this file is the note under a new name: the same, or a copy made since the loop began.
    pub fn could_be_renamed(&self, identity: FileIdentity, changed: Time) -> bool {
        self.tracked
            .identity
            .is_some_and(|own| own.is_same_file(identity) || (own.digest == identity.digest && changed >= self.since))
    }

    fn is_renamed(&self, path: &VaultPath) -> io::Result<bool> {
        Ok(self.vault.read(path)?.is_some_and(|found| self.could_be_renamed(found.identity(), found.meta.changed)))
    }

    fn has_its_name(&self, file: &str) -> bool {
        name::composed(file) == name::composed(name::file_name(&self.tracked.path))
    }
}

impl Vault {
    /// The files at this path, in any Unicode form.
    pub fn identities_at(&self, path: &VaultPath) -> io::Result<Vec<(VaultPath, FileIdentity)>> {
        self.identities(name::spellings(path).into_iter().map(VaultPath::new).collect())
    }

    /// What lies in `Done/` under this note's name.
    pub fn namesakes(&self, path: &VaultPath) -> io::Result<Vec<FileIdentity>> {
        Ok(self.identities(arrivals(path, DONE))?.into_iter().map(|(_, identity)| identity).collect())
    }

    fn identities(&self, paths: Vec<VaultPath>) -> io::Result<Vec<(VaultPath, FileIdentity)>> {
        let identity = |path: VaultPath| self.read(&path).map(|found| Some((path, found?.identity()))).transpose();
        paths.into_iter().filter_map(identity).collect()
    }

    /// Looks whether the file at `path` has moved to `done_folder`, given what was known of it.
    pub fn watch(&self, path: &VaultPath, done_folder: &VaultPath, known: Option<&TrackedFile>) -> io::Result<Watched> {
        let there = self.identities(arrivals(path, done_folder))?;
        let here = self.identities_at(path)?.first().map(|&(_, identity)| identity);
        let namesakes = || there.iter().map(|&(_, identity)| identity).collect();
        let Some(mut tracked) = known.filter(|tracked| tracked.path == *path).cloned() else {
            return Ok(Watched { file: TrackedFile::new(path, here, namesakes()), arrived: None });
        };
        match here {
            Some(identity) => {
                tracked.identity = Some(identity);
                Ok(Watched { file: tracked, arrived: None })
            }
            None => {
                let is_new = |identity| {
                    tracked.recognises(identity) || !tracked.namesakes.iter().any(|old| old.resembles(identity))
                };
                let arrived = there.iter().find(|&&(_, identity)| is_new(identity)).map(|(path, _)| path.clone());
                Ok(Watched { file: tracked, arrived })
            }
        }
    }
}

/// Where a file is expected in a folder: with its subfolder of `Needs_Action/` kept, or without.
fn arrivals(path: &VaultPath, folder: &str) -> Vec<VaultPath> {
    let kept = name::below(INBOX, path).filter(|rest| rest.contains('/'));
    kept.into_iter()
        .chain([name::file_name(path)])
        .flat_map(|file| name::spellings(&format!("{folder}/{file}")))
        .map(VaultPath::new)
        .collect()
}
