//! The files that a new vault gets, built into the binary.

use std::io;

use include_dir::{Dir, DirEntry, include_dir};

use super::Vault;
use crate::note::name;

static TEMPLATE: Dir = include_dir!("$CARGO_MANIFEST_DIR/vault-template");

impl Vault {
    /// Adds the template's missing files whose paths are `wanted`, and returns those paths.
    pub fn add_template(&self, wanted: impl Fn(&str) -> bool) -> io::Result<Vec<String>> {
        self.make_folders()?;
        let (mut added, mut entries) = (Vec::new(), TEMPLATE.entries().iter().collect::<Vec<_>>());
        while let Some(entry) = entries.pop() {
            entries.extend(entry.children());
            let path = entry.path().to_string_lossy().into_owned();
            if let DirEntry::File(file) = entry
                && wanted(&path)
                && !path.ends_with(".gitkeep")
                && !self.exists(&path)?
            {
                self.make_folder(name::parent(&path))?;
                if self.create(&path, file.contents())? {
                    added.push(path);
                }
            }
        }
        added.sort();
        Ok(added)
    }
}
