//! What a file's name says. Paths here are relative to the vault, with `/` between their parts.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// The rest of `path`, if it lies below `folder`.
pub fn below<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    path.strip_prefix(folder)?.strip_prefix('/')
}

/// The path before and from its `.md`, in whatever letter case.
fn split_markdown(path: &str) -> Option<(&str, &str)> {
    let split = path.split_at_checked(path.len().checked_sub(3)?);
    split.filter(|(_, end)| end.eq_ignore_ascii_case(".md"))
}

pub fn is_markdown(path: &str) -> bool {
    split_markdown(path).is_some()
}

/// A task's name: its file's, without `.md`.
pub fn stem(path: &str) -> &str {
    let name = file_name(path);
    split_markdown(name).map_or(name, |(stem, _)| stem)
}

/// Names that differ only in Unicode form are one name.
pub fn composed(path: &str) -> Cow<'_, str> {
    if path.is_ascii() { path.into() } else { path.nfc().collect::<String>().into() }
}

/// The forms in which a sync tool may deliver this path.
pub fn spellings(path: &str) -> Vec<String> {
    let mut forms = vec![path.to_owned()];
    if !path.is_ascii() {
        let others = [path.nfc().collect::<String>(), path.nfd().collect()];
        forms.extend(others.into_iter().filter(|form| form != path));
    }
    forms
}

/// A task's name as `after` and commands match it.
pub fn task_name(path: &str) -> String {
    // Backlog.md calls its files `task-1 - Title.md`, and refers to them as `task-1`.
    let ticket = stem(path).split_once(" - ").map(|(start, _)| start).filter(|start| is_ticket(start));
    composed(ticket.unwrap_or(stem(path))).to_lowercase()
}

/// `task-12` or `BACK-4.1`
pub fn is_ticket(text: &str) -> bool {
    text.split_once('-').is_some_and(|(prefix, number)| {
        prefix.bytes().all(|byte| byte.is_ascii_alphabetic())
            && number.split('.').all(|part| part.parse::<u32>().is_ok())
    })
}

/// Whether a file or folder of this name is left alone, with all that is in it.
pub fn is_hidden(name: &str) -> bool {
    name.starts_with(['.', '~', '#', '_'])
}

pub fn is_task(name: &str) -> bool {
    let lower = name.to_lowercase();
    let is_readme = lower == "readme.md" || lower.ends_with("_readme.md");
    lower.ends_with(".md") && !is_hidden(name) && !is_readme && !is_conflict_copy(name)
}

/// Whether a sync tool gave this name to the loser of a conflict.
pub fn is_conflict_copy(name: &str) -> bool {
    let name = name.to_lowercase();
    let numbered = |text: &str, mark: &str| {
        text.rsplit_once(mark).is_some_and(|(_, number)| number.bytes().all(|b| b.is_ascii_digit()))
    };
    let before_extension = name.rsplit_once('.').map_or(&*name, |(stem, _)| stem);
    name.contains(".sync-conflict-")
        || name.split_once('(').is_some_and(|(_, inside)| inside.contains("conflicted copy"))
        || [before_extension, &name].iter().any(|text| numbered(text, ".conflict"))
        || before_extension.ends_with(".dup")
}

/// The path, then `path-2.md`, `path-3.md`, and so on.
pub fn alternatives(path: &str) -> impl Iterator<Item = String> {
    let extension = file_name(path).rsplit_once('.').filter(|(stem, end)| !stem.is_empty() && end.len() < 10);
    let (stem, end) = path.split_at(path.len() - extension.map_or(0, |(_, end)| end.len() + 1));
    // A name at the filesystem's limit needs room for its suffix.
    let excess = file_name(path).len().saturating_sub(245);
    let stem = &stem[..stem.floor_char_boundary(stem.len() - excess)];
    std::iter::once(path.to_owned()).chain((2u32..).map(move |n| format!("{stem}-{n}{end}")))
}

/// The text as a short ASCII name.
pub fn slug(text: &str) -> String {
    let plain: String = text.nfd().filter(|&c| !is_combining_mark(c)).take(200).collect();
    let words = plain.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut slug = words.collect::<Vec<_>>().join("-").to_lowercase();
    slug.truncate(40);
    if slug.is_empty() { "task".into() } else { slug.trim_end_matches('-').into() }
}
