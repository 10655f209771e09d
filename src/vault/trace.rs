//! Finding where a file has gone.

use std::io;

use super::Vault;
use super::layout::{DONE, HISTORY, INBOX, STATE, ended_folder, live_folder};
use crate::disk::FileKind;
use crate::machine::Time;
use crate::machine::facts::{Watched, Whereabouts};
use crate::machine::tracked::{FileIdentity, TrackedFile};
use crate::note::name;

/// The search for one loop's note.
pub struct Search<'a> {
    pub vault: &'a Vault,
    pub id: &'a str,
    pub trail: &'a TrackedFile,
    pub since: Time,
    /// Whether the file at a path is known to be another loop's note.
    pub is_anothers: &'a dyn Fn(&str, FileIdentity) -> io::Result<bool>,
}

impl Search<'_> {
    /// Tries the usual places and the `leads`. Where the note's name is `taken` by another file, a
    /// name proves nothing: that file may be the note, edited.
    pub fn nearby(&self, leads: &[String], taken: bool) -> io::Result<Option<String>> {
        let home = arrivals(&self.trail.path, DONE);
        let file = name::file_name(&self.trail.path);
        let others = [HISTORY, &ended_folder(self.id), &live_folder(self.id)].map(|folder| format!("{folder}/{file}"));
        for path in home.iter().chain(&others).chain(leads) {
            if self.is_note(path, home.contains(path), taken)? {
                return Ok(Some(path.clone()));
            }
        }
        Ok(None)
    }

    /// Goes through the whole vault. It reads only folders, and the few files that could be the note:
    /// those with its name or inode, and those in `Needs_Action/` of which no event has told.
    pub fn everywhere(&self, is_unread: impl Fn(&str) -> bool) -> io::Result<Option<String>> {
        let inode = self.trail.mark.and_then(|mark| mark.identity).map(|(inode, _)| inode);
        let mut folders = vec![String::new()];
        while let Some(folder) = folders.pop() {
            // A folder that is closed to Ralph is no place that it could take the note from.
            let entries = match self.vault.list(&folder) {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => continue,
                entries => entries?,
            };
            for entry in entries.iter().filter(|entry| !entry.name.starts_with('.')) {
                let path = || format!("{folder}{}", entry.name);
                let could_be = Some(entry.inode) == inode || self.has_its_name(&entry.name);
                match entry.kind {
                    FileKind::Folder if name::parent(&path()) == HISTORY => {}
                    FileKind::Folder if [STATE, "node_modules"].contains(&&*path()) => {}
                    FileKind::Folder => folders.push(path() + "/"),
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

    pub fn located(path: String) -> Whereabouts {
        match path.split('/').next() {
            Some(DONE) => Whereabouts::Done(path),
            Some(HISTORY) => Whereabouts::History(path),
            _ => Whereabouts::Elsewhere(path),
        }
    }

    fn is_note(&self, path: &str, is_home: bool, taken: bool) -> io::Result<bool> {
        let (Some(content), Some(own)) = (self.vault.read(path)?, self.trail.mark) else {
            return Ok(false);
        };
        let mark = content.mark();
        let is_likely = match is_home {
            _ if own.is_same_file(mark) => return Ok(true),
            true => self.trail.recognises(mark) || (!taken && self.trail.is_newcomer(mark)),
            // No namesakes are known there, so it has to be a new file with the same name and text.
            false => {
                own.digest == mark.digest
                    && self.has_its_name(name::file_name(path))
                    && content.meta.appeared() >= self.since
            }
        };
        Ok(is_likely && !(self.is_anothers)(path, mark)?)
    }

    /// Whether this file is the note under a new name: the same, or a copy made since the loop began.
    pub fn could_be_renamed(&self, mark: FileIdentity, changed: Time) -> bool {
        self.trail
            .mark
            .is_some_and(|own| own.is_same_file(mark) || (own.digest == mark.digest && changed >= self.since))
    }

    fn is_renamed(&self, path: &str) -> io::Result<bool> {
        Ok(self.vault.read(path)?.is_some_and(|found| self.could_be_renamed(found.mark(), found.meta.changed)))
    }

    fn has_its_name(&self, file: &str) -> bool {
        name::composed(file) == name::composed(name::file_name(&self.trail.path))
    }
}

impl Vault {
    /// The files at this path, in any Unicode form.
    pub fn marks_at(&self, path: &str) -> io::Result<Vec<(String, FileIdentity)>> {
        self.marks(name::spellings(path))
    }

    /// What lies in `Done/` under this note's name.
    pub fn namesakes(&self, path: &str) -> io::Result<Vec<FileIdentity>> {
        Ok(self.marks(arrivals(path, DONE))?.into_iter().map(|(_, mark)| mark).collect())
    }

    fn marks(&self, paths: Vec<String>) -> io::Result<Vec<(String, FileIdentity)>> {
        let mark = |path: String| self.read(&path).map(|found| Some((path, found?.mark()))).transpose();
        paths.into_iter().filter_map(mark).collect()
    }

    /// Looks whether the file at `path` has moved to `done_folder`, given what was known of it.
    pub fn watch(&self, path: &str, done_folder: &str, known: Option<&TrackedFile>) -> io::Result<Watched> {
        let there = self.marks(arrivals(path, done_folder))?;
        let here = self.marks_at(path)?.first().map(|&(_, mark)| mark);
        let namesakes = || there.iter().map(|&(_, mark)| mark).collect();
        let Some(mut trail) = known.filter(|trail| trail.path == path).cloned() else {
            return Ok(Watched { trail: TrackedFile::new(path, here, namesakes()), arrived: None });
        };
        match here {
            Some(mark) => {
                trail.mark = Some(mark);
                Ok(Watched { trail, arrived: None })
            }
            None => {
                let is_new = |mark| trail.recognises(mark) || !trail.namesakes.iter().any(|old| old.resembles(mark));
                let arrived = there.iter().find(|&&(_, mark)| is_new(mark)).map(|(path, _)| path.clone());
                Ok(Watched { trail, arrived })
            }
        }
    }
}

/// Where a file is expected in a folder: with its subfolder of `Needs_Action/` kept, or without.
fn arrivals(path: &str, folder: &str) -> Vec<String> {
    let kept = name::below(INBOX, path).filter(|rest| rest.contains('/'));
    kept.into_iter()
        .chain([name::file_name(path)])
        .flat_map(|file| name::spellings(&format!("{folder}/{file}")))
        .collect()
}
