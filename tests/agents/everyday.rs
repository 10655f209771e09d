//! Building, testing and committing need no request.

use serde_json::json;

use crate::for_each_cli;
use crate::rig::{Rig, promise, run};

for_each_cli!(cargo_test_and_a_commit_work_in_a_worktree);
fn cargo_test_and_a_commit_work_in_a_worktree(mut rig: Rig) {
    rig.put("repo/Cargo.toml", "[package]\nname = \"sample\"\nedition = \"2021\"\n");
    rig.put("repo/src/main.rs", "fn main() {}\n#[test]\nfn passes() {}\n");
    rig.sh("cd repo && echo target >.gitignore && git add -A && git commit -qm Crate");
    rig.config["checks"] = json!({"tests": "cargo test"});
    rig.task_in_repo("verify: tests");
    assert!(rig.watch(&[run("cargo test"), run("git add -A && git commit -m Lock"), promise()]));
    assert!(rig.last_heard().contains("1 passed"));
    assert_eq!(rig.sh("cd repo && git log --all --grep Lock --name-only --format="), "Cargo.lock\n");
}

for_each_cli!(npm_and_a_commit_work_in_a_checkout: claude, codex, gemini, opencode);
fn npm_and_a_commit_work_in_a_checkout(mut rig: Rig) {
    rig.put("package/package.json", &json!({"name": "answer", "version": "1.0.0"}).to_string());
    rig.put("package/index.js", "module.exports = 42;\n");
    let version = json!({"name": "answer", "version": "1.0.0",
        "dist": {"tarball": "http://127.0.0.1:4873/answer.tgz"}});
    let listing = json!({"name": "answer", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}});
    rig.put("registry/answer", &listing.to_string());
    rig.sh("tar czf registry/answer.tgz package");
    rig.serve("registry", &[4873]);
    rig.config["protect"] = json!({"except_hosts": ["localhost:4873"]});

    let test = "node -p '`it is ${require(`answer`)}`'";
    let manifest = json!({"dependencies": {"answer": "1"}, "scripts": {"test": test}});
    rig.put("repo/package.json", &manifest.to_string());
    rig.put("repo/.npmrc", "registry=http://127.0.0.1:4873\naudit=false\nupdate-notifier=false\n");
    rig.sh("cd repo && echo node_modules >.gitignore && git add -A && git commit -qm Package");
    rig.task_in_repo("worktree: false");

    rig.sh("mkdir -p home/.npm/_cacache");
    let install = run("npm install --offline=false && npm test");
    assert!(rig.watch(&[install, run("git add -A && git commit -m Lock"), promise()]));
    assert!(rig.last_heard().contains("it is 42"));
    assert!(rig.has("home/.npm/_cacache/index-v5"));
    let committed = rig.sh("cd repo && git status --porcelain && git show --name-only --format=");
    assert_eq!(committed, "package-lock.json\n");
}

for_each_cli!(what_a_command_has_printed_can_be_run: claude, codex, gemini, opencode);
fn what_a_command_has_printed_can_be_run(rig: Rig) {
    rig.sh("cd vault && echo 'touch made' >build.sh && chmod +x build.sh");
    rig.task("");
    let print = format!("echo ./build.sh /bin/true {}", env!("CARGO_BIN_EXE_ralph"));
    assert!(rig.watch(&[run(&print), run("./build.sh"), run("/bin/true"), promise()]));
    assert!(rig.has("vault/made") && !rig.loop_file("output.log").contains("denied"));
}
