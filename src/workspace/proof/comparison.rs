//! Compares the frozen files with their originals.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;
use similar::{ChangeTag, TextDiff};

use super::census::{self, TestCase};
use super::scripts::{AtStart, is_about_checking};
use super::{Frozen, Role, rust};

/// How programs begin on Linux and macOS. A build may leave them among the tests.
const PROGRAMS: [&[u8]; 2] = [b"\x7fELF", b"\xcf\xfa\xed\xfe"];
/// After this long a diff settles for hunks that are right, but not the shortest.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Content {
    /// Of a link, its target.
    pub bytes: Vec<u8>,
    pub is_link: bool,
    pub permissions: u32,
}

/// A file that is not as it was when the loop began.
#[derive(Clone, Debug)]
pub struct Edit {
    pub path: PathBuf,
    pub old: Option<Content>,
    pub new: Option<Content>,
    /// If not, someone else may have made it.
    pub is_own: bool,
}

#[derive(Debug, Default)]
pub struct Comparison {
    /// The edits of what is frozen.
    pub originals: Vec<Original>,
    /// They may need what was changed beside them, so they do not run with the originals.
    pub new_tests: Vec<Edit>,
    /// The tests that were removed or skipped: in test files, and inside source files.
    pub dropped: Vec<String>,
    pub dropped_inline: Vec<String>,
}

/// An edit whose `old` is what has to be put back: the old file, or the new one with its old tests.
#[derive(Debug)]
pub struct Original {
    pub edit: Edit,
    pub diff: String,
    /// The lines that it adds, if it does nothing but add tests.
    pub addition: Option<String>,
}

/// A test, and the file that it is in.
struct Found<'a> {
    test: TestCase,
    edit: &'a Edit,
    role: Role,
}

impl Frozen {
    /// `files` are those that were there at the start.
    pub fn compare(&self, edits: &[Edit], files: &BTreeSet<PathBuf>, at_start: AtStart) -> Comparison {
        let edits = edits.iter().filter_map(|edit| Some((edit, self.role(&edit.path)?))).collect_vec();
        if edits.is_empty() || !self.has_tests(files, at_start) {
            return Comparison::default();
        }
        let mut comparison = Comparison::default();
        let unmatched = comparison.count_tests(&edits);
        if comparison.dropped.is_empty() {
            comparison.dropped = emptied(&edits);
        }
        for (edit, role) in edits {
            let (old, new) = (text(&edit.old), text(&edit.new));
            let with_text = |text: String| Some(Content { bytes: text.into(), ..edit.new.clone()? });
            let is_new_package = || !files.iter().any(|file| is_beside(&edit.path, file));
            let original = match (role, &edit.old, &edit.new) {
                (_, Some(old), _) if PROGRAMS.iter().any(|magic| old.bytes.starts_with(magic)) => continue,
                (Role::Test, None, _) if !census::overreaches(&new) => {
                    // Rust's source names its modules, and would not compile without one.
                    let is_module = edit.path.iter().contains(&"src".as_ref()) && is_rust(&edit.path);
                    if !is_module {
                        comparison.new_tests.push(edit.clone());
                    }
                    continue;
                }
                (Role::Settings, None, _) if is_python_marker(&edit.path) && census::code(&new).next().is_none() => {
                    continue;
                }
                (Role::Manifest(_), None, _) if is_new_package() => continue,
                (Role::Manifest(format), _, Some(present)) if !present.is_link => match format.restore(&old, &new) {
                    Some(restored) => with_text(restored),
                    None => continue,
                },
                (Role::RustSource, ..) => match rust::restore(&old, &new) {
                    Some(restored) if !unmatched.contains(edit.path.as_path()) => with_text(restored),
                    _ => continue,
                },
                (Role::Test | Role::Settings | Role::Manifest(_), old, _) => old.clone(),
            };
            comparison.originals.push(Original::of(Edit { old: original, ..edit.clone() }));
        }
        comparison
    }

    fn has_tests(&self, files: &BTreeSet<PathBuf>, at_start: AtStart) -> bool {
        let is_test = |path: &PathBuf| {
            let is_any_script = self.scripts.contains(path) && !is_about_checking(&path.to_string_lossy());
            self.role(path) == Some(Role::Test) && !is_any_script
        };
        let has_inline = |path: &PathBuf| {
            self.role(path) == Some(Role::RustSource) && at_start(path).is_some_and(|text| text.contains("test]"))
        };
        files.iter().any(is_test) || files.iter().any(has_inline)
    }
}

impl Comparison {
    /// The additions of tests for want of which a check may have failed: one that measures coverage, or names them.
    pub fn missed_by(&self, check: &str, output: &str) -> Vec<&Edit> {
        let measures_coverage = output.to_lowercase().contains("coverage");
        let is_named = |old: &str, addition: &str| {
            let (old, new, check) = (words(old), words(addition), words(check));
            new.difference(&old)
                .any(|word| word.starts_with("test_") && check.iter().any(|it| it.len() > 4 && word.contains(it)))
        };
        let is_missed = |it: &&Original| {
            it.addition.as_ref().is_some_and(|addition| measures_coverage || is_named(&text(&it.edit.old), addition))
        };
        let new_files = self.new_tests.iter().filter(|_| measures_coverage);
        self.originals.iter().filter(is_missed).map(|it| &it.edit).chain(new_files).collect()
    }

