//! Each loop works on a branch of its own, and the user's checkout is left as it was.

mod after;
mod dependencies;
mod landing;
mod repositories;
mod results;
mod start;

use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Running, Test, assert_has, is_alive, put, wait_until};

const COMMIT: &str = "git -c user.name=Agent -c user.email=agent@example.com commit -q";

/// A vault whose notes work in the repository `code`.
fn with_repository(script: &str) -> (Test, PathBuf) {
    let t = Test::new(script);
    let code = t.repository("code");
    let path = code.display();
    let config = format!("workdirs: [{path}]\ndefaults: {{workdir: {path}, stall_after: 0}}");
    (t.config(&config), code)
}

fn branch(t: &Test, name: &str) -> String {
    format!("ralph/{}", t.id(name))
}

/// How the task's branch differs from `main`, as git's letter and a path for each file.
fn changes(t: &Test, code: &Path, name: &str) -> String {
    let (branch, commit) = (branch(t, name), t.status(name)["commit"].as_str().unwrap_or("main").to_owned());
    let tip = if t.git(code, &format!("branch --list {branch}")).is_empty() { commit } else { branch };
    t.git(code, &format!("diff --name-status main {tip}")).replace('\t', " ")
}

fn report(t: &Test, name: &str) -> String {
    t.read(&t.ended(name, "report.md"))
}

/// A file as the task's branch has it.
fn shown(t: &Test, code: &Path, name: &str, file: &str) -> String {
    t.git(code, &format!("show {}:{file}", branch(t, name)))
}

/// Runs a script as the user, and returns what it printed.
#[track_caller]
fn sh(t: &Test, folder: &Path, script: &str) -> String {
    let script = format!("git() {{ command git -c user.name=Test -c user.email=test@example.com \"$@\"; }}\n{script}");
    Running::start(t.command("sh").args(["-ec", &script]).current_dir(folder)).finish().succeeds().stdout.trim().into()
}

fn kept(t: &Test, name: &str, path: &str) -> PathBuf {
    t.outside("home/.local/state/ralph/kept").join(t.id(name)).join(path)
}

