//! Checkpoints as a user meets them: the report's list, `ralph diff`, `ralph undo` and its tick.

use std::fs::{self, File};

use crate::support::{Test, assert_has, wait_until};

const HARM: &str =
    "rm -r Journal; rm Done/*.md Needs_Action/queued.md; echo agent >>list.md; echo new >new.md; promise";

/// A vault in which a loop called `tidy` has done harm.
fn harmed() -> Test {
    let t = Test::new(HARM);
    t.write("Journal/monday.md", "Dear diary\n").write("Done/old.md", "Old\n").write("list.md", "milk\n");
    t.note("queued", "draft: true").note("tidy", "").until_idle().succeeds();
    t
}

fn tick(t: &Test, name: &str) {
    t.edit(&t.ended(name, "report.md"), |report| report.replace("undo: false", "undo: true"));
}

#[test]
fn what_an_agent_deletes_is_listed_first_and_can_be_undone() {
    let t = harmed();
    let list = "- deleted Done/old.md\n- deleted Journal/monday.md\n- deleted Needs\\_Action/queued.md\n\
                - changed [list.md](../../list.md)\n- added [new.md](../../new.md)\n";
    assert_has(t.read(&t.ended("tidy", "report.md")), &format!("\n\n{list}\n"));
    assert_has(t.read(&t.ended("tidy", "report.md")), "\nchanges: 3 deleted, 1 changed, 1 added\n");
    assert_has(&t.ralph(&["diff", "tidy"]).succeeds().stdout, "+++ b/list.md\n@@ -1 +1,2 @@\n milk\n+agent\n");

    let kept = t.host_state().join("undone").join(t.id("tidy"));
    assert_has(&t.ralph(&["undo", "tidy"]).succeeds().stdout, &format!("kept in {}", kept.display()));
    assert_eq!(
        ["Journal/monday.md", "Done/old.md", "list.md"].map(|it| t.read(it)),
        ["Dear diary\n", "Old\n", "milk\n"]
    );
    assert_eq!(fs::read_to_string(kept.join("new.md")).unwrap(), "new\n");
    assert_eq!([t.list("Needs_Action"), t.list("Done")], [&["queued.md"][..], &["old.md", "tidy.md"]]);
    assert_has(t.read(&t.ended("tidy", "report.md")), "Took back 6 changes.");
    assert_eq!(t.runs(), ["tidy 1"]);
}

#[test]
fn a_file_that_was_changed_since_is_left_and_named() {
    let t = harmed();
    t.write("list.md", "mine\n");
    assert_has(&t.ralph(&["undo", "tidy"]).exits(1).stderr, "list.md: someone else has changed it");
    assert_eq!([t.read("list.md"), t.read("Done/old.md")], ["mine\n", "Old\n"]);
    assert_has(&t.ralph(&["undo", "tidy", "lost.md"]).exits(1).stderr, "did not change lost.md");
    t.ralph(&["undo", "tidy", "list.md"]).succeeds();
    assert_eq!(t.read("list.md"), "milk\n");
}

#[test]
fn a_tick_is_answered_whether_or_not_a_watcher_saw_it() {
    let t = harmed();
    tick(&t, "tidy");
    t.until_idle().succeeds();
    assert_eq!(t.read("Journal/monday.md"), "Dear diary\n");
    assert_has(t.read(&t.ended("tidy", "report.md")), "undo: false");

    let _watcher = t.watch();
    t.note("again", "").wait_status("again", "succeeded");
    assert!(!t.exists("Journal"));
    tick(&t, "again");
    wait_until("the answer", || t.read(&t.ended("again", "report.md")).contains("Took back"));
    assert!(t.exists("Journal/monday.md"));
}

#[test]
fn a_tick_waits_until_the_report_has_been_quiet() {
    let t = harmed().config("typing_pause: 1h");
    tick(&t, "tidy");
    let _watcher = t.watch();
    t.script("agent", "promise");
    t.note("other", "").wait_status("other", "succeeded");
    assert!(!t.exists("Journal"));
    let report = File::options().append(true).open(t.path(&t.ended("tidy", "report.md"))).unwrap();
    report.set_modified(std::time::UNIX_EPOCH).unwrap();
    drop(report);
    wait_until("the undo", || t.exists("Journal/monday.md"));
}

#[test]
fn a_live_loop_has_a_diff_for_each_iteration_and_cannot_be_undone() {
    let t = Test::new("echo $N >$N.txt; echo KEY=$N >.env; [ $N = 1 ] || { touch $T/written; gate go; promise; }");
    let _watcher = t.note("live", "").watch();
    wait_until("the second file", || t.outside("written").exists());
    let files = |args: &[&str]| {
        let diff = t.ralph(&[&["diff", "live"], args].concat()).succeeds().stdout.clone();
        assert!(diff.contains("Secret files") && !diff.contains("KEY="), "{diff}");
        diff.lines().filter_map(|line| line.strip_prefix("+++ b/").map(String::from)).collect::<Vec<_>>()
    };
    assert_eq!(files(&[]), ["1.txt", "2.txt"]);
    assert_eq!(files(&["--iteration", "2"]), ["2.txt"]);
    assert_has(&t.ralph(&["diff", "live", "--iteration", "9"]).exits(1).stderr, "has had 2 iterations");
    assert_has(&t.ralph(&["undo", "live"]).exits(1).stderr, "has not ended");
    t.open("go").wait_status("live", "succeeded");
}