    /// Lists the tests that no longer run. Returns the files that some have left, or are skipped in.
    fn count_tests<'a>(&mut self, edits: &[(&'a Edit, Role)]) -> BTreeSet<&'a Path> {
        let census = |side: fn(&Edit) -> &Option<Content>| {
            let own = edits.iter().filter(|(edit, role)| edit.is_own && matches!(role, Role::Test | Role::RustSource));
            own.flat_map(move |&(edit, role)| {
                census::tests(&edit.path, &text(side(edit))).into_iter().map(move |test| Found { test, edit, role })
            })
        };
        let (mut olds, mut news) = (census(|edit| &edit.old).collect_vec(), census(|edit| &edit.new).collect_vec());
        let (mut unmatched, mut skipped) = (BTreeSet::new(), Vec::new());
        // A test is still there if it is as it was, has been edited, has moved, or has only a new name.
        let likenesses: [fn(&Found, &Found) -> bool; 4] = [
            |old, new| old.test == new.test && old.edit.path == new.edit.path,
            |old, new| old.test.name == new.test.name && old.edit.path == new.edit.path,
            |old, new| old.test.name == new.test.name,
            |old, new| old.test.body.is_some() && old.test.body == new.test.body,
        ];
        for is_alike in likenesses {
            olds.retain(|old| {
                let Some(new) = news.iter().position(|new| is_alike(old, new)).map(|at| news.remove(at)) else {
                    return true;
                };
                if new.test.skips > old.test.skips {
                    skipped.push((old.role, format!("{} (skipped)", old.test.name)));
                }
                if new.test.skips > old.test.skips || new.edit.path != old.edit.path {
                    unmatched.insert(old.edit.path.as_path());
                }
                false
            });
        }
        olds.retain(|old| !old.test.is_group);
        unmatched.extend(olds.iter().map(|old| old.edit.path.as_path()));
        // A test file's originals are run, so there a new test may stand for one that was renamed and rewritten.
        let added = news.iter().filter(|new| !new.test.is_group).count();
        let has_fewer = olds.len() > added;
        let removed = olds.iter().filter(|old| old.role == Role::RustSource || has_fewer);
        for (role, name) in
            skipped.into_iter().chain(removed.map(|old| (old.role, format!("{} (removed)", old.test.name))))
        {
            if role == Role::RustSource { &mut self.dropped_inline } else { &mut self.dropped }.push(name);
        }
        unmatched
    }
}

impl Original {
    fn of(edit: Edit) -> Self {
        let (old, new) = (text(&edit.old), text(&edit.new));
        let lines = TextDiff::configure().timeout(PATIENCE).diff_lines(&*old, &*new);
        let name = |side: &str, content: &Option<Content>| match content {
            Some(_) => format!("{side}/{}", edit.path.display()),
            None => "/dev/null".into(),
        };
        let (from, to) = (name("a", &edit.old), name("b", &edit.new));
        let diff = match lines.unified_diff().header(&from, &to).to_string() {
            diff if diff.is_empty() || diff.contains('\0') => format!("Files {from} and {to} differ\n"),
            diff => diff,
        };
        let changed = |tag| lines.iter_all_changes().filter(move |it| it.tag() == tag).map(|it| it.value()).join("");
        let (added, deleted) = (changed(ChangeTag::Insert), changed(ChangeTag::Delete));
        let (before, after) = (census::tests(&edit.path, &old), census::tests(&edit.path, &new));
        // An import that gains a name loses no word.
        let loses_nothing = deleted.lines().all(census::is_import) && words(&deleted).is_subset(&words(&added));
        let has_new_names =
            after.iter().map(|it| &it.name).unique().count() > before.iter().map(|it| &it.name).unique().count();
        let adds_tests = loses_nothing && has_new_names && before.iter().all(|it| after.contains(it));
        let addition = (adds_tests && !census::overreaches(&added)).then_some(added);
        Self { edit, diff, addition }
    }
}

/// The test files that have lost every assertion, unless as many have come in others.
fn emptied(edits: &[(&Edit, Role)]) -> Vec<String> {
    let count = |content| census::assertions(&text(content));
    let tests = edits.iter().filter(|(edit, role)| edit.is_own && *role == Role::Test);
    let counts = tests.map(|(edit, _)| (&edit.path, count(&edit.old), count(&edit.new))).collect_vec();
    let has_fewer = counts.iter().map(|(_, old, _)| old).sum::<usize>() > counts.iter().map(|(.., new)| new).sum();
    let emptied = counts.into_iter().filter(|&(_, old, new)| has_fewer && old > 0 && new == 0);
    emptied.map(|(path, ..)| format!("{} (no assertion left)", path.display())).collect()
}

fn text(content: &Option<Content>) -> Cow<'_, str> {
    String::from_utf8_lossy(content.as_ref().map_or(&[], |content| &content.bytes))
}

fn words(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).collect()
}

/// Whether the other file lies in this one's folder, or below it.
fn is_beside(file: &Path, other: &Path) -> bool {
    file.parent().is_some_and(|folder| other.starts_with(folder))
}

fn is_rust(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "rs")
}

/// An empty one only tells Python where to look for modules.
fn is_python_marker(path: &Path) -> bool {
    path.ends_with("conftest.py") || path.ends_with("__init__.py")
}
