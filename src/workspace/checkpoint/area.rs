//! What is recorded for a loop, and in which stores.

use std::path::{Path, PathBuf};

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::path;
use crate::note::name;

/// One vault's checkpoints. All paths are absolute.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Checkpoints {
    /// Where the stores lie.
    pub folder: PathBuf,
    /// Where an undo keeps what it takes away.
    pub kept: PathBuf,
    /// Each live loop has a folder in this one.
    pub live_loops: PathBuf,
    /// All that Ralph has on the host. It is left out if it lies in a workdir.
    pub home: PathBuf,
    pub vault: PathBuf,
    /// The folder in which notes arrive.
    pub inbox: PathBuf,
    /// Ralph's own files and folders.
    pub left_out: Vec<PathBuf>,
    /// Folders that other programs keep writing to. Only a deletion there is taken for a loop's.
    pub busy: Vec<PathBuf>,
}

/// Where a loop works.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// `None` for the vault, wherever that is moved. Of a worktree, its top.
    pub workdir: Option<PathBuf>,
    pub is_worktree: bool,
    /// The `.git` of a repository whose top lies above the workdir.
    pub git_above: Option<PathBuf>,
    /// The folders that take notes, relative to the vault.
    pub note_folders: Vec<String>,
    /// With checkpoints off, the workdir's files are only compared.
    pub copies: bool,
}

/// A folder that has a store. The other paths are relative to it.
#[derive(Clone, Debug)]
pub struct Area {
    pub root: PathBuf,
    pub pack: PathBuf,
    pub note_folders: Vec<BString>,
    /// The loop works elsewhere, and can reach only the notes here.
    pub has_only_notes: bool,
    pub inbox: Option<BString>,
    pub left_out: Vec<BString>,
    pub busy: Vec<BString>,
    copies: bool,
}

impl Checkpoints {
    pub(super) fn vault_pack(&self) -> PathBuf {
        self.folder.join("vault.pack")
    }

    /// The vault's comes first.
    pub(super) fn areas(&self, place: &Place) -> Vec<Area> {
        let vault = Area {
            pack: self.vault_pack(),
            note_folders: place.note_folders.iter().map(|folder| folder.as_str().into()).collect(),
            has_only_notes: place.workdir.is_some(),
            inbox: path::relative(&self.inbox, &self.vault),
            ..self.area(&self.vault, place)
        };
        let others = place.workdir.iter().chain(&place.git_above).map(|root| {
            let mut area = self.area(root, place);
            let notes = place.note_folders.iter().map(|folder| self.vault.join(folder));
            area.left_out.extend(notes.filter_map(|folder| path::relative(&folder, root)));
            if place.is_worktree {
                area.left_out.push(".git".into());
            }
            area
        });
        std::iter::once(vault).chain(others).collect()
    }

    fn area(&self, root: &Path, place: &Place) -> Area {
        let within = |paths: &[PathBuf]| paths.iter().filter_map(|path| path::relative(path, root)).collect::<Vec<_>>();
        let slug = name::slug(&root.file_name().unwrap_or_default().to_string_lossy());
        let digest = crate::text::digest(root.as_os_str().as_encoded_bytes());
        Area {
            root: root.into(),
            pack: self.folder.join(format!("{slug}-{digest:x}.pack")),
            note_folders: Vec::new(),
            has_only_notes: false,
            inbox: None,
            left_out: [
                within(&self.left_out),
                within(self.home.canonicalize().as_ref().map_or(&[], std::slice::from_ref)),
            ]
            .concat(),
            busy: within(&self.busy),
            copies: place.copies,
        }
    }
}

impl Area {
    pub fn is_among_notes(&self, path: &[u8]) -> bool {
        self.note_folders.iter().any(|folder| path::is_within(path, folder))
    }

    /// Whether the path is looked at only as the way to a folder of notes, if at all.
    pub fn is_beside_notes(&self, path: &[u8]) -> bool {
        self.has_only_notes && !self.is_among_notes(path)
    }

    pub fn copies(&self, path: &[u8]) -> bool {
        self.copies || self.is_among_notes(path)
    }

    pub fn absolute(&self, path: &[u8]) -> PathBuf {
        path::absolute(path, &self.root)
    }
}
