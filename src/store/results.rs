//! The latest results by their task's name: for `after`, and to know a finished note that comes back.

use std::io;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Store;
use crate::format::Stored;
use crate::machine::filing::LoopResult;
use crate::note::name;
use crate::text;

/// Notes in different folders can share a name.
const PATHS_PER_NAME: usize = 16;

#[derive(Default, Serialize, Deserialize)]
struct Namesakes {
    finished: Vec<LoopResult>,
}

impl Stored for Namesakes {
    fn migrate_from_1(json: &mut Value) {
        json.get_mut("finished")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
            .for_each(LoopResult::migrate_from_1);
    }
}

impl Store {
    /// The last loop of each note with this name, oldest first.
    pub fn results_named(&self, task: &str) -> io::Result<Vec<LoopResult>> {
        Ok(self.read_stored_copy::<Namesakes>(&path(task))?.unwrap_or_default().finished)
    }

    pub fn add_result(&self, new: &LoopResult) -> io::Result<()> {
        let mut finished = self.results_named(&new.task)?;
        finished.retain(|old| old.task != new.task);
        finished.push(new.clone());
        finished.drain(..finished.len().saturating_sub(PATHS_PER_NAME));
        self.make_folder("finished")?;
        self.write_stored(&path(&new.task), &Namesakes { finished })
    }
}

fn path(task: &str) -> String {
    format!("finished/{:x}.json", text::digest(name::task_name(task)))
}
