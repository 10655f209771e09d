//! Real vaults: messy notes, slow writers, sync tools, git and Obsidian.

use std::fs::{self, File};
use std::io::Write;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use crate::support::{Test, assert_has, wait_for, wait_until};

/// Writes a copy as a sync tool does: a new file, with the old time.
fn sync_copy(t: &Test, bytes: &str, to: &str) {
    t.write(".syncing.tmp", bytes);
    File::open(t.path(".syncing.tmp")).unwrap().set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
    t.mv(".syncing.tmp", to);
}

fn queued_reason(t: &Test) -> String {
    wait_for("a queued note", || t.overview()["queued"][0]["reason"].as_str().map(Into::into))
}

#[test]
fn the_labelled_notes_are_read_as_labelled() {
    let cases: serde_json::Map<String, Value> = serde_json::from_str(include_str!("../data/notes.json")).unwrap();
    let t = Test::new("");
    for (file, expected) in &cases {
        let found = t
            .ralph(&["inspect", "--json", &format!("{}/tests/data/notes/{file}", env!("CARGO_MANIFEST_DIR"))])
            .succeeds()
            .json();
        assert_eq!(found["held"].is_string(), expected["held"], "{file}: {found}");
        for (key, value) in expected["settings"].as_object().into_iter().flatten() {
            assert_eq!(found["settings"].get(key), Some(value), "{file}: {key}");
        }
        expected["reason_has"]
            .as_str()
            .inspect(|part| assert_has(found["held"].as_str().unwrap().to_lowercase(), part));
        expected["prompt_has"].as_str().inspect(|part| assert_has(found["prompt"].as_str().unwrap(), part));
    }
}

#[test]
fn what_is_no_task_is_left_alone_and_conflict_copies_are_listed() {
    let t = Test::new("promise");
    let others =
        ["a.txt", ".a.md", "~a.md", "#a.md", "_a.md", "README.md", "sub/x_readme.MD", "_old/a.md", ".trash/a.md"];
    let copies = [
        "a.sync-conflict-20270102-101500-ABCDEFG.md",
        "a (Conflicted copy phone 202701021015).md",
        "a (conflicted copy 2027-01-02 101500).md",
        "a (NAME's conflicted copy 2027-01-02).md",
        "a.Conflict.md",
        "a.dup.md",
        "a.md.conflict1",
    ];
    others.iter().chain(&copies).for_each(|name| _ = t.write(&format!("Needs_Action/{name}"), "Text."));
    t.write("Plans/plan.md", "Text.").note("a 2", "").note("merge conflict", "");
    std::os::unix::fs::symlink("../Plans/plan.md", t.path("Needs_Action/link.md")).unwrap();
    std::os::unix::fs::symlink("../Plans", t.path("Needs_Action/linked")).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, t.path("Needs_Action/pipe.md"), 0o644.into()).unwrap();
    t.until_idle().succeeds();

    assert_eq!(t.runs(), ["a 2 1", "merge conflict 1"]);
    assert_eq!(t.overview()["held"].as_array().unwrap().len(), copies.len());
}

#[test]
fn a_held_note_starts_once_it_is_fixed_and_a_slip_is_pointed_out() {
    let t = Test::new("promise");
    t.write("Needs_Action/large.md", vec![b'x'; 1024 * 1024 + 1]);
    let watcher = t.note("task", "timeout: soon").watch();
    watcher.wait_output("Needs_Action/task.md is held: timeout: `soon`");
    assert_has(t.held("large").unwrap(), "too large");

    t.note("task", "max_iteration: 3").wait_status("task", "succeeded");
    watcher.wait_output("did you mean `max_iterations`?");
}

#[test]
fn a_slow_writer_is_waited_for() {
    let t = Test::new("promise");
    let _watcher = t.watch();
    let mut file = File::create(t.path("Needs_Action/slow.md")).unwrap();
    file.write_all(b"First half, ").unwrap();
    assert_has(queued_reason(&t), "being written");
    t.note("marker", "").wait_status("marker", "succeeded");

    file.write_all(b"second half.").unwrap();
    drop(file);
    t.wait_status("slow", "succeeded");
    assert_has(t.prompt("slow", 1), "First half, second half.");
}

#[test]
fn new_folders_and_replaced_roots_are_watched() {
    let t = Test::new("promise");
    let _watcher = t.watch();
    (0..20).for_each(|n| _ = t.note(&format!("new{n}/deep/task{n}"), ""));
    t.write("Outside/sub/moved.md", "Text.").mv("Outside", "Needs_Action/whole");
    wait_until("all to be done", || t.list("Ralph_History").len() == 21);

    t.rm("Needs_Action").rm("Done");
    wait_until("the folders to be made again", || t.exists("Needs_Action") && t.exists("Done"));
    t.note("after-inbox", "").wait_status("after-inbox", "succeeded");
    fs::rename(t.path(""), t.outside("old-vault")).unwrap();
    t.note("after-vault", "").wait_status("after-vault", "succeeded");
}

