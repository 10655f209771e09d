//! What a sandbox lets a command do to each path.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;

use super::repository::Repository;
use super::survey::Survey;
use crate::sandbox::policy::{ResolvedPolicy, real};

/// Where package managers and compilers keep what they fetch, under the home folder.
const CACHES: &[&str] = &[
    ".cache",
    ".npm",
    ".local/share/pnpm/store",
    ".yarn/berry",
    ".bun/install/cache",
    "go/pkg",
    "Library/Caches",
    "Library/pnpm/store",
];
/// Those that a first use makes, which it cannot do from inside.
const MADE_CACHES: [&str; 2] = [".cache", ".npm"];
/// Not all of Cargo's home, which holds programs and their config.
const CARGO_CACHES: [&str; 2] = ["registry", "git"];

/// Of the three lists of paths, a later one overrules an earlier one.
#[derive(Default)]
pub struct Plan {
    /// All else is read-only, and there is no network.
    pub is_tight: bool,
    pub writable: Vec<PathBuf>,
    pub read_only: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    /// What has to be seen even if it lies among the host's temporary files.
    pub needed: Vec<PathBuf>,
    /// Protected paths that do not exist, so that no mount can guard them.
    pub absent: Vec<PathBuf>,
    pub env: Vec<(OsString, OsString)>,
    pub scratch: PathBuf,
    /// Ralph's own binary.
    pub program: PathBuf,
}

impl Plan {
    /// For a command that a person approved: only Ralph's own files are out of reach.
    pub fn approved(resolved: &ResolvedPolicy) -> Self {
        let mut plan = Self { writable: vec!["/".into()], ..Self::default() };
        plan.close(resolved);
        plan
    }

    pub fn confined(resolved: &ResolvedPolicy, scratch: &Path, program: &Path) -> Result<Self> {
        let (scratch, program) = (real(scratch), real(program));
        let mut plan = Self { is_tight: true, scratch, program, ..Self::default() };
        fs_err::create_dir_all(plan.temporary())?;
        let repository = Repository::around(&resolved.workdir, &plan.scratch);
        let mut survey = Survey::of(resolved, repository.as_ref());

        // A folder inside another gets no mount of its own: `mv` could not rename between them,
        // and an agent could have made it a link to anywhere.
        let roots: Vec<_> = resolved.open.iter().cloned().chain(caches(&resolved.home)).collect();
        let is_nested = |inner: &Path| roots.iter().any(|it| it != inner && inner.starts_with(it));
        plan.writable.extend(roots.iter().filter(|it| !is_nested(it)).map(|it| real(it)));
        let mut named = resolved.guarded.named.clone();
        named.push(plan.program.clone());
        if let Some(repository) = &repository {
            plan.writable.extend(repository.writable.iter().cloned());
            plan.needed.extend([repository.common.clone(), plan.scratch.clone()]);
            named.extend(repository.guarded.iter().cloned());
            repository.drop_committed(&mut survey.secret);
            plan.env.extend(repository.ignoring(&survey.secret, &plan.scratch)?);
        }
        let (present, absent): (Vec<_>, _) = named.into_iter().partition(|path| path.exists());
        let guarded = present.iter().map(|path| real(path)).chain(survey.guarded);
        // To mount anything else could only bring into sight what a link points to.
        plan.read_only = guarded.filter(|path| plan.opens(path)).collect();
        plan.absent = absent.into_iter().filter(|path| plan.opens(path)).collect();
        plan.hidden = survey.secret.into_iter().chain(resolved.host_files().cloned()).collect();

        let search_path = std::env::var_os("PATH").unwrap_or_default();
        plan.needed.extend([&resolved.workdir, &resolved.vault, &resolved.home, &plan.program].map(Into::into));
        plan.needed.extend(std::env::split_paths(&search_path));
        plan.close(resolved);
        Ok(plan)
    }

    /// The commands of one loop share this folder as their `/tmp`.
    pub fn temporary(&self) -> PathBuf {
        self.scratch.join("tmp")
    }

    fn opens(&self, path: &Path) -> bool {
        self.writable.iter().any(|open| path.starts_with(open))
    }

    fn close(&mut self, resolved: &ResolvedPolicy) {
        let holds_work = |folder: &Path| {
            resolved.open.iter().chain([&resolved.vault, &resolved.home]).any(|o| o.starts_with(folder))
        };
        let mut pins = Vec::new();
        for closed in &resolved.closed {
            // A missing file, such as the config, is guarded by its folder if that is for it alone.
            let path = match closed.parent() {
                Some(folder) if !closed.exists() && !holds_work(folder) => {
                    let _read_only_already = std::fs::create_dir_all(folder);
                    folder
                }
                _ => closed,
            };
            // A folder that is mounted on cannot be moved aside, to put a forgery in its place.
            let can_move = |folder: &&Path| folder.parent().is_some_and(|it| self.opens(it));
            pins.extend(path.ancestors().skip(1).filter(can_move).map(Path::to_owned));
            self.read_only.push(path.to_owned());
        }
        self.writable.extend(pins);
        for paths in [&mut self.writable, &mut self.read_only, &mut self.hidden] {
            // Sorted, so that a folder comes before what is in it.
            *paths = paths.drain(..).filter(|path| path.exists()).sorted().dedup().collect();
        }
    }
}

fn caches(home: &Path) -> impl Iterator<Item = PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|p| p.is_absolute());
    let cargo = variable("CARGO_HOME").unwrap_or_else(|| home.join(".cargo"));
    let cargo = CARGO_CACHES.map(|name| cargo.join(name));
    for cache in MADE_CACHES.map(|name| home.join(name)).iter().chain(&cargo) {
        let _there_already_or_unused = std::fs::create_dir(cache);
    }
    let moved = ["XDG_CACHE_HOME", "CARGO_TARGET_DIR", "npm_config_cache", "GOMODCACHE"].map(variable);
    let usual = CACHES.iter().map(move |name| home.join(name));
    usual.chain(cargo).chain(moved.into_iter().flatten())
}
