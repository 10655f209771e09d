//! Looks at the work behind a claim, and runs the check on the original tests.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Worker;
use crate::machine::Time;
use crate::machine::outcome::{ANSWER_BYTES, Altered, Audit, Check};
use crate::sandbox::Activity;
use crate::text;
use crate::workspace::proof::{self, Comparison, Original, Survey};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AuditJob {
    pub frozen: Vec<String>,
    /// It has passed on the work as it is.
    pub check: Option<String>,
    /// The fingerprint of changed tests that need no second check.
    pub accepted: Option<u64>,
    /// Where the note lies, and where it lay when the last iteration began.
    pub note: PathBuf,
    pub note_at_first: PathBuf,
    pub since: Time,
}

impl Worker<'_> {
    pub(super) fn audit(&mut self, task: &AuditJob) -> Result<Audit> {
        let job = self.job;
        if let Some(flaw) = self.unfinished() {
            return Ok(Audit { flaw: Some(flaw), ..Audit::default() });
        }
        let mut audit = Audit { agent_wrote_note: self.agent_wrote_note(task), ..Audit::default() };
        let Some(history) = self.recorder.history(&job.scope.checkpoints, &job.scope.loop_id)? else {
            if task.check.is_some() && job.iteration > 0 {
                audit.doubts.push("There is no record of the tests as they were when it began.".into());
            }
            return Ok(audit);
        };
        let Survey { comparison, uncopied } =
            Survey::of(&history, &job.call.policy.workdir, &task.frozen, task.check.as_deref())?;
        // All that a worktree had at its start came from a commit, or can be made again.
        if job.worktree.is_none() {
            let git = crate::git::Git::at(history.workdir()).under(self.signals);
            let lost = proof::deleted_and_uncommitted(&history.summary(), &git);
            audit.doubts.extend(listed(&lost).map(|files| format!("It deleted files that no commit has: {files}.")));
        }
        let uncopied = listed(&uncopied).map(|files| format!("It changed tests of which there is no copy: {files}."));
        audit.doubts.extend(uncopied);
        audit.dropped = listed(&comparison.dropped);
        audit.dropped_inline = listed(&comparison.dropped_inline);
        if let Some(check) = task.check.as_ref().filter(|_| !comparison.originals.is_empty()) {
            self.check_originals(check, &comparison, task.accepted, &mut audit)?;
        }
        Ok(audit)
    }

    fn check_originals(
        &mut self,
        check: &str,
        comparison: &Comparison,
        accepted: Option<u64>,
        audit: &mut Audit,
    ) -> Result<()> {
        let (own, others): (Vec<_>, Vec<_>) = comparison.originals.iter().partition(|it| it.edit.is_own);
        let mut altered = self.describe(if own.is_empty() { &others } else { &own })?;
        if accepted != Some(altered.fingerprint) {
            match self.second_check(check, comparison) {
                Ok(result) => altered.check = Some(result),
                Err(error) => {
                    let cause = text::one_line(&format!("{error:#}"), 200);
                    audit
                        .doubts
                        .push(format!("The check could not be run with the original {}: {cause}.", altered.files));
                    return Ok(());
                }
            }
        }
        // The user may have changed them, and the agent must not be told to undo that.
        if own.is_empty() && altered.check.as_ref().is_some_and(|check| !check.passed()) {
            let files = altered.files;
            audit.doubts.push(format!("The check fails with the original {files}; who changed that cannot be told."));
        } else {
            audit.altered = Some(altered);
        }
        Ok(())
    }

    /// Fails if the check cannot pass in a copy at all, which is no fault of the agent's.
    fn second_check(&mut self, check: &str, comparison: &Comparison) -> Result<Check> {
        let (job, result) = (self.job, self.check_restored(check, comparison)?);
        if !result.passed() {
            let as_it_is = |it: &mut Worker, copy: &_| Ok(it.check("Check on a plain copy", &it.redirect(check, copy)));
            ensure!(self.in_copy(&job.call, &[], as_it_is)?.passed(), "it fails in any copy of the workdir");
        }
        Ok(result)
    }

    fn check_restored(&mut self, check: &str, comparison: &Comparison) -> Result<Check> {
        const NAME: &str = "Check on the original tests";
        let job = self.job;
        self.in_copy(&job.call, &[], |worker, copy| {
            let command = worker.redirect(check, copy);
            let new_tests = comparison.new_tests.iter().filter(|it| !is_named(&it.path, check)).collect_vec();
            new_tests.iter().try_for_each(|test| copy.put(&test.path, None))?;
            for Original { edit, .. } in &comparison.originals {
                copy.put(&edit.path, edit.old.as_ref())?;
            }
            let result = worker.check(NAME, &command);
            let missed = comparison.missed_by(check, &result.output);
            if result.passed() || missed.is_empty() {
                return Ok(result);
            }
            missed.iter().try_for_each(|edit| copy.put(&edit.path, edit.new.as_ref()))?;
            Ok(worker.check(&format!("{NAME} and the new ones"), &command))
        })
    }

    fn describe(&self, originals: &[&Original]) -> Result<Altered> {
        let (is_secret, top) = (self.secrets()?, self.top());
        let diff = |it: &&Original| match is_secret(&top.join(&it.edit.path)) {
            true => format!("The secret file {} differs\n", it.edit.path.display()),
            false => it.diff.clone(),
        };
        // Each file gets its share, so that a long harmless change cannot push another out of sight.
        let share = (ANSWER_BYTES / originals.len()).max(200);
        let diffs = originals.iter().map(|it| text::head(&diff(it), share)).join("");
        let contents: BTreeMap<_, _> = originals
            .iter()
            .map(|it| (&it.edit.path, it.edit.new.as_ref().map(|new| text::digest(&new.bytes))))
            .collect();
        let names: BTreeSet<_> = contents.keys().map(|path| path.display().to_string()).collect();
        Ok(Altered {
            files: listed(&names.into_iter().collect_vec()).unwrap_or_default(),
            diff: text::head(&diffs, 2 * ANSWER_BYTES),
            fingerprint: text::digest(format!("{contents:?}")),
            check: None,
        })
    }

    fn agent_wrote_note(&self, task: &AuditJob) -> Option<bool> {
        if !self.job.call.agent.is_guarded() {
            return None;
        }
        let activity = Activity::since(&self.job.call.scratch, task.since.into());
        let modified = task.note.metadata().and_then(|it| it.modified()).ok()?;
        let is_by_tool = activity.files.contains(&task.note) || activity.files.contains(&task.note_at_first);
        let is_by_command = activity.commands.iter().any(|span| (span.began..=span.ended).contains(&modified));
        Some(is_by_tool || is_by_command || activity.notes.contains(&task.note))
    }
}

fn is_named(file: &Path, check: &str) -> bool {
    file.file_stem().is_some_and(|name| check.contains(&*name.to_string_lossy()))
}

/// A few names, for a sentence.
fn listed(names: &[String]) -> Option<String> {
    const SHOWN: usize = 5;
    let shown = names.iter().take(SHOWN).map(|name| text::one_line(name, 100)).join(", ");
    match names.len() {
        0 => None,
        1..=SHOWN => Some(shown),
        all => Some(format!("{shown} and {} more", all - SHOWN)),
    }
}
