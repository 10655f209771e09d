//! What a loop did to its workdir.

use itertools::Itertools;

use crate::machine::LoopId;
use crate::machine::outcome::{Branch, Changes, FileChange, Summary};
use crate::text::markdown::{block, inline};
use crate::text::{count, spelt_out};

pub fn can_undo(changes: &Changes) -> bool {
    match &changes.branch {
        Some(branch) => !branch.commits.is_empty(),
        None => changes.summary.as_ref().is_some_and(|summary| summary.can_undo),
    }
}

pub fn changed(id: &LoopId, changes: &Changes) -> String {
    let mut parts = vec![match (&changes.branch, &changes.summary) {
        (Some(branch), _) => on_branch(branch),
        (None, Some(Summary { files, .. })) if files.is_empty() => "It added, changed and deleted no file.".into(),
        (None, Some(summary)) => list(summary.files.iter().map(line), summary.more_files),
        (None, None) if changes.files.is_empty() => "It has no checkpoint, so no change is known.".into(),
        (None, None) => list(changes.files.iter().cloned(), changes.more_files),
    }];
    if can_undo(changes) {
        parts.push(format!(
            "`ralph diff {id}` shows this. To take it back, tick `undo` above, or run `ralph undo {id}`."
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

fn line(change: &FileChange) -> String {
    let name = |path: &str| spelt_out(path).replace('\n', "\\n");
    let from = change.from.as_deref().map(|from| format!("{} → ", name(from))).unwrap_or_default();
    let remark = match change.files {
        _ if change.is_lost => " (cannot be restored)".into(),
        1 => String::new(),
        files => format!(" ({})", count(files, "file")),
    };
    format!("{:8} {from}{}{remark}", change.kind.to_string(), name(&change.path))
}
