//! The patches that Codex and OpenCode apply: `*** Begin Patch`, a header for each file, the end.

use std::path::Path;

use itertools::Itertools;

const HEADERS: [&str; 4] = ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"];
const END: &str = "END_OF_RALPH_PATCH";

/// The files that a patch writes.
pub fn paths(patch: &str) -> Vec<&str> {
    patch.lines().filter_map(|line| Some(header(line)?.1)).collect()
}

/// The patch with paths that mean the same from every folder.
pub fn anchored(patch: &str, folder: &Path) -> String {
    let anchor = |line| match header(line) {
        Some((header, path)) => format!("{header} {}", folder.join(path).display()),
        None => line.to_owned(),
    };
    patch.split('\n').map(anchor).join("\n")
}

/// A shell command that Codex applies as a patch, anchored, and cut down so that it can be
/// nothing else.
pub fn from_shell(command: &str, folder: &Path) -> Option<String> {
    let (first, rest) = command.trim().split_once('\n')?;
    let patch = anchored(rest.rsplit_once('\n')?.0, folder);
    let is_patch = first.starts_with("apply_patch <<") && patch.ends_with("*** End Patch");
    (is_patch && !patch.contains(END)).then(|| format!("apply_patch <<'{END}'\n{patch}\n{END}"))
}

fn header(line: &str) -> Option<(&'static str, &str)> {
    HEADERS.into_iter().find_map(|header| Some((header, line.trim().strip_prefix(header)?.trim())))
}
