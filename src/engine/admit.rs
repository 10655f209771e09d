//! From the queue to a loop.

use std::collections::BTreeSet;
use std::io;

use anyhow::{Result, anyhow, ensure};

use super::inbox::{Change, Standing};
use super::{Engine, Live, Notice, VaultState};
use crate::machine::layers::SettingLayers;
use crate::machine::queue::Lane;
use crate::machine::slot::{self, Until, Wait};
use crate::machine::tracked::{FileIdentity, TrackedFile};
use crate::machine::{Decision, Host, Loop, RECHECK, Time};
use crate::note::{Note, Settings, name};
use crate::supervisor::JobRunner;
use crate::vault::Flag;
use crate::vault::layout::{INBOX, ended_folder, live_folder};

/// So many loops are begun before gestures get their turn again.
const PER_TURN: usize = 4;

impl<C: JobRunner> Engine<C> {
    pub(super) fn read_inbox(&mut self) {
        let mut changes = Vec::new();
        self.vault_state.read_inbox(self.now, |change| changes.push(change));
        changes.into_iter().for_each(|change| self.take_change(change));
    }

    fn take_change(&mut self, Change { path, old }: Change) {
        let new = self.vault_state.inbox.entries.get(&path).cloned();
        if old.as_ref().map(|old| (&old.standing, &old.hints)) != new.as_ref().map(|new| (&new.standing, &new.hints)) {
            self.mark_queue_dirty();
        }
        if [&old, &new].iter().any(|entry| entry.as_ref().is_some_and(|entry| entry.standing == Standing::Backlog)) {
            self.chores.mark_requests_dirty();
        }
        let Some(new) = new else { return };
        self.mark_dirty_where(|state| {
            state.away.is_some() && state.note.mark.zip(new.mark).is_some_and(|(own, new)| own.resembles(new))
        });
        if let Standing::Held(reason) | Standing::AlreadyRun(reason) = &new.standing
            && old.as_ref().is_none_or(|old| old.standing != new.standing)
        {
            self.notices.push(Notice::Said(format!("{path} is held: {reason}")));
        }
        if old.is_none_or(|old| old.hints != new.hints) {
            self.notices.extend(new.hints.iter().map(|hint| Notice::Said(format!("{path}: {hint}"))));
        }
    }

    /// Begins loops for the first notes that can start.
    pub(super) fn admit(&mut self) {
        self.admission = Decision::default();
        let admitted = self.admit_some();
        if self.report(INBOX, admitted).is_none() {
            self.admission.recheck = Some(self.now + RECHECK);
        }
    }

    fn admit_some(&mut self) -> Result<()> {
        let (mut closed, mut lacking) = (BTreeSet::new(), None);
        let mut begun = 0;
        while let Some((lane, rank)) = self.vault_state.inbox.queue.first(&closed) {
            let (lane, path) = (lane.clone(), rank.path.clone());
            if begun == PER_TURN {
                self.mark_queue_dirty();
                break;
            }
            if let Some(wait) = self.vault_state.lane_wait(&lane, self.now) {
                wait.until.plan(&mut self.admission, self.now);
                lacking = lacking.or((wait.until == Until::Agent).then_some(wait.reason));
                closed.insert(lane);
            } else if self.is_stopped()? {
                break;
            } else {
                self.begin(&path)?;
                begun += 1;
            }
        }
        lacking.map_or(Ok(()), |reason| Err(anyhow!("tasks wait, because {reason}")))
    }

    fn is_stopped(&self) -> io::Result<bool> {
        // A flag that asks for one iteration is for the queue only if no loop is about to take it.
        let is_wanted = |state: &Loop| state.stage().is_some() || !state.has_begun();
        let lets_one_pass = || {
            io::Result::Ok(
                self.vault_state.vault.flag(Flag::Iterate)?.is_some()
                    && !self.vault_state.journaled.loops.values().any(is_wanted),
            )
        };
        Ok(self.shutdown.is_some() || (self.vault_state.vault.flag(Flag::Stop)?.is_some() && !lets_one_pass()?))
    }

