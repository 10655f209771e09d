//! A loop's branch in the user's repository.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use itertools::Itertools;

use super::{Secrets, reference};
use crate::git::{Git, entries};
use crate::machine::outcome::{Branch, OUTPUT_BYTES, Start};
use crate::process::Signals;
use crate::text;

/// What the reflog says of each move that Ralph made. Any other move is the user's.
const REFLOG_MESSAGE: &str = "ralph";

const PATCH_LINES: u64 = 200;
const PATCH_BYTES: usize = 16 * 1024;

/// Moves a branch from `old` to `new`; with no `old`, makes it.
pub fn advance(user: &Git, branch: &str, old: Option<&str>, new: &str) -> Result<()> {
    let args = ["update-ref", "--create-reflog", "-m", REFLOG_MESSAGE, &reference(branch), new, old.unwrap_or("")];
    // The worktree may be deleted next, so a move has to survive a power cut.
    let user = if old.is_some() { user.clone().config("core.fsync", "reference") } else { user.clone() };
    user.run(&args).map(drop)
}

/// A branch as it is now.
pub struct Found {
    pub tip: String,
    /// The folder of a checkout that has it out.
    pub checkout: Option<PathBuf>,
}

pub fn find(user: &Git, branch: &str) -> Result<Option<Found>> {
    let name = reference(branch);
    let listed = user.run(&["for-each-ref", "--format=%(refname) %(objectname) %(worktreepath)", &name])?;
    // The name also matches the branches below it.
    let Some(facts) = listed.strip_prefix(&format!("{name} ")) else { return Ok(None) };
    let (tip, checkout) = facts.split_once(' ').map_or((facts, None), |(tip, folder)| (tip, Some(folder.into())));
    Ok(Some(Found { tip: tip.into(), checkout }))
}

/// Whether a move from `old` to `new` would pull the branch from under the user, or drop commits of theirs.
pub fn is_taken(user: &Git, branch: &str, old: &str, new: &str) -> Result<bool> {
    if find(user, branch)?.is_some_and(|now| now.checkout.is_some()) {
        return Ok(true);
    }
    let last_move = || user.run(&["reflog", "show", "-1", "--format=%gs", &reference(branch), "--"]);
    Ok(!user.contains(new, old)? && last_move()? != REFLOG_MESSAGE)
}

/// What has come onto the branch since its start.
pub fn describe(user: &Git, start: &Start, name: &str, tip: &str, secrets: &Secrets) -> Result<Branch> {
    let stat = ["diff", "--no-color", "--no-textconv", "--stat=50", &start.commit, tip, "--"];
    Ok(Branch {
        name: name.into(),
        commits: commits(user, &start.commit, tip)?,
        diffstat: text::tail(&user.clone().online().run(&stat)?, OUTPUT_BYTES),
        patch: patch(user, &start.commit, tip, secrets)?,
        base: Some(start.commit.clone()),
        commit: Some(tip.into()),
        target: start.target.clone(),
        remarks: start.remarks.clone(),
    })
}

/// A line for each commit since `base`, the newest first.
pub fn commits(user: &Git, base: &str, tip: &str) -> Result<String> {
    let log = user.run(&["log", "-51", "--format=%h %s", "--no-show-signature", tip, "--not", base, "--"])?;
    let line = |(number, line)| if number < 50 { text::one_line(line, 100) } else { "and earlier ones".into() };
    Ok(log.lines().enumerate().map(line).join("\n"))
}

fn patch(user: &Git, base: &str, tip: &str, secrets: &Secrets) -> Result<String> {
    // Git takes a larger file for a binary one, which has no lines.
    let git = user.clone().online().config("core.bigFileThreshold", "256k");
    let diff = ["--literal-pathspecs", "diff-tree", "-r", "--no-renames", base, tip];
    let (mut room, mut paths) = (PATCH_LINES, Vec::new());
    for entry in entries(&git.pipe(&[&diff[..], &["--numstat", "-z"]].concat(), b"")?).filter_map(|it| it.to_str()) {
        let Some((added, removed, path)) = entry.splitn(3, '\t').collect_tuple() else { continue };
        let lines = added.parse::<u64>().and_then(|added| Ok(1 + added + removed.parse::<u64>()?));
        if let Some(left) = lines.ok().and_then(|lines| room.checked_sub(lines))
            && !secrets.include(Path::new(path))
        {
            room = left;
            paths.push(path.to_owned());
        }
    }
    if paths.is_empty() {
        return Ok(String::new());
    }
    let args = diff.into_iter().chain(["--patch", "--unified=2", "--"]).chain(paths.iter().map(String::as_str));
    let patch = git.run(&args.collect_vec())?;
    let needless = ["diff --git ", "index ", "new file mode 100644", "deleted file mode "];
    let lines = patch.lines().filter(|line| !needless.iter().any(|head| line.starts_with(head)));
    let mut bytes = 0;
    let fits = |line: &&str| {
        bytes += line.len() + 1;
        bytes <= PATCH_BYTES
    };
    Ok(lines.take_while(fits).join("\n"))
}

/// Deletes a branch that is at `tip`, unless a checkout has it out.
pub fn delete(user: &Git, branch: &str, tip: &str) -> Result<()> {
    if find(user, branch)?.is_some_and(|now| now.tip == tip && now.checkout.is_none()) {
        user.run(&["update-ref", "-d", &reference(branch), tip])?;
    }
    Ok(())
}

/// The ref that keeps the commits of a branch that was discarded.
pub fn shelf(branch: &str) -> String {
    format!("refs/ralph/undone/{}", branch.trim_start_matches("ralph/"))
}

/// Takes a branch out of the list, and returns the ref that keeps its commits; `None` if it was gone before.
///
/// `commit` is where the report left it. It is an error if the user has built on it or has it out.
pub fn discard(repository: &Path, branch: &str, commit: Option<&str>, signals: &Signals) -> Result<Option<String>> {
    let user = Git::at(repository).under(signals);
    let shelf = shelf(branch);
    let Some(Found { tip, checkout }) = find(&user, branch)? else { return Ok(user.resolve(&shelf)?.map(|_| shelf)) };
    if commit.is_some_and(|commit| commit != tip) {
        bail!("the branch {branch} has changed since its report; if it is to go, delete it with git");
    }
    if let Some(folder) = checkout {
        bail!("the branch {branch} is checked out in {}; switch to another one first", folder.display());
    }
    user.run(&["update-ref", &shelf, &tip])?;
    user.run(&["update-ref", "-d", &reference(branch), &tip])?;
    Ok(Some(shelf))
}
