//! Limits and trouble with the real agent CLIs, each talking to a scripted model.
//!
//! `AGENT_BIN_DIR` names the folder that holds them.

mod health;
mod night;
#[allow(dead_code)]
#[path = "../agents/rig.rs"]
mod rig;
mod spending;

/// Makes a module of tests from a function that takes a rig: one test for each CLI.
macro_rules! for_each_cli {
    ($test:ident) => {
        mod $test {
            crate::for_each_cli!($test: claude, codex, gemini, opencode);
        }
    };
    ($test:ident: $($cli:ident),+) => {
        $(#[test]
        fn $cli() {
            super::$test(crate::rig::Rig::new(stringify!($cli)));
        })+
    };
}
use for_each_cli;
