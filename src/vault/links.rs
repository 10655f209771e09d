//! Finding the files that a note links, as Obsidian does: by a path, or by a name in any folder.

use std::collections::VecDeque;
use std::io;

use super::Vault;
use super::layout::{HISTORY, STATE};
use crate::disk::FileKind;
use crate::log::OrLog;
use crate::note::{VaultPath, name};

/// A search by name gives up after so many folders.
const MOST_FOLDERS: usize = 2000;

impl Vault {
    /// The paths of those `links` of the note at `from` that lead to a file.
    pub fn linked_files(&self, from: &VaultPath, links: &[String]) -> io::Result<Vec<VaultPath>> {
        let (mut found, mut sought) = (Vec::new(), Vec::new());
        for link in links {
            match self.at_path(name::parent(from), link)? {
                Some(path) => found.push(path),
                None => sought.push(format!("/{}", name::composed(link).to_lowercase())),
            }
        }
        let mut folders = VecDeque::from([String::new()]);
        for _ in 0..MOST_FOLDERS {
            let Some(folder) = folders.pop_front().filter(|_| !sought.is_empty()) else { break };
            let entries = self.list(&folder).or_log("look for a linked file").unwrap_or_default();
            for entry in entries.iter().filter(|entry| !entry.name.starts_with('.')) {
                let path = format!("{folder}{}", entry.name);
                let plain = format!("/{}", name::composed(&path).to_lowercase());
                let is_it = |link: &mut String| plain.ends_with(&**link) || plain.ends_with(&format!("{link}.md"));
                match entry.kind {
                    FileKind::Folder if [STATE, HISTORY, "node_modules"].contains(&entry.name.as_str()) => {}
                    FileKind::Folder => folders.push_back(path + "/"),
                    FileKind::File if sought.iter_mut().any(is_it) => {
                        sought.retain_mut(|link| !is_it(link));
                        found.push(VaultPath::new(path));
                    }
                    FileKind::File | FileKind::Other => {}
                }
            }
        }
        Ok(found)
    }

    fn at_path(&self, folder: &str, link: &str) -> io::Result<Option<VaultPath>> {
        let paths = itertools::iproduct!([folder, ""], ["", ".md"]);
        for path in paths.filter_map(|(folder, end)| within_vault(&format!("{folder}/{link}{end}"))) {
            if self.stat(&path)?.is_some_and(|meta| meta.kind == FileKind::File) {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }
}

/// `None` if it leads out of the vault, or to something hidden.
fn within_vault(path: &str) -> Option<VaultPath> {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => parts.truncate(parts.len().checked_sub(1)?),
            _ if part.starts_with('.') || part.contains('\0') => return None,
            _ => parts.push(part),
        }
    }
    parts.join("/").try_into().ok()
}