#[test]
fn loops_that_pause_for_each_other_list_only_their_own_files() {
    let t = Test::new(r#"if [ -e $NAME.txt ]; then promise; else echo >$NAME.txt; echo '<ask>May I?</ask>'; fi"#);
    let names = ["one", "two", "three"];
    let _watcher = t.watch();
    for request in names.map(|name| t.note(name, "").request(name, 1)) {
        t.answer(&request, "Approved");
    }
    for name in names {
        t.wait_status(name, "succeeded");
        assert_has(t.read(&t.ended(name, "report.md")), &format!("\n\n- added [{name}.txt](../../{name}.txt)\n\n"));
    }
}

#[test]
fn what_ralph_files_and_what_arrives_meanwhile_is_not_the_loops() {
    let t = Test::new("gate go; promise");
    let _watcher = t.watch();
    let request = t.note("rejected", "requires_approval: true").request("rejected", 1);
    t.note("slow", "").wait_run("slow 1");
    t.answer(&request, "Rejected").wait_status("rejected", "aborted");
    t.note("mail", "draft: true").open("go").wait_status("slow", "succeeded");
    let report = t.read(&t.ended("slow", "report.md"));
    assert!(
        report.contains("It added, changed and deleted no file.")
            && !report.contains("undo: false")
            && !report.contains("rejected.md"),
        "{report}"
    );
}

#[test]
fn saving_an_unchanged_file_is_no_progress() {
    let t = Test::new("cp list.md saved; mv saved list.md");
    t.write("list.md", "milk\n").note("idle", "stall_after: 3").until_idle().exits(3);
    t.assert_status("idle", "needs_review", 3);
}

#[test]
fn uncommitted_work_comes_back_after_a_checkout_in_a_repository_around_the_vault() {
    let t = Test::new("git checkout -- .; git stash clear; promise");
    let top = t.outside("");
    t.write("list.md", "committed\n");
    for args in ["init -q", "add vault/list.md", "commit -qm first"] {
        t.git(&top, args);
    }
    t.write("list.md", "stashed\n").git(&top, "stash -q");
    t.write("list.md", "uncommitted\n").note("reset", "").until_idle().succeeds();
    assert_eq!(t.read("list.md"), "committed\n");
    t.ralph(&["undo", "reset"]).succeeds();
    assert_eq!([t.read("list.md"), t.git(&top, "show stash:vault/list.md")], ["uncommitted\n", "stashed"]);
}

#[test]
fn an_aborted_loop_can_be_undone_after_the_vault_has_moved() {
    let t = Test::new("rm list.md; gate never");
    let watcher = t.write("list.md", "milk\n").note("slow", "").watch();
    wait_until("the deletion", || !t.exists("list.md"));
    t.ralph(&["abort", "slow"]).succeeds();
    t.wait_status("slow", "aborted");
    drop(watcher);
    fs::rename(t.outside("vault"), t.outside("moved")).unwrap();
    fs::create_dir(t.outside("vault")).unwrap();
    t.ralph(&["undo", "slow", "--vault", "../moved"]).succeeds();
    assert_eq!(fs::read_to_string(t.outside("moved/list.md")).unwrap(), "milk\n");
}

#[test]
fn undoing_a_loop_with_a_branch_discards_the_branch() {
    let t = Test::new("echo second >file.txt; promise");
    let code = t.repository("code");
    let t = t.config(&format!("workdirs: [{}]", code.display()));
    t.note("fix", "workdir: ../code").until_idle().succeeds();
    assert_has(&t.ralph(&["diff", "fix"]).succeeds().stdout, "-first\n+second\n");
    tick(&t, "fix");
    t.until_idle().succeeds();
    assert_eq!(t.git(&code, "branch --format=%(refname:short)"), "main");
    assert_eq!(t.git(&code, &format!("show refs/ralph/undone/{}:file.txt", t.id("fix"))), "second");
}

#[test]
fn turning_checkpoints_off_needs_approval_and_the_report_says_what_is_lost() {
    let t = Test::new("rm list.md; promise");
    let _watcher = t.write("list.md", "milk\n").note("bare", "checkpoints: false").watch();
    let request = t.request("bare", 1);
    assert_has(t.read(&request), "checkpoints");
    t.answer(&request, "Approved").wait_status("bare", "succeeded");
    assert_has(t.read(&t.ended("bare", "report.md")), "- deleted list.md (cannot be restored)");
    assert_has(&t.ralph(&["undo", "bare"]).exits(1).stderr, "list.md: there is no copy of it");
}

#[test]
fn a_store_that_cannot_be_written_starts_no_agent() {
    let t = Test::new("promise");
    t.until_idle().succeeds();
    fs::create_dir_all(t.host_state().join("checkpoints/vault.pack")).unwrap();
    t.note("task", "").until_idle().exits(3);
    t.assert_status("task", "needs_review", 0);
    assert_has(t.read(&t.request("task", 1)), "no checkpoint could be taken");
    assert_eq!(t.runs(), [""; 0]);
}

#[test]
fn an_agent_is_told_what_others_wrote_between_its_iterations() {
    let t = Test::new("if [ -e mine.md ]; then promise; else echo >mine.md; echo '<ask>May I?</ask>'; fi");
    let _watcher = t.note("task", "").watch();
    let request = t.request("task", 1);
    t.write("theirs.md", "").answer(&request, "Approved").wait_status("task", "succeeded");
    assert_has(t.prompt("task", 1), "keep those changes:\n\n````text\ntheirs.md\n`");
}

#[test]
fn doctor_shows_the_size_of_the_checkpoints() {
    let t = Test::new("promise");
    t.write("photo.jpg", vec![1; 3 << 20]).note("one", "").until_idle().succeeds();
    assert_has(t.ralph(&["doctor"]).stdout, "checkpoints take 3.0 MB");
}
