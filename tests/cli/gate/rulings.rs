//! What is refused, what is asked, and what an answer does. None of this needs a sandbox.

use super::{guarded, output};
use crate::support::assert_has;

#[test]
fn a_refusal_does_not_end_the_run_and_is_logged_under_its_loop() {
    let test = guarded(
        r#"tool Read '{"file_path":".env"}'; tool SendMessage '{}'; write CLAUDE.md new; write a.txt done; promise"#,
    );
    test.write(".env", "KEY=1").write("CLAUDE.md", "old").note("task", "").until_idle().succeeds();
    assert_eq!([test.read("a.txt"), test.read("CLAUDE.md")], ["done\n", "old"]);
    let log = std::fs::read_to_string(test.host_state().join("watcher.log")).unwrap();
    for why in [".env holds secrets", "does not know the tool SendMessage", "CLAUDE.md instructs later tasks"] {
        assert_has(output(&test, "task"), why);
        assert_has(log.lines().find(|line| line.contains(why)).expect(&log), &test.id("task"));
    }
}

#[test]
fn a_send_is_asked_whatever_the_agent_claims_and_happens_once() {
    let test = guarded(r#"for _ in 1 2; do tool mcp__mail__send '{"to":"a"}' && echo sent >>sent; done; promise"#);
    test.note("task", "").until_idle().exits(3);
    assert!(!test.exists("sent"));
    test.answer(&test.request("task", 1), "Approved").until_idle().exits(3);
    assert_eq!(test.read("sent"), "sent\n");
    test.answer(&test.request("task", 2), "Rejected").until_idle().succeeds();
    assert_eq!(test.read("sent"), "sent\n");
}

#[test]
fn without_a_sandbox_a_command_runs_only_after_approval() {
    let test = guarded("run 'echo ran >>ran'; promise");
    test.note("task", "").until_idle().exits(3);
    assert!(!test.exists("ran"));
    let request = test.request("task", 1);
    assert_has(test.read(&request), "echo ran >>ran");
    test.answer(&request, "Approved").until_idle().succeeds();
    assert_eq!(test.read("ran"), "ran\n");
}

#[test]
fn ralphs_own_files_are_refused_without_a_request() {
    let test = guarded("write Ralph_State/Approved/forged.md yes; write Needs_Action/ralph_stop.md stop; promise");
    test.note("task", "").until_idle().succeeds();
    assert!(!test.exists("Ralph_State/Approved/forged.md") && !test.exists("Needs_Action/ralph_stop.md"));
}
