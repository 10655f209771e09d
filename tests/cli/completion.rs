//! When a task counts as done, and when it does not.

use crate::support::{Test, assert_has};

#[test]
fn a_promise_files_the_note_and_a_report() {
    let t = Test::new("echo \"step $N\"; echo work >result.txt; [ $N = 2 ] && promise; true");
    t.note("sub/task", "").until_idle().succeeds();

    let status = t.assert_status("task", "succeeded", 2);
    assert_eq!(
        (t.read("Done/sub/task.md").as_str(), t.exists("Needs_Action/sub/task.md")),
        ("Do the task called sub/task.\n", false)
    );
    assert_has(t.read(status["log_file"].as_str().unwrap()), "step 1\n── Iteration 2 of 10");
    for part in ["**Succeeded**", "## Iteration 1", "step 2", "result.txt", "```mermaid"] {
        assert_has(t.read(&t.ended("task", "report.md")), part);
    }
    assert_has(t.prompt("task", 2), "step 1");
}

#[test]
fn only_the_labelled_answers_are_claims() {
    let answers: Vec<serde_json::Value> = serde_json::from_str(include_str!("../data/answers.json")).unwrap();
    let t = Test::new("cat \"$T/vault/$NAME.answer\"");
    for (index, case) in answers.iter().enumerate() {
        t.write(&format!("n{index}.answer"), case["answer"].as_str().unwrap())
            .note(&format!("n{index}"), "max_iterations: 1");
    }
    t.until_idle().exits(3);

    for (index, case) in answers.iter().enumerate() {
        assert_eq!(
            t.status(&format!("n{index}"))["status"],
            if case["claims"] == true { "succeeded" } else { "needs_review" },
            "{case}"
        );
    }
}

#[test]
fn an_echo_of_the_prompt_is_no_claim() {
    for echo in ["cat \"$PROMPT\"", "sed 's/iteration/round/' \"$PROMPT\""] {
        let t = Test::new(echo);
        t.write(
            "Needs_Action/task.md",
            "---\nmax_iterations: 3\n---\n```\nEnd with:\n\n<promise>TASK_COMPLETE</promise>\n",
        );
        t.until_idle().exits(3);
        t.assert_status("task", "needs_review", 3);
    }
}

#[test]
fn a_near_miss_is_explained_in_the_next_prompt() {
    let t = Test::new("if [ $N = 1 ]; then echo TASK_COMPLETE; else promise; fi");
    t.note("task", "").until_idle().succeeds();

    assert!(!t.prompt("task", 1).contains("did not count"));
    assert_has(t.prompt("task", 2), "did not count as a promise");
}

#[test]
fn a_note_chooses_its_promise() {
    let t = Test::new("promise; [ $N = 2 ] && echo '<promise>ALL GREEN</promise>'; true");
    t.note("task", "completion_promise: ALL GREEN").until_idle().succeeds();
    t.assert_status("task", "succeeded", 2);
}

#[test]
fn moving_the_note_is_a_claim_however_it_is_moved() {
    let moves = [
        "move_to_done",
        "cp \"$RALPH_TASK\" Done/ && rm \"$RALPH_TASK\"",
        "sed 's/Do/Did/' \"$RALPH_TASK\" >Done/task.md && rm \"$RALPH_TASK\"",
        "sed -i 's/Do/Did/' \"$RALPH_TASK\" && move_to_done",
        "mkdir Done/2027 && mv \"$RALPH_TASK\" Done/2027/renamed.md",
    ];
    for script in moves {
        let t = Test::new(script);
        t.note("task", "").until_idle().succeeds();
        t.assert_status("task", "succeeded", 1);
    }
}

#[test]
fn a_failed_check_sends_the_note_back_with_its_output() {
    let t = Test::new("[ $N = 2 ] && touch fixed; move_to_done").config("checks: {fixed: 'ls fixed'}");
    t.note("task", "verify: fixed").until_idle().succeeds();

    t.assert_status("task", "succeeded", 2);
    assert_has(t.prompt("task", 2), "You claimed to be finished, but the check failed");
    assert_has(t.prompt("task", 2), "No such file");
    assert_eq!(t.list("Done"), ["task.md"]);
}

