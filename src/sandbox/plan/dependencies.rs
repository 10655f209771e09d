//! Finds the projects beside the workdir that its manifests name by a path.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Plan, Rule};
use crate::disk;
use crate::sandbox::policy::{ResolvedPolicy, real};

const MANIFESTS: &[&str] =
    &["Cargo.toml", "package.json", "pyproject.toml", "requirements.txt", "go.mod", "go.work", "Gemfile"];
/// What was found when the loop began. A path that the agent adds later opens nothing.
const FOUND: &str = "dependencies.json";
const MOST: usize = 50;

/// The projects to show. Those that a worktree expects beside itself are linked there.
pub fn beside(resolved: &ResolvedPolicy, plan: &mut Plan) -> Result<Vec<PathBuf>> {
    let file = plan.scratch.join(FOUND);
    let found: BTreeMap<PathBuf, PathBuf> = match disk::read_if_present(&file)? {
        None => {
            let found = find(resolved);
            disk::write_atomically(&file, serde_json::to_vec(&found)?)?;
            found
        }
        Some(bytes) => serde_json::from_slice(&bytes)?,
    };
    for (expected, project) in found.iter().filter(|(expected, project)| expected != project) {
        if matches!(plan.rule_at(expected).1, Rule::Scratch(_)) && !expected.exists() {
            plan.rules.insert(expected.clone(), Rule::Link(project.clone()));
        }
    }
    Ok(found.into_values().collect())
}

/// Each project, by where a build in the workdir looks for it.
fn find(resolved: &ResolvedPolicy) -> BTreeMap<PathBuf, PathBuf> {
    let workdir = &resolved.workdir;
    let in_checkout = |(top, checkout): (&PathBuf, &PathBuf)| Some(checkout.join(workdir.strip_prefix(top).ok()?));
    let original = resolved.worktree.as_ref().zip(resolved.policy.checkout.as_ref()).and_then(in_checkout);
    let mut folders = vec![(workdir.clone(), original.unwrap_or_else(|| workdir.clone()))];
    let mut found = BTreeMap::new();
    while let Some((expected, folder)) = folders.pop().filter(|_| found.len() < MOST) {
        for path in named_paths(&folder) {
            let (expected, project) = (real(&expected.join(&path)), real(&folder.join(&path)));
            let is_inside = resolved.open.iter().any(|open| expected.starts_with(open));
            if !is_inside && is_project(&project, &resolved.home) && !found.contains_key(&expected) {
                found.insert(expected.clone(), project.clone());
                folders.push((expected, project));
            }
        }
    }
    found
}

/// The words that begin with `../` in a folder's manifests, whatever their format.
fn named_paths(folder: &Path) -> Vec<String> {
    let files = MANIFESTS.iter().map(|name| folder.join(name)).filter(|file| file.is_file());
    let text: String = files.flat_map(std::fs::read_to_string).collect();
    let words = text.split(|c: char| c.is_whitespace() || "\"':=,".contains(c));
    words.filter(|word| word.starts_with("../")).map(str::to_owned).collect()
}

fn is_project(folder: &Path, home: &Path) -> bool {
    let is_hidden = |rest: &Path| rest.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
    !home.starts_with(folder)
        && !folder.strip_prefix(home).is_ok_and(is_hidden)
        && MANIFESTS.iter().chain(&["setup.py"]).any(|name| folder.join(name).is_file())
}
