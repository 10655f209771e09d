//! Lands one loop after another: merge, try, and only then move the target.
//!
//! The move is the only step that cannot be done again, and git makes it whole or not at all. Whatever follows it is
//! made good by the next landing, which finds the work on the target.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, bail};
use chrono::Utc;
use itertools::Itertools;

use crate::cli::follow_up;
use crate::engine::VaultState;
use crate::log::OrLog;
use crate::machine::LoopId;
use crate::machine::filing::LoopResult;
use crate::machine::outcome::{Branch, Check, Interruption, JobResult};
use crate::machine::slot::Place;
use crate::note::Key;
use crate::process::Waker;
use crate::supervisor::{JobEvent, JobRunner, Pool};
use crate::text;
use crate::vault::status::Decision;
use crate::workspace::worktree::landing::{Candidate, Moved, Proposal, Target};
use crate::workspace::worktree::named;

/// How often a landing begins anew, when the target has moved during its check.
const TRIES: usize = 5;

pub struct Lander<'a> {
    vault_state: &'a VaultState,
    pool: Pool,
    waker: Waker,
    /// The loops that did not land, with their commits, if those that build on them are to be passed over.
    left_behind: Option<Vec<(LoopId, String)>>,
}

/// What came of a landing.
#[derive(Default)]
pub struct Account {
    pub has_landed: bool,
    pub has_follow_up: bool,
    pub words: String,
    /// The output of git or of the check.
    pub details: String,
}

/// One loop's work, on its way to its target.
struct Landing {
    ended: LoopResult,
    title: String,
    branch: Branch,
    target: Target,
    work: String,
}

impl<'a> Lander<'a> {
    pub fn new(vault_state: &'a VaultState, skips_followers: bool) -> Result<Self> {
        crate::paths::make_state_home()?;
        Ok(Self {
            vault_state,
            pool: Pool::default(),
            waker: Waker::new()?,
            left_behind: skips_followers.then(Vec::new),
        })
    }

    pub fn land(&mut self, id: &LoopId) -> Result<Account> {
        let status = self.vault_state.vault.ended_status(id)?.context("it has not ended")?;
        let ended = follow_up::result_of(self.vault_state, id)?;
        let (repository, branch) = branch_of(&ended).context("it had no worktree, so its work is where it was done")?;
        if branch.commit.is_some() && branch.commit == branch.base {
            return Ok(Account::landed("It changed nothing, so there is nothing to land.".into()));
        }
        let target = Target::of(repository, branch.target.as_deref())?;
        let _turn = self.take_turn(&target)?;
        let work = target.work(&branch.name, branch.commit.as_deref())?;
        let landing = Landing { branch: branch.clone(), title: text::one_line(&status.title, 72), ended, target, work };
        for (other, commit) in self.left_behind.iter().flatten() {
            // The commit of a loop in another repository is unknown here.
            if landing.target.builds_on(&landing.work, commit).unwrap_or(false) {
                return Ok(Account::not_landed(format!("it builds on {other}, which has not landed."), ""));
            }
        }
        let account = self.merge(&landing);
        if !account.as_ref().is_ok_and(|account| account.has_landed) {
            self.left_behind.iter_mut().for_each(|left| left.push((id.clone(), landing.work.clone())));
        }
        account
    }

    fn merge(&mut self, landing: &Landing) -> Result<Account> {
        let Landing { target, work, title, branch, .. } = landing;
        let name = &target.name;
        for _ in 0..TRIES {
            let candidate = match target.propose(work, title, &branch.name)? {
                Proposal::AlreadyLanded => return self.conclude(landing, format!("Its work is on {name} already.")),
                Proposal::Conflicts(paths) => {
                    return self.fall(landing, &format!("it conflicts with {name} in {}", named(paths)), "");
                }
                Proposal::Merged(candidate) => candidate,
            };
            let check = self.try_out(landing, &candidate)?;
            if let Some(check) = check.as_ref().filter(|check| !check.passed()) {
                return self.fall(
                    landing,
                    &format!("the check of its merge into {name} {}", check.exit),
                    &check.output,
                );
            }
            match target.move_to(&candidate)? {
                Moved::Yes if check.is_some() => {
                    return self.conclude(landing, format!("Checked, and landed on {name}."));
                }
                Moved::Yes => return self.conclude(landing, format!("Landed on {name}. It has no check.")),
                Moved::Blocked(words) => {
                    return Ok(Account::not_landed(
                        format!("something is in the way in the checkout of {name}."),
                        &words,
                    ));
                }
                Moved::Overtaken => {}
            }
        }
        bail!("{name} has moved during each of {TRIES} checks")
    }

