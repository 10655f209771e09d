//! Takes the values of copied files out of a job's result, which is shown in the vault.

use crate::machine::outcome::{Check, JobResult};
use crate::workspace::worktree::Mask;

pub fn mask(result: &mut JobResult, mask: &Mask) {
    if !mask.is_empty() {
        for text in texts(result) {
            *text = mask.apply(text).into_owned();
        }
    }
}

/// What an agent or a command of its own has written.
fn texts(result: &mut JobResult) -> Vec<&mut String> {
    fn output(check: &mut Option<Check>) -> impl Iterator<Item = &mut String> {
        check.iter_mut().map(|check| &mut check.output)
    }
    match result {
        JobResult::NeverStarted | JobResult::Lost => Vec::new(),
        JobResult::Refused(cause) => vec![cause],
        JobResult::Prepared(it) => {
            output(&mut it.setup).chain(it.start.iter_mut().flat_map(|start| &mut start.remarks)).collect()
        }
        JobResult::Iterated(it) => {
            let reasons = it.reply.refused.iter_mut().map(|refusal| &mut refusal.why);
            let words = [&mut it.reply.answer, &mut it.reply.errors].into_iter().chain(reasons);
            output(&mut it.check).chain(words).chain(&mut it.commits).chain(&mut it.signals.question).collect()
        }
        JobResult::Audited(it) => {
            let altered = it.altered.iter_mut().flat_map(|it| output(&mut it.check).chain([&mut it.diff]));
            altered.chain(&mut it.flaw).collect()
        }
        JobResult::Reviewed(it) => vec![&mut it.run.reply.answer, &mut it.run.reply.errors],
        JobResult::Checked(check) => vec![&mut check.output],
        JobResult::Collected(changes) => changes
            .branch
            .iter_mut()
            .flat_map(|it| it.remarks.iter_mut().chain([&mut it.commits, &mut it.patch]))
            .collect(),
    }
}