#[test]
fn an_editors_save_dance_is_an_edit() {
    let t = Test::new("gate go; [ $N = 2 ] && promise; true");
    let watcher = t.note("task", "").watch();
    t.wait_run("task 1");
    // Stopped, the watcher cannot take a slow test for a long absence.
    watcher.signal(rustix::process::Signal::STOP);
    t.mv("Needs_Action/task.md", "Needs_Action/task.md~");
    fs::write(t.path("Needs_Action/task.md"), "Edited.").unwrap();
    watcher.signal(rustix::process::Signal::CONT);

    assert_eq!(t.open("go").wait_status("task", "succeeded")["iteration"], 2);
    assert_eq!(t.read("Done/task.md"), "Edited.");
}

#[test]
fn a_move_that_arrives_as_a_deletion_and_a_creation_is_a_move() {
    for (to, outcome) in
        [("Done/task.md", "succeeded"), ("Ralph_History/task.md", "aborted"), ("Needs_Action/new.md", "needs_review")]
    {
        for deletes_first in [true, false] {
            let t = Test::new("true");
            let _watcher = t.note("task", "max_iterations: 1").watch();
            let text =
                t.wait_status("task", "needs_review").get("task").map(|_| t.read("Needs_Action/task.md")).unwrap();
            if deletes_first {
                t.rm("Needs_Action/task.md").wait_status("task", "stopped");
                sync_copy(&t, &text, to);
            } else {
                sync_copy(&t, &text, to);
                t.note("marker", "max_iterations: 1").wait_status("marker", "needs_review");
                t.rm("Needs_Action/task.md");
            }

            wait_until(to, || {
                t.loops("task")
                    .pop()
                    .is_some_and(|it| it["status"] == outcome && (it["task"] == to || !to.starts_with("Needs")))
            });
            assert!(t.loops("new").is_empty() && t.status("task")["iteration"] == 1);
        }
    }
}

#[test]
fn a_finished_note_that_comes_back_is_held_until_it_is_changed() {
    let t = Test::new("promise");
    t.note("task", "").until_idle().succeeds();
    t.note("task", "").until_idle().succeeds();
    assert_has(t.held("task").unwrap(), "already run");
    sync_copy(&t, "An edit that raced the move.", "Needs_Action/task.md");
    t.until_idle().succeeds();
    assert_eq!(t.runs().len(), 1);

    t.write("Needs_Action/task.md", "A new request.").until_idle().succeeds();
    assert_eq!(t.runs().len(), 2);
}

#[test]
fn unicode_forms_are_one_name() {
    let (decomposed, composed) = ("Needs_Action/cafe\u{301}.md", "Needs_Action/caf\u{e9}.md");
    let t = Test::new("[ $N = 2 ] && promise; true");
    t.write(decomposed, "---\nmax_iterations: 1\n---\nText.").until_idle();
    sync_copy(&t, &t.read(decomposed), composed);
    t.rm(decomposed).control("cafe", "max_iterations", "2").until_idle().succeeds();

    t.write(decomposed, t.read("Done/caf\u{e9}.md")).until_idle().succeeds();
    assert_eq!((t.loops("cafe").len(), t.runs().len()), (1, 2));
}

#[test]
fn a_stop_in_a_conflict_copy_is_obeyed_once() {
    let t = Test::new("gate go; [ $N = 2 ] && promise; true");
    let _watcher = t.note("task", "").watch();
    t.wait_run("task 1")
        .write(&t.live("task", "control.sync-conflict-20270102-101500-ABCDEFG.md"), "---\nstatus: stopped\n---\n");
    t.open("go").wait_status("task", "stopped");
    t.control("task", "status", "running").wait_status("task", "succeeded");
}

#[test]
fn only_the_owners_copy_runs_and_the_vault_alone_is_enough_to_take_over() {
    let (home, away) = (Test::new("true"), Test::without_vault("[ $N = 3 ] && promise; true"));
    let old_watcher = home.note("task", "max_iterations: 2").watch();
    home.request("task", 1);
    wait_until("the state to be published", || home.read(&home.live("task", "state.json")).contains("asking"));
    wait_until("a whole copy", || home.command("cp").args(["-a", "."]).arg(away.path("")).status().unwrap().success());

    assert_has(away.until_idle().exits(1).stderr, "--take-over");
    assert_has(away.ralph(&["start", "Another task", "--draft"]).succeeds().stdout, "once it is synced");
    assert!(away.overview()["watcher"].is_null() && away.overview()["loops"][0]["iteration"] == 2);
    away.ralph(&["approve"]).succeeds();
    away.ralph(&["watch", "--until-idle", "--take-over"]).succeeds();
    assert_eq!(away.runs(), ["task 3"]);

    home.write("Ralph_State/owner.json", away.read("Ralph_State/owner.json"));
    assert_has(old_watcher.finish().exits(1).stderr, "stands down");
}

