//! Merges without a work tree, also of work that has partly landed under another name.

use std::collections::HashSet;

use anyhow::Result;

use super::with_identity;
use crate::git::{Git, entries};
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

/// The commits of `work` that `tip` lacks, but has squashed.
pub fn squashed(git: &Git, tip: &str, work: &str) -> Result<Vec<String>> {
    let named = named_in_squashes(git, tip, work)?;
    if named.is_empty() {
        return Ok(Vec::new());
    }
    let own = git.run(&["rev-list", work, "--not", tip, "--"])?;
    Ok(own.lines().filter(|commit| named.contains(*commit)).map(Into::into).collect())
}

/// Whether `tip` has this work: as its ancestor, or squashed by itself or with later work.
pub fn has(git: &Git, tip: &str, work: &str) -> Result<bool> {
    if git.contains(tip, work)? {
        return Ok(true);
    }
    let named = named_in_squashes(git, tip, work)?;
    if named.is_empty() || named.contains(work) {
        return Ok(!named.is_empty());
    }
    let input: String = named.iter().map(|commit| format!("^{commit}\n")).collect();
    Ok(git.pipe(&["rev-list", "-1", "--ignore-missing", work, "--stdin"], input.as_bytes())?.is_empty())
}

fn named_in_squashes(git: &Git, tip: &str, work: &str) -> Result<HashSet<String>> {
    let format = format!("--format=%(trailers:key={SQUASH_TRAILER},valueonly)");
    let log = git.run(&["log", "--no-show-signature", &format, tip, "--not", work, "--"])?;
    let is_commit = |word: &&str| word.len() >= 40 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    Ok(log.split_whitespace().filter(is_commit).map(Into::into).collect())
}
