//! What a loop made is on its branch or kept, and what cannot be on the branch is no success.

use super::*;

const CONFLICT: &str = "git checkout -qb side; echo side >file.txt; git commit -qam side; git checkout -q -
    echo own >file.txt; git commit -qam own";

#[test]
fn ignored_results_are_kept_and_named_but_build_output_is_not() {
    let (t, code) = with_repository(
        "mkdir -p out target/debug; echo 1,2 >out/results.csv; touch target/CACHEDIR.TAG target/debug/big
        mkdir __pycache__; touch __pycache__/a.pyc; chmod 555 out; promise",
    );
    sh(&t, &code, "printf 'out\ntarget\n' >.gitignore; git add .; git commit -qm ignore");
    t.note("task", "").until_idle().succeeds();

    assert_eq!(fs::read_to_string(kept(&t, "task", "worktree/out/results.csv")).unwrap(), "1,2\n");
    assert_eq!(fs::read_dir(kept(&t, "task", "worktree")).unwrap().count(), 1);
    assert_eq!(changes(&t, &code, "task"), "");
    assert_has(report(&t, "task"), "worktree/out/results.csv");
    assert_has(report(&t, "task"), &format!("kept/{}", t.id("task")));
    assert_no_worktree_is_left(&t, &code);
}

#[test]
fn ralphs_commit_is_marked_and_has_no_secret_and_no_link_out() {
    let (t, code) = with_repository(
        r#"echo KEY=1 >.env; echo key >staged.pem; git add staged.pem; echo changed >.env.test
        ln -s "$T/code/node_modules" node_modules; ln -s ../../up up; ln -s file.txt inner; echo odd >'a "b" *'; promise"#,
    );
    sh(&t, &code, "echo tracked >.env.test; git add .; git commit -qm fixture");
    t.note("task", "").until_idle().succeeds();

    assert_eq!(changes(&t, &code, "task"), "M .env.test\nA \"a \\\"b\\\" *\"\nA inner");
    assert_has(t.git(&code, &format!("log -1 --format=%B {}", branch(&t, "task"))), "Committed by Ralph");
    for file in [".env", "staged.pem", "node_modules", "up"] {
        assert!(kept(&t, "task", "worktree").join(file).symlink_metadata().is_ok(), "{file}");
    }
    assert_has(report(&t, "task"), "Not committed, as a secret");
}

#[test]
fn a_change_that_the_index_overlooks_still_reaches_the_branch() {
    for flag in ["assume-unchanged", "skip-worktree"] {
        let (t, code) = with_repository(&format!("git update-index --{flag} file.txt; echo hidden >file.txt; promise"));
        t.note("task", "").until_idle().succeeds();
        assert_eq!(changes(&t, &code, "task"), "M file.txt", "{flag}");
    }
}

#[test]
fn files_and_folders_can_change_places() {
    let (t, code) = with_repository("rm -r file.txt dir; mkdir file.txt; echo 1 >file.txt/in; echo 2 >dir; promise");
    sh(&t, &code, "mkdir dir; echo old >dir/old; git add .; git commit -qm dir");
    t.note("task", "").until_idle().succeeds();
    assert_eq!(changes(&t, &code, "task"), "A dir\nD dir/old\nD file.txt\nA file.txt/in");
}

#[test]
fn a_claim_falls_until_git_is_in_order() {
    let cases = [
        ("git merge side", "A `git merge` is unfinished", "git merge --abort"),
        ("git rebase side", "A `git rebase` is unfinished", "git rebase --abort"),
        ("git cherry-pick side", "A `git cherry-pick` is unfinished", "git cherry-pick --abort"),
        ("git bisect start", "A `git bisect` is unfinished", "git bisect reset"),
        ("git merge --squash side", "Conflicts are unresolved in file.txt", "git reset --hard"),
        ("git checkout side", "has commits that HEAD lacks", "git checkout -"),
        ("git init inner", "The work in inner cannot be put on the branch", "rm -rf inner"),
    ];
    for (harm, told, cure) in cases {
        let (t, code) = with_repository(&format!("case $N in 1) {CONFLICT}; {harm};; 2) {cure};; esac; promise"));
        t.note("task", "").until_idle().succeeds();

        t.assert_status("task", "succeeded", 2);
        assert_has(t.prompt("task", 2), told);
        assert_eq!(shown(&t, &code, "task", "file.txt"), "own");
    }
}

#[test]
fn a_pre_commit_hook_that_refuses_the_leftovers_is_heard() {
    let (t, code) = with_repository("echo good >good; if [ $N = 1 ]; then echo bad >bad; else rm bad; fi; promise");
    let hook = "#!/bin/sh\nif git diff --cached --name-only | grep bad; then echo is not allowed; exit 1; fi\n";
    put(&code.join(".git/hooks/pre-commit"), hook.as_bytes());
    sh(&t, &code, "chmod +x .git/hooks/pre-commit");
    t.note("task", "").until_idle().succeeds();

    assert_has(t.prompt("task", 2), "bad\nis not allowed");
    assert_has(report(&t, "task"), "is not allowed");
    assert_eq!(changes(&t, &code, "task"), "A good");
}

#[test]
fn stashes_and_other_branches_are_kept_as_patches() {
    let (t, code) = with_repository(
        "echo older >new; git stash -qu; echo newer >file.txt; git stash -q
        git checkout -qb side; echo aside >side; git add side; git commit -qm side; git checkout -q -; promise",
    );
    sh(&t, &code, "git checkout -qb theirs; echo theirs >file.txt; git commit -qam theirs; git checkout -q main");
    t.note("task", "").until_idle().succeeds();

    let patch = fs::read_to_string(kept(&t, "task", "other-commits.patch")).unwrap();
    for line in ["+older", "+newer", "+aside"] {
        assert_has(&patch, line);
    }
    assert!(!patch.contains("theirs"), "{patch}");
}

#[test]
fn an_abort_in_a_rebase_keeps_the_branch_whole_and_another_repository_as_files() {
    let (t, code) = with_repository(&format!(
        r#"{CONFLICT}; git rebase side; git init -q inner; (cd inner; echo 1 >one; git add one; {COMMIT} -m one)
        git add inner; echo $$ >"$T/agent"; exec sleep 600"#
    ));
    let watcher = t.note("task", "").spawn(&["watch", "--until-idle"]);
    t.pid("agent");
    t.ralph(&["abort", "task"]).succeeds();
    watcher.finish().exits(3);

    assert_eq!(shown(&t, &code, "task", "file.txt"), "own");
    assert_has(fs::read_to_string(kept(&t, "task", "other-commits.patch")).unwrap(), "+<<<<<<<");
    assert_eq!(t.git(&kept(&t, "task", "worktree/inner"), "log --format=%s"), "one");
}

#[test]
fn work_that_cannot_be_put_on_the_branch_is_no_success_and_stays() {
    let (t, code) = with_repository(r#"echo new >new; rm -r "$T/code/.git/logs"; touch "$T/code/.git/logs"; promise"#);
    t.note("task", "").until_idle().exits(3);

    t.assert_status("task", "failed", 1);
    let path = t.outside("home/.local/state/ralph/worktrees").join(t.id("task"));
    assert_has(t.status("task")["reason"].as_str().unwrap(), &format!("the work is still in {}", path.display()));
    assert!(path.join("new").exists());
    assert_eq!(changes(&t, &code, "task"), "");
}
