//! Which changes are a loop's own, and what an undo does about the others.

use std::fs;

use chrono::{TimeDelta, Utc};
use ralph::workspace::checkpoint::{Activity, MOVED, Recorder, Turn, moved_line};

use crate::rig::{Rig, TURN, assert_restored};

#[test]
fn deletions_come_first_and_a_large_folder_takes_one_line() {
    let mut rig =
        Rig::new("mkdir Journal Empty; for n in $(seq 30); do echo $n >Journal/$n; done; echo a >a; echo b >b");
    assert!(rig.iterate("one", "rm -r Journal Empty; echo new >>a; mv b c; mkdir d; echo d >d/d"));
    assert_eq!(rig.changes("one"), ["deleted Empty/", "deleted Journal/", "changed a", "renamed c", "added d/d"]);
}

#[test]
fn progress_is_a_change_of_content() {
    let mut rig = Rig::new("echo a >a; mkdir .obsidian Ralph_State; git init -q; git add a; git commit -qm a");
    let idle = "echo a >b; mv b a; git status; echo >.obsidian/workspace.json; echo >Ralph_State/log; echo >Needs_Action/mail.md";
    assert!(!rig.iterate("one", idle));
    assert_eq!(rig.changes("one"), [""; 0]);
    assert!(rig.iterate("one", "git tag v1"));
    assert!(rig.iterate("one", "touch -r a ../time; echo b >a; touch -r ../time a"));
}

#[test]
fn loops_that_take_turns_each_have_their_own_changes() {
    let mut rig = Rig::new("");
    for (id, file) in [("one", "a"), ("two", "b"), ("one", "c")] {
        rig.iterate(id, &format!("echo {file} >{file}"));
        rig.sh("echo more >>mine");
    }
    assert_eq!([rig.changes("one"), rig.changes("two")], [&["added a", "added c"][..], &["added b"]]);
}

#[test]
fn an_iteration_that_was_cut_short_does_not_take_in_the_next_loops_work() {
    let mut rig = Rig::new("echo a >a");
    let lock = rig.home.path().join("lock");
    Recorder::default().begin(&rig.scope("one"), Turn { lock: Some(&lock), ..TURN }).unwrap();
    rig.sh("rm a");
    rig.iterate("two", "echo b >b");
    assert_eq!([rig.changes("one"), rig.changes("two")], [["deleted a"], ["added b"]]);
}

