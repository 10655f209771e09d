//! Checkpoints on a real disk, with no watcher. `cli/undo.rs` has them as a user meets them.

mod harm;
mod ownership;
mod repositories;
mod rig;
mod storage;
