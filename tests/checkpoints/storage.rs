//! What is stored and what is not, for how long, and after a crash.

use std::fs;

use ralph::workspace::checkpoint::{Limits, Recorder, TooLarge};

use crate::rig::{Rig, TURN, assert_restored};

const DAY: i64 = 24 * 3600 * 1_000_000_000;

fn prune(rig: &Rig, megabytes: u64, days_on: i64) {
    let now = chrono::Utc::now().timestamp_nanos_opt().unwrap();
    rig.checkpoints.prune(Limits { days: 14, bytes: megabytes << 20 }, now + days_on * DAY).unwrap();
}

/// Whether the temporary folder's filesystem clones files, so that no file is too large.
fn can_clone(rig: &Rig) -> bool {
    rig.sh("cd ..; echo a >original; cp --reflink=always original clone 2>/dev/null && echo yes || true") == "yes"
}

#[test]
fn build_folders_are_known_by_their_marker() {
    let mut rig = Rig::new(
        "mkdir -p out env app/node_modules target lone/node_modules; touch out/CACHEDIR.TAG env/pyvenv.cfg app/package.json
        for f in out env app/node_modules target lone/node_modules; do echo $f >$f/f; done",
    );
    rig.iterate("one", "rm out/f env/f app/node_modules/f target/f lone/node_modules/f");
    assert_eq!(rig.changes("one"), ["deleted lone/node_modules/f", "deleted target/f"]);
}

#[test]
fn what_python_caches_is_no_change() {
    let mut rig = Rig::new("mkdir -p old/__pycache__; echo a >old/a.py; echo a >old/__pycache__/a.pyc");
    rig.iterate("one", "mkdir -p __pycache__; echo b | tee old/a.py old/__pycache__/a.pyc __pycache__/b.pyc");
    assert_eq!(rig.changes("one"), ["changed old/a.py"]);
}

#[test]
fn a_loop_cannot_put_a_folder_out_of_reach_with_a_marker() {
    let mut rig = Rig::new("mkdir Journal; echo a >Journal/a");
    let before = rig.picture();
    rig.iterate("one", "touch Journal/CACHEDIR.TAG");
    rig.iterate("one", "rm Journal/a");
    rig.undo_all("one");
    assert_restored(&rig.picture(), &before);
}

#[test]
fn a_large_file_is_not_copied_but_read_only_and_its_loss_is_named() {
    let mut rig = Rig::new("truncate -s 10G film moved");
    if can_clone(&rig) {
        return;
    }
    assert_eq!(rig.begin("one"), [rig.vault.join("film"), rig.vault.join("moved")]);
    assert!(rig.size() < 10_000);
    rig.sh("rm film; mkdir new; mv moved new; truncate -s 1G made");
    rig.end("one", None);
    assert_eq!(rig.begin("one"), [] as [std::path::PathBuf; 0], "a loop may go on with what it has made");
    assert_eq!(rig.changes("one"), ["deleted film (lost)", "renamed new/moved", "added made"]);
    assert_eq!(rig.undo_all("one"), ["film"]);
    assert_eq!(rig.sh("ls -A; wc -c <moved"), "Done\nNeeds_Action\nmoved\n10737418240");
    assert_eq!(rig.undo_all("one"), ["film"]);
}

#[test]
fn twenty_gigabytes_of_photos_are_protected_by_their_folder() {
    let mut rig = Rig::new("mkdir Photos; cd Photos; truncate -s 4M $(seq 5000); echo note >../note.md");
    let read_only = if can_clone(&rig) { vec![] } else { vec![rig.vault.join("Photos")] };
    assert_eq!(rig.begin("one"), read_only);
    assert!(rig.checkpoints.folder.join("vault.pack").metadata().unwrap().len() < 1 << 20);
}

#[test]
fn a_workdir_past_the_limit_is_refused_but_the_loop_that_filled_it_can_be_undone() {
    let mut rig = Rig::new("echo a >precious");
    rig.iterate("filler", "rm precious; seq 33000 | xargs truncate -s 128K");
    rig.undo("filler", &["precious"]);
    assert_eq!(rig.sh("cat precious"), "a");
    let error = rig.recorder.begin(&rig.scope("one"), TURN).unwrap_err();
    assert!(error.is::<TooLarge>() && error.to_string().contains("`checkpoints: false`"), "{error}");
    assert!(rig.size() < 20 << 20);

    rig.place.copies = false;
    assert!(rig.iterate("one", "echo a >1; rm 2"));
    assert!(!rig.iterate("one", "echo a >1"));
    assert_eq!(rig.changes("one"), ["deleted 2 (lost)", "changed 1 (lost)"]);
}

