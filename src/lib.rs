//! Ralph runs a coding agent on a markdown task until the task is provably done.
//!
//! `ARCHITECTURE.md` has the map. The library exists for the binary and its tests; the stable
//! interface is the files and commands of the manual.

pub mod agent;
pub mod machine;
pub mod process;
pub mod text;
