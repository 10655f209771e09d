//! The patterns of `protect`: as in `.gitignore`, or from the home folder with `~/`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use itertools::Itertools;

use super::policy::{IGNORES_CASE, real};

pub struct Patterns {
    anywhere: Gitignore,
    /// The folders that patterns start from: the workdir and the vault.
    starts: Vec<PathBuf>,
    at_home: Gitignore,
    home: PathBuf,
    /// The patterns that name a single path, which may not exist.
    pub named: Vec<PathBuf>,
}

impl Patterns {
    pub fn new(list: &[String], workdir: &Path, vault: &Path, home: &Path) -> Result<Self> {
        let (mut at_home, mut anywhere) = (GitignoreBuilder::new("."), GitignoreBuilder::new("."));
        let mut named: Vec<PathBuf> = Vec::new();
        for pattern in list {
            let (builder, line, start) = match pattern.split_once("~/") {
                Some((not @ ("" | "!"), rest)) => (&mut at_home, format!("{not}/{rest}"), home),
                _ => (&mut anywhere, pattern.clone(), workdir),
            };
            let builder = builder.case_insensitive(IGNORES_CASE)?;
            builder.add_line(None, &line).with_context(|| format!("bad `protect`: {pattern}"))?;
            if !line.contains(['*', '?', '[', '!']) {
                named.push(start.join(line.trim_matches('/')));
                if pattern.starts_with('/') {
                    named.push(pattern.trim_end_matches('/').into());
                }
            }
        }
        let (at_home, anywhere) = (at_home.build()?, anywhere.build()?);
        let starts = [workdir, vault].into_iter().dedup().map(Path::to_owned).collect();
        Ok(Self { anywhere, starts, at_home, home: home.into(), named })
    }

    /// Whether the path is covered, by its own name or by that of what it links to.
    pub fn cover(&self, path: &Path) -> bool {
        let target = real(path);
        let itself = path.parent().zip(path.file_name()).map(|(dir, name)| real(dir).join(name));
        let is_dir = target.is_dir();
        itself.iter().chain([&target]).any(|path| self.match_real(path, is_dir))
            || self.named.iter().any(|named| named.is_symlink() && target.starts_with(real(named)))
    }

    /// The same for a path that is known to hold no links.
    pub fn match_real(&self, path: &Path, is_dir: bool) -> bool {
        self.any_matcher(path, |matcher, rest| matcher.matched_path_or_any_parents(rest, is_dir).is_ignore())
    }

    /// Whether a pattern covers this very entry, whatever holds for its folders. That is quicker.
    pub fn match_entry(&self, path: &Path, is_dir: bool) -> bool {
        self.any_matcher(path, |matcher, rest| matcher.matched(rest, is_dir).is_ignore())
    }

    fn any_matcher(&self, path: &Path, covers: impl Fn(&Gitignore, &Path) -> bool) -> bool {
        let covers = |matcher, start: &Path| path.strip_prefix(start).is_ok_and(|rest| covers(matcher, rest));
        // Folders above the workdir and the vault do not count against what lies in them.
        let outside = || !self.starts.iter().any(|start| path.starts_with(start));
        self.starts.iter().any(|start| covers(&self.anywhere, start))
            || covers(&self.at_home, &self.home)
            || (outside() && covers(&self.anywhere, Path::new("/")))
    }
}
