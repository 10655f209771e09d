//! The ended loop that a new one carries on: the one that `continues` names, or that of a note that was moved back.

use std::io;

use crate::engine::VaultState;
use crate::machine::LoopId;
use crate::machine::filing::LoopResult;
use crate::machine::task::{Author, Task};
use crate::note::{Settings, name};

impl VaultState {
    /// Gives a task the answer and the work of the loop that it continues.
    pub(super) fn continue_earlier(&self, task: &mut Task, settings: &Settings) -> io::Result<()> {
        let earlier = match settings.continues.as_deref().and_then(LoopId::parse) {
            Some(id) => self.result_by_id(&id)?,
            None if settings.every.is_some() => None,
            None => self.moved_back(task)?,
        };
        let Some(earlier) = earlier.map(|earlier| self.as_inherited(earlier)).transpose()? else { return Ok(()) };
        task.inherited.push(earlier.inheritance(&earlier.id));
        // What a stranger began has a stranger's rights to the end.
        if !matches!(earlier.author, Author::Person | Author::Schedule) {
            task.author = earlier.author;
        }
        Ok(())
    }

    /// Doubts pass on only with work that has not landed: to land it was to accept them.
    pub(in crate::engine) fn as_inherited(&self, mut result: LoopResult) -> io::Result<LoopResult> {
        if !result.doubts.is_empty() && self.vault.ended_status(&result.id)?.is_some_and(|it| it.landed.is_some()) {
            result.doubts.clear();
        }
        Ok(result)
    }

    /// Format 1 kept results on the host alone.
    pub fn result_by_id(&self, id: &LoopId) -> io::Result<Option<LoopResult>> {
        if let Some(result) = self.vault.ended_result(id)? {
            return Ok(Some(result));
        }
        let Some(status) = self.vault.ended_status(id)? else { return Ok(None) };
        Ok(self.store.results_named(&status.task)?.into_iter().find(|result| result.id == *id))
    }

    fn moved_back(&self, task: &Task) -> io::Result<Option<LoopResult>> {
        let path = &task.note.path;
        let is_its = |result: &LoopResult| name::composed(&result.task) == name::composed(path);
        let Some(last) = self.store.results_named(path)?.into_iter().rfind(is_its) else { return Ok(None) };
        let Some(filed_at) = &last.filed_at else { return Ok(None) };
        let is_same_file = self.vault.stat(path)?.is_some_and(|file| file.appeared() < last.at);
        let is_back = (is_same_file || last.digests.contains(&task.origin_digest)) && !self.vault.exists(filed_at)?;
        Ok((is_back || self.goes_on_from(path, filed_at)?).then_some(last))
    }

    /// A sync tool brings a note back if its author was still typing when half of it ran.
    fn goes_on_from(&self, path: &str, filed_at: &str) -> io::Result<bool> {
        let both = self.vault.read(path)?.zip(self.vault.read(filed_at)?);
        Ok(both.is_some_and(|(whole, start)| whole.bytes.starts_with(start.bytes.trim_ascii_end())))
    }
}