    /// Begins a loop for the note, unless a fresh look shows that it is no longer first in line.
    fn begin(&mut self, path: &str) -> Result<()> {
        let (entry, note) = self.vault_state.look(path, self.now).unzip();
        let mark = entry.as_ref().and_then(|entry| entry.mark);
        if let Some(change) = self.vault_state.inbox.put(path, entry) {
            self.take_change(change);
            return Ok(());
        }
        let (Some(Some(note)), Some(mark)) = (note, mark) else { return Ok(()) };
        if self.is_claimed(path, mark)? {
            return Ok(());
        }
        let id = self.new_id(path)?;
        let state = self.vault_state.new_loop(id.clone(), path, &note, mark, self.now)?;
        self.vault_state.inbox.put(path, None);
        self.vault_state.journaled.loops.insert(id.clone(), state);
        self.live.insert(id.clone(), Live::default());
        self.reconcile(&id);
        Ok(())
    }

    /// Whether the note turns out to be a loop's own, renamed, though no event has said so yet.
    fn is_claimed(&mut self, path: &str, mark: FileIdentity) -> Result<bool> {
        let mut suspects = Vec::new();
        for state in self.vault_state.journaled.loops.values() {
            if state.note.mark.is_some_and(|own| own.resembles(mark))
                && !self.vault_state.vault.exists(&state.note.path)?
            {
                suspects.push(state.id.clone());
            }
        }
        for id in suspects {
            self.reconcile(&id);
            ensure!(!self.problems.contains_key(&id), "{path} waits, because it may be the note of {id}");
        }
        self.read_inbox();
        Ok(!self.vault_state.inbox.entries.contains_key(path))
    }

    fn new_id(&mut self, path: &str) -> io::Result<String> {
        let mut id = name::slug(name::stem(path)) + "-";
        loop {
            id += &format!("{:04x}", self.ids.u16(..));
            let vault = &self.vault_state.vault;
            if !(self.live.contains_key(&id) || vault.exists(&live_folder(&id))? || vault.exists(&ended_folder(&id))?) {
                return Ok(id);
            }
        }
    }
}

impl VaultState {
    /// What the notes of a lane are waiting for.
    pub(super) fn lane_wait(&self, lane: &Lane, now: Time) -> Option<Wait> {
        let site = self.site("", false);
        match lane {
            Lane::Asking { agent } => {
                let settings = Settings { agent: agent.clone(), ..Settings::default() };
                site.agents(&settings).err().map(|fault| Wait::new(fault, Until::Agent))
            }
            Lane::Working { agent, workdir, worktree } => {
                let settings = Settings {
                    agent: agent.clone(),
                    workdir: workdir.clone(),
                    worktree: *worktree,
                    ..Settings::default()
                };
                slot::find(&settings, None, &self.journaled.ledger, &site, now).err()
            }
        }
    }

    pub(super) fn new_loop(
        &self,
        id: String,
        path: &str,
        note: &Note,
        mark: FileIdentity,
        now: Time,
    ) -> io::Result<Loop> {
        let site = self.site(path, note.outside);
        let namesakes = self.vault.namesakes(path)?;
        // The note may be moved before the first step has read it, and its check holds all the same.
        let mut terms = SettingLayers::default();
        terms.take_note(&note.keys, false, &site);
        Ok(Loop {
            terms,
            id,
            title: note.title.clone().unwrap_or_else(|| name::stem(path).into()),
            started_at: now,
            note: TrackedFile::new(path, Some(mark), namesakes),
            origin: path.into(),
            origin_digest: mark.digest,
            outside: site.is_outside(),
            conversation: note.conversation.clone(),
            inherited: self.inheritance(&site.defaults().with(&note.keys).after)?,
            ..Loop::default()
        })
    }
}
