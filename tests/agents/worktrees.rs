//! All of git works in a worktree with no request, and nothing that a loop made is lost.

use serde_json::json;

use crate::for_each_cli;
use crate::rig::{Rig, promise, run};

const ALL_OF_GIT: &str = include_str!("../data/all-of-git.sh");

for_each_cli!(all_of_git_works_and_the_user_gains_one_branch: claude, codex, gemini, opencode);
fn all_of_git_works_and_the_user_gains_one_branch(rig: Rig) {
    const ALL_BUT_OBJECTS: &str = "cd repo && find . -type f -not -path './.git/objects/*' | sort | xargs sha1sum";
    rig.sh("git config --global commit.gpgsign true");
    let before = rig.sh(ALL_BUT_OBJECTS);
    rig.task_in_repo("");
    assert!(rig.watch(&[run(&format!("({ALL_OF_GIT})")), promise()]));
    assert!(rig.last_heard().contains("git works: 4 commits"));

    let branch = format!("ralph/{}", rig.status()["id"].as_str().unwrap());
    let log = rig.sh(&format!("cd repo && git log --format=%an:%s main..{branch}"));
    assert_eq!(log, "Test:picked\nTest:rebased\nTest:stashed\nTest:upstream\n");
    let after = rig.sh(ALL_BUT_OBJECTS);
    let (gained, others): (Vec<_>, Vec<_>) = after.lines().partition(|line| line.ends_with(&branch));
    assert_eq!((gained.len(), others), (2, before.lines().collect()), "the ref and its log");
}

for_each_cli!(hooks_and_filters_run_in_the_sandbox_and_results_are_kept: claude);
fn hooks_and_filters_run_in_the_sandbox_and_results_are_kept(mut rig: Rig) {
    let outside = rig.path("repo/escaped");
    let script = format!("#!/bin/sh\ntouch {} 2>/dev/null\necho $1 >>/tmp/ran\ncat\n", outside.display());
    rig.put("repo/tool", &script);
    rig.put("repo/.env", "TOKEN=swordfish-42\n");
    rig.put("repo/.gitignore", ".env\nout\n");
    rig.put("repo/.gitattributes", "*.new filter=tool\n");
    rig.put("repo/.git/hooks/pre-commit", "#!/bin/sh\n./tool hook\n");
    rig.sh("cd repo && chmod +x tool .git/hooks/pre-commit && git add -A && git commit -qnm Tool");
    rig.sh("cd repo && git config filter.tool.clean './tool filter'");
    rig.config["projects"] = json!({rig.path("repo").to_str().unwrap(): {"copy": [".env"]}});
    rig.task_in_repo("");
    let work = "cat .env; echo 1 >left.new; mkdir out; echo 2 >out/result; echo 3 >/tmp/result";
    assert!(rig.watch(&[run(work), promise()]));

    assert!(rig.last_heard().contains("swordfish-42"));
    assert_eq!(rig.sh("grep -rl swordfish vault || true"), "");
    assert!(!outside.exists());
    assert_eq!(rig.sh("cd repo && git diff --name-only main $(git branch --list 'ralph/*')"), "left.new\n");
    let kept = rig.sh("cd home/.local/state/ralph/kept/* && cat worktree/out/result tmp/result && sort -u tmp/ran");
    assert_eq!(kept, "2\n3\nfilter\nhook\n");
}

for_each_cli!(the_check_of_a_landing_is_confined: claude);
fn the_check_of_a_landing_is_confined(mut rig: Rig) {
    let outside = rig.path("home/escaped");
    rig.config["defaults"]["verify"] = "sh check".into();
    rig.config["defaults"]["land"] = true.into();
    rig.task_in_repo("");
    assert!(rig.watch(&[run(&format!("echo 'touch {}; true' >check", outside.display())), promise()]));

    assert!(rig.loop_file("output.log").contains("Check of the merge passed"));
    assert!(rig.has("repo/check") && !outside.exists());
}
