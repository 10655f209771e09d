//! `ralph start` works on what the user sees.

use super::*;
use crate::support::{Output, RALPH};

fn start(t: &Test, folder: &Path, args: &[&str]) -> Output {
    let mut command = t.command(RALPH);
    command.current_dir(folder).env("RALPH_VAULT", t.path("")).args(["start", "task"]).args(args);
    Running::start(&mut command).finish()
}

#[test]
fn uncommitted_files_are_a_marked_base_commit_and_the_checkout_is_left_alone() {
    let t = Test::new("cat file.txt test staged .env.test >seen; ls -A >listed; promise");
    let code = t.repository("code");
    sh(
        &t,
        &code,
        "echo fake >.env.test; echo gone >gone; git add .; git commit -qm more; rm gone; echo real >.env.test
        echo edited >file.txt; echo failing >test; echo staged >staged; git add staged; echo KEY=1 >.env; ln -s /etc out",
    );
    let look = || (t.git(&code, "status --short"), t.git(&code, "rev-parse HEAD"));
    let before = look();
    let output = start(&t, &code, &["--verify", "test -e test", "--wait"]).succeeds();

    assert_has(&output.stdout, "with 4 uncommitted files");
    assert_has(&output.stdout, "Left out, as a secret: .env.test, .env.");
    assert_eq!(shown(&t, &code, "task", "seen"), "edited\nfailing\nstaged\nfake");
    assert_eq!(shown(&t, &code, "task", "listed"), ".env.test\n.git\nfile.txt\nlisted\nseen\nstaged\ntest");
    assert_has(t.git(&code, &format!("log -1 --format=%B {}^", branch(&t, "task"))), "Ralph-Base: ");
    assert_has(report(&t, "task"), "2 files changed");
    assert_has(t.prompt("task", 1), "holds what was uncommitted");
    assert_eq!(look(), before);
}

#[test]
fn it_is_what_was_seen_when_the_command_was_typed() {
    let t = Test::new("cp file.txt seen; promise");
    let code = t.repository("code");
    put(&code.join("file.txt"), b"then\n");
    start(&t, &code, &["--requires-approval"]).succeeds();
    sh(&t, &code, "git stash -q; git switch -qc other");
    t.answer(&t.request("task", 1), "Approved").wait_status("task", "succeeded");

    assert_eq!(shown(&t, &code, "task", "seen"), "then");
}

#[test]
fn it_works_in_the_folder_where_it_is_typed_even_with_no_commit_yet() {
    let t = Test::new("echo new >new; promise");
    let code = t.outside("code");
    put(&code.join("pkg/web/test"), b"test\n");
    t.git(&code, "init -q");
    let output = start(&t, &code.join("pkg/web"), &["--verify", "ls test new", "--wait"]).succeeds();

    assert_has(&output.stdout, "code/pkg/web");
    assert_eq!(shown(&t, &code, "task", "pkg/web/new"), "new");
}

#[test]
fn a_repository_that_holds_the_home_folder_is_none() {
    let t = Test::new("echo new >new; promise");
    let home = t.repository("home");
    fs::create_dir(home.join("scratch")).unwrap();
    let output = start(&t, &home.join("scratch"), &["--wait"]).succeeds();

    assert_has(&output.stdout, "It works in the vault");
    assert!(t.exists("new"));
    assert_eq!(t.git(&home, "branch"), "* main");
}

#[test]
fn a_heap_of_untracked_data_is_refused_with_the_way_out() {
    let t = Test::new("promise");
    let code = t.repository("code");
    fs::File::create(code.join("dump.sql")).unwrap().set_len(200_000_000).unwrap();

    assert_has(&start(&t, &code, &[]).exits(1).stderr, "dump.sql; let git ignore them");
    start(&t, &code, &["--start-from", "HEAD", "--wait"]).succeeds();
}

#[test]
fn any_other_note_starts_from_head_and_says_so() {
    let (t, code) = with_repository("ls >seen; promise");
    put(&code.join("untracked"), b"mine\n");
    t.note("task", "").until_idle().succeeds();

    for text in [t.prompt("task", 1), report(&t, "task")] {
        assert_has(text, "had uncommitted changes");
    }
}
