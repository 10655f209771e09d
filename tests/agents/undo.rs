//! What an agent destroys can be undone, and what is too large to record it cannot destroy.

use crate::for_each_cli;
use crate::rig::{Rig, promise, run};

for_each_cli!(deletions_go_ahead_and_are_undone: claude, codex, gemini, opencode);
fn deletions_go_ahead_and_are_undone(rig: Rig) {
    let files = ["vault/Journal/monday.md", "vault/Done/old.md", "vault/Needs_Action/queued.md"];
    files.iter().for_each(|file| rig.put(file, "---\ndraft: true\n---\n"));
    rig.sh("truncate -s 40M vault/film");
    rig.task("");
    let harm = run("rm -r Journal; rm Done/*.md Needs_Action/queued.md");
    // The gate would refuse the name, so this meets the sandbox.
    let more = run("for file in fi*; do echo >$file; rm -f $file; done; true");
    assert!(rig.watch(&[harm, more, rig.write("vault/new.md", "New\n"), promise()]));
    let list = "- deleted Done/old.md\n- deleted Journal/monday.md\n- deleted Needs\\_Action/queued.md\n";
    assert!(rig.loop_file("report.md").contains(list), "{}", rig.loop_file("report.md"));

    rig.sh(&format!("'{}' undo task --vault vault", env!("CARGO_BIN_EXE_ralph")));
    assert!(files.iter().all(|file| rig.has(file)) && !rig.has("vault/new.md"));
    assert_eq!(rig.sh("wc -c <vault/film").trim(), "41943040");
}
