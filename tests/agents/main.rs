//! Ralph with the real agent CLIs, each talking to a scripted model on a network of its own.
//!
//! `AGENT_BIN_DIR` names the folder that holds them.

mod approvals;
mod confinement;
mod corpus;
mod everyday;
mod reviewer;
mod rig;
mod secrets;
mod settings;
mod tasks;
mod undo;
mod worktrees;

/// Makes a module of tests from a function that takes a CLI: one test for each CLI.
macro_rules! for_each_cli {
    ($test:ident) => {
        crate::for_each_cli!($test: claude, codex, codex_code_mode, gemini, opencode);
    };
    ($test:ident: $($cli:ident),+) => {
        mod $test {
            $(#[test]
            fn $cli() {
                super::$test(crate::rig::Rig::new(stringify!($cli)));
            })+
        }
    };
}
use for_each_cli;