#[test]
fn files_seen_with_checkpoints_off_are_copied_once_they_are_on() {
    let mut rig = Rig::new("echo a >a");
    rig.place.copies = false;
    rig.iterate("one", "echo b >a");
    rig.place.copies = true;
    rig.iterate("two", "rm a");
    rig.undo_all("two");
    assert_eq!(rig.sh("cat a"), "b");
}

#[test]
fn no_change_in_a_watched_folder_of_notes_is_missed() {
    let mut rig = Rig::new("mkdir Done/sub; cd Done; seq 1100 | xargs touch; cd sub; seq 30 | xargs touch");
    let harms = [
        "echo a >Done/1; rm Done/2; chmod 600 Done/3; echo b >Done/sub/1",
        "mv Done/sub Done/other; mkdir Done/sub; echo >Done/other/2",
        "mv Done ../Done; mkdir Done; echo >Done/1",
        "rm -r Done",
    ];
    for (number, harm) in harms.into_iter().enumerate() {
        let id = &format!("loop-{number}");
        rig.iterate(id, "");
        rig.sh(&format!("echo mine {number} >Done/4"));
        let before = rig.picture();
        assert!(rig.iterate(id, harm));
        rig.undo_all(id);
        assert_restored(&rig.picture(), &before);
    }
}

#[test]
fn a_store_that_is_torn_anywhere_past_its_last_sync_still_undoes() {
    let mut rig = Rig::new("echo precious >a");
    rig.begin("one");
    let pack = rig.checkpoints.folder.join("vault.pack");
    let synced = pack.metadata().unwrap().len() as usize;
    rig.sh("echo spoilt >a");
    rig.end("one", None);
    let whole = fs::read(&pack).unwrap();
    for at in synced..whole.len() {
        let flipped = [&whole[..at], &[!whole[at]], &whole[at + 1..]].concat();
        for torn in [&whole[..at], &flipped] {
            fs::write(&pack, torn).unwrap();
            assert!(rig.diff("one").ends_with("-precious\n+spoilt\n"), "at {at}");
        }
    }
    fs::write(&pack, &whole[..synced - 1]).unwrap();
    let error = Recorder::default().begin(&rig.scope("two"), TURN).unwrap_err();
    assert!(error.to_string().contains("is damaged"), "{error}");
}

#[test]
fn the_only_copy_of_a_file_never_goes_by_age_and_goes_last_by_size() {
    let random = |file: &str| format!("head -c 700000 /dev/urandom >{file};");
    let mut rig = Rig::new(&["a", "b", "c"].map(random).concat());
    let before = rig.picture();
    rig.iterate("first", "rm a");
    rig.iterate("second", &random("b"));
    rig.iterate("second", "rm b");
    rig.iterate("adds", &random("d"));
    rig.sh("rm d");
    rig.iterate("last", "");
    assert!(rig.size() > 3_500_000);

    prune(&rig, 1000, 10_000);
    assert!(rig.size() < 2_200_000);
    assert!(Recorder::default().history(&rig.checkpoints, "adds").unwrap().is_none());
    prune(&rig, 1, 0);
    assert!(rig.size() < 1_500_000);
    assert!(rig.checkpoints.undo("first", &[], &rig.vault).unwrap_err().to_string().contains("`retention`"));
    rig.undo_all("second");
    assert_eq!(rig.picture()[std::path::Path::new("b")], before[std::path::Path::new("b")]);

    rig.iterate("after", "rm c");
    rig.undo_all("after");
    assert_eq!(rig.sh("wc -c <c"), "700000");
}

#[test]
fn neither_a_live_loop_nor_a_vast_loss_is_pruned() {
    let mut rig = Rig::new("head -c 2000000 /dev/urandom >a; echo b >b; mkdir -p ../host/loops/live");
    let before = rig.picture();
    rig.iterate("vast", "rm a");
    rig.iterate("junk", "head -c 2000000 /dev/urandom >junk");
    rig.sh("rm junk");
    rig.begin("live");
    rig.sh("rm b");
    prune(&rig, 1, 0);
    assert!(rig.size() < 2_100_000);
    rig.end("live", None);
    rig.undo_all("live");
    rig.undo_all("vast");
    assert_restored(&rig.picture(), &before);
}

#[test]
fn of_a_worktree_only_the_diff_outlasts_its_loop() {
    let mut rig = Rig::new("mkdir ../tree; head -c 500000 /dev/urandom >../tree/large; echo 1 >../tree/a");
    (rig.place.workdir, rig.place.is_worktree) = (Some(rig.vault.with_file_name("tree")), true);
    rig.iterate("one", "echo 2 >../tree/a");
    rig.sh("rm -r ../tree");
    rig.recorder.prune(&rig.checkpoints, "one", Limits { days: 14, bytes: 1 << 30 }).unwrap();
    assert!(rig.size() < 10_000);
    assert!(rig.diff("one").ends_with("-1\n+2\n"));
}
