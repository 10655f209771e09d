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

#[test]
fn backlog_mds_dependencies_statuses_and_order_are_obeyed() {
    let t = Test::new("promise");
    t.write("Done/task-9 - Long ago.md", "Done.");
    for (name, front) in [
        ("task-1 - Ship", "status: To Do\ndependencies:\n  - TASK-2\n  - task-5\n  - task-9\nordinal: 1"),
        ("task-2 - Build", "status: To Do\ndependencies: []\nordinal: 3000"),
        ("task-3 - Plan", "status: In Progress\nordinal: 2000"),
        ("task-4 - Gild", "status: Won't Do"),
        ("task-5 - Think", "status: Done"),
        ("task-6 - Polish", "dependencies: [task-4]"),
    ] {
        t.note(name, front);
    }
    t.until_idle();
    assert_eq!(t.runs(), ["task-3 - Plan 1", "task-2 - Build 1", "task-1 - Ship 1"]);
    assert_has(t.held("task-4 - Gild").unwrap(), "won't do");
    assert_has(t.held("task-6 - Polish").unwrap(), "is held");
}

#[test]
fn the_prompt_has_the_paths_of_links_and_embeds() {
    let t = Test::new("promise");
    t.write("People/Sam Doe.md", "").write("Files/2027/scan.png", "").write("Plan B.md", "").write(".env", "");
    let text = "Ask [[sam doe#Mail|Sam]] about ![[scan.png]], [it](../Plan%20B.md), [[nothing]] and [a](../.env).";
    t.write("Needs_Action/task.md", text).until_idle().succeeds();
    let prompt = t.prompt("task", 1);
    let paths = ["Plan B.md", "People/Sam Doe.md", "Files/2027/scan.png"].map(|it| t.path(it).display().to_string());
    assert_has(prompt, &format!("text\n{}\n`", paths.join("\n")));
}

#[test]
fn mails_wait_for_a_task_that_deals_with_the_whole_inbox() {
    let t = Test::new(
        "if [ $NAME != all ]; then promise; elif grep -q 'You asked' \"$PROMPT\"; \
         then mv Needs_Action/mail1.md Done/; promise; else echo '<ask>Send it?</ask>'; fi",
    );
    t.note("mail1", "from: Sam").note("mail2", "from: Kim");
    t.write("Needs_Action/all.md", "---\njump_queue: true\n---\nProcess all files in Needs_Action/.").until_idle();
    t.note("mine", "").until_idle();
    assert_eq!(t.overview()["queued"][0]["reason"], "after all");
    t.answer(&t.request("all", 1), "Approved").until_idle().succeeds();
    assert_eq!(t.runs(), ["all 1", "mine 1", "all 1", "mail2 1"]);
}

#[test]
fn a_stop_by_command_is_lifted_by_deleting_a_note() {
    let t = Test::new("promise");
    t.ralph(&["stop"]).succeeds();
    t.note("task", "").until_idle();
    assert!(t.runs().is_empty());
    t.rm("ralph_stop.md").until_idle().succeeds();
    assert_eq!(t.runs(), ["task 1"]);
}

#[test]
fn a_prompt_for_a_file_in_its_only_iteration_is_seen() {
    let t = Test::new("gate go; move_to_done");
    let _watcher = t.note("mail", "").watch();
    t.wait_run("mail 1");
    t.ralph(&["start", "--prompt", "Answer in French", "--watch-file", "Needs_Action/mail.md"]).succeeds();
    t.open("go").wait_status("mail", "succeeded");
    assert_has(t.prompt("mail", 2), "Answer in French");
}

#[test]
fn what_syncthing_delivered_just_before_the_watcher_started_waits_too() {
    let t = Test::new("promise").config("typing_pause: 1h");
    t.write(".stfolder/marker", "").note("synced", "").note("local", "");
    assert!(t.command("touch").args(["-t", "202001010000", "Needs_Action/synced.md"]).status().unwrap().success());
    let queued = t.overview()["queued"].clone();
    assert_eq!((&queued[0]["task"], queued[0].get("reason")), (&"Needs_Action/local.md".into(), None));
    assert_has(queued[1]["reason"].to_string(), "being typed");
}

#[test]
fn the_rest_of_a_note_continues_the_loop_that_ran_its_start() {
    let t = Test::new("echo \"cancelled in $RALPH_LOOP_ID\"; promise");
    t.write("Needs_Action/task.md", "Cancel my subscriptions\n").until_idle().succeeds();
    let first = t.id("task");
    t.write("Needs_Action/task.md", "Cancel my subscriptions, but keep the mail one\n").until_idle().succeeds();
    assert_has(t.prompt("task", 1), &format!("cancelled in {first}"));
}
