//! When a loop's commands ran and which files its tools wrote: what tells its work from other people's.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::disk;
use crate::log::OrLog;

const FILE: &str = "activity.jsonl";
/// Files are stamped by a clock that lags by up to one tick of the kernel.
const TICK: Duration = Duration::from_millis(10);

#[derive(Serialize, Deserialize)]
struct Line {
    at: SystemTime,
    event: Event,
}

#[derive(Serialize, Deserialize)]
enum Event {
    Began { command: u32 },
    Ended { command: u32, left_processes: bool },
    Wrote(PathBuf),
    Noted(PathBuf),
    SandboxEnded,
}

/// Adds to the record in a loop's scratch folder. Several processes may do so at once.
pub struct Recorder(PathBuf);

impl Recorder {
    pub fn at(scratch: &Path) -> Self {
        Self(scratch.join(FILE))
    }

    pub fn command_began(&self) -> io::Result<()> {
        self.add(Event::Began { command: std::process::id() })
    }

    pub fn command_ended(&self, left_processes: bool) -> io::Result<()> {
        self.add(Event::Ended { command: std::process::id(), left_processes })
    }

    pub fn tool_wrote(&self, file: &Path) -> io::Result<()> {
        self.add(Event::Wrote(file.into()))
    }

    pub fn note_changed(&self, note: &Path) -> io::Result<()> {
        self.add(Event::Noted(note.into()))
    }

    pub fn sandbox_ended(&self) -> io::Result<()> {
        self.add(Event::SandboxEnded)
    }

    fn add(&self, event: Event) -> io::Result<()> {
        let line = serde_json::to_string(&Line { at: SystemTime::now(), event })? + "\n";
        crate::log::append_to(&self.0)?.write_all(line.as_bytes())
    }
}

/// What a guarded agent and its checks have done.
#[derive(Debug, Default)]
pub struct Activity {
    pub commands: Vec<Span>,
    /// The files that file tools were let write, with links resolved.
    pub files: Vec<PathBuf>,
    /// The files of the inbox that the agent wrote, moved or removed. All other changes there are not its own.
    pub notes: Vec<PathBuf>,
}

#[derive(Debug)]
pub struct Span {
    pub began: SystemTime,
    pub ended: SystemTime,
    /// When the last process that the command left behind was gone.
    pub quiet: SystemTime,
}

impl Activity {
    /// All that is recorded from this time on.
    pub fn since(scratch: &Path, since: SystemTime) -> Self {
        let bytes =
            disk::read_if_present(&scratch.join(FILE)).or_log("read what the agent did").flatten().unwrap_or_default();
        // A kill may have cut a line short.
        let lines = bytes.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice::<Line>);
        let (mut activity, now) = (Self::default(), SystemTime::now());
        let mut running = Vec::new();
        for Line { at, event } in lines.filter(|line| line.at >= since) {
            match event {
                Event::Began { command } => {
                    running.push((command, activity.commands.len()));
                    activity.commands.push(Span { began: at - TICK, ended: now, quiet: now });
                }
                Event::Ended { command, left_processes } => {
                    let Some(place) = running.iter().rposition(|(other, _)| *other == command) else { continue };
                    let span = &mut activity.commands[running[place].1];
                    span.ended = at;
                    if !left_processes {
                        span.quiet = at;
                        running.remove(place);
                    }
                }
                Event::Wrote(file) => activity.files.push(file),
                Event::Noted(note) => activity.notes.push(note),
                Event::SandboxEnded => {
                    for (_, index) in running.drain(..) {
                        let span = &mut activity.commands[index];
                        span.ended = span.ended.min(at);
                        span.quiet = at;
                    }
                }
            }
        }
        activity
    }

    /// Whether a tool wrote the file, or it came to be while a process of the loop was alive.
    pub fn may_have_made(&self, path: &Path) -> bool {
        let born = path.symlink_metadata().and_then(|it| it.created().or_else(|_| it.modified()));
        let is_within = |born| self.commands.iter().any(|span| (span.began..=span.quiet).contains(&born));
        self.files.iter().any(|file| file == path) || born.is_ok_and(is_within)
    }
}
