//! A live loop's folder: reading what people did in it, and keeping Ralph's files there.

use std::io::{self, ErrorKind};

use super::layout::{CONTROL, LOG, LOOP_STATE, RESULT, STATE, STATUS, ended_folder, live_folder};
use super::status::{self, AnyJson, StatusFile};
use super::{Flag, Vault, control};
use crate::disk::{FileKind, Rename, WriteAt};
use crate::format::{Versioned, to_json};
use crate::log::OrLog;
use crate::machine::facts::{Control, Edit};
use crate::machine::filing::LoopResult;
use crate::machine::state::Order;
use crate::machine::{Loop, LoopId, Loops, Time};
use crate::note::{VaultPath, name};
use crate::text;

/// A new `status.json` before its exchange with the old, and the old one after it.
const SWAP: &str = ".status.swap";

#[derive(Default)]
pub struct LoopFolder {
    pub stop: bool,
    pub iterate: Option<VaultPath>,
    /// When its resume flag was set.
    pub resume: Option<Time>,
    pub control: Option<Control>,
    pub edits: Vec<Edit>,
    pub status: StatusOnDisk,
    pub has_control: bool,
    pub has_state: bool,
    pub has_swap: bool,
    /// Someone is writing `control.md` or `status.json`.
    pub is_being_written: bool,
}

#[derive(Default, PartialEq)]
pub enum StatusOnDisk {
    #[default]
    Missing,
    BeingWritten,
    Whole(Vec<u8>),
}

impl StatusOnDisk {
    pub fn is(&self, bytes: impl AsRef<[u8]>) -> bool {
        matches!(self, Self::Whole(found) if found == bytes.as_ref())
    }
}

impl Vault {
    pub fn read_loop_folder(&self, state: &Loop) -> io::Result<LoopFolder> {
        let (folder, current) = (live_folder(&state.id), StatusFile::of(state));
        let mut found = LoopFolder::default();
        let mut names: Vec<String> = self.list(&folder)?.into_iter().map(|entry| entry.name).collect();
        // An edit that was displaced is older than one in the file itself, and sorts before it.
        names.sort();
        for file in names {
            let path = folder.join(&file);
            let is_copy_of = |stem: &str| file.starts_with(stem) && name::is_conflict_copy(&file);
            match (Flag::named(&file), file.as_str()) {
                (Some(Flag::Stop), _) => found.stop = true,
                (Some(Flag::Iterate), _) => found.iterate = Some(path),
                (Some(Flag::Resume), _) => found.resume = found.resume.max(self.stat(&path)?.map(|it| it.changed)),
                (_, LOOP_STATE) => found.has_state = true,
                (_, CONTROL) => self.read_own_control(&path, state, &mut found)?,
                (_, STATUS) => self.read_own_status(&path, &current, &mut found)?,
                (_, SWAP) => {
                    found.has_swap = true;
                    found.edits.extend(self.read_edit(&path, &current)?);
                }
                _ if is_copy_of("status") => found.edits.extend(self.read_edit(&path, &current)?.and_then(only_halts)),
                _ if is_copy_of("control") => found.edits.extend(self.read(&path)?.and_then(|copy| {
                    let digest = text::digest([file.as_bytes(), &copy.bytes].concat());
                    only_halts(Edit { digest, order: control::parse(&copy.bytes, "").order, ..Edit::default() })
                })),
                _ => {}
            }
        }
        Ok(found)
    }

    fn read_own_control(&self, path: &str, state: &Loop, found: &mut LoopFolder) -> io::Result<()> {
        let Some(content) = self.read(path)? else { return Ok(()) };
        found.has_control = true;
        found.is_being_written |= content.is_being_written;
        // An empty file is half of a save, or what a power cut has left.
        if !content.is_being_written && !content.bytes.is_empty() {
            found.control = Some(control::parse(&content.bytes, &state.steering.guidance));
        }
        Ok(())
    }

    fn read_own_status(&self, path: &str, current: &StatusFile, found: &mut LoopFolder) -> io::Result<()> {
        let Some(content) = self.read(path)? else { return Ok(()) };
        match status::edit(&content.bytes, current) {
            Ok(edit) => found.edits.extend(edit),
            Err(_) if content.is_being_written => {
                found.status = StatusOnDisk::BeingWritten;
                found.is_being_written = true;
                return Ok(());
            }
            Err(fault) => {
                let faults = vec![format!("it is not valid JSON ({fault})")];
                found.edits.push(Edit { digest: text::digest(&content.bytes), faults, ..Edit::default() });
            }
        }
        found.status = StatusOnDisk::Whole(content.bytes);
        Ok(())
    }

