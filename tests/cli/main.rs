//! Black-box tests: the real binary, real files and real processes, with a shell script as the agent.

#[path = "../support/mod.rs"]
mod support;

mod commands;
mod completion;
mod formats;
mod gate;
mod gestures;
mod hook;
mod host;
mod limits;
mod manual;
mod phone;
mod processes;
mod proof;
mod requests;
mod schedules;
mod setup;
mod strays;
mod trouble;
mod undo;
mod vaults;
mod worktrees;

/// Those that do are in `tests/delays/`.
const WAITS_OUT_DELAYS: bool = false;
