//! A loop's branch in the user's repository.

use std::path::Path;

use anyhow::{Result, bail};

use super::reference;
use crate::git::Git;
use crate::machine::outcome::{Branch, OUTPUT_BYTES, Start};
use crate::process::Signals;
use crate::text;

/// What the reflog says of each move that Ralph made. Any other move is the user's.
const REFLOG_MESSAGE: &str = "ralph";

/// Moves a branch from `old` to `new`; with no `old`, makes it.
pub fn advance(user: &Git, branch: &str, old: Option<&str>, new: &str) -> Result<()> {
    let args = ["update-ref", "--create-reflog", "-m", REFLOG_MESSAGE, &reference(branch), new, old.unwrap_or("")];
    user.run(&args).map(drop)
}

/// The folder of a checkout that has the branch out.
pub fn checked_out_in(user: &Git, branch: &str) -> Result<Option<String>> {
    let folder = user.run(&["for-each-ref", "--format=%(worktreepath)", &reference(branch)])?;
    Ok(Some(folder).filter(|folder| !folder.is_empty()))
}

/// Whether a move from `old` to `new` would pull the branch from under the user, or drop commits of theirs.
pub fn is_taken(user: &Git, branch: &str, old: &str, new: &str) -> Result<bool> {
    if checked_out_in(user, branch)?.is_some() {
        return Ok(true);
    }
    let last_move = || user.run(&["reflog", "show", "-1", "--format=%gs", &reference(branch), "--"]);
    Ok(!user.contains(new, old)? && last_move()? != REFLOG_MESSAGE)
}

/// What has come onto the branch since its start.
pub fn describe(user: &Git, start: &Start, name: &str, tip: &str) -> Result<Branch> {
    let show = |args: &[&str]| {
        let shown = user.clone().online().run(&[args, &[&format!("{}..{tip}", start.commit), "--"]].concat());
        shown.map(|shown| text::tail(&shown, OUTPUT_BYTES))
    };
    Ok(Branch {
        name: name.into(),
        commits: show(&["log", "--oneline", "--no-color", "--no-decorate", "--no-show-signature"])?,
        diffstat: show(&["diff", "--no-color", "--no-textconv", "--stat=72"])?,
        base: Some(start.commit.clone()),
        commit: Some(tip.into()),
        target: start.target.clone(),
        remarks: start.remarks.clone(),
    })
}

/// Takes a branch out of the list, and returns the ref that keeps its commits; `None` if it was gone before.
///
/// `commit` is where the report left it. It is an error if the user has built on it or has it out.
pub fn discard(repository: &Path, branch: &str, commit: Option<&str>, signals: &Signals) -> Result<Option<String>> {
    let user = Git::at(repository).under(signals);
    let shelf = format!("refs/ralph/undone/{}", branch.trim_start_matches("ralph/"));
    let Some(tip) = user.resolve(&reference(branch))? else { return Ok(user.resolve(&shelf)?.map(|_| shelf)) };
    if commit.is_some_and(|commit| commit != tip) {
        bail!("the branch {branch} has changed since its report; if it is to go, delete it with git");
    }
    if let Some(folder) = checked_out_in(&user, branch)? {
        bail!("the branch {branch} is checked out in {folder}; switch to another one first");
    }
    user.run(&["update-ref", &shelf, &tip])?;
    user.run(&["update-ref", "-d", &reference(branch), &tip])?;
    Ok(Some(shelf))
}
