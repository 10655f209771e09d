//! What a machine can do to Ralph: kill it, fill its disk, take its vault, or flood it.

mod crowd;
mod disks;
mod floods;
mod storm;
mod undo;
