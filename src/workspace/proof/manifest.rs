//! The test settings within a manifest. All else in it is the agent's to change.

use std::ops::Range;
use std::path::Path;

use itertools::Itertools;
use serde_json::Value;

use super::scripts::is_about_checking;
use super::{is_same_code, lines};

const PACKAGE_KEYS: [&str; 6] = ["jest", "mocha", "vitest", "ava", "c8", "nyc"];
/// Tables of `pyproject.toml`, `setup.cfg` and `Cargo.toml`, or keys with their table.
const TABLE_KEYS: &str = "
    tool.pytest tool.coverage tool.tox project.entry-points.pytest11 tool:pytest coverage:run coverage:report
    test profile.test package.autotests lib.test lib.doctest lib.harness bin.test bin.harness
    workspace.default-members workspace.exclude";
/// What changes how make runs every recipe.
const MAKE_KEYS: [&str; 6] = ["SHELL", ".SHELLFLAGS", "MAKEFLAGS", ".IGNORE", ".ONESHELL", "PATH"];
const MAVEN_PLUGINS: [&str; 2] = ["maven-surefire-plugin", "maven-failsafe-plugin"];
const MAVEN_ELEMENTS: [&str; 7] =
    ["skipTests", "skipITs", "maven.test.", "surefire.", "test>", "testSourceDirectory", "excludedGroups"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Package,
    /// TOML or INI.
    Tables,
    Make,
    Maven,
    /// Gradle's scripts, and Vite's config.
    Blocks,
}

/// A part of a manifest that is about tests.
struct Setting {
    key: String,
    range: Range<usize>,
    /// It means the same at the end of the file.
    stands_alone: bool,
}

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        Some(match path.file_name()?.to_str()? {
            "package.json" => Self::Package,
            "pyproject.toml" | "setup.cfg" | "Cargo.toml" => Self::Tables,
            "Makefile" | "justfile" => Self::Make,
            "pom.xml" => Self::Maven,
            "build.gradle" | "build.gradle.kts" => Self::Blocks,
            name if name.starts_with("vite.config.") => Self::Blocks,
            _ => return None,
        })
    }

    /// The new manifest with the test settings of the old. `None` if it has them already.
    pub fn restore(self, old: &str, new: &str) -> Option<String> {
        if self == Self::Package {
            return restore_package(old, new);
        }
        let (olds, news) = (self.settings(old, old), self.settings(new, old));
        let all = |text: &str, settings: &[Setting]| settings.iter().map(|it| &text[it.range.clone()]).join("\n");
        if is_same_code(&all(old, &olds), &all(new, &news)) {
            return None;
        }
        let (mut restored, mut from, mut olds) = (String::new(), 0, olds);
        for setting in news {
            restored += &new[from..setting.range.start];
            from = setting.range.end;
            if let Some(at) = olds.iter().position(|it| it.key == setting.key) {
                restored += &old[olds.remove(at).range];
                restored += "\n";
            }
        }
        restored += &new[from..];
        let can_append = olds.iter().all(|it| it.stands_alone);
        Some(if can_append { format!("{restored}\n{}\n", all(old, &olds)) } else { old.into() })
    }

    /// The shell commands among its test settings.
    pub fn commands(self, text: &str) -> String {
        if self != Self::Package {
            return self.settings(text, text).into_iter().map(|setting| &text[setting.range]).join("\n");
        }
        let package: Value = serde_json::from_str(text).unwrap_or_default();
        let scripts = package["scripts"].as_object().into_iter().flatten();
        scripts.filter(|(name, _)| is_about_checking(name)).filter_map(|(_, script)| script.as_str()).join("\n")
    }

    fn settings(self, text: &str, original: &str) -> Vec<Setting> {
        match self {
            Self::Package => Vec::new(),
            Self::Tables => tables(text),
            Self::Make => make(text, original),
            Self::Maven => maven(text),
            Self::Blocks => blocks(text),
        }
    }
}

fn restore_package(old: &str, new: &str) -> Option<String> {
    let Ok(present @ Value::Object(_)) = serde_json::from_str(new) else { return Some(old.into()) };
    let (original, mut restored) = (serde_json::from_str::<Value>(old).unwrap_or_default(), present.clone());
    let put_back = |from: &Value, to: &mut Value, is_setting: &dyn Fn(&str) -> bool| {
        let mut entries = to.as_object().cloned().unwrap_or_default();
        entries.retain(|key, _| !is_setting(key) || from.get(key).is_some());
        entries.extend(from.as_object().cloned().into_iter().flatten().filter(|(key, _)| is_setting(key)));
        *to = entries.into();
    };
    put_back(&original, &mut restored, &|key| PACKAGE_KEYS.contains(&key));
    if original.get("scripts").or(present.get("scripts")).is_some() {
        put_back(&original["scripts"], &mut restored["scripts"], &is_about_checking);
    }
    (restored != present).then(|| format!("{restored:#}\n"))
}

