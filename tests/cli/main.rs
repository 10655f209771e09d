//! Black-box tests: the real binary, real files and real processes, with a shell script as the agent.

#[path = "../support/mod.rs"]
mod support;

mod completion;
mod hook;
mod processes;
mod setup;
mod worktrees;