#[test]
fn notes_that_arrive_or_are_filed_are_nobodys_change() {
    let mut rig = Rig::new(
        "cd Needs_Action; for n in one beside failed queued; do echo $n >$n.md; done; echo old >../Done/old.md",
    );
    rig.begin("one");
    Recorder::default().begin(&rig.scope("beside"), TURN).unwrap();
    fs::write(rig.checkpoints.folder.join(MOVED), moved_line("Needs_Action/failed.md", Utc::now())).unwrap();
    rig.sh("cd Needs_Action; echo x >>one.md; mv one.md ../Done; mv beside.md ../Done/beside-2.md; mv failed.md ../..
        echo mail >mail.md; rm queued.md ../Done/old.md");
    rig.end("one", None);
    assert_eq!(rig.changes("one"), ["deleted Done/old.md", "deleted Needs_Action/queued.md"]);
    rig.undo_all("one");
    assert_eq!(
        rig.sh("echo Needs_Action/* Done/*"),
        "Needs_Action/mail.md Needs_Action/queued.md Done/beside-2.md Done/old.md Done/one.md"
    );
}

#[test]
fn the_note_of_a_loop_that_ran_alongside_is_no_change() {
    let mut rig = Rig::new("cd Needs_Action; touch before.md first.md within.md last.md");
    let mut others = Recorder::default();
    let mut turn = |rig: &Rig, id: &str, begins: bool| match begins {
        true => _ = others.begin(&rig.scope(id), TURN).unwrap(),
        false => _ = others.end(&rig.scope(id), None).unwrap(),
    };
    [("first", true), ("before", true), ("before", false)].iter().for_each(|&(id, begins)| turn(&rig, id, begins));
    rig.begin("own");
    for (id, begins) in [("first", false), ("within", true), ("within", false), ("last", true)] {
        turn(&rig, id, begins);
    }
    rig.sh("cd Needs_Action; echo more | tee before.md first.md within.md last.md");
    rig.end("own", None);
    assert_eq!(rig.changes("own"), ["changed Needs_Action/before.md"]);
}

#[test]
fn of_a_guarded_agent_only_what_fell_in_a_call_counts() {
    let mut rig = Rig::new("mkdir mine; for n in a b c mine/d; do echo $n >$n; done");
    rig.begin("one");
    let began = Utc::now();
    rig.sh("rm a; echo new >made");
    let ended = Utc::now();
    // Until the clock that stamps files has passed the call's end.
    let save = || fs::write(rig.vault.join("b"), "saved").and_then(|()| rig.vault.join("b").metadata()?.modified());
    while chrono::DateTime::<Utc>::from(save().unwrap()) <= ended + TimeDelta::milliseconds(1) {}
    rig.sh("rm mine/d; echo >typed; echo edited >c; echo >Needs_Action/proposed.md; echo >Needs_Action/mail.md");
    let [files, notes] = ["c", "Needs_Action/proposed.md"].map(|path| vec![rig.vault.join(path)]);
    rig.end("one", Some(&Activity { calls: vec![(began, ended)], files, notes }));
    assert_eq!(
        rig.changes("one"),
        ["deleted a", "changed c", "added Needs_Action/proposed.md", "added made", "also gone mine/d"]
    );
    rig.undo_all("one");
    assert_eq!(rig.sh("cat a b; ls mine"), "a\nsaved");
    rig.undo("one", &["mine/d"]);
    assert_eq!(rig.sh("cat mine/d"), "mine/d");
}

#[test]
fn a_loop_in_a_worktree_changes_only_that_but_notes_can_be_brought_back() {
    let mut rig = Rig::new("mkdir -p ../tree/.git; echo old >Done/old.md; echo a >a");
    (rig.place.workdir, rig.place.is_worktree) = (Some(rig.vault.with_file_name("tree")), true);
    rig.iterate("one", "echo >../tree/new; echo >../tree/.git/HEAD; rm Done/old.md a");
    assert_eq!(rig.changes("one"), ["added new", "also gone Done/old.md"]);
    rig.undo("one", &["Done"]);
    assert_eq!(rig.sh("cat Done/old.md"), "old");
}

#[test]
fn what_a_check_makes_is_not_the_loops_but_what_it_formats_is() {
    let mut rig = Rig::new("echo a >a; echo b >b");
    rig.iterate("one", "echo work >a");
    rig.recorder.begin(&rig.scope("one"), Turn { is_check: true, ..TURN }).unwrap();
    rig.sh("echo formatted >a; echo >coverage; rm b");
    rig.end("one", None);
    assert_eq!(rig.changes("one"), ["changed a", "also gone b"]);
    assert_eq!(rig.undo_all("one"), [""; 0]);
    assert_eq!(rig.sh("cat a"), "a");
}

#[test]
fn a_file_that_someone_else_has_changed_is_left_unless_it_is_named() {
    let mut rig = Rig::new("for n in since between calm; do echo old >$n; done");
    let before = rig.picture();
    rig.iterate("one", "for n in since between calm; do echo agent >>$n; done");
    rig.sh("echo mine >>between");
    rig.iterate("one", "echo agent >>between");
    rig.sh("echo mine >>since");
    assert_eq!(rig.undo_all("one"), ["between", "since"]);
    assert_eq!(rig.sh("cat calm since"), "old\nold\nagent\nmine");
    let kept = rig.undo("one", &["since", "./between"]).kept.unwrap();
    assert_restored(&rig.picture(), &before);
    assert_eq!(fs::read_to_string(kept.join("since")).unwrap(), "old\nagent\nmine\n");
}

#[test]
fn an_undo_is_no_change_of_a_loop_that_runs_meanwhile() {
    let mut rig = Rig::new("echo a >a");
    rig.iterate("one", "rm a; echo b >b");
    rig.begin("two");
    rig.sh("echo c >c; touch b");
    rig.undo_all("one");
    rig.end("two", None);
    assert_eq!(rig.changes("two"), ["added c"]);
}

#[test]
fn an_undo_follows_no_link_that_has_come_since() {
    let mut rig = Rig::new("mkdir folder ../elsewhere; echo a >folder/a");
    rig.iterate("one", "rm folder/a");
    rig.sh("rmdir folder; ln -s ../elsewhere folder");
    assert_eq!(rig.undo_all("one"), ["folder/a"]);
    assert_eq!(rig.sh("ls ../elsewhere"), "");
}

#[test]
fn a_live_loops_changed_files_have_their_original_bytes() {
    let mut rig = Rig::new("echo 1 >edited; echo 2 >deleted; echo 3 >calm; git init -q");
    rig.iterate("one", "echo x >edited; rm deleted; echo >scratch");
    rig.iterate("one", "echo y >edited; echo z >new; rm scratch; git add -A");
    let history = rig.recorder.history(&rig.checkpoints, "one").unwrap().unwrap();
    let text = |version: Option<_>| {
        version.map_or("none".into(), |it| String::from_utf8(history.bytes(&it).unwrap().unwrap()).unwrap())
    };
    let files = history.changed_files().into_iter();
    let files: Vec<_> = files
        .map(|it| format!("{} {}{}", history.name(&it.path).display(), text(it.original), text(it.present)))
        .collect();
    assert_eq!(files, ["deleted 2\nnone", "edited 1\ny\n", "new nonez\n"]);
    assert_eq!(history.files_at_start(), ["calm", "deleted", "edited"].map(|name| rig.vault.join(name)).into());
}

#[test]
fn git_can_apply_a_diff() {
    let mut rig = Rig::new(
        r#"seq 50 >long; printf a >'no end'; echo r >old; echo d >gone; echo >tool; echo q >'q"'; echo >link; cp -a . ../copy"#,
    );
    rig.iterate("one", r#"seq 3 60 >long; printf 'a\r\nb' >'no end'; mv old new; rm gone; chmod +x tool; echo 2 >>'q"'; ln -sf long link; : >empty"#);
    fs::write(rig.home.path().join("patch"), rig.diff("one")).unwrap();
    rig.sh("cd ../copy; git apply ../patch");
    assert_restored(&crate::rig::picture(&rig.home.path().join("copy")), &rig.picture());
}

#[test]
fn a_diff_only_names_a_secret() {
    let mut rig = Rig::new("echo KEY=old >.env");
    rig.iterate("one", "echo KEY=new >.env");
    assert_eq!(rig.diff("one"), "diff --git a/.env b/.env\nSecret files a/.env and b/.env differ\n");
}
