//! The gate and the sandbox, reached through a stand-in for Claude Code.

mod any_system;
mod format_1;
mod requests;
mod rulings;
mod walls;

use crate::support::{Test, lacks, put};

/// A vault whose agent runs `script` after `claude.sh`. Without bubblewrap on its PATH, it has no sandbox.
fn guarded(script: &str) -> Test {
    let test = Test::new("");
    let agent = test.outside("claude.sh");
    put(&agent, format!("{}{script}\n", include_str!("claude.sh")).as_bytes());
    let agents = format!("agents: {{guarded: {{kind: claude, command: [sh, {}]}}}}", agent.display());
    test.config(&format!("agent: guarded\n{agents}\ndefaults: {{max_iterations: 2}}"))
}

/// The same with a sandbox, if this machine can have one.
fn sandboxed(script: &str) -> Option<Test> {
    let has_sandbox = !lacks("bwrap", &["--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]);
    has_sandbox.then(|| guarded(script).tools("bwrap bash mkfifo"))
}

/// What the agent and its commands have printed, in the task's live or ended loop.
fn output(test: &Test, name: &str) -> String {
    let live = test.live(name, "output.log");
    test.read(&if test.exists(&live) { live } else { test.ended(name, "output.log") })
}
