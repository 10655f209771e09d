//! Reads the notes in `Needs_Action/`, with all that the core needs to say whether they may start.

use std::io;

use super::VaultState;
use super::lookups::Lookups;
use crate::disk::{FileKind, FolderEntry};
use crate::log::OrLog;
use crate::machine::LoopId;
use crate::machine::Time;
use crate::machine::filing::LoopResult;
use crate::machine::inbox::{Candidate, Change, EarlierRun, Fate, GitFacts, InboxEntry, Predecessor, Standing};
use crate::machine::tracked::FileFacts;
use crate::note::{Flaw, Note, VaultPath, litter, name};
use crate::vault::layout::{DONE, INBOX, REPORT, done_path, ended_folder, in_inbox};
use crate::vault::record::backlog_key;

impl VaultState {
    /// Reads all the notes, for a state that no engine keeps up to date.
    pub fn read_notes(&mut self, now: Time) {
        self.inbox.mark_dirty(&VaultPath::new(INBOX));
        self.read_inbox(now, drop);
    }

    /// Looks at every note that is dirty or whose alarm has come, and reports each change.
    pub(super) fn read_inbox(&mut self, now: Time, mut changed: impl FnMut(Change)) {
        self.inbox.mark_due_dirty(now);
        self.lookups = Lookups::for_one_pass();
        while let Some(path) = self.inbox.next_dirty() {
            let entry = match self.read_note(&path, now) {
                Some((entry, _)) => Some(entry),
                None => match self.mark_below_dirty(&path).and_then(|()| self.why_ignored(&path)) {
                    Ok(reason) => reason.map(|reason| InboxEntry::new(Standing::Ignored(reason.into()))),
                    Err(error) => Some(InboxEntry::unreadable(&error, now)),
                },
            };
            self.inbox.put(&path, entry).map(&mut changed);
        }
        self.lookups = Lookups::default();
    }

    /// In case the path is or was a folder.
    fn mark_below_dirty(&mut self, path: &VaultPath) -> io::Result<()> {
        self.inbox.mark_known_below_dirty(path);
        if name::is_hidden(name::file_name(path)) {
            return Ok(());
        }
        let entries = self.vault.list(path)?;
        let is_link = || self.vault.stat(path).map(|meta| meta.is_some_and(|meta| meta.kind == FileKind::Other));
        if !entries.is_empty() && (path.as_str() == INBOX || !is_link()?) {
            for entry in
                entries.iter().filter(|entry| !litter::is_litter(&entry.name) || entry.kind == FileKind::Folder)
            {
                self.inbox.mark_dirty(&path.join(&entry.name));
            }
        }
        Ok(())
    }

    /// Reads the note at a path afresh. `None` if nothing is there that could be a task of its own.
    pub(super) fn read_note(&mut self, path: &VaultPath, now: Time) -> Option<(InboxEntry, Option<Note>)> {
        let file = name::file_name(path);
        let is_copy = !name::is_task(file) && name::is_conflict_copy(file);
        if !self.is_free_task(path) && (!is_copy || self.is_left_alone(path)) {
            return None;
        }
        let held = |reason: &str| Some((InboxEntry::new(Standing::Held(reason.into())), None));
        let content = match self.vault.read(path) {
            Ok(None) if file.contains('\u{fffd}') && self.is_listed(path) => {
                return held("its name is not UTF-8; rename it");
            }
            Ok(Some(_)) if is_copy => return held("it is a sync tool's conflict copy; merge or delete it"),
            Ok(content) => content?,
            Err(error) => return Some((InboxEntry::unreadable(&error, now), None)),
        };
        let file = content.facts();
        let note = match self.read_task(path, &content.bytes) {
            Ok(note) => note,
            Err(error) => return Some((InboxEntry::unreadable(&error, now), None)),
        };
        let mut entry = self.assess(path, file, &note, now).unwrap_or_else(|error| InboxEntry::unreadable(&error, now));
        if self.is_synced() {
            self.inbox.typing.suspect_delivery(path, &file);
        }
        self.inbox.typing.delay(path, &file, &note, &mut entry, self.config.typing_pause(), now);
        if let Some(recurrence) = entry.recurrence.take() {
            self.has_unsaved_schedules |= self.schedules.put(path, *recurrence);
        }
        Some((entry, note.ok()))
    }

