//! How values are stored: as JSON, under a version that every stored file carries.

use std::path::Path;

use anyhow::ensure;
use serde::{Deserialize, Serialize};

pub const FORMAT: u32 = 1;
const ONLY_UTF8: &str = "paths are checked to be UTF-8 when they are first read";

/// A value with the format's number beside its fields.
#[derive(Serialize, Deserialize)]
pub struct Stored<T> {
    format: u32,
    #[serde(flatten)]
    pub value: T,
}

impl<T> Stored<T> {
    pub fn new(value: T) -> Self {
        Self { format: FORMAT, value }
    }
}

/// Refuses JSON from a later release, which this one might misread and then overwrite.
pub fn check(json: &[u8], path: &Path) -> anyhow::Result<()> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    let format = serde_json::from_slice(json).map_or(FORMAT, |header: Header| header.format);
    ensure!(
        format <= FORMAT,
        "{} has format {format}, and this Ralph reads up to {FORMAT}; upgrade Ralph to use it",
        path.display()
    );
    Ok(())
}

/// JSON as people can read it.
pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect(ONLY_UTF8) + "\n"
}

pub fn json_line(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect(ONLY_UTF8) + "\n"
}
