//! An undo leaves every repository sound.

use crate::rig::Rig;

const REPOSITORY: &str = "git init -q; echo 1 >f; git add f; git commit -qm first; git branch side";

#[test]
fn a_checkpoint_writes_nothing_in_a_repository() {
    let mut rig = Rig::new(REPOSITORY);
    let stamps = "find .git -exec stat -c '%n %i %z' {} +";
    let before = rig.sh(stamps);
    rig.iterate("one", "echo 2 >f");
    rig.undo_all("one");
    assert_eq!(rig.sh(stamps), before);
}

#[test]
fn a_commit_is_undone_with_the_index_although_git_status_has_run_since() {
    let mut rig = Rig::new(REPOSITORY);
    rig.iterate("one", "echo 2 >f; git commit -qam second");
    assert_eq!(rig.changes("one"), ["changed .git/refs/heads/main", "changed f"]);
    rig.sh("touch -d 2020-01-01 f; git status");
    assert_eq!(rig.undo_all("one"), [""; 0]);
    assert_eq!(rig.sh("git fsck --no-dangling; git status --short; git log --format=%s"), "first");
}

#[test]
fn commits_that_build_on_a_loops_stay_whole() {
    let mut rig = Rig::new(REPOSITORY);
    rig.iterate("one", "echo 2 >f; git commit -qam second");
    rig.sh("echo >g; git add g; git commit -qm third");
    assert_eq!(rig.undo_all("one"), [".git"]);
    assert_eq!(rig.sh("git fsck --no-dangling; git status --short; git log --format=%s"), " M f\nthird\nsecond\nfirst");
}

#[test]
fn a_repository_that_a_loop_made_stays_once_it_is_used() {
    let mut rig = Rig::new("");
    rig.iterate("one", REPOSITORY);
    rig.sh("git tag mine");
    assert_eq!(rig.undo_all("one"), [".git"]);
    assert_eq!(rig.sh("git fsck --no-dangling; git log --format=%s mine"), "first");
}

#[test]
fn a_deleted_branch_comes_back_beside_later_commits() {
    let mut rig = Rig::new(REPOSITORY);
    rig.iterate("one", "git branch -D side");
    rig.sh("echo 2 >f; git commit -qam second");
    assert_eq!(rig.undo_all("one"), [""; 0]);
    assert_eq!(rig.sh("git status --short; git log --format=%s side; git log -1 --format=%s"), "first\nsecond");
}

#[test]
fn the_repository_around_the_workdir_is_recorded_too() {
    let mut rig = Rig::new(
        "cd ..; git init -q; echo 1 >vault/f; git add vault; git commit -qm first; echo 2 >vault/f; git stash -q; echo 3 >vault/f",
    );
    rig.iterate(
        "one",
        "git checkout -- .; git stash clear; git reflog expire --expire=now --all; git gc -q --prune=now",
    );
    assert_eq!(rig.undo_all("one"), [""; 0]);
    assert_eq!(rig.sh("git fsck --no-dangling; cat f; git show stash:./f"), "3\n2");
}

#[test]
fn a_pack_too_large_to_copy_outlasts_its_deletion() {
    let mut rig = Rig::new("mkdir -p .git/objects/pack; truncate -s 40M .git/objects/pack/pack-1.pack");
    rig.iterate("one", "rm -r .git");
    assert_eq!(rig.undo_all("one"), [""; 0]);
    assert_eq!(rig.sh("wc -c <.git/objects/pack/pack-1.pack"), "41943040");
}
