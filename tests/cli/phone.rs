//! What people type and drop, from a phone or with other tools.

use crate::support::{Test, assert_has, wait_until};

const DASHBOARD: &str = "Ralph_State/Dashboard.md";

#[test]
fn a_synced_note_waits_until_it_is_quiet_and_a_scripts_does_not() {
    let t = Test::new("promise").config("typing_pause: 1h");
    let _watcher = t.note("first", "").watch();
    t.wait_status("first", "succeeded");
    let drafts = [".syncthing.a.md.tmp", "~syncthing~b.md.tmp", ".c.md.~5f3a", "d.md.!sync", "e.md.0badcafe.partial"];
    for (draft, name) in drafts.iter().zip('a'..) {
        let draft = format!("Needs_Action/{draft}");
        t.write(&draft, "Cancel my subscriptions").mv(&draft, &format!("Needs_Action/{name}.md"));
    }
    t.note("script", "").wait_status("script", "succeeded");
    assert_eq!(t.runs(), ["first 1", "script 1"]);
}

#[test]
fn files_that_are_no_tasks_are_listed_and_litter_is_not() {
    let t = Test::new("promise").config("rules: [{match: 'Archive/**', ignore: true}]");
    let listed = ["#12 login.md", "mail.eml", "prd.json", "sub/scan.pdf", "todo.txt"];
    let unlisted = [".DS_Store", "~$plan.docx", "a.md~", "Thumbs.db", "x.crdownload", "Archive/old.pdf", "_old/a.pdf"];
    listed.iter().chain(&unlisted).for_each(|file| _ = t.write(&format!("Needs_Action/{file}"), "Do it."));
    t.until_idle().succeeds();

    let overview = t.overview();
    let found: Vec<_> = overview["ignored"].as_array().unwrap().iter().map(|it| it["task"].clone()).collect();
    assert_eq!(found, listed.map(|file| format!("Needs_Action/{file}")));
    assert_has(t.read(DASHBOARD), "## Ignored (5)");
    assert_has(t.ralph(&["inspect", "todo.txt"]).stdout, "no markdown note");
    assert!(t.runs().is_empty());
}

#[test]
fn a_rule_makes_any_file_a_strangers_task() {
    let t = Test::new("promise").config("rules: [{match: '*.pdf', task: true, instructions: Invoices.md}]");
    t.write("Invoices.md", "Book it.").write("Done/bill.pdf", "an older one");
    t.write("Needs_Action/bill.pdf", b"%PDF\xff\xfe".repeat(400_000)).until_idle().succeeds();

    for part in ["Needs_Action/bill.pdf", "stranger", "Book it."] {
        assert_has(t.prompt("bill", 1), part);
    }
    assert_eq!(t.list("Done"), ["bill-2.pdf", "bill.pdf"]);
}

#[test]
fn an_urgent_note_goes_at_the_end_of_the_running_iteration() {
    let t = Test::new("[ $NAME.$N = long.1 ] && gate go || promise");
    let _watcher = t.note("long", "").watch();
    t.wait_run("long 1").note("usual", "").note("fire", "priority: urgent");
    wait_until("both to be queued", || t.exists(DASHBOARD) && t.read(DASHBOARD).contains("Queued (2)"));
    t.open("go").wait_status("usual", "succeeded");
    assert_eq!(t.runs(), ["long 1", "fire 1", "long 2", "usual 1"]);
}

#[test]
fn a_tick_rejects_and_beats_one_that_approves() {
    let t = Test::new("promise");
    t.note("task", "requires_approval: true").until_idle();
    t.edit(&t.request("task", 1), |text| text.replace("ed: false", "ed: true")).until_idle();
    t.assert_status("task", "aborted", 0);
    assert_eq!(t.list("Ralph_State/Rejected").len(), 1);
}

#[test]
fn a_move_to_the_vaults_own_folders_answers_at_once_and_a_copy_does_not() {
    let t = Test::new("promise").config("typing_pause: 1h");
    let names = ["copied", "no", "yes"];
    names.iter().for_each(|name| _ = t.note(name, "requires_approval: true"));
    t.until_idle();
    let [copied, no, yes] = names.map(|name| t.request(name, 1));
    let own = |request: &str, folder| request.replace("Ralph_State/Pending_Approval", folder);
    t.write(&own(&copied, "Approved"), t.read(&copied).replace("approved: false", "approved: true"));
    t.mv(&no, &own(&no, "Rejected")).mv(&yes, &own(&yes, "Approved")).until_idle();

    assert_eq!(names.map(|name| t.status(name)["status"].clone()), ["needs_approval", "aborted", "succeeded"]);
}

#[test]
fn requests_have_a_line_each_by_subject_and_several_are_answered_at_once() {
    let t = Test::new("promise");
    for n in 1..=4 {
        t.note(&format!("mail{n}"), &format!("title: Email from Sam\nsubject: Order {n}\nrequires_approval: true"));
    }
    t.until_idle();
    let dashboard = t.read(DASHBOARD);
    assert_eq!((dashboard.matches("Order 3").count(), dashboard.matches("Order").count()), (1, 4), "{dashboard}");

    t.ralph(&["reject", "mail1", "typo"]).exits(1);
    t.ralph(&["reject", "mail2", "mail3"]).succeeds();
    t.ralph(&["approve", "--all"]).succeeds();
    t.until_idle();
    assert_eq!(t.runs(), ["mail1 1", "mail4 1"]);
}