    fn read_edit(&self, path: &str, current: &StatusFile) -> io::Result<Option<Edit>> {
        Ok(self.read(path)?.and_then(|content| status::edit(&content.bytes, current).ok().flatten()))
    }

    /// Writes `status.json`. What it displaces stays for the next look, unless it is what was `seen`.
    /// Says whether something stays.
    pub fn write_status(&self, folder: &str, json: &str, seen: &StatusOnDisk) -> io::Result<bool> {
        let (swap, path) = (format!("{folder}/{SWAP}"), format!("{folder}/{STATUS}"));
        self.write(&swap, WriteAt::Whole, json)?;
        match self.rename(&swap, &path, Rename::Exchange) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return self.rename(&swap, &path, Rename::NoReplace).map(|()| false);
            }
            exchanged => exchanged?,
        }
        let stays = self.read(&swap)?.is_some_and(|displaced| !seen.is(displaced.bytes));
        if !stays {
            self.remove(&swap)?;
        }
        Ok(stays)
    }

    /// Leaves all that another machine needs to carry the loop on.
    pub fn write_loop_state(&self, state: &Loop) -> io::Result<()> {
        let path = live_folder(&state.id).join(LOOP_STATE);
        // The watcher restores a torn copy from its journal, which has no loop of a conversation's.
        match state.task.conversation {
            None => self.replace(&path, to_json(&Versioned::new(state))),
            Some(_) => self.write_stored(&path, state),
        }
    }

    /// The live loops, as the vault alone tells them. For those `in_journal`, its copy may be torn.
    pub fn read_loop_states(&self, in_journal: &Loops) -> io::Result<Vec<Loop>> {
        let mut states = Vec::new();
        for id in self.list(STATE)?.iter().filter_map(|entry| LoopId::parse(&entry.name)) {
            let folder = live_folder(&id);
            self.read_stored_copy::<AnyJson>(&folder.join(STATUS))?;
            let state: Option<Loop> = match in_journal.contains_key(&id) || self.exists(&ended_folder(&id))? {
                true => self.read_stored_copy(&folder.join(LOOP_STATE))?,
                false => self.read_stored(&folder.join(LOOP_STATE))?,
            };
            states.extend(state.filter(|state| state.id == id));
        }
        Ok(states)
    }

    pub fn ended_result(&self, id: &LoopId) -> io::Result<Option<LoopResult>> {
        self.read_stored(&ended_folder(id).join(RESULT))
    }

    /// Where the loop's folder is now: a person may have moved it to the history.
    pub fn loop_folder(&self, id: &LoopId) -> io::Result<VaultPath> {
        Ok(if self.exists(&ended_folder(id))? { ended_folder(id) } else { live_folder(id) })
    }

    /// Adds a line of Ralph's own to the log.
    pub fn log(&self, id: &LoopId, line: &str) {
        let line = format!("── {}\n", text::one_line(line, 500));
        self.write(&live_folder(id).join(LOG), WriteAt::End, line).or_log("write the loop's log");
    }

    /// Moves the loop's folder to the history, merging it with one that is there.
    pub fn archive(&self, id: &LoopId) -> io::Result<()> {
        let (from, to) = (live_folder(id), ended_folder(id));
        if !self.exists(&to)? {
            return self.move_aside(&from, &to).map(drop);
        }
        for entry in self.list(&from)? {
            let is_view = [STATUS, LOOP_STATE, SWAP].contains(&entry.name.as_str());
            let (from, to) = (format!("{from}/{}", entry.name), format!("{to}/{}", entry.name));
            let bytes = |path: &str| self.read(path).map(|content| content.map(|content| content.bytes));
            if !is_view && (entry.kind != FileKind::File || bytes(&from)? != bytes(&to)?) {
                self.move_aside(&from, &to)?;
            }
        }
        self.remove(&from)
    }
}

/// Of a conflict copy only a stop or an abort is obeyed: it may be stale, and those are safe.
fn only_halts(edit: Edit) -> Option<Edit> {
    let order = edit.order.filter(|&order| order != Order::Running)?;
    Some(Edit { digest: edit.digest, order: Some(order), ..Edit::default() })
}