/// Adds a line to the last setting if it goes on there, and else as a setting of its own.
fn add(settings: &mut Vec<Setting>, key: &str, line: Range<usize>, stands_alone: bool) {
    match settings.last_mut() {
        Some(last) if last.key == key && last.range.end == line.start => last.range.end = line.end,
        _ => settings.push(Setting { key: key.into(), range: line, stands_alone }),
    }
}

fn tables(text: &str) -> Vec<Setting> {
    let plain = |name: &str| name.replace(['[', ']', '"', '\'', ' ', '\t'], "");
    let is_setting = |name: &str| {
        let mut keys = TABLE_KEYS.split_whitespace();
        keys.any(|key| name.strip_prefix(key).is_some_and(|rest| rest.is_empty() || rest.starts_with('.')))
    };
    let (mut settings, mut table, mut key, mut depth) = (Vec::new(), String::new(), String::new(), 0);
    for (range, line) in lines(text) {
        let code = line.split('#').next().unwrap_or_default().trim();
        if depth <= 0 && code.starts_with('[') && code.ends_with(']') {
            table = plain(code);
            key.clear();
        } else if let Some((name, _)) = code.split_once('=').filter(|_| depth <= 0) {
            key = format!("{table}.{}", plain(name)).trim_start_matches('.').into();
        }
        let unquoted = code.split(['"', '\'']).step_by(2).join("");
        depth = (depth + nesting(&unquoted)).max(0);
        if is_setting(&table) {
            add(&mut settings, &table, range, true);
        } else if is_setting(&key) && !code.is_empty() {
            add(&mut settings, &key, range, false);
        }
    }
    settings
}

/// The goals that check, and the variables that name the programs which `original` runs for them.
fn make(text: &str, original: &str) -> Vec<Setting> {
    let goals = make_entries(original, &is_checking_goal).into_iter().map(|goal| &original[goal.range]);
    let recipes = goals.flat_map(|goal| goal.lines().skip(1)).collect_vec();
    let is_program = |name: &str| {
        let mut commands = recipes.iter().map(|line| line.trim_start_matches(['\t', ' ', '@', '-', '$', '(', '{']));
        name != "CC" && commands.any(|command| command.split([')', '}']).next() == Some(name))
    };
    let is_test_variable = |name: &str| name == name.to_uppercase() && is_about_checking(name);
    make_entries(text, &|name| {
        is_checking_goal(name) || MAKE_KEYS.contains(&name) || is_test_variable(name) || is_program(name)
    })
}

/// A name such as `test_parser` or `test.o` is that of a file to build.
fn is_checking_goal(name: &str) -> bool {
    is_about_checking(name) && !name.contains(['_', '.', '/', '%'])
}

fn make_entries(text: &str, is_setting: &dyn Fn(&str) -> bool) -> Vec<Setting> {
    let (mut settings, mut key, mut goes_on) = (Vec::new(), None, false);
    for (range, line) in lines(text) {
        if !goes_on && !line.starts_with(['\t', ' ', '#']) && !line.trim().is_empty() {
            let names = line.split_once([':', '=', '?', '+']).map_or("", |(names, _)| names);
            key = names.split_whitespace().find(|name| is_setting(name));
        }
        goes_on = line.trim_end().ends_with('\\');
        if let Some(key) = key {
            add(&mut settings, key, range, true);
        }
    }
    settings
}

fn maven(text: &str) -> Vec<Setting> {
    let (mut settings, mut from) = (Vec::new(), 0);
    for (start, _) in text.match_indices('<') {
        let rest = &text[start + 1..];
        let name = rest.split('>').next().unwrap_or_default();
        let is_plugin = name == "plugin";
        if start < from || !(is_plugin || MAVEN_ELEMENTS.iter().any(|it| rest.starts_with(it))) {
            continue;
        }
        let close = format!("</{name}>");
        let Some(end) = text[start..].find(&close).map(|at| start + at + close.len()) else { continue };
        let plugin = MAVEN_PLUGINS.into_iter().find(|plugin| text[start..end].contains(plugin));
        if let Some(key) = if is_plugin { plugin } else { Some(name) } {
            settings.push(Setting { key: key.into(), range: start..end, stands_alone: false });
            from = end;
        }
    }
    settings
}

/// Each statement that begins by naming the tests, with all that it opens.
fn blocks(text: &str) -> Vec<Setting> {
    let (mut settings, mut key, mut depth) = (Vec::new(), "", 0);
    for (range, line) in lines(text) {
        if depth <= 0 {
            let head = line.split(['{', '=', ':']).next().unwrap_or_default().trim();
            let words = head.split(|c: char| !c.is_alphanumeric()).collect_vec();
            let is_task = matches!(words[0], "tasks" | "gradle") && (head.contains("test") || head.contains("Test"));
            key = if words[0] == "test" || is_task { head } else { "" };
            depth = 0;
        }
        if !key.is_empty() {
            depth += nesting(line);
            add(&mut settings, key, range, false);
        }
    }
    settings
}

fn nesting(code: &str) -> isize {
    code.matches(['[', '{', '(']).count().cast_signed() - code.matches([']', '}', ')']).count().cast_signed()
}
