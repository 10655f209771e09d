//! The scripts that a check runs.
//!
//! A check also runs the program that it checks, which the agent is there to change. So a script
//! counts only if its name says that it checks, or if it is a shell script that the check itself names.

use std::path::{Component, Path, PathBuf};

use super::Frozen;
use super::manifest::Format;

const CHECKING_WORDS: [&str; 16] = [
    "test", "tests", "pretest", "posttest", "runtests", "selftest", "check", "checks", "verify", "validate", "ci",
    "lint", "spec", "grade", "e2e", "smoke",
];
/// The word after one of these is run.
const RUNNERS: [&str; 20] = [
    "sh", "bash", "dash", "zsh", ".", "source", "exec", "env", "time", "if", "then", "do", "node", "tsx", "ts-node",
    "bun", "ruby", "perl", "php", "run",
];
const CHANGES_FOLDER: [&str; 3] = ["cd", "-C", "--prefix"];
/// Programs, and the manifest that tells each what to run.
const TASK_RUNNERS: [(&str, &str); 5] = [
    ("npm", "package.json"),
    ("yarn", "package.json"),
    ("pnpm", "package.json"),
    ("make", "Makefile"),
    ("just", "justfile"),
];

/// A file's text as it was when the loop began.
pub type AtStart<'a> = &'a dyn Fn(&Path) -> Option<String>;

impl Frozen {
    pub fn add_scripts_of(&mut self, check: &str, at_start: AtStart) {
        let mut folders = vec![self.workdir().to_owned()];
        let mut manifests = Vec::new();
        let mut texts = vec![(check.to_owned(), true)];
        while let Some((text, is_check)) = texts.pop() {
            for (before, word) in words(&text) {
                if CHANGES_FOLDER.contains(&before) && is_check {
                    folders.push(join(self.workdir(), word));
                }
                if !is_run_after(before) {
                    continue;
                }
                for folder in &folders {
                    let path = join(folder, word.trim_start_matches(['@', '-']));
                    let Some(script) = at_start(&path).filter(|_| !self.scripts.contains(&path)) else { continue };
                    let is_shell = is_shell(&path, &script);
                    if is_about_checking(&path.to_string_lossy()) || (is_check && is_shell) {
                        self.scripts.insert(path);
                        if is_shell {
                            texts.push((script, false));
                        }
                    }
                }
            }
            let used = TASK_RUNNERS.iter().filter(|(program, _)| words(&text).any(|(_, word)| word == *program));
            for path in itertools::iproduct!(used, &folders).map(|((_, name), folder)| folder.join(name)) {
                if let Some((format, manifest)) = Format::of(&path).zip(at_start(&path))
                    && !manifests.contains(&path)
                {
                    texts.push((format.commands(&manifest), false));
                    manifests.push(path);
                }
            }
        }
    }
}

pub fn is_about_checking(name: &str) -> bool {
    name.split(|c: char| !c.is_alphanumeric()).any(|word| CHECKING_WORDS.contains(&word.to_lowercase().as_str()))
}

/// Each word with the one before it, which is empty at the start of a command. Options and variables do not part them.
fn words(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split([';', '&', '|', '(', '`', '\n']).flat_map(|command| {
        let words = command.split([' ', '\t', '"', '\'', ')', '<', '>']).filter(|word| !word.is_empty());
        words.scan("", |before, word| {
            let pair = (*before, word);
            if CHANGES_FOLDER.contains(&word) || !(word.starts_with('-') || word.contains('=')) {
                *before = word;
            }
            Some(pair)
        })
    })
}

fn is_run_after(word: &str) -> bool {
    let program = word.rsplit('/').next().unwrap_or(word).trim_start_matches('@');
    program.is_empty() || RUNNERS.contains(&program) || program.starts_with("python")
}

fn is_shell(path: &Path, script: &str) -> bool {
    let has_shebang = script.lines().next().is_some_and(|line| line.starts_with("#!") && line.contains("sh"));
    has_shebang || path.extension().is_some_and(|extension| extension == "sh" || extension == "bash")
}

fn join(folder: &Path, word: &str) -> PathBuf {
    let mut path = folder.to_owned();
    for part in Path::new(word).components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if path.file_name().is_some() => drop(path.pop()),
            part => path.push(part),
        }
    }
    path
}
