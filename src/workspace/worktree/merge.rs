//! Merges without a work tree, also of work that has partly landed under another name.

use std::collections::HashSet;

use anyhow::Result;

use super::snapshot::{self, Commit};
use super::with_identity;
use crate::git::{Git, entries, is_object_id};
use crate::machine::outcome::Exit;

/// In a commit that holds a loop's work as one, it names where that work ended.
pub const SQUASH_TRAILER: &str = "Ralph-Commit";

pub enum Merged {
    Tree(String),
    Conflicts(Vec<String>),
}

/// Merges what `theirs` has done since `ours` and since each of `left_out`.
pub fn merge(git: &Git, ours: &str, theirs: &str, left_out: &[String]) -> Result<Merged> {
    let mut ours = ours.to_owned();
    if !left_out.is_empty() {
        // Git takes the ancestors of both sides for what needs no merging.
        let tree = format!("{ours}^{{tree}}");
        let mut args = vec!["commit-tree", "--no-gpg-sign", "-m", "Merge base", &tree, "-p", &ours];
        args.extend(left_out.iter().flat_map(|commit| ["-p", commit]));
        ours = with_identity(git)?.run(&args)?;
    }
    let args = ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", "--allow-unrelated-histories"];
    let merged = git.clone().online().output(&[&args[..], &[&ours, theirs]].concat(), b"")?.expect(&[0, 1])?;
    let mut words = entries(&merged.stdout).map(|entry| entry.to_string_lossy().into_owned());
    let tree = words.next().unwrap_or_default();
    Ok(if merged.exit == Exit::Code(0) { Merged::Tree(tree) } else { Merged::Conflicts(words.collect()) })
}

/// What `work` has, and a tip lacks.
pub struct Gap {
    /// The tip is an ancestor of the work.
    pub is_straight: bool,
    pub base_commits: Vec<String>,
    /// Commits that the tip has under another name.
    pub squashed: Vec<String>,
}

/// `None` if `tip`, a commit's full name, has this work.
pub fn gap(git: &Git, tip: &str, work: &str) -> Result<Option<Gap>> {
    let own = snapshot::commits(git, &[work, "--not", tip])?;
    if own.is_empty() {
        return Ok(None);
    }
    let named = named_in_squashes(git, tip, work)?;
    if is_within(git, work, &named)? {
        return Ok(None);
    }
    let ids =
        |is_wanted: &dyn Fn(&Commit) -> bool| own.iter().filter(|it| is_wanted(it)).map(|it| it.id.clone()).collect();
    Ok(Some(Gap {
        is_straight: own.iter().any(|commit| commit.parents.iter().any(|parent| parent == tip)),
        base_commits: ids(&|commit| commit.is_base),
        squashed: ids(&|commit| named.contains(&commit.id)),
    }))
}

/// Whether `tip` has this work: as its ancestor, or squashed by itself or with later work.
pub fn has(git: &Git, tip: &str, work: &str) -> Result<bool> {
    Ok(git.contains(tip, work)? || is_within(git, work, &named_in_squashes(git, tip, work)?)?)
}

/// Whether `work` is one of these commits, or an ancestor of one.
fn is_within(git: &Git, work: &str, named: &HashSet<String>) -> Result<bool> {
    if named.is_empty() || named.contains(work) {
        return Ok(!named.is_empty());
    }
    let input: String = named.iter().map(|commit| format!("^{commit}\n")).collect();
    Ok(git.pipe(&["rev-list", "-1", "--ignore-missing", work, "--stdin"], input.as_bytes())?.is_empty())
}

fn named_in_squashes(git: &Git, tip: &str, work: &str) -> Result<HashSet<String>> {
    let format = format!("--format=%(trailers:key={SQUASH_TRAILER},valueonly)");
    let log = git.run(&["log", "--no-show-signature", &format, tip, "--not", work, "--"])?;
    Ok(log.split_whitespace().filter(|word| is_object_id(word)).map(Into::into).collect())
}
