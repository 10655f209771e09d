//! The host as commands see it outside the home folder: the system's own folders, and no other.
//!
//! Other disks, other users' homes and a server's data hold secrets just as the home folder does.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rustix::fs::{Access, access};

use super::{Plan, Rule};

/// The top folders of Linux and of macOS.
#[rustfmt::skip]
const SYSTEM: &[&str] = &[
    "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/usr", "/etc", "/opt", "/nix", "/gnu", "/snap",
    "/dev", "/proc", "/sys", "/System", "/Library", "/Applications", "/private",
];
/// What packages install in `/var`.
#[rustfmt::skip]
const PACKAGED: &[&str] = &[
    "/var/cache", "/var/opt", "/var/usrlocal", "/var/guix", "/var/lib/alternatives", "/var/lib/apt",
    "/var/lib/ca-certificates", "/var/lib/dpkg", "/var/lib/flatpak", "/var/lib/gems", "/var/lib/ghc",
    "/var/lib/pacman", "/var/lib/rpm", "/var/lib/snapd", "/var/lib/texmf",
];
/// An administrator's rules for the agents' CLIs, which have to reach them whatever their mode.
const POLICIES: [&str; 4] = ["/etc/claude-code", "/etc/codex", "/etc/gemini-cli", "/etc/opencode"];
const READABLE_BY_ALL: u32 = 0o004;

pub fn is_system(path: &Path) -> bool {
    SYSTEM.iter().any(|folder| path.starts_with(folder))
}

impl Plan {
    pub(super) fn omit_all_but_the_system(&mut self) -> Result<()> {
        for entry in fs_err::read_dir("/")? {
            let entry = entry?;
            if entry.file_type()?.is_dir() && !is_system(&entry.path()) {
                self.rules.entry(entry.path()).or_insert(Rule::Omit);
            }
        }
        self.show_all(PACKAGED.iter().map(PathBuf::from));
        Ok(())
    }
}

/// What this user can read in `/etc` though others cannot. For root, that is every key of the machine.
pub fn private_settings() -> Vec<PathBuf> {
    let (mut private, mut folders) = (Vec::new(), vec![PathBuf::from("/etc")]);
    while let Some(folder) = folders.pop() {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink())) {
            let (path, Ok(found)) = (entry.path(), entry.metadata()) else { continue };
            let is_public = found.permissions().mode() & READABLE_BY_ALL != 0;
            if POLICIES.iter().any(|policy| path == Path::new(policy)) {
                continue;
            } else if is_public && found.is_dir() {
                folders.push(path);
            } else if !is_public && access(&path, Access::READ_OK).is_ok() {
                private.push(path);
            }
        }
    }
    private
}