#[test]
fn git_neither_starts_a_task_twice_nor_loses_a_loop() {
    let t = Test::new("[ $NAME = done ] && promise; true");
    let git = |args: &str| t.git(&t.path(""), args);
    t.note("done", "").note("open", "max_iterations: 2");
    for args in ["init -q", "add -A", "commit -qm notes"] {
        git(args);
    }
    t.until_idle();
    let untracked = git("status --porcelain -uall");
    assert!(
        !untracked.contains(".log") && !untracked.contains("Dashboard") && !untracked.contains("state.json"),
        "{untracked}"
    );

    for args in ["stash", "stash pop", "reset --hard", "clean -fdx Ralph_State", "stash -u", "clean -fd", "clean -fdx"]
    {
        git(args);
        t.until_idle();
        t.assert_status("open", "needs_review", 2);
        assert_eq!(t.runs().len(), 3, "after git {args}");
    }
}

#[test]
fn hostile_text_stays_text_everywhere() {
    let hostile = "<% tp.user.x() %> | <img src=x> ![](http://localhost/x) `$= dv.x` \x1b[2J\x1b]0;x\x07\n````\n```dataviewjs\nrun()\n```\n";
    let t = Test::new("cat hostile; echo; echo '````'; [ $NAME = done ] && promise; true");
    let name = "$(touch pwned); `touch pwned` \x1b[31m";
    let note = format!("---\ntitle: {}\nmax_iterations: 1\n---\n{hostile}", serde_json::json!(hostile));
    t.write("hostile", hostile)
        .write(&format!("Needs_Action/{name}.md"), &note)
        .write("Needs_Action/asks.md", &note)
        .write("Needs_Action/done.md", &note);
    let mut shown = vec![t.until_idle().stdout];
    t.ralph(&["abort", "done"]);
    t.until_idle();
    shown.extend(
        [&["status"][..], &["history"], &["logs", "asks"], &["inspect", "asks.md"]]
            .map(|args| t.ralph(args).succeeds().stdout),
    );
    assert!(!t.exists("pwned") && shown.iter().all(|text| !text.contains(['\x1b', '\x07'])));

    for path in ["Ralph_State/Dashboard.md".into(), t.request("asks", 1), t.ended("done", "report.md")] {
        let text = t.read(&path);
        assert!(!text.contains("<%") && !text.contains("```dataview") && !text.contains('\x1b'), "{text}");
        for event in pulldown_cmark::Parser::new_ext(&text, pulldown_cmark::Options::ENABLE_YAML_STYLE_METADATA_BLOCKS)
        {
            use pulldown_cmark::{Event, Tag};
            let is_live = matches!(&event, Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. }))
                || matches!(&event, Event::Code(code) if code.starts_with('$'));
            assert!(!is_live, "{event:?} in {path}");
        }
    }
}

#[test]
fn a_watcher_tells_commands_of_many_notes_as_they_would_find_them() {
    let t = Test::new("promise");
    let watcher = t.write(".ralph_stop", "").watch();
    let fronts = ["", "priority: high", "draft: true", "after: n2", "every: 9h", "max_iteration: 3", "after: nobody"];
    for (index, front) in fronts.iter().cycle().take(700).enumerate() {
        t.note(&format!("n{index}"), front);
    }
    t.write("Needs_Action/picture.png", "x").note("guard", "watch_file: Needs_Action/n0.md");
    // Nothing waits for the watcher to catch up.
    let look = || {
        let mut overview = t.overview();
        overview["watcher"].take();
        (overview, t.ralph(&["inspect", "--json", "n0.md"]).succeeds().json()["held"].clone())
    };
    assert_eq!(look().1, "it is the watch_file of Needs_Action/guard.md");

    // A write through a link outside the vault raises no event there, so it shows who has read the note.
    fs::hard_link(t.path("Needs_Action/n1.md"), t.outside("link")).unwrap();
    let text = t.read("Needs_Action/n1.md");
    wait_until("an answer of the watcher's", || {
        fs::write(t.outside("link"), "---\ndraft: true\n---\nLater.\n").unwrap();
        let is_told = t.held("n1").is_none();
        fs::write(t.outside("link"), &text).unwrap();
        is_told
    });
    t.rm("Needs_Action/n1.md");
    let told = look();
    watcher.kill();
    assert_eq!(told, look());
}
