//! How values are stored: as JSON, under a version that every stored file carries.

mod migrate;

use std::io::{self, ErrorKind};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use migrate::migrate_loop;

pub const FORMAT: u32 = 2;
const ONLY_UTF8: &str = "paths are checked to be UTF-8 when they are first read";

/// A type that is stored in a file of its own, or as a line of the journal.
pub trait Stored: DeserializeOwned {
    /// Rewrites what format 1 stored.
    fn migrate_from_1(_json: &mut Value) {}
}

/// Why stored bytes cannot be used.
#[derive(Debug)]
pub enum Unreadable {
    /// They are no JSON, as after a power cut in the middle of a write.
    Torn(serde_json::Error),
    /// They are whole, but this build might misread and then overwrite them.
    Unknown(String),
}

/// A value with the format's number beside its fields.
#[derive(Serialize)]
pub struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    value: T,
}

impl<T> Versioned<T> {
    pub fn new(value: T) -> Self {
        Self { format: FORMAT, value }
    }
}

/// The JSON, and the format that it names, if it names one.
pub fn parse(bytes: &[u8]) -> Result<(Value, Option<u32>), Unreadable> {
    let mut json: Value = serde_json::from_slice(bytes).map_err(Unreadable::Torn)?;
    match json.as_object_mut().and_then(|fields| fields.remove("format")).and_then(|format| format.as_u64()) {
        Some(format) if format > FORMAT.into() => Err(Unreadable::Unknown(format!(
            "has format {format}, and this Ralph reads up to {FORMAT}; upgrade Ralph to use it"
        ))),
        format => Ok((json, format.map(|format| format as u32))),
    }
}

/// Reads a value of this or an earlier format. `format` holds if the bytes name none.
pub fn decode<T: Stored>(bytes: &[u8], format: u32) -> Result<T, Unreadable> {
    let (mut json, named) = parse(bytes)?;
    if named.unwrap_or(format) == 1 {
        T::migrate_from_1(&mut json);
    }
    let mut unknown = None;
    let value = serde_ignored::deserialize(json, |key| unknown = Some(key.to_string().replace("?.", "")));
    match (value, unknown) {
        (_, Some(key)) => Err(Unreadable::Unknown(format!(
            "has the key `{key}`, which this Ralph does not know; upgrade Ralph to use it"
        ))),
        (Err(error), None) => Err(Unreadable::Unknown(format!("cannot be read ({error}), and is left as it is"))),
        (Ok(value), None) => Ok(value),
    }
}

impl Unreadable {
    pub fn in_file(self, path: &Path) -> io::Error {
        let fault = match self {
            Self::Torn(error) => {
                format!("is damaged ({error}); restore it, or delete it to go on without what it held")
            }
            Self::Unknown(fault) => fault,
        };
        io::Error::new(ErrorKind::InvalidData, format!("{} {fault}", path.display()))
    }
}

/// JSON as people can read it.
pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect(ONLY_UTF8) + "\n"
}

pub fn json_line(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect(ONLY_UTF8) + "\n"
}