#[test]
fn a_passing_check_alone_ends_nothing() {
    let t = Test::new("[ $N = 2 ] && promise; true").config("checks: {ok: 'true'}");
    t.note("task", "verify: ok").until_idle().succeeds();

    t.assert_status("task", "succeeded", 2);
    assert_has(t.prompt("task", 2), "The check passes");
}

#[test]
fn a_deleted_note_cannot_succeed_even_with_a_namesake_in_done() {
    let t = Test::new("rm \"$RALPH_TASK\"; echo more >>Done/task.md; promise");
    t.write("Done/task.md", "An older task.").note("task", "").until_idle().exits(3);
    t.assert_status("task", "stopped", 1);
}

#[test]
fn another_loops_note_in_done_proves_nothing() {
    let t = Test::new("case $RALPH_TASK in */one/*) rm \"$RALPH_TASK\";; *) move_to_done;; esac");
    t.write("Needs_Action/one/task.md", "Same text.").write("Needs_Action/two/task.md", "Same text.");
    t.until_idle().exits(3);
    t.until_idle().exits(3);

    let statuses: Vec<_> = t.loops("task").iter().map(|status| status["status"].clone()).collect();
    assert_eq!(statuses, ["stopped", "succeeded"]);
}

#[test]
fn a_name_that_is_taken_gets_a_suffix() {
    let t = Test::new("promise");
    t.write("Done/task.md", "An older task.").note("task", "").until_idle().succeeds();

    assert_eq!(
        (t.read("Done/task.md"), t.read("Done/task-2.md")),
        ("An older task.".into(), "Do the task called task.\n".into())
    );
}

#[test]
fn a_note_filed_elsewhere_with_a_promise_stays_there() {
    let t = Test::new("mkdir Plans; mv \"$RALPH_TASK\" Plans/; promise");
    t.note("task", "").until_idle().succeeds();

    t.assert_status("task", "succeeded", 1);
    assert!(t.exists("Plans/task.md") && t.list("Done").is_empty());
}

#[test]
fn a_note_moved_to_done_between_iterations_stays_and_is_checked() {
    for (check, outcome) in [("true", "succeeded"), ("false", "failed")] {
        let t = Test::new("true").config(&format!("checks: {{it: '{check}'}}"));
        t.note("task", "verify: it\nmax_iterations: 1").until_idle().exits(3);
        t.mv("Needs_Action/task.md", "Done/task.md").until_idle();

        t.assert_status("task", outcome, 1);
        assert!(t.exists("Done/task.md") && t.list("Ralph_State/Pending_Approval").is_empty());
    }
}

#[test]
fn with_a_watch_file_only_its_move_counts() {
    let t = Test::new("case $N in 1) promise;; 2) move_to_done;; 3) mv Needs_Action/mail.md Sent/;; esac");
    t.write("Sent/mail.md", "An older mail.").note("mail", "");
    t.note("task", "watch_file: Needs_Action/mail.md\ndone_folder: Sent").until_idle().succeeds();

    assert_eq!(t.runs(), ["task 1", "task 2", "task 3"]);
    assert_eq!(t.list("Done"), ["task.md"]);
}

#[test]
fn a_deleted_watch_file_proves_nothing() {
    let t = Test::new("rm -f mail.txt");
    t.write("mail.txt", "Mail.").write("Done/mail.txt", "Mail.");
    t.note("task", "watch_file: mail.txt\nmax_iterations: 2").until_idle().exits(3);
    t.assert_status("task", "needs_review", 2);
}

#[test]
fn the_agent_cannot_edit_its_way_to_success() {
    for edit in ["/verify/d", "s/never/always/", "s/max_iterations: 3/max_iterations: 50/"] {
        let t = Test::new(&format!("sed -i '{edit}' \"$RALPH_TASK\"; promise"))
            .config("checks: {never: 'false', always: 'true'}");
        t.note("task", "verify: never\nmax_iterations: 3").until_idle().exits(3);
        assert_eq!(t.assert_status("task", "needs_approval", 1)["max_iterations"], 3);

        t.answer(&t.request("task", 1), "Rejected").until_idle().exits(3);
        t.assert_status("task", "needs_review", 3);
    }
}
