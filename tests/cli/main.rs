//! Black-box tests: the real binary, real files and real processes, with a shell script as the agent.

#[path = "../support/mod.rs"]
mod support;

mod commands;
mod completion;
mod formats;
mod gestures;
mod hook;
mod limits;
mod manual;
mod processes;
mod requests;
mod setup;
mod vaults;
mod worktrees;
