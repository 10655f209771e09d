//! Which folder on the host is a vault's, also after the vault has been moved or renamed.

use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::Store;
use crate::disk::{Disk, Folder};
use crate::format::Stored;
use crate::note::name;
use crate::text;
use crate::vault::Vault;
use crate::vault::record::Owner;

const LOCATION: &str = "location.json";

/// Where the vault was when an engine last opened it.
#[derive(PartialEq, Serialize, Deserialize)]
struct Location {
    path: PathBuf,
    inode: Option<(u64, i64)>,
}

impl Stored for Location {}

impl Location {
    fn of(vault: &Vault) -> io::Result<Self> {
        Ok(Self { path: vault.root().into(), inode: vault.stat_root()?.and_then(|meta| meta.lasting_inode()) })
    }
}

impl Store {
    /// `home` is `$XDG_STATE_HOME/ralph`. The store of a new vault does not exist yet.
    pub fn of(vault: &Vault, disk: &Rc<dyn Disk>, home: &Path) -> io::Result<Self> {
        let open = |name: &str, moved_from: Option<&Path>| Self {
            folder: Folder::new(disk.clone(), home.join("vaults").join(name)),
            home: home.into(),
            moved_from: moved_from.filter(|&old| old != vault.root()).map(Into::into),
        };
        let (here, usual) = (Location::of(vault)?, usual_name(vault.root()));
        if open(&usual, None).read_stored_copy::<Location>(LOCATION)?.as_ref() == Some(&here) {
            return Ok(open(&usual, None));
        }
        let known = locations(disk, home)?;
        let by_inode = known.iter().find_map(|(name, location)| {
            let location = location.as_ref().filter(|old| old.inode.is_some() && old.inode == here.inode)?;
            Some(open(name, Some(&location.path)))
        });
        // Format 1 kept no location, but named the store after the path.
        let by_path = |path: &Path| {
            let was_there = |(name, location): &&(String, Option<Location>)| match location {
                Some(location) => location.path == path,
                None => *name == usual_name(path),
            };
            known.iter().find(was_there).map(|(name, _)| open(name, Some(path)))
        };
        // A move to another disk changes the inode, but the vault itself says where it was.
        let by_owner = || {
            let owner = vault.read_owner().unwrap_or_default()?;
            Owner::here(vault.root()).succeeds(&owner, vault).then(|| by_path(&owner.path))?
        };
        Ok(by_inode.or_else(|| by_path(vault.root())).or_else(by_owner).unwrap_or_else(|| {
            let is_free = |name: &String| known.iter().all(|(taken, _)| taken != name);
            open(&name::alternatives(&usual).find(is_free).unwrap_or_default(), None)
        }))
    }

    /// The vaults that have been run on this host, and are still there.
    pub fn known_vaults(disk: &Rc<dyn Disk>, home: &Path) -> io::Result<Vec<PathBuf>> {
        let mut vaults = Vec::new();
        for (_, location) in locations(disk, home)? {
            if let Some(Location { path, .. }) = location
                && disk.stat(&path)?.is_some()
            {
                vaults.push(path);
            }
        }
        Ok(vaults)
    }

    /// Where the vault was, if it has moved since an engine last opened it.
    pub fn moved_from(&self) -> Option<&Path> {
        self.moved_from.as_deref()
    }

    pub fn remember_location(&mut self, vault: &Vault) -> io::Result<()> {
        let here = Location::of(vault)?;
        if self.read_stored_copy(LOCATION)?.as_ref() != Some(&here) {
            self.write_stored(LOCATION, &here)?;
        }
        self.moved_from = None;
        Ok(())
    }
}

/// The name of each store, and where its vault was.
fn locations(disk: &Rc<dyn Disk>, home: &Path) -> io::Result<Vec<(String, Option<Location>)>> {
    let stores = Folder::new(disk.clone(), home.join("vaults"));
    // One vault's damage must not close another.
    let read = |name: &str| stores.read_stored_copy(&format!("{name}/{LOCATION}")).unwrap_or_default();
    Ok(stores.list("")?.into_iter().map(|entry| (entry.name.clone(), read(&entry.name))).collect())
}

fn usual_name(vault: &Path) -> String {
    let vault = vault.to_string_lossy();
    format!("{}-{:x}", name::slug(name::file_name(&vault)), text::digest(&*vault))
}
