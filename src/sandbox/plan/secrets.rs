//! Decides which of the files with a secret's name are secrets, and puts stand-ins in their place.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, ensure};

use super::repository::Repository;
use super::survey::{self, Survey};
use super::{Plan, Rule, redact};
use crate::disk;
use crate::git::{self, Git};
use crate::log::OrLog;
use crate::sandbox::Activity;
use crate::sandbox::policy::{ResolvedPolicy, real};

/// Every file that has been hidden from this loop. An editor's next save does not make one the loop's own.
const HIDDEN: &str = "hidden.json";
const NOTICE: &str = "# Ralph hides this file, because it holds secrets. \
    To ask for it, run your command with `# ask` as its first line.\n";
/// Each mount makes the next one slower. Past this many, whole folders are hidden where git has nothing.
const FEW: usize = 200;
const MOST: usize = 1000;
/// How many names one call of git is given.
const BATCH: usize = 500;

impl Plan {
    pub(super) fn hide_secrets(
        &mut self,
        resolved: &ResolvedPolicy,
        survey: Survey,
        repository: Option<&Repository>,
    ) -> Result<()> {
        let Survey { secret: mut secrets, settings, .. } = survey;
        let has_login =
            |file: &PathBuf| std::fs::read_to_string(file).is_ok_and(|text| redact::settings(&text) != text);
        let settings: BTreeSet<_> = settings.into_iter().filter(|file| self.shows(file) && has_login(file)).collect();
        secrets.extend(settings.iter().cloned());
        secrets.retain(|path| {
            !resolved.policy.protect.except_paths.iter().any(|it| real(&resolved.locate(&resolved.home, it)) == *path)
        });

        self.harmless = self.made_by_loop(&secrets)?;
        let git = repository.map(|repository| Git::at(&repository.top));
        if let Some(git) = &git {
            self.harmless.extend(committed(git, &secrets).or_log("ask git which secrets it has").into_iter().flatten());
        }
        secrets.retain(|path| !self.harmless.contains(path));
        secrets.extend(
            resolved
                .closed
                .iter()
                .filter(|it| !it.starts_with(&resolved.vault) && self.shows(it) && it.is_file())
                .cloned(),
        );

        let mut tracked = BTreeSet::new();
        if let Some(git) = git.as_ref().filter(|git| secrets.iter().any(|path| path.starts_with(git.folder()))) {
            let listed =
                git.pipe(&["ls-files", "-z"], b"").or_log("list the files that git tracks").unwrap_or_default();
            tracked.extend(git::entries(&listed).map(|name| git.folder().join(name)));
        }
        let secrets = self.gather(secrets, &tracked)?;
        let notice = self.stand_in("notice", NOTICE.as_bytes())?;
        for (number, path) in secrets.iter().enumerate() {
            let content = match &git {
                // Otherwise `git add -A` would commit the notice.
                Some(git) if tracked.contains(path) => as_in_index(git, path).or_log("read a file from git's index"),
                _ if settings.contains(path) => Some(redact::settings(&fs_err::read_to_string(path)?).into_bytes()),
                _ => None,
            };
            let rule = match content {
                Some(content) => Rule::StandIn(self.stand_in(&number.to_string(), &content)?),
                None if path.is_dir() => Rule::Hide,
                None => Rule::StandIn(notice.clone()),
            };
            self.rules.insert(path.clone(), rule);
        }
        self.configure_git(git.as_ref(), &secrets)
    }

    /// Whether a file that the survey did not find has a secret's name, and is not the loop's own.
    pub fn is_late_secret(&self, path: &Path, resolved: &ResolvedPolicy) -> bool {
        let target = real(path);
        target.is_file()
            && resolved.secret.cover(path)
            && !resolved.is_in_worktree(&target)
            && !self.is_temporary(&target)
            && !self.harmless.contains(&target)
            && !target.ancestors().any(survey::is_skipped)
            && !Activity::since(&self.scratch, SystemTime::UNIX_EPOCH).may_have_made(&target)
    }

    fn made_by_loop(&self, secrets: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
        let file = self.scratch.join(HIDDEN);
        let mut hidden: BTreeSet<PathBuf> = match disk::read_if_present(&file)? {
            None => BTreeSet::new(),
            Some(bytes) => serde_json::from_slice(&bytes)?,
        };
        let (activity, known) = (Activity::since(&self.scratch, SystemTime::UNIX_EPOCH), hidden.len());
        let is_own = |path: &PathBuf| !hidden.contains(path) && self.opens(path) && activity.may_have_made(path);
        let (own, others): (BTreeSet<_>, BTreeSet<_>) = secrets.iter().cloned().partition(is_own);
        hidden.extend(others);
        if hidden.len() > known {
            disk::write_atomically(&file, serde_json::to_vec(&hidden)?)?;
        }
        Ok(own)
    }

