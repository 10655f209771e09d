//! The pure core. It knows no files, clocks or processes.

pub mod claim;
pub mod outcome;

pub type Time = chrono::DateTime<chrono::Utc>;
