//! What follows a landing: the records, the branches, a follow-up, and the words for it. All of it can be done again.

use anyhow::{Result, bail};
use itertools::Itertools;

use super::{Arrival, Lander};
use crate::log::OrLog;
use crate::machine::LoopId;
use crate::machine::landing::{Ending, MOST_MERGES};
use crate::note::Key;
use crate::text::{self, markdown};
use crate::vault::status::Decision;
use crate::workspace::worktree::landing::Target;
use crate::workspace::worktree::named;

/// A chain of follow-ups is never this long, unless its records were edited into a circle.
const LONGEST_CHAIN: usize = 100;

/// What came of a landing.
#[derive(Debug, Default)]
pub struct Account {
    pub has_landed: bool,
    pub has_follow_up: bool,
    pub words: String,
    /// The output of git or of the check.
    pub details: String,
}

impl Lander<'_> {
    pub(super) fn conclude(&self, target: &dyn Target, own: &Arrival, work: &str, ending: Ending) -> Result<Account> {
        let name = target.name();
        let mut account = match ending {
            Ending::AlreadyLanded => Account::already_on(target),
            Ending::Landed { is_checked: true } => Account::landed(format!("Checked, and landed on {name}.")),
            Ending::Landed { is_checked: false } => Account::landed(format!("Landed on {name}. It has no check.")),
            Ending::Conflicts(paths) => {
                return self.hand_on(target, own, work, &format!("it conflicts with {name} in {}", named(paths)), "");
            }
            Ending::CheckFailed(check) => {
                let fault = format!("the check of its merge into {name} {}", check.exit);
                return self.hand_on(target, own, work, &fault, &check.output);
            }
            Ending::Blocked(words) => {
                return Ok(Account::not_landed(format!("something is in the way in the checkout of {name}."), &words));
            }
            Ending::Untried(cause) => bail!(cause),
            Ending::Restless => bail!("{name} has moved during each of {MOST_MERGES} checks"),
        };
        let earlier = |later: &Arrival| {
            let id = LoopId::parse(later.ended.settings.get(&Key::Continues)?)?;
            Arrival::of(self.vault_state, &id).or_log("read the loop that a landed one continues")
        };
        for earlier in std::iter::successors(earlier(own), earlier).take(LONGEST_CHAIN) {
            let has_landed = target.work(&earlier.branch).and_then(|work| target.has(&work));
            if has_landed.or_log("look for an earlier loop's work") == Some(true) {
                self.put_away(target, &earlier).or_log("tidy after a landing");
            }
        }
        let branch = &own.branch.name;
        match self.put_away(target, own) {
            Ok(true) => {}
            Ok(false) => account.words += &format!(" The branch {branch} stays: it has more, or is checked out."),
            Err(error) => account.words += &format!(" Land it again to finish tidying up, which failed: {error:#}"),
        }
        Ok(account)
    }

    /// Deletes a loop's branch and marks it as landed. Says whether the branch is gone.
    fn put_away(&self, target: &dyn Target, Arrival { ended, branch, .. }: &Arrival) -> Result<bool> {
        let record = || self.vault_state.vault.record_decision(&ended.id, Decision::Landed, self.site.now());
        // The mark comes last, since `--all` goes by it. But format 1 knows its work only by the branch.
        if branch.commit.is_none() {
            record()?;
        }
        let is_gone = target.retire(&branch.name);
        record()?;
        is_gone
    }

    /// Hands a merge that does not work to a follow-up loop, unless none could help.
    fn hand_on(&self, target: &dyn Target, own: &Arrival, work: &str, fault: &str, output: &str) -> Result<Account> {
        let uncommitted = target.uncommitted_base(work)?;
        if !uncommitted.is_empty() {
            let advice = format!("It stands on files that you have not committed; commit {} first", named(uncommitted));
            return Ok(Account::not_landed(format!("{fault}. {advice}."), output));
        }
        // It has passed on these very files, and so would the next one.
        if own.ended.settings.contains_key(&Key::Continues) && target.builds_on(work, &target.tip()?)? {
            return Ok(Account::not_landed(format!("{fault}, though it passed in the loop's own worktree."), output));
        }
        let note = self.vault_state.follow_up_merge(&own.ended.id, target.name(), fault, output, self.site.now())?;
        let account = Account::not_landed(format!("{fault}. The follow-up {note} takes that on."), output);
        Ok(Account { has_follow_up: true, ..account })
    }
}

impl Account {
    pub(super) fn landed(words: String) -> Self {
        Self { has_landed: true, words, ..Self::default() }
    }

    pub(super) fn already_on(target: &dyn Target) -> Self {
        Self::landed(format!("Its work is on {} already.", target.name()))
    }

    pub(super) fn not_landed(why: String, details: &str) -> Self {
        Self { words: format!("Not landed: {why}"), details: text::tail(details, 2000), ..Self::default() }
    }

    pub(super) fn failure(error: &anyhow::Error) -> Self {
        let error = format!("{error:#}");
        let mut lines = error.lines();
        Self::not_landed(text::sentence(lines.next().unwrap_or_default()), &lines.join("\n"))
    }

    pub(super) fn markdown(&self) -> String {
        let words = markdown::inline(&self.words.replace('`', ""));
        if self.details.is_empty() { words } else { format!("{words}\n\n{}", markdown::block(&self.details)) }
    }
}
