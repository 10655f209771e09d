//! What a loop did to its workdir.

use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;

use crate::machine::LoopId;
use crate::machine::outcome::{Branch, ChangeKind, Changes, FileChange, Summary};
use crate::text::markdown::{block, inline, link};
use crate::text::{count, spelt_out};

pub fn can_undo(changes: &Changes) -> bool {
    match &changes.branch {
        Some(branch) => !branch.commits.is_empty(),
        None => changes.summary.as_ref().is_some_and(|summary| summary.can_undo),
    }
}

/// `2 files, +10 −3, for main in shop`, or `1 deleted, 2 added`.
pub fn in_brief(changes: &Changes, repository: Option<&Path>) -> Option<String> {
    if let Some(branch) = &changes.branch {
        let totals = branch.diffstat.lines().last().unwrap_or_default();
        // Git words them in the user's language, but always with these signs.
        let number = |part: &str| part.split(|c: char| !c.is_ascii_digit()).find_map(|word| word.parse::<u64>().ok());
        let lines = |sign| totals.split(',').find(|part| part.contains(sign)).and_then(number).unwrap_or(0);
        let Some(files) = number(totals) else { return Some("none".into()) };
        let target = branch.target.as_ref().map(|target| format!(" for {target}")).unwrap_or_default();
        let name = repository.and_then(Path::file_name).unwrap_or_default().display();
        return Some(format!("{}, +{} −{},{target} in {name}", count(files, "file"), lines("(+)"), lines("(-)")));
    }
    let summary = changes.summary.as_ref()?;
    let mut kinds = BTreeMap::new();
    for change in &summary.files {
        *kinds.entry(change.kind).or_insert(0) += change.files;
    }
    let parts = kinds.into_iter().map(|(kind, files)| format!("{files} {kind}"));
    let parts = parts.chain((summary.more_files > 0).then(|| format!("{} more", summary.more_files))).join(", ");
    Some(if parts.is_empty() { "none".into() } else { parts })
}

pub fn changed(id: &LoopId, changes: &Changes, is_in_vault: bool) -> String {
    let mut parts = vec![match (&changes.branch, &changes.summary) {
        (Some(branch), _) => on_branch(branch),
        (None, Some(Summary { files, .. })) if files.is_empty() => "It added, changed and deleted no file.".into(),
        (None, Some(summary)) if is_in_vault => links(summary),
        (None, Some(summary)) => list(summary.files.iter().map(line), summary.more_files),
        (None, None) if changes.files.is_empty() => "It has no checkpoint, so no change is known.".into(),
        (None, None) => list(changes.files.iter().cloned(), changes.more_files),
    }];
    if can_undo(changes) {
        parts.push(format!(
            "`ralph diff {id}` shows all of it. To take it back, tick `undo` above, or run `ralph undo {id}`."
        ));
    }
    if let Some(summary) = changes.summary.as_ref().filter(|summary| !summary.also_gone.is_empty()) {
        let how = format!("`ralph undo {id} PATH` brings one back");
        parts.push(format!("These went missing while it ran, but not provably through its agent. {how}."));
        parts.push(list(summary.also_gone.iter().map(line), 0));
    }
    format!("## Files changed\n\n{}\n", parts.join("\n\n"))
}

pub fn kept(changes: &Changes) -> String {
    let Some(kept) = &changes.kept else { return String::new() };
    let (folder, files) =
        (block(&kept.folder.display().to_string()), list(kept.files.iter().cloned(), kept.more_files));
    format!("## Kept\n\nThe loop also made files that no commit holds. They are in\n\n{folder}\n\n{files}\n")
}

fn on_branch(branch: &Branch) -> String {
    let work = match branch.commits.is_empty() {
        true => "It has no new commits.".into(),
        false => [block(&branch.commits), block(&branch.diffstat), patch(branch), landing(branch)]
            .iter()
            .filter(|part| !part.is_empty())
            .join("\n\n"),
    };
    let remarks = branch.remarks.iter().map(|remark| format!("\n\n- {}", inline(remark))).join("");
    match branch.commit.is_some() && branch.commit == branch.base {
        true => format!("It has no new commits, so no branch is left.{remarks}"),
        false => format!("The work is on the branch `{}`.\n\n{work}{remarks}", branch.name),
    }
}

fn patch(branch: &Branch) -> String {
    if branch.patch.is_empty() { String::new() } else { block(&branch.patch).replacen("text", "diff", 1) }
}

fn landing(branch: &Branch) -> String {
    let target = branch.target.as_deref().map_or("the branch that you have out".into(), inline);
    format!("To check it and merge it into {target}, tick `land` above.")
}

fn list(lines: impl Iterator<Item = String>, more: u64) -> String {
    block(&lines.chain((more > 0).then(|| format!("and {more} more"))).join("\n"))
}

/// The changes in the vault, each with a link to what is there now.
fn links(summary: &Summary) -> String {
    let item = |change: &FileChange| {
        let path = match change.kind {
            ChangeKind::Deleted => inline(&name(&change.path)),
            _ if change.path.ends_with('/') => inline(&name(&change.path)),
            _ => link(&name(&change.path), &format!("../../{}", change.path)),
        };
        let from = change.from.as_deref().map(|from| format!("{} → ", inline(&name(from)))).unwrap_or_default();
        format!("- {} {from}{path}{}", change.kind, remark(change))
    };
    let more = (summary.more_files > 0).then(|| format!("- and {} more", summary.more_files));
    summary.files.iter().map(item).chain(more).join("\n")
}

fn line(change: &FileChange) -> String {
    let from = change.from.as_deref().map(|from| format!("{} → ", name(from))).unwrap_or_default();
    format!("{:8} {from}{}{}", change.kind.to_string(), name(&change.path), remark(change))
}

fn name(path: &str) -> String {
    spelt_out(path).replace('\n', "\\n")
}

fn remark(change: &FileChange) -> String {
    match change.files {
        _ if change.is_lost => " (cannot be restored)".into(),
        1 => String::new(),
        files => format!(" ({})", count(files, "file")),
    }
}