fn worktrees(t: &Test) -> Vec<PathBuf> {
    let entries = fs::read_dir(t.outside("home/.local/state/ralph/worktrees")).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

#[track_caller]
fn assert_no_worktree_is_left(t: &Test, code: &Path) {
    assert_eq!(t.git(code, "worktree list").lines().count(), 1);
    assert_eq!(worktrees(t), [""; 0].map(PathBuf::from));
}

#[test]
fn the_work_ends_up_on_a_branch_and_in_the_report() {
    let (t, code) = with_repository(&format!(
        "case $N in 1) echo 1 >one; git add one; {COMMIT} -m 'Add one'; echo 2 >two;; 2) rm file.txt; promise;; esac"
    ));
    let t = t.config("checks: {both: 'ls one two'}");
    t.note("task", "verify: both").until_idle().succeeds();

    assert_eq!(changes(&t, &code, "task"), "D file.txt\nA one\nA two");
    assert_has(t.prompt("task", 2), " Add one\n");
    for part in [&branch(&t, "task"), "Add one", "3 files changed", "+++ b/two\n@@ -0,0 +1 @@\n+2"] {
        assert_has(t.read(&t.ended("task", "report.md")), part);
    }
    assert_no_worktree_is_left(&t, &code);
}

#[test]
fn the_users_checkout_index_and_branches_are_untouched() {
    let (t, code) = with_repository("ls >seen; echo theirs >file.txt; promise");
    put(&code.join("staged"), b"staged\n");
    t.git(&code, "add staged");
    put(&code.join("file.txt"), b"mine\n");
    let files = || {
        [".git/index", ".git/HEAD", ".git/config", ".git/refs/heads/main", "file.txt", "staged"]
            .map(|file| fs::read(code.join(file)).unwrap())
    };
    let before = files();
    t.note("task", "").until_idle().succeeds();

    assert_eq!(files(), before);
    assert_eq!(t.git(&code, "status --short"), "M file.txt\nA  staged");
    assert_eq!(t.git(&code, &format!("show {}:seen", branch(&t, "task"))), "file.txt\nseen");
}

#[test]
fn eight_tasks_run_four_at_a_time_and_a_kill_changes_nothing() {
    let (t, code) = with_repository("echo $NAME >$NAME.txt; echo $PPID >\"$T/supervisor.$NAME\"; gate go; promise");
    let names: Vec<String> = (1..=8).map(|number| format!("task{number}")).collect();
    names.iter().for_each(|name| _ = t.note(name, ""));
    let watcher = t.watch();
    wait_until("four agents", || t.runs().len() >= 4);
    assert_eq!((t.overview()["queued"].as_array().unwrap().len(), t.runs().len()), (4, 4));

    watcher.kill();
    let supervisor = t.pid(&format!("supervisor.{}", t.runs()[0].split(' ').next().unwrap()));
    kill_process(Pid::from_raw(supervisor).unwrap(), Signal::KILL).unwrap();
    t.open("go").until_idle().succeeds();

    for name in &names {
        assert_eq!(changes(&t, &code, name), format!("A {name}.txt"));
    }
    assert_eq!((t.git(&code, "branch").lines().count(), t.runs().len()), (1 + 8, 8 + 1));
    assert_no_worktree_is_left(&t, &code);
}

#[test]
fn an_abort_commits_what_is_left_even_in_the_middle_of_a_commit() {
    let (t, code) = with_repository(
        r#"echo half >done; touch "$(git rev-parse --git-path index).lock"
        touch "$(git rev-parse --git-path "$(git symbolic-ref HEAD)").lock"
        echo $$ >"$T/agent"; exec sleep 600"#,
    );
    let watcher = t.note("task", "").spawn(&["watch", "--until-idle"]);
    t.pid("agent");
    t.ralph(&["abort", "task"]).succeeds();

    watcher.finish().exits(3);
    assert_eq!(changes(&t, &code, "task"), "A done");
    assert_no_worktree_is_left(&t, &code);
}

/// Has git run a script on each file: as it is checked out (`smudge`), or added (`clean`).
fn filter(t: &Test, code: &Path, when: &str, script: &str) {
    let path = t.outside("filter.sh");
    put(&path, format!("cd {}; {script}; cat", t.outside("").display()).as_bytes());
    put(&code.join(".git/info/attributes"), b"* filter=test\n");
    t.git(code, &format!("config filter.test.{when} exec\tsh\t{}", path.display()));
}

/// Keeps every checkout waiting, as a large one would, until a gate opens.
const SLOW: &str = "echo $$ >filter; [ -e gates/checkout ] || exec sleep 600";

#[test]
fn a_git_that_is_killed_over_the_leftovers_loses_nothing() {
    let (t, code) = with_repository("echo new >new; touch \"$T/armed\"; promise");
    filter(&t, &code, "clean", "rm armed && kill -9 $PPID");
    t.note("task", "").until_idle().succeeds();

    assert!(!t.outside("armed").exists());
    assert_eq!(changes(&t, &code, "task"), "A new");
}

#[test]
fn an_abort_during_the_checkout_commits_nothing() {
    let (t, code) = with_repository("promise");
    filter(&t, &code, "smudge", SLOW);
    let watcher = t.note("task", "").spawn(&["watch", "--until-idle"]);
    let filter = t.pid("filter");
    t.ralph(&["abort", "task"]).succeeds();

    watcher.finish().exits(3);
    assert!(!is_alive(filter));
    assert_eq!(changes(&t, &code, "task"), "");
    assert_no_worktree_is_left(&t, &code);
}

#[test]
fn a_checkout_that_was_cut_short_is_made_again() {
    let (t, code) = with_repository("cp file.txt copy; promise");
    filter(&t, &code, "smudge", SLOW);
    let watcher = t.note("task", "").watch();
    t.pid("filter");
    drop(watcher);

    t.open("checkout").until_idle().succeeds();
    t.assert_status("task", "succeeded", 1);
    assert_eq!(changes(&t, &code, "task"), "A copy");
}

#[test]
fn uncommitted_work_survives_a_lost_journal() {
    let (t, code) = with_repository("echo $N >$N; [ $N = 2 ] && promise; true");
    t.note("task", "max_iterations: 1").until_idle().exits(3);
    fs::remove_dir_all(t.outside("home/.local/state/ralph/vaults")).unwrap();

    t.answer(&t.request("task", 1), "Approved").until_idle().succeeds();
    assert_eq!(changes(&t, &code, "task"), "A 1\nA 2");
}

#[test]
fn work_on_another_branch_still_reaches_the_loops_own() {
    let (t, code) = with_repository(&format!(
        "git checkout -qb side; echo 1 >one; git add one; {COMMIT} -m one; echo 2 >two; promise"
    ));
    t.note("task", "").until_idle().succeeds();
    assert_eq!(changes(&t, &code, "task"), "A one\nA two");
}

#[test]
fn setup_runs_once_in_the_worktree_even_across_watchers() {
    let (t, code) = with_repository("[ $N = 3 ] && promise; true");
    let t = t.config("checks: {install: 'echo ran >>installed'}");
    t.note("task", "setup: install\nmax_iterations: 2").until_idle().exits(3);
    t.answer(&t.request("task", 1), "Approved").until_idle().succeeds();

    assert_eq!(t.git(&code, &format!("show {}:installed", branch(&t, "task"))), "ran");
}

#[test]
fn a_setup_that_fails_costs_no_iteration() {
    let (t, _) = with_repository("promise");
    let t = t.config("checks: {install: 'echo no such package; false'}");
    t.note("task", "setup: install").until_idle().exits(3);

    t.assert_status("task", "needs_review", 0);
    assert_has(t.read(&t.request("task", 1)), "no such package");
}

#[test]
fn a_subfolder_is_the_same_subfolder_of_the_worktree() {
    let (t, code) = with_repository("echo new >new; promise");
    put(&code.join("app/old"), b"old\n");
    t.git(&code, "add app");
    t.git(&code, "commit -qm app");
    t.note("task", &format!("workdir: {}/app", code.display())).until_idle().succeeds();

    assert_eq!(changes(&t, &code, "task"), "A app/new");
}

#[test]
fn a_note_can_ask_for_the_checkout_itself() {
    let (t, code) = with_repository("echo new >new; promise");
    t.note("task", "worktree: false").until_idle().succeeds();
    assert_eq!(t.git(&code, "status --short --branch"), "## main\n?? new");
}

#[test]
fn an_empty_repository_is_named_and_costs_no_iteration() {
    let (t, code) = with_repository("promise");
    t.git(&code, "update-ref -d refs/heads/main");
    t.note("task", "").until_idle().exits(3);
    t.assert_status("task", "needs_review", 0);
    assert_has(t.read(&t.request("task", 1)), "has no commit yet");

    t.git(&code, "commit -qm first");
    t.answer(&t.request("task", 1), "Approved").until_idle().succeeds();
    t.assert_status("task", "succeeded", 1);
}

#[test]
fn a_folder_that_is_no_repository_holds_the_note() {
    let (t, code) = with_repository("promise");
    fs::remove_dir_all(code.join(".git")).unwrap();
    t.note("task", "worktree: true").until_idle();

    assert_has(t.held("task").unwrap(), "is not in a git repository");
    assert!(t.runs().is_empty());
}
