//! The manual's examples, run as they stand.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::support::{RALPH, Running, Test, assert_has, put};

fn pages() -> Vec<(std::path::PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = std::fs::read_dir(root.join("docs")).unwrap().flatten().map(|page| page.path());
    let all = docs.chain([root.join("README.md"), root.join("ARCHITECTURE.md")]);
    all.filter(|path| path.extension().is_some_and(|end| end == "md"))
        .map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
        .collect()
}

fn examples(language: &str) -> Vec<String> {
    let fence = format!("```{language}\n");
    let in_page = |(_, page): (_, String)| {
        page.split(&fence).skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let found: Vec<String> = pages().into_iter().flat_map(in_page).collect();
    assert!(!found.is_empty(), "no example in {language}");
    found
}

#[test]
fn its_configs_load() {
    for yaml in examples("yaml") {
        ralph::config::Config::parse(&yaml).unwrap_or_else(|error| panic!("{error}:\n{yaml}"));
    }
}

#[test]
fn its_notes_are_read_without_a_remark() {
    for note in examples("markdown") {
        let read = ralph::note::Note::read(note.as_bytes()).unwrap();
        assert!(read.hints.is_empty() && !read.keys.is_empty(), "{note}");
    }
}

#[test]
fn its_session_runs() {
    let t = Test::without_vault("echo hello >hello.txt; promise");
    std::os::unix::fs::symlink(RALPH, t.outside("bin/ralph")).unwrap();
    let session = examples("sh").into_iter().find(|script| script.starts_with("ralph init")).unwrap();
    let output = Running::start(t.command("sh").args(["-ec", &session])).finish().succeeds();
    assert_has(output.stdout, "Check passed");
}

#[test]
#[ignore = "needs jq; `just test-real` runs it"]
fn its_notifiers_pass_the_title_on_as_text() {
    let notifiers: Vec<_> = examples("yaml").into_iter().filter(|yaml| yaml.starts_with("on_event")).collect();
    assert_eq!(notifiers.len(), 2);
    for yaml in notifiers {
        let t = Test::new("promise").tools("jq").config(&yaml);
        for program in ["curl", "notify-send"].map(|name| t.outside("bin").join(name)) {
            put(&program, format!("#!/bin/sh\necho \"$@\" >>{:?}", t.outside("sent")).as_bytes());
            std::fs::set_permissions(program, std::fs::Permissions::from_mode(0o755)).unwrap();
        }
        t.note("task", "title: Pay $(id)").until_idle().succeeds();
        assert_has(std::fs::read_to_string(t.outside("sent")).unwrap(), "Pay $(id): succeeded");
    }
}

#[test]
fn its_links_lead_somewhere() {
    use pulldown_cmark::{Event, Parser, Tag};
    for (path, page) in pages() {
        for event in Parser::new(&page) {
            let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event else {
                continue;
            };
            if dest_url.starts_with("http") {
                continue;
            }
            let (file, anchor) = dest_url.split_once('#').unwrap_or((&dest_url, ""));
            let target =
                std::fs::read_to_string(if file.is_empty() { path.clone() } else { path.with_file_name(file) });
            let has_anchor = |text: String| {
                anchor.is_empty()
                    || text.lines().any(|line| line.starts_with('#') && ralph::note::name::slug(line) == anchor)
            };
            assert!(target.is_ok_and(has_anchor), "{}: {dest_url}", path.display());
        }
    }
}
