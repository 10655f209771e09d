//! How tasks ended, by name: for `after`, and to know a finished note that comes back.

use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Store;
use crate::format::Stored;
use crate::format::to_json;
use crate::machine::{Status, Time};
use crate::note::name;
use crate::text;

/// Notes in different folders can share a name.
const PATHS_PER_NAME: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finished {
    pub id: String,
    /// Its path in `Needs_Action/`, and where the note went.
    pub task: String,
    pub filed_at: Option<String>,
    pub status: Status,
    pub at: Time,
    /// Fingerprints of the note's first and last text.
    pub digests: Vec<u64>,
    pub answer: String,
    pub branch: Option<(PathBuf, String)>,
}

#[derive(Default, Serialize, Deserialize)]
struct Namesakes {
    finished: Vec<Finished>,
}

impl Store {
    /// The last loop of each note with this name, oldest first.
    pub fn finished(&self, task: &str) -> io::Result<Vec<Finished>> {
        Ok(self.read_json::<Namesakes>(&path(task))?.unwrap_or_default().finished)
    }

    pub fn add_finished(&self, new: Finished) -> io::Result<()> {
        let (path, mut finished) = (path(&new.task), self.finished(&new.task)?);
        finished.retain(|old| old.task != new.task);
        finished.push(new);
        finished.drain(..finished.len().saturating_sub(PATHS_PER_NAME));
        self.make_folder("finished")?;
        self.replace_durably(&path, to_json(&Stored::new(Namesakes { finished })))
    }
}

fn path(task: &str) -> String {
    format!("finished/{:x}.json", text::digest(name::task_name(task)))
}