    pub(super) fn assess(
        &self,
        path: &VaultPath,
        file: FileFacts,
        note: &Result<Note, Flaw>,
        now: Time,
    ) -> io::Result<InboxEntry> {
        let keys = note.as_ref().ok().map(|note| &note.keys);
        let host = self.host_facts(path, keys)?;
        let after = keys.map(|keys| host.settings(&[keys]).after).unwrap_or_default();
        let backlog = self.record.as_ref().map(|record| &record.backlog).filter(|backlog| !backlog.is_empty());
        let composed = name::composed(path);
        let missing_instructions = match self.config.rule(in_inbox(path)).and_then(|rule| rule.instructions.as_deref())
        {
            Some(file) if !self.vault.exists(file)? => Some(file),
            _ => None,
        };
        let candidate = Candidate {
            now,
            path,
            file,
            note,
            conversation: self.conversation.as_deref(),
            is_backlog: backlog.is_some_and(|backlog| backlog.contains(&backlog_key(path, file.identity.digest))),
            has_composed_double: composed != path.as_str() && self.is_listed(&composed),
            missing_instructions,
            missing_earlier: note.as_ref().map_or(Ok(None), |note| self.missing_earlier(note))?,
            earlier: self.earlier_run(path)?,
            schedules: &self.schedules,
            predecessors: self.predecessors(&after)?,
        };
        Ok(self.inbox.assess(&candidate, &host))
    }

    /// By the exact name, also where the filesystem takes two spellings for one.
    fn is_listed(&self, path: &str) -> bool {
        let entries = self.vault.list(name::parent(path)).or_log("list a note's folder");
        entries.into_iter().flatten().any(|entry| entry.name == name::file_name(path))
    }

    fn earlier_run(&self, path: &VaultPath) -> io::Result<EarlierRun> {
        let mut earlier = EarlierRun { in_done: self.vault.identities_at(&done_path(path))?, ..EarlierRun::default() };
        let is_its = |result: &LoopResult| name::composed(&result.task) == name::composed(path);
        let Some(last) = self.store.results_named(path)?.into_iter().rfind(is_its) else { return Ok(earlier) };
        if let Some(filed_at) = &last.filed_at {
            earlier.still_filed = self.vault.identities_at(filed_at)?.into_iter().next().map(|(path, _)| path);
        }
        if self.vault_repository().map_err(io::Error::other)?.is_some() {
            let changed = |folder: &str| self.vault.stat(folder).map(|meta| meta.map(|meta| meta.changed));
            let subfolder_changed = changed(last.filed_at.as_deref().map_or(DONE, name::parent))?;
            earlier.git = Some(GitFacts {
                has_report: self.vault.exists(&ended_folder(&last.id).join(REPORT))?,
                done_changed: changed(DONE)?.map(|at| subfolder_changed.map_or(at, |other| other.max(at))),
            });
        }
        Ok(EarlierRun { last: Some(last), ..earlier })
    }

    pub(super) fn predecessors(&self, after: &[String]) -> io::Result<Vec<Predecessor>> {
        after.iter().map(|task| Ok(Predecessor { name: task.clone(), fate: self.fate(task)? })).collect()
    }

    fn fate(&self, task: &str) -> io::Result<Fate> {
        Ok(if self.inbox.is_open(task, &self.journaled.loops) {
            Fate::Open
        } else if self.inbox.is_marked_done(task) {
            Fate::InDone
        } else if let Some(result) = self.last_result_named(task)? {
            Fate::Ended(Box::new(self.as_inherited(result)?))
        } else if let Some(result) = LoopId::parse(task).map_or(Ok(None), |id| self.result_by_id(&id))? {
            Fate::Ended(Box::new(self.as_inherited(result)?))
        } else if self.lies_in_done(task)? {
            Fate::InDone
        } else {
            Fate::Unknown
        })
    }

    fn lies_in_done(&self, task: &str) -> io::Result<bool> {
        let has_its_name = |entry: &FolderEntry| name::task_name(&entry.name) == name::task_name(task);
        Ok(self.vault.exists(&format!("{DONE}/{}.md", name::stem(task)))?
            || (name::is_ticket(task) && self.vault.list(DONE)?.iter().any(has_its_name)))
    }

    /// The host's index knows only what ran here. The history came along from wherever the vault was.
    fn last_result_named(&self, task: &str) -> io::Result<Option<LoopResult>> {
        let mut results = self.store.results_named(task)?;
        if results.is_empty() {
            for id in self.ended_loops_named(task)? {
                results.extend(
                    self.vault.ended_result(&id)?.filter(|it| name::task_name(&it.task) == name::task_name(task)),
                );
            }
            results.sort_by_key(|result| result.at);
        }
        Ok(results.pop())
    }
}
