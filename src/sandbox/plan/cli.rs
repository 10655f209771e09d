//! The plan for the agent's CLI: what commands see, and what the CLI itself needs.
//!
//! So a mention, an import or a search of its own meets the same walls as a command does.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Plan, Purpose, Rule, toolchains};
use crate::sandbox::policy::{ResolvedPolicy, real};
use crate::sandbox::protect::INSTRUCTIONS;
use crate::sandbox::system;

/// Dotfile managers put links this deep into a CLI's folder.
const LINK_DEPTH: usize = 2;
const IMPORTS: usize = 100;
/// The way to the name server can lead anywhere: under WSL, into `/mnt`.
const NETWORK: [&str; 3] = ["/etc/resolv.conf", "/var/run", "/var/lib/sss"];
/// Where a CLI keeps its login on macOS.
const KEYCHAINS: &str = "Library/Keychains";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CliNeeds {
    /// The folders with its login, settings and conversations.
    pub homes: Vec<PathBuf>,
    /// Files that it replaces by a rename, which a mount would not allow. It gets copies.
    pub copied: Vec<PathBuf>,
    /// Its settings in the project, its instructions, and the keys of its cloud.
    pub readable: Vec<PathBuf>,
    /// What commands and file tools may read too.
    pub skills: Vec<PathBuf>,
    /// The files that approved calls of its tools read.
    pub approved_reads: Vec<PathBuf>,
    pub approved_writes: Vec<PathBuf>,
}

impl Plan {
    /// `argv` starts the CLI. The files that it names are shown.
    pub fn for_cli(&self, resolved: &ResolvedPolicy, needs: &CliNeeds, argv: &[PathBuf]) -> Result<Self> {
        let mut plan = Self { purpose: Purpose::Cli, ..self.clone() };
        // Its name server and its keyring are there.
        plan.rules.remove(Path::new(system::HOST_FOLDER));
        // A command must not be able to leave it a `.bashrc`.
        let private = self.scratch.join("cli");
        if private.exists() {
            fs_err::remove_dir_all(&private)?;
        }
        for (number, rule) in plan.rules.values_mut().enumerate() {
            if matches!(rule, Rule::Scratch(source) if *source != self.temporary()) {
                fs_err::create_dir_all(private.join(number.to_string()))?;
                *rule = Rule::Scratch(private.join(number.to_string()));
            }
        }
        plan.rules.retain(|path, _| !needs.homes.iter().any(|home| path.starts_with(home)));
        needs.homes.iter().for_each(|home| plan.let_write(home));
        plan.let_write(&resolved.home.join(KEYCHAINS));

        let is_trusted = |path: &&PathBuf| !self.opens(path) && !self.masks(path) && !resolved.home.starts_with(path);
        let above = resolved.workdir.ancestors().flat_map(|it| INSTRUCTIONS.iter().map(|name| it.join(name)));
        let instructions: Vec<_> = above.filter(|file| file.exists()).collect();
        let mut shown: Vec<_> = needs.homes.iter().flat_map(|home| with_link_targets(home)).collect();
        shown.extend(argv.first().into_iter().flat_map(|program| toolchains::of_program(program, &resolved.home)));
        shown.extend(argv.iter().chain(&needs.readable).chain(&instructions).filter(is_trusted).cloned());
        plan.show_all(shown.into_iter().chain(NETWORK.map(PathBuf::from)));
        for file in needs.readable.iter().filter(|file| self.masks(file) && !file.is_symlink()) {
            plan.rules.insert(file.clone(), Rule::Read);
        }
        instructions.iter().try_for_each(|file| check_instructions(file, needs, &resolved.home))?;

        for file in needs.copied.iter().filter(|file| file.is_file()) {
            if let Some((root, rest)) = plan.in_scratch(file)
                && system::CAN_REPLACE
            {
                fs_err::copy(file, super::make_way(&root, &rest)?)?;
            } else {
                plan.rules.insert(real(file), Rule::Write);
            }
        }
        plan.rules.extend(needs.approved_reads.iter().filter(|it| !self.shows(it)).map(|it| (it.clone(), Rule::Read)));
        for file in &needs.approved_writes {
            plan.rules.remove(file);
            if let Some(folder) =
                file.ancestors().skip(1).find(|it| it.is_dir()).filter(|it| !resolved.home.starts_with(it))
            {
                plan.let_write(folder);
            }
        }
        // Its hooks keep their records there.
        plan.rules.insert(self.scratch.clone(), Rule::Write);
        plan.rules.extend(crate::log::path().map(|log| (real(log), Rule::Write)));
        Ok(plan)
    }
}

/// The CLI can read its own login and environment, so no instruction file may lead there.
fn check_instructions(file: &Path, needs: &CliNeeds, home: &Path) -> Result<()> {
    let own: Vec<_> = needs
        .homes
        .iter()
        .chain(&needs.copied)
        .chain(&needs.readable)
        .chain([&home.join(KEYCHAINS)])
        .map(|it| real(it))
        .collect();
    for target in imports(file, home).iter().map(|import| real(import)).chain([real(file)]) {
        let is_own = target.starts_with("/proc") || own.iter().any(|own| target.starts_with(own));
        ensure!(
            !is_own || target.extension().is_some_and(|extension| extension == "md"),
            "{} would send {} to the model; remove that link or import",
            file.display(),
            target.display()
        );
    }
    Ok(())
}

/// A folder, and what the links near its top lead to.
pub fn with_link_targets(folder: &Path) -> Vec<PathBuf> {
    let (mut found, mut folders) = (vec![folder.to_owned()], vec![(folder.to_owned(), 1)]);
    while let Some((folder, depth)) = folders.pop() {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            match entry.file_type() {
                Ok(kind) if kind.is_symlink() => found.push(real(&entry.path())),
                Ok(kind) if kind.is_dir() && depth < LINK_DEPTH => folders.push((entry.path(), depth + 1)),
                _ => {}
            }
        }
    }
    found
}

/// The files that an instruction file brings in with `@path`, and those that they do.
pub fn imports(file: &Path, home: &Path) -> BTreeSet<PathBuf> {
    let (mut found, mut unread) = (BTreeSet::new(), vec![file.to_owned()]);
    while let Some(file) = unread.pop().filter(|_| found.len() < IMPORTS) {
        let is_text = file.extension().is_some_and(|extension| extension == "md") && file.is_file();
        let text = if is_text { std::fs::read_to_string(&file).unwrap_or_default() } else { String::new() };
        for name in text.split_whitespace().filter_map(|word| word.strip_prefix('@')) {
            let import = name.strip_prefix("~/").map_or_else(|| file.with_file_name(name), |rest| home.join(rest));
            if import.is_file() && found.insert(import.clone()) {
                unread.push(import);
            }
        }
    }
    found
}