    /// Puts folders in the place of the secrets in them, while there are too many.
    fn gather(&self, mut secrets: Vec<PathBuf>, tracked: &BTreeSet<PathBuf>) -> Result<Vec<PathBuf>> {
        let can_hide = |folder: &&Path| {
            let first_after = |paths: Option<&PathBuf>| paths.is_some_and(|path| path.starts_with(folder));
            !first_after(tracked.range(folder.to_path_buf()..).next())
                && !first_after(self.rules.range(folder.to_path_buf()..).next().map(|(path, _)| path))
        };
        while secrets.len() > FEW {
            let mut counts = BTreeMap::<&Path, usize>::new();
            for folder in secrets.iter().flat_map(|path| path.ancestors().skip(1).take_while(can_hide)) {
                *counts.entry(folder).or_default() += 1;
            }
            // Of folders with the same count the last is the deepest.
            let Some((fullest, 2..)) = counts.into_iter().max_by_key(|(_, count)| *count) else { break };
            let fullest = fullest.to_owned();
            secrets.retain(|path| !path.starts_with(&fullest));
            secrets.push(fullest);
        }
        ensure!(
            secrets.len() <= MOST,
            "{} files have the name of a secret, such as {}, and at most {MOST} can be hidden. If they are none, \
             take their pattern away in the config: `protect: {{read: [\"!*.key\"]}}`",
            secrets.len(),
            secrets[0].display()
        );
        Ok(secrets)
    }

    fn stand_in(&self, name: &str, content: &[u8]) -> Result<PathBuf> {
        let folder = self.scratch.join("stand-ins");
        fs_err::create_dir_all(&folder)?;
        fs_err::write(folder.join(name), content)?;
        Ok(folder.join(name))
    }

    /// The user's signing key is out of reach, and git must not add a stand-in.
    fn configure_git(&mut self, git: Option<&Git>, secrets: &[PathBuf]) -> Result<()> {
        let mut settings = vec![("commit.gpgSign", OsString::from("false")), ("tag.gpgSign", "false".into())];
        let inside: Vec<_> =
            git.iter().flat_map(|git| secrets.iter().flat_map(|it| it.strip_prefix(git.folder()))).collect();
        if let (Some(git), [_, ..]) = (git, &inside[..]) {
            let users =
                git.run(&["config", "--global", "--path", "--default=~/.config/git/ignore", "core.excludesFile"]);
            let users = users.or_log("find git's global ignore file").unwrap_or_default();
            let mut patterns = std::fs::read_to_string(users).unwrap_or_default();
            for path in inside {
                patterns += &format!("\n/{}", globset::escape(&path.to_string_lossy()));
            }
            let file = self.stand_in("ignore", patterns.as_bytes())?;
            self.show(&file);
            settings.push(("core.excludesFile", file.into()));
        }
        self.env.push(("GIT_CONFIG_COUNT".into(), settings.len().to_string().into()));
        for (number, (key, value)) in settings.into_iter().enumerate() {
            self.env.push((format!("GIT_CONFIG_KEY_{number}").into(), key.into()));
            self.env.push((format!("GIT_CONFIG_VALUE_{number}").into(), value));
        }
        Ok(())
    }
}

/// The files whose content git has. Hiding those would hide nothing, and would break tests with their fixtures.
fn committed(git: &Git, secrets: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let files: Vec<_> = secrets.iter().filter(|path| path.starts_with(git.folder()) && path.is_file()).collect();
    let mut committed = Vec::new();
    for files in files.chunks(BATCH) {
        let mut hash = Vec::from(["hash-object", "--no-filters", "--"].map(OsString::from));
        hash.extend(files.iter().map(Into::into));
        let found = git.pipe(&["cat-file", "--batch-check"], &git.pipe(&hash, b"")?)?;
        let found = String::from_utf8_lossy(&found);
        committed.extend(
            files.iter().zip(found.lines()).filter(|(_, it)| it.contains(" blob ")).map(|(it, _)| (*it).clone()),
        );
    }
    Ok(committed)
}

fn as_in_index(git: &Git, file: &Path) -> Result<Vec<u8>> {
    let mut name = OsString::from(":0:");
    name.push(file.strip_prefix(git.folder())?);
    git.pipe(&["cat-file".into(), "blob".into(), name], b"")
}
