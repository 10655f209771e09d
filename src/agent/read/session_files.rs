//! Follows the files in which a CLI keeps a conversation and those of its subagents.
//!
//! Codex and Gemini CLI stream their tokens only when a run is over, and nothing while a subagent
//! works. Their files have each call as it happens.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ignore::{DirEntry, WalkBuilder};

use super::json::Object;
use super::lines::Lines;
use crate::log::OrLog;
use crate::machine::Time;

/// Each search lists all of the user's conversations, so a file that never comes is given up.
const SEARCHES: u32 = 20;
/// Gemini CLI has only this much of the id in a file's name.
const SHORT_ID: usize = 8;
/// A file names its conversation within this many bytes.
const HEAD_BYTES: u64 = 2048;
/// A filesystem's clock may lag behind the system's.
const LAG: Duration = Duration::from_secs(2);

pub struct SessionFiles {
    root: PathBuf,
    began: SystemTime,
    searches: u32,
    /// Where the conversation's first file lies. Those of its subagents are there too, or below.
    folder: Option<PathBuf>,
    seen: HashSet<PathBuf>,
    open: Vec<(File, Lines)>,
}

impl SessionFiles {
    pub fn new(root: PathBuf) -> Self {
        Self { root, began: SystemTime::now(), searches: 0, folder: None, seen: HashSet::new(), open: Vec::new() }
    }

    /// Opens the files of this conversation that have appeared.
    pub fn search(&mut self, id: &str) {
        if self.folder.is_none() && self.searches < SEARCHES {
            self.searches += 1;
            let short = &id[..id.floor_char_boundary(SHORT_ID)];
            let mut named = files(&self.root, 4).filter(|file| file.file_name().to_string_lossy().contains(short));
            self.folder =
                named.find(|file| belongs(file.path(), id)).and_then(|file| file.path().parent().map(Into::into));
        }
        for file in self.folder.iter().flat_map(|folder| files(folder, 2)) {
            if self.seen.contains(file.path()) {
                continue;
            }
            let Ok(about) = file.metadata() else { continue };
            // A resumed conversation's file is old at first, and a new file may still be empty.
            if about.len() == 0 || about.modified().is_ok_and(|at| at + LAG < self.began) {
                continue;
            }
            if belongs(file.path(), id)
                && let Some(opened) = File::open(file.path()).or_log("open the agent's session file")
            {
                self.open.push((opened, Lines::default()));
            }
            self.seen.insert(file.into_path());
        }
    }

    /// Hands over this run's new records, and says whether any file has grown.
    pub fn read(&mut self, mut each: impl FnMut(&Object)) -> bool {
        let began = Time::from(self.began);
        let is_new = |record: &Object| record.get("timestamp").is_some_and(|at: Time| at >= began);
        let mut buffer = [0; 16 * 1024];
        let mut has_grown = false;
        for (file, lines) in &mut self.open {
            while let Ok(count @ 1..) = file.read(&mut buffer) {
                has_grown = true;
                lines.split(&buffer[..count], |line| Object::parse(line).filter(is_new).iter().for_each(&mut each));
            }
        }
        has_grown
    }
}

fn files(folder: &Path, depth: usize) -> impl Iterator<Item = DirEntry> + use<> {
    let entries = WalkBuilder::new(folder).standard_filters(false).max_depth(Some(depth)).build().flatten();
    entries.filter(|entry| {
        entry.file_type().is_some_and(|kind| kind.is_file()) && entry.path().extension().is_some_and(|e| e == "jsonl")
    })
}

fn belongs(path: &Path, id: &str) -> bool {
    let mut head = Vec::new();
    path.to_string_lossy().contains(id)
        || File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head)).is_ok()
            && memchr::memmem::find(&head, id.as_bytes()).is_some()
}
