//! The git config of a loop's repository.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::git::{Git, entries};

pub const FALLBACK_IDENTITY: [(&str, &str); 2] = [("user.name", "Ralph"), ("user.email", "ralph@localhost")];

/// The beginnings of the keys that are copied from all of the user's config files, since a sandbox may hide those.
const CARRIED: &[&str] = &[
    "user.name",
    "user.email",
    "author.",
    "committer.",
    "alias.",
    "apply.",
    "diff.",
    "filter.",
    "i18n.",
    "merge.",
    "pull.",
    "rebase.",
    "rerere.",
    "core.autocrlf",
    "core.eol",
    "core.safecrlf",
    "core.sparsecheckout",
    "core.whitespace",
];

const FIXED: [(&str, &str); 10] = [
    ("core.bare", "false"),
    ("core.fsmonitor", "false"),
    ("core.splitindex", "false"),
    ("index.sparse", "false"),
    ("lfs.storage", "lfs"),
    // The agent has no key to sign with.
    ("commit.gpgsign", "false"),
    ("tag.gpgsign", "false"),
    ("tag.forcesignannotated", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
];

/// The config that is in force in the user's checkout: each key with its last value.
pub struct Settings(BTreeMap<String, String>);

impl Settings {
    pub fn of(user: &Git) -> Result<Self> {
        // `git config` runs no hook, and should tell where the user's are.
        let listed = user.clone().with_hooks().pipe(&["config", "--list", "-z"], b"")?;
        let pair = |entry: &std::ffi::OsStr| {
            let entry = entry.to_string_lossy();
            let (key, value) = entry.split_once('\n').unwrap_or((&entry, "true"));
            (key.to_owned(), value.to_owned())
        };
        Ok(Self(entries(&listed).map(pair).collect()))
    }

    pub fn path(&self, key: &str) -> Option<PathBuf> {
        let path = Path::new(self.0.get(key)?);
        Some(match (path.strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => path.into(),
        })
    }

    /// What to add to a new repository's config. It includes the user's own file, for remotes and for hooks' keys.
    pub fn text(&self, users_file: &Path, paths: &[(&str, PathBuf)]) -> String {
        let mut values = BTreeMap::new();
        if std::env::var_os("EMAIL").is_none() {
            values.extend(FALLBACK_IDENTITY);
        }
        let carried = self.0.iter().filter(|(key, _)| CARRIED.iter().any(|start| key.starts_with(start)));
        values.extend(carried.map(|(key, value)| (key.as_str(), value.as_str())));
        values.extend(FIXED);
        values.extend(paths.iter().filter_map(|(key, path)| Some((*key, path.to_str()?))));
        let users_file = users_file.to_string_lossy();
        [("include.path", &*users_file)].into_iter().chain(values).filter_map(line).collect()
    }
}

fn line((key, value): (&str, &str)) -> Option<String> {
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"));
    let (section, name) = key.rsplit_once('.')?;
    let section = match section.split_once('.') {
        Some((section, subsection)) => format!("{section} {}", quoted(subsection)),
        None => section.into(),
    };
    Some(format!("[{section}]\n\t{name} = {}\n", quoted(value)))
}
