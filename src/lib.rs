//! Ralph runs a coding agent on a markdown task until the task is provably done.
//!
//! `ARCHITECTURE.md` has the map. The library exists for the binary and its tests; the stable
//! interface is the files and commands of the manual.

pub mod agent;
pub mod cli;
pub mod config;
pub mod conversation;
pub mod disk;
pub mod engine;
pub mod format;
pub mod gate;
pub mod git;
pub mod log;
pub mod machine;
pub mod note;
pub mod paths;
pub mod platform;
pub mod process;
pub mod sandbox;
pub mod store;
pub mod supervisor;
pub mod text;
pub mod vault;
pub mod watcher;
pub mod workspace;
