//! The loop inside a conversation, with the real Claude Code and a scripted model.

mod claude;
#[path = "../support/mod.rs"]
mod support;

use claude::{Claude, promise, run, say};
use support::assert_has;

#[test]
fn three_rounds_lead_to_a_promise() {
    let claude = Claude::new();
    let talk = claude.start("task", &[say("one"), say("two"), promise()]);

    claude.t.assert_status("task", "succeeded", 3);
    assert_eq!(talk.heard.len(), 4);
    assert_has(&talk.heard[3], "iteration 3 of at most 10");
    assert_has(&talk.stream, "report.md");
    assert_has(claude.t.read("Done/task.md"), &talk.session);
}

#[test]
fn a_false_claim_is_caught_by_the_check() {
    let claude = Claude::new();
    let turns = [promise(), run("touch result.txt"), promise()];
    let talk = claude.start("task --verify 'cat result.txt'", &turns);

    claude.t.assert_status("task", "succeeded", 2);
    assert_has(&talk.heard[2], "result.txt: No such file");
}

#[test]
fn a_second_claude_reviews_the_claim() {
    let claude = Claude::new();
    let talk = claude.start("task --done-when 'it works'", &[promise(), say("<verdict>pass</verdict>")]);

    assert_eq!(claude.t.assert_status("task", "succeeded", 1)["proof"][0], "reviewer");
    assert_has(talk.heard.last().unwrap(), "You are the reviewer");
}

#[test]
fn a_watched_file_ends_the_loop_and_a_promise_does_not() {
    let claude = Claude::new();
    claude.t.note("mail", "");
    let turns = [promise(), run("mv Needs_Action/mail.md Done/"), say("Filed.")];
    claude.start("task --watch-file Needs_Action/mail.md", &turns);

    claude.t.assert_status("task", "succeeded", 2);
    assert!(claude.t.loops("mail").is_empty());
}

/// Left to itself, Claude Code overrides the ninth block in a row.
#[test]
fn the_cap_is_ralphs_also_above_nine_rounds() {
    for cap in [2, 12] {
        let claude = Claude::new();
        let talk = claude.start(&format!("task --max-iterations {cap}"), &[say("Not yet.")]);

        claude.t.assert_status("task", "needs_review", cap);
        assert_eq!(talk.heard.len() as u64, 1 + cap);
    }
}

#[test]
fn a_stop_flag_ends_the_rounds_until_it_is_removed() {
    let claude = Claude::new();
    let talk = claude.start("task", &[say("one"), run("touch ralph_stop.md"), say("two")]);
    claude.t.assert_status("task", "stopped", 2);

    claude.talk(&["/ralph-resume", "--resume", &talk.session], &[run("ralph resume"), say("Resumed."), promise()]);
    claude.t.assert_status("task", "succeeded", 3);
}

#[test]
fn a_second_conversation_is_left_alone() {
    let claude = Claude::new();
    claude.start("task", &[run("touch ralph_stop.md"), say("one")]);
    claude.t.rm("ralph_stop.md");

    let other = claude.talk(&["Hello"], &[promise()]);
    assert_eq!(other.heard.len(), 1);
    claude.t.assert_status("task", "stopped", 1);
}

#[test]
fn each_skill_may_run_its_own_command_and_no_other() {
    let claude = Claude::new();
    let skills = claude.t.list(".claude/skills");
    assert_eq!(skills.len(), 11);
    for skill in skills {
        let own = format!("{} no-such-loop --no-such-flag", skill.replace('-', " "));
        let turns = [run(&own), run("ralph approve"), say("Done.")];
        let talk = claude.talk(&[&format!("/{skill}")], &turns);

        assert_has(&talk.stream, "unexpected argument '--no-such-flag'");
        assert_eq!(talk.denied, ["ralph approve"], "{skill}");
    }
}
