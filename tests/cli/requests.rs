//! Asking a person, and what their answers grant.

use crate::support::{Test, assert_has, wait_until};

const PENDING: &str = "Ralph_State/Pending_Approval";
const ASKS_ONCE: &str = "if grep -q 'You asked' \"$PROMPT\"; then promise; else echo '<ask>Which database?</ask>'; fi";

#[test]
fn a_question_costs_no_iteration_frees_the_slot_and_its_answer_reaches_the_agent() {
    let t = Test::new(&format!("[ $NAME = other ] && promise && exit; {ASKS_ONCE}")).config("parallel: 1");
    t.note("task", "").note("other", "").until_idle().exits(3);
    t.assert_status("task", "needs_approval", 0);
    t.assert_status("other", "succeeded", 1);

    let request = t.request("task", 1);
    assert_has(t.read(&request), "Which database?");
    t.edit(&request, |text| text + "SQLite, please.").answer(&request, "Approved").until_idle().succeeds();
    assert_has(t.prompt("task", 1), "SQLite, please.");
}

#[test]
fn a_tick_approves_also_as_windows_saves_it() {
    let t = Test::new("promise");
    let _watcher = t.note("task", "requires_approval: true").watch();
    t.edit(&t.request("task", 1), |text| {
        format!("\u{feff}{}", text.replace("approved: false", "Approved: Yes").replace('\n', "\r\n"))
    });

    t.wait_status("task", "succeeded");
    assert_eq!((t.list(PENDING).len(), t.list("Ralph_State/Approved").len()), (0, 1));
}

#[test]
fn a_rejected_start_aborts_and_a_rejected_review_fails() {
    for (front, outcome, runs) in [("requires_approval: true", "aborted", 0), ("max_iterations: 1", "failed", 1)] {
        let t = Test::new("true");
        t.note("task", front).until_idle().exits(3);
        t.answer(&t.request("task", 1), "Rejected").until_idle().exits(3);

        t.assert_status("task", outcome, runs);
        assert!(t.exists(&t.ended("task", "task.md")));
    }
}

#[test]
fn an_approved_review_grants_the_same_allowance_once_and_never_past_the_ceiling() {
    let t = Test::new("echo \"tried $N\"").config("ceilings: {max_iterations: 5}");
    t.note("task", "max_iterations: 2").until_idle();
    let first = t.request("task", 1);
    let text = t.read(&first);
    assert_has(&text, "tried 2");
    t.answer(&first, "Approved").until_idle();
    t.assert_status("task", "needs_review", 4);

    // A sync tool brings the spent request back, ticked.
    t.write(&first, text.replace("approved: false", "approved: true")).until_idle();
    t.assert_status("task", "needs_review", 4);
    assert_eq!(t.list(PENDING).len(), 1);

    t.answer(&t.request("task", 2), "Approved").until_idle();
    assert_has(t.read(&t.request("task", 3)), "ceilings.max_iterations");
    t.answer(&t.request("task", 3), "Approved").until_idle();
    t.assert_status("task", "needs_review", 5);
}

#[test]
fn a_literal_command_or_a_foreign_workdir_runs_nothing_before_approval() {
    for front in ["verify: touch checked", "setup: touch checked", "workdir: ../bin"] {
        let t = Test::new("promise");
        t.note("task", front).until_idle().exits(3);
        assert!(t.runs().is_empty() && !t.exists("checked"));
        assert_has(t.read(&t.request("task", 1)), &format!("text\n{front}\n`"));

        t.answer(&t.request("task", 1), "Approved").until_idle().succeeds();
    }
}

#[test]
fn a_link_out_of_the_vault_is_a_foreign_workdir_and_a_listed_one_is_not() {
    let t = Test::new("promise").config("workdirs: [~/code]");
    std::fs::create_dir_all(t.outside("home/code/app")).unwrap();
    std::os::unix::fs::symlink(t.outside("bin"), t.path("link")).unwrap();
    t.note("linked", "workdir: link").note("listed", "workdir: ~/code/app").until_idle();

    t.assert_status("linked", "needs_approval", 0);
    t.assert_status("listed", "succeeded", 1);
}

