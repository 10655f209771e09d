//! The black-box tests that have to wait out a real delay: a time limit, SIGKILL, a poll, the dashboard's pace.

#[path = "../cli/strays.rs"]
mod strays;
#[path = "../support/mod.rs"]
mod support;

mod awake;
mod time_limits;
mod timers;

const WAITS_OUT_DELAYS: bool = true;