    /// `None` if there is nothing to try.
    fn try_out(&mut self, Landing { ended, target, .. }: &Landing, merge: &Candidate) -> Result<Option<Check>> {
        let (vault_state, store) = (self.vault_state, &self.vault_state.store);
        let hook_onto = target.has_merge_hook()?.then(|| merge.onto.clone());
        if hook_onto.is_none() && vault_state.settings_for(&ended.task, &ended.settings)?.verify.is_none() {
            return Ok(None);
        }
        // One id serves all landings on a target, so each finds what a killed one has left.
        let digest = text::digest(format!("{} {}", store.root().display(), target.identity()?));
        let id = LoopId::parse(&format!("landing-{digest:x}")).context("it has no id")?;
        let job = vault_state.trial_job(&id, ended, &merge.commit, hook_onto)?;
        let folder = format!("loops/{id}");
        if job.id.lock.exists() {
            self.pool.recover(job.id.clone());
            self.pool.end(&id);
            self.await_job();
            store.remove(&folder)?;
            store.make_folder(&folder)?;
        }
        self.pool.offer(&job.id)?;
        self.pool.start(job);
        let result = self.await_job().output(JobResult::try_as_checked);
        store.remove(&folder).or_log("tidy after a landing");
        match result {
            Ok(check) => Ok(Some(check)),
            Err(Interruption::Refused(cause)) => bail!("its check could not be run: {cause}"),
            Err(Interruption::NeverStarted | Interruption::Lost) => bail!("its check was cut short"),
        }
    }

    fn await_job(&mut self) -> JobResult {
        loop {
            for event in self.pool.wait(&self.waker, None) {
                if let JobEvent::Ended { outcome, .. } = event {
                    return outcome.result;
                }
            }
        }
    }

    /// Marks the loop as landed, with those that it continues, and deletes their branches.
    fn conclude(&self, Landing { ended, target, branch, .. }: &Landing, mut words: String) -> Result<Account> {
        let vault = &self.vault_state.vault;
        let tidy = |ended: &LoopResult, branch: &Branch| {
            vault.record_decision(&ended.id, Decision::Landed, Utc::now())?;
            target.retire(&branch.name)
        };
        if tidy(ended, branch).or_log("tidy after a landing") != Some(true) {
            words += &format!(" The branch {} stays: it has more, or is checked out.", branch.name);
        }
        let earlier = |later: &LoopResult| {
            follow_up::result_of(self.vault_state, &LoopId::parse(later.settings.get(&Key::Continues)?)?).ok()
        };
        for ended in std::iter::successors(earlier(ended), earlier).take(100) {
            let Some((_, branch)) = branch_of(&ended) else { break };
            if target.work(&branch.name, branch.commit.as_deref()).and_then(|work| target.has(&work)).unwrap_or(false) {
                tidy(&ended, branch).or_log("tidy after a landing");
            }
        }
        Ok(Account::landed(words))
    }

    /// Hands a merge that does not work to a follow-up loop, unless none could help.
    fn fall(&self, Landing { ended, target, work, .. }: &Landing, fault: &str, output: &str) -> Result<Account> {
        let uncommitted = target.uncommitted_base(work)?;
        if !uncommitted.is_empty() {
            let advice = format!("It stands on files that you have not committed; commit {} first", named(uncommitted));
            return Ok(Account::not_landed(format!("{fault}. {advice}."), output));
        }
        // It has passed on these very files, and so would the next one.
        if ended.settings.contains_key(&Key::Continues) && target.builds_on(work, &target.tip()?)? {
            return Ok(Account::not_landed(format!("{fault}, though it passed in the loop's own worktree."), output));
        }
        let note = follow_up::for_landing(self.vault_state, ended, &target.name, fault, output)?;
        let account = Account::not_landed(format!("{fault}. The follow-up {note} takes that on."), output);
        Ok(Account { has_follow_up: true, ..account })
    }

    /// Waits until no other landing, of any vault, is under way on this target.
    fn take_turn(&self, target: &Target) -> Result<File> {
        let folder = self.vault_state.store.home().join("landings");
        fs_err::create_dir_all(&folder)?;
        let turn = File::from(fs_err::File::create(folder.join(format!("{:x}", text::digest(target.identity()?))))?);
        turn.lock()?;
        Ok(turn)
    }
}

fn branch_of(ended: &LoopResult) -> Option<(&Path, &Branch)> {
    ended.place.as_ref().and_then(Place::repository).zip(ended.branch.as_ref())
}

impl Account {
    fn landed(words: String) -> Self {
        Self { has_landed: true, words, ..Self::default() }
    }

    fn not_landed(why: String, details: &str) -> Self {
        Self { words: format!("Not landed: {why}"), details: text::tail(details, 2000), ..Self::default() }
    }

    pub fn failure(error: &anyhow::Error) -> Self {
        let error = format!("{error:#}");
        let mut lines = error.lines();
        Self::not_landed(text::sentence(lines.next().unwrap_or_default()), &lines.join("\n"))
    }
}
