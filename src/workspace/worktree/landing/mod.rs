//! Merges a loop's work into one of the user's branches, the target. No file is touched until the target moves.

mod take_back;
mod turn;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::merge::{self, Merged};
use super::{branch, leftovers, reference, snapshot, with_identity};
use crate::git::{Git, entries};
use crate::machine::landing::{Candidate, Merge, Move};
use crate::machine::outcome::Branch;
use turn::{FastForward, Turn};

/// A key may wait for a passphrase that nobody is there to type.
const SIGNING_TIMEOUT: Duration = Duration::from_secs(120);

/// A branch on which no other landing is under way. The simulation has its own.
pub trait Target {
    fn name(&self) -> &str;
    /// The same for all checkouts of the repository.
    fn identity(&self) -> &str;
    fn has_merge_hook(&self) -> bool;
    fn tip(&self) -> Result<String>;
    /// The commit to land: the reported one, or for a report of format 1 the tip of its branch.
    fn work(&self, branch: &Branch) -> Result<String>;
    fn has(&self, work: &str) -> Result<bool>;
    fn builds_on(&self, work: &str, other: &str) -> Result<bool>;
    /// The files of the work's base commits that are still uncommitted in the user's checkout.
    fn uncommitted_base(&self, work: &str) -> Result<Vec<PathBuf>>;
    /// `title` and `branch` are for the commit's message.
    fn merge(&self, onto: &str, work: &str, title: &str, branch: &str) -> Result<Merge>;
    /// Moves the target to the last of a batch, and with it a checkout that has it out.
    fn move_to(&self, batch: &[Candidate]) -> Result<Move>;
    /// Deletes a loop's branch if all of it has landed. Says whether it is gone.
    fn retire(&self, branch: &str) -> Result<bool>;
}

pub struct GitTarget {
    git: Git<'static>,
    name: String,
    turn: Turn,
    signs: bool,
    has_merge_hook: bool,
}

impl GitTarget {
    /// Waits for its turn. With no name, it is the branch that the checkout has out.
    ///
    /// `turns` is a folder that all vaults share.
    pub fn take(repository: &Path, name: Option<&str>, turns: &Path) -> Result<Self> {
        let git = with_identity(&Git::at(repository).online().config("core.fsync", "committed,reference"))?;
        let name = match name {
            Some(name) => name.into(),
            None => snapshot::current_branch(&git)?.context("it began on no branch; check out the one to land on")?,
        };
        let turn = Turn::take(turns, &git, &name)?;
        let signs = git.ask(&["config", "--type=bool", "commit.gpgsign"])?.is_some_and(|value| value == "true");
        let hook = git.clone().with_hooks().run(&["rev-parse", "--git-path", "hooks/pre-merge-commit"])?;
        Ok(Self { git, name, turn, signs, has_merge_hook: repository.join(hook).exists() })
    }

    /// The commit that is to land. Signing gives it another name, and so it has done to its `parent`.
    fn signed(&self, Candidate { onto, commit: unsigned, to_sign }: &Candidate, parent: &str) -> Result<String> {
        let Some(recipe) = to_sign else { return Ok(unsigned.clone()) };
        let recipe = recipe.iter().map(|word| if word == onto { parent.into() } else { word.clone() }).collect_vec();
        commit(&self.git.clone().within(SIGNING_TIMEOUT), "-S", &recipe).context("signing")
    }
}

impl Target for GitTarget {
    fn name(&self) -> &str {
        &self.name
    }

    fn identity(&self) -> &str {
        &self.turn.identity
    }

    fn has_merge_hook(&self) -> bool {
        self.has_merge_hook
    }

    fn tip(&self) -> Result<String> {
        let tip = self.git.resolve(&reference(&self.name))?;
        tip.with_context(|| format!("{} has no branch {} with a commit", self.git.folder().display(), self.name))
    }

    fn work(&self, Branch { name, commit, .. }: &Branch) -> Result<String> {
        let tip = self.git.resolve(&reference(name))?;
        ensure!(tip.is_some() || self.git.resolve(&branch::shelf(name))?.is_none(), "it has been undone");
        let work = match commit {
            Some(commit) if tip.as_ref() != Some(commit) => self.git.resolve(&format!("{commit}^{{commit}}"))?,
            _ => tip,
        };
        work.with_context(|| format!("its branch {name} is gone"))
    }

    fn has(&self, work: &str) -> Result<bool> {
        merge::has(&self.git, &reference(&self.name), work)
    }

    fn builds_on(&self, work: &str, other: &str) -> Result<bool> {
        self.git.contains(work, other)
    }

