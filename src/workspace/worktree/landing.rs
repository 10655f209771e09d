//! Merges a loop's work into one of the user's branches, the target. No file is touched until the target moves.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::merge::{self, Merged};
use super::{branch, leftovers, reference, replica, snapshot, with_identity};
use crate::git::{Git, entries};
use crate::machine::outcome::Exit;

/// A key may wait for a passphrase that nobody is there to type.
const SIGNING_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Target {
    git: Git<'static>,
    pub name: String,
}

/// The work, merged into the target as it was at `onto`. No ref has it yet.
pub struct Candidate {
    pub onto: String,
    pub commit: String,
    /// What makes the same commit again, if it is to be signed.
    to_sign: Option<Vec<String>>,
}

pub enum Proposal {
    AlreadyLanded,
    Conflicts(Vec<String>),
    Merged(Candidate),
}

pub enum Moved {
    Yes,
    /// Someone else has moved it meanwhile.
    Overtaken,
    /// Git's words on what is in the way.
    Blocked(String),
}

impl Target {
    /// With no name, it is the branch that the checkout has out.
    pub fn of(repository: &Path, name: Option<&str>) -> Result<Self> {
        let git = Git::at(repository).online().config("core.fsync", "committed,reference");
        let name = match name {
            Some(name) => name.into(),
            None => snapshot::current_branch(&git)?.context("it began on no branch; check out the one to land on")?,
        };
        Ok(Self { git, name })
    }

    /// The same for all checkouts of the repository.
    pub fn identity(&self) -> Result<String> {
        Ok(format!("{} {}", replica::common_dir(self.git.folder())?.display(), self.name))
    }

    pub fn tip(&self) -> Result<String> {
        let tip = self.git.resolve(&reference(&self.name))?;
        tip.with_context(|| format!("{} has no branch {} with a commit", self.git.folder().display(), self.name))
    }

    /// The commit to land: the reported one, or for a report of format 1 the tip of its branch.
    pub fn work(&self, name: &str, commit: Option<&str>) -> Result<String> {
        let is_gone = self.git.resolve(&reference(name))?.is_none();
        anyhow::ensure!(!is_gone || self.git.resolve(&branch::shelf(name))?.is_none(), "it has been undone");
        let work = commit.map_or_else(|| reference(name), |commit| format!("{commit}^{{commit}}"));
        self.git.resolve(&work)?.with_context(|| format!("its branch {name} is gone"))
    }

    pub fn has(&self, work: &str) -> Result<bool> {
        merge::has(&self.git, &self.tip()?, work)
    }

    pub fn builds_on(&self, work: &str, other: &str) -> Result<bool> {
        self.git.contains(work, other)
    }

    pub fn has_merge_hook(&self) -> Result<bool> {
        let hook = self.git.clone().with_hooks().run(&["rev-parse", "--git-path", "hooks/pre-merge-commit"])?;
        Ok(self.git.folder().join(hook).exists())
    }

    /// The work keeps its commits, unless they are unsigned where the user signs or stand on what must not land.
    pub fn propose(&self, work: &str, title: &str, branch: &str) -> Result<Proposal> {
        let (git, onto) = (&self.git, self.tip()?);
        if merge::has(git, &onto, work)? {
            return Ok(Proposal::AlreadyLanded);
        }
        let left_out = [snapshot::base_commits(git, &onto, work)?, merge::squashed(git, &onto, work)?].concat();
        let signs = git.ask(&["config", "--type=bool", "commit.gpgsign"])?.is_some_and(|value| value == "true");
        let squashes = signs || !left_out.is_empty();
        if !squashes && git.contains(work, &onto)? {
            return Ok(Proposal::Merged(Candidate { onto, commit: work.into(), to_sign: None }));
        }
        let tree = match merge::merge(git, &onto, work, &left_out)? {
            Merged::Tree(tree) => tree,
            Merged::Conflicts(paths) => return Ok(Proposal::Conflicts(paths)),
        };
        let mut recipe = vec![tree, "-p".into(), onto.clone(), "-m".into()];
        if squashes {
            let mut log = vec!["log", "--no-show-signature", "--no-merges", "--reverse", "-100", "--format=- %s"];
            log.extend([work, "--not", &onto].into_iter().chain(left_out.iter().map(String::as_str)).chain(["--"]));
            recipe.push(format!("{title}\n\n{}\n\n{}: {work}", git.run(&log)?, merge::SQUASH_TRAILER));
        } else {
            recipe.extend([format!("Merge {branch}: {title}"), "-p".into(), work.into()]);
        }
        let commit = commit(git, "--no-gpg-sign", &recipe)?;
        Ok(Proposal::Merged(Candidate { onto, commit, to_sign: signs.then_some(recipe) }))
    }

    /// The files of the work's base commits that are still uncommitted in the user's checkout.
    pub fn uncommitted_base(&self, work: &str) -> Result<Vec<PathBuf>> {
        let mut in_base = BTreeSet::new();
        for base in snapshot::base_commits(&self.git, &self.tip()?, work)? {
            let args = ["diff-tree", "-r", "-z", "--root", "--no-commit-id", "--name-only", &base];
            in_base.extend(entries(&self.git.pipe(&args, b"")?).map(PathBuf::from));
        }
        let changes = if in_base.is_empty() { Vec::new() } else { leftovers::changes(&self.git)? };
        Ok(changes.into_iter().map(|change| change.path).filter(|path| in_base.contains(path)).sorted().collect())
    }

    /// Moves the target, and with it a checkout that has it out.
    pub fn move_to(&self, candidate: &Candidate) -> Result<Moved> {
        let commit = match &candidate.to_sign {
            Some(recipe) => commit(&self.git.clone().within(SIGNING_TIMEOUT), "-S", recipe).context("signing")?,
            None => candidate.commit.clone(),
        };
        let checkout = branch::checked_out_in(&self.git, &self.name)?;
        if self.tip()? != candidate.onto {
            return Ok(Moved::Overtaken);
        }
        // Both move the branch only forwards, and `fetch` also keeps off one that is being rebased.
        let git = self.git.clone().env("GIT_REFLOG_ACTION", "ralph land");
        let output = match checkout {
            Some(folder) => {
                let git = git.moved_to(folder).config(&format!("branch.{}.mergeOptions", self.name), "");
                let careful = ["--ff-only", "--no-overwrite-ignore", "--no-autostash", "--no-verify-signatures"];
                git.output(&[&["merge", "--quiet"], &careful[..], &[&commit]].concat(), b"")?
            }
            None => {
                let update = format!("{commit}:{}", reference(&self.name));
                let plain = ["--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"];
                let git = git.config("protocol.file.allow", "always");
                git.output(&[&["fetch"], &plain[..], &[".", &update]].concat(), b"")?
            }
        };
        Ok(if output.exit == Exit::Code(0) {
            Moved::Yes
        } else if self.tip()? != candidate.onto {
            Moved::Overtaken
        } else {
            Moved::Blocked(String::from_utf8_lossy(&output.stderr).trim().into())
        })
    }

    /// Deletes a loop's branch if all of it has landed. Says whether it is gone.
    pub fn retire(&self, name: &str) -> Result<bool> {
        let Some(tip) = self.git.resolve(&reference(name))? else { return Ok(true) };
        Ok(name != self.name && self.has(&tip)? && branch::delete(&self.git, name, &tip)?)
    }
}

fn commit(git: &Git, signing: &str, recipe: &[String]) -> Result<String> {
    let args = ["commit-tree", signing].into_iter().chain(recipe.iter().map(String::as_str));
    with_identity(git)?.run(&args.collect_vec())
}