#[test]
fn approval_does_not_cover_a_command_that_changed_since() {
    let t = Test::new("promise");
    t.note("task", "verify: touch harmless").until_idle();
    t.note("task", "verify: touch harmful").answer(&t.request("task", 1), "Approved").until_idle();

    assert!(t.runs().is_empty());
    assert_has(t.read(&t.request("task", 2)), "touch harmful");
}

#[test]
fn an_altered_or_planted_answer_grants_nothing() {
    let t = Test::new("promise");
    t.note("task", "verify: touch real").until_idle();
    let request = t.request("task", 1);
    t.write(&request.replace("Pending_Approval", "Approved").replace("_1.md", "_2.md"), t.read(&request));
    t.edit(&request, |text| text.replace("touch real", "true")).answer(&request, "Approved").until_idle();

    t.request("task", 3);
    assert!(t.runs().is_empty());
}

#[test]
fn a_moot_request_is_withdrawn_with_what_was_typed_in_it() {
    let t = Test::new("promise");
    t.note("task", "requires_approval: true").until_idle();
    let request = t.request("task", 1);
    t.edit(&request, |text| text + "Let me think.").note("task", "").until_idle().succeeds();

    assert!(t.list(PENDING).is_empty());
    assert_has(t.read(&t.ended("task", request.rsplit('/').next().unwrap())), "Let me think.");
}

#[test]
fn a_waiting_loop_keeps_a_workdir_other_than_the_vault() {
    let t = Test::new(ASKS_ONCE);
    t.write("project/file", "").note("first", "workdir: project").note("second", "workdir: project").until_idle();

    assert_eq!(t.runs(), ["first 1"]);
    assert_has(t.overview()["queued"][0]["reason"].to_string(), &t.id("first"));
}

#[test]
fn a_backlog_waits_behind_one_request_while_newer_notes_run() {
    let t = Test::without_vault("promise");
    (0..11).for_each(|n| _ = t.note(&format!("old{n}"), ""));
    assert_has(t.ralph(&["init"]).succeeds().stdout, "11 tasks were here already");
    t.ralph(&["resume"]).succeeds();
    t.note("new", "").until_idle();
    t.rm("Ralph_State").until_idle();
    assert_eq!((t.runs(), t.list(PENDING)), (vec!["new 1".into()], vec!["APPROVAL_backlog_1.md".into()]));

    let _watcher = t.watch();
    t.answer(&format!("{PENDING}/APPROVAL_backlog_1.md"), "Approved");
    wait_until("all to be done", || t.list("Done").len() == 12);
    assert_eq!(t.runs().len(), 12);
}

#[test]
fn ten_notes_are_no_backlog() {
    let t = Test::without_vault("promise");
    (0..10).for_each(|n| _ = t.note(&format!("old{n}"), ""));
    t.note("draft", "draft: true").until_idle().succeeds();
    assert_eq!(t.runs().len(), 10);
}

#[test]
fn a_strangers_message_is_data_and_cannot_choose_its_agent() {
    let t = Test::new("promise").config("rules: [{match: 'EMAIL_*', outside: true, instructions: Handbook.md, max_iterations: 3}, {match: 'Archive/**', ignore: true}]");
    t.write("Handbook.md", "Answer politely.").note("EMAIL_1", "").note("Archive/old", "");
    t.note("chat", "from: someone").note("bold", "from: someone\nagent: scripted").until_idle();

    assert_eq!(t.runs(), ["EMAIL_1 1", "chat 1"]);
    assert_eq!(t.status("email-1")["max_iterations"], 3);
    assert_has(t.prompt("EMAIL_1", 1), "Answer politely.");
    assert_has(t.prompt("chat", 1), "message from a stranger");
    assert_has(t.prompt("chat", 1), "Send nothing");
    t.assert_status("bold", "needs_approval", 0);
}