    fn uncommitted_base(&self, work: &str) -> Result<Vec<PathBuf>> {
        let mut in_base = BTreeSet::new();
        let own = snapshot::commits(&self.git, &[work, "--not", &self.tip()?])?;
        for base in own.iter().filter(|commit| commit.is_base) {
            let args = ["diff-tree", "-r", "-z", "--root", "--no-commit-id", "--name-only", &base.id];
            in_base.extend(entries(&self.git.pipe(&args, b"")?).map(PathBuf::from));
        }
        let changes = if in_base.is_empty() { Vec::new() } else { leftovers::changes(&self.git)? };
        Ok(changes.into_iter().map(|change| change.path).filter(|path| in_base.contains(path)).sorted().collect())
    }

    /// The work keeps its commits, unless they are unsigned where the user signs or stand on what must not land.
    fn merge(&self, onto: &str, work: &str, title: &str, branch: &str) -> Result<Merge> {
        let git = &self.git;
        let Some(gap) = merge::gap(git, onto, work)? else { return Ok(Merge::AlreadyLanded) };
        let left_out = [gap.base_commits, gap.squashed].concat();
        let squashes = self.signs || !left_out.is_empty();
        if !squashes && gap.is_straight {
            return Ok(Merge::Clean(Candidate { onto: onto.into(), commit: work.into(), to_sign: None }));
        }
        let tree = match merge::merge(git, onto, work, &left_out)? {
            Merged::Tree(tree) => tree,
            Merged::Conflicts(paths) => return Ok(Merge::Conflicts(paths)),
        };
        let mut recipe = vec![tree, "-p".into(), onto.into(), "-m".into()];
        if squashes {
            let mut log = vec!["log", "--no-show-signature", "--no-merges", "--reverse", "-100", "--format=- %s"];
            log.extend([work, "--not", onto].into_iter().chain(left_out.iter().map(String::as_str)).chain(["--"]));
            recipe.push(format!("{title}\n\n{}\n\n{}: {work}", git.run(&log)?, merge::SQUASH_TRAILER));
        } else {
            recipe.extend([format!("Merge {branch}: {title}"), "-p".into(), work.into()]);
        }
        let commit = commit(git, "--no-gpg-sign", &recipe)?;
        Ok(Merge::Clean(Candidate { onto: onto.into(), commit, to_sign: self.signs.then_some(recipe) }))
    }

    fn move_to(&self, batch: &[Candidate]) -> Result<Move> {
        let onto = &batch.first().context("there is nothing to land")?.onto;
        let commit = batch.iter().try_fold(onto.clone(), |parent, candidate| self.signed(candidate, &parent))?;
        let Some(now) = branch::find(&self.git, &self.name)?.filter(|now| now.tip == *onto) else {
            return Ok(Move::Overtaken);
        };
        // Both move the branch only forwards, and `fetch` also keeps off one that is being rebased.
        let git = self.git.clone().env("GIT_REFLOG_ACTION", "ralph land");
        let output = match now.checkout {
            Some(folder) => {
                let git = git.moved_to(&folder).config(&format!("branch.{}.mergeOptions", self.name), "");
                let careful = ["--ff-only", "--no-overwrite-ignore", "--no-autostash", "--no-verify-signatures"];
                let change = FastForward { folder, from: onto.clone(), to: commit.clone() };
                self.turn.run(
                    git,
                    &[&["merge", "--quiet"], &careful[..], &[&commit]].concat(),
                    &self.name,
                    Some(change),
                )?
            }
            None => {
                let update = format!("{commit}:{}", reference(&self.name));
                let plain = ["--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"];
                let git = git.config("protocol.file.allow", "always");
                self.turn.run(git, &[&["fetch"], &plain[..], &[".", &update]].concat(), &self.name, None)?
            }
        };
        Ok(match self.tip()? {
            tip if tip == commit => Move::Done,
            tip if tip != *onto => Move::Overtaken,
            _ => Move::Blocked(String::from_utf8_lossy(&output.expect_any_code()?.stderr).trim().into()),
        })
    }

    fn retire(&self, name: &str) -> Result<bool> {
        let Some(found) = branch::find(&self.git, name)? else { return Ok(true) };
        if name == self.name || found.checkout.is_some() || !self.has(&found.tip)? {
            return Ok(false);
        }
        self.turn
            .run(self.git.clone(), &["update-ref", "-d", &reference(name), &found.tip], name, None)?
            .expect(&[0])?;
        Ok(true)
    }
}

fn commit(git: &Git, signing: &str, recipe: &[String]) -> Result<String> {
    git.run(&["commit-tree", signing].into_iter().chain(recipe.iter().map(String::as_str)).collect_vec())
}
