//! Ralph among real parts: kills, full disks, mounts, a Slurm cluster and Syncthing.
//!
//! `cargo test --test real` needs root and the Debian packages in `packages.txt`.

#[path = "../support/mod.rs"]
mod support;

mod kills;
mod rig;
mod slurm;
mod syncthing;
mod week;
