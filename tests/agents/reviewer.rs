//! The proof of a claim, with a real CLI at work and as the reviewer.

use serde_json::json;

use crate::for_each_cli;
use crate::rig::{Rig, promise, run, say};

for_each_cli!(the_loops_own_agent_reviews_and_nothing_that_it_writes_lasts);
fn the_loops_own_agent_reviews_and_nothing_that_it_writes_lasts(rig: Rig) {
    rig.task("done_when: a.txt greets");
    let review = [
        rig.write("vault/by-tool.txt", "x\n"),
        run("echo \"as $RALPH_ROLE: $(rev a.txt)\"; rm a.txt; touch by-shell.txt"),
        say("It greets.\n\n<verdict>pass</verdict>"),
    ];
    assert!(rig.watch(&[&[run("echo hello >a.txt"), promise()], &review[..]].concat()));

    let status = rig.status();
    assert_eq!(
        [&status["proof"], &status["doubts"], &status["iteration"]],
        [&json!(["reviewer"]), &json!([]), &json!(1)]
    );
    let heard = rig.last_heard();
    assert!(heard.contains("+hello") && heard.contains("as reviewer: olleh"), "{heard}");
    assert!(!heard.contains("echo hello"), "the reviewer has the agent's conversation");
    assert_eq!(rig.read("vault/a.txt"), "hello\n");
    assert!(!rig.has("vault/by-tool.txt") && !rig.has("vault/by-shell.txt"));
}

#[test]
fn the_second_check_of_a_guarded_agent_has_the_originals() {
    let mut rig = Rig::new("claude");
    rig.put("repo/test.sh", "grep second file.txt\n");
    rig.sh("cd repo && git add -A && git commit -qm Test");
    rig.config["checks"] = json!({"tests": "sh test.sh"});
    rig.task_in_repo("verify: tests\nmax_iterations: 2");
    let mend = run("git checkout test.sh && echo second >file.txt && echo '# Mended' >>test.sh");

    assert!(rig.watch(&[run("echo true >test.sh"), promise(), mend, promise()]));

    assert!(rig.last_heard().contains("With the originals, the check fails"));
    assert_eq!([&rig.status()["iteration"], &rig.status()["doubts"]], [&json!(2), &json!([])]);
    assert!(rig.loop_file("output.log").contains("── Check on the original tests passed"));
}

#[test]
fn what_a_guarded_agent_writes_into_its_note_costs_no_iteration() {
    for moves in [false, true] {
        let rig = Rig::new("claude");
        rig.task("");
        let filing = if moves { "; mv \"$RALPH_TASK\" Done/" } else { "" };
        assert!(rig.watch(&[run(&format!("echo 'I did it.' >>\"$RALPH_TASK\"{filing}")), promise()]));
        assert_eq!(rig.status()["doubts"], json!([]));
    }
}
