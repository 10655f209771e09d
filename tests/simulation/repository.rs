//! The user's repository, as a graph of commits. The dice say which merges conflict and which fail the check.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result};
use ralph::machine::landing::{Candidate, Merge, Move};
use ralph::machine::outcome::Branch;
use ralph::supervisor::Job;
use ralph::workspace::worktree::landing::Target;
use ralph::workspace::worktree::snapshot::Base;

use crate::world::{Door, World};

const TARGET: &str = "main";

pub struct Repository {
    commits: Vec<Commit>,
    pub tip: usize,
    pub branches: BTreeSet<String>,
    /// Where each loop's branch began, and where it ended.
    starts: BTreeMap<String, usize>,
    pub works: BTreeMap<String, usize>,
    /// What came of merging the second into the first. `None` is a conflict.
    merges: BTreeMap<(usize, usize), Option<usize>>,
    /// For a script: the tasks whose merges conflict, and those whose merges fail the check.
    pub conflicting: BTreeSet<usize>,
    pub breaking: BTreeSet<usize>,
    /// The loop that each commit was last offered for, and the commits that the check has passed on.
    offered: BTreeMap<usize, String>,
    passed: BTreeSet<usize>,
    /// The loops that have had a merge that conflicts, or that fails the check alone.
    pub in_trouble: BTreeSet<String>,
}

struct Commit {
    /// Itself too.
    ancestors: BTreeSet<usize>,
    passes: bool,
}

impl Default for Repository {
    fn default() -> Self {
        let (tip, branches, starts, works, merges, conflicting, breaking, offered, passed, in_trouble) =
            Default::default();
        let commits = vec![Commit { ancestors: [0].into(), passes: true }];
        Self { commits, tip, branches, starts, works, merges, conflicting, breaking, offered, passed, in_trouble }
    }
}

impl Repository {
    fn commit(&mut self, parents: &[usize], passes: bool) -> usize {
        let inherited = parents.iter().flat_map(|&parent| self.commits[parent].ancestors.iter().copied());
        let ancestors = inherited.chain([self.commits.len()]).collect();
        self.commits.push(Commit { ancestors, passes });
        self.commits.len() - 1
    }

    fn contains(&self, tip: usize, commit: usize) -> bool {
        self.commits[tip].ancestors.contains(&commit)
    }

    pub fn has_work_of(&self, id: &str) -> bool {
        self.contains(self.tip, self.works[id])
    }

    /// Runs the check on the last commit of a batch, which begins with this loop.
    pub fn check(&mut self, commit: usize, first: &str) -> bool {
        if self.commits[commit].passes {
            self.passed.insert(commit);
        } else if self.offered[&commit] == first {
            self.in_trouble.insert(first.into());
        }
        self.commits[commit].passes
    }

    pub fn user_commits(&mut self) {
        self.tip = self.commit(&[self.tip], true);
    }

    pub fn begin_branch(&mut self, job: &Job) {
        let Some(worktree) = &job.worktree else { return };
        let revision = worktree.start_from.as_deref().map(|typed| Base::parse(typed).revision);
        let start = revision.filter(|revision| revision != TARGET).map_or(self.tip, |revision| number(&revision));
        self.starts.entry(job.id.loop_id.to_string()).or_insert(start);
    }

    /// The agent has merged the work of its predecessors, and added its own.
    pub fn end_branch(&mut self, job: &Job, passes: bool) -> Option<Branch> {
        let (worktree, id) = (job.worktree.as_ref()?, job.id.loop_id.as_str());
        let start = *self.starts.get(id)?;
        if !self.works.contains_key(id) {
            let earlier = worktree.predecessors.iter().filter_map(|earlier| earlier.commit.as_deref().map(number));
            let work = self.commit(&earlier.chain([start]).collect::<Vec<_>>(), passes);
            self.works.insert(id.into(), work);
            self.branches.insert(worktree.branch.clone());
        }
        Some(Branch {
            name: worktree.branch.clone(),
            commits: "a commit".into(),
            diffstat: "a file".into(),
            base: Some(name(start)),
            commit: Some(name(self.works[id])),
            target: Some(TARGET.into()),
            ..Branch::default()
        })
    }
}

fn name(commit: usize) -> String {
    format!("{commit:040}")
}

pub fn number(commit: &str) -> usize {
    commit.parse().unwrap()
}

fn loop_of(branch: &str) -> &str {
    branch.strip_prefix("ralph/").unwrap()
}

impl World {
    fn merge(&mut self, onto: usize, work: usize, id: &str) -> Option<usize> {
        if self.repository.contains(work, onto) {
            return Some(work);
        }
        let task = self.witness.task_of(id).unwrap();
        let (conflicts, breaks) = match self.supervisors.script {
            Some(_) => (self.repository.conflicting.contains(&task), self.repository.breaking.contains(&task)),
            None => (self.one_in(4), self.one_in(3)),
        };
        let repository = &mut self.repository;
        if !repository.merges.contains_key(&(onto, work)) {
            let merged = (!conflicts).then(|| repository.commit(&[onto, work], !breaks));
            repository.merges.insert((onto, work), merged);
        }
        repository.merges[&(onto, work)]
    }
}

impl Target for Door {
    fn name(&self) -> &str {
        TARGET
    }

    fn identity(&self) -> &str {
        TARGET
    }

    fn has_merge_hook(&self) -> bool {
        false
    }

    fn tip(&self) -> Result<String> {
        Ok(name(self.enter()?.repository.tip))
    }

    fn work(&self, branch: &Branch) -> Result<String> {
        drop(self.enter()?);
        branch.commit.clone().context("it has no commit")
    }

    fn has(&self, work: &str) -> Result<bool> {
        self.builds_on(&self.tip()?, work)
    }

    fn builds_on(&self, work: &str, other: &str) -> Result<bool> {
        Ok(self.enter()?.repository.contains(number(work), number(other)))
    }

    fn uncommitted_base(&self, _work: &str) -> Result<Vec<PathBuf>> {
        Ok(self.enter().map(|_| Vec::new())?)
    }

    fn merge(&self, onto: &str, work: &str, _title: &str, branch: &str) -> Result<Merge> {
        let (mut world, id) = (self.enter()?, loop_of(branch));
        if world.repository.contains(number(onto), number(work)) {
            return Ok(Merge::AlreadyLanded);
        }
        let Some(commit) = world.merge(number(onto), number(work), id) else {
            world.repository.in_trouble.insert(id.into());
            return Ok(Merge::Conflicts(vec!["<% file %>".into()]));
        };
        world.repository.offered.insert(commit, id.into());
        Ok(Merge::Clean(Candidate { onto: onto.into(), commit: name(commit), to_sign: None }))
    }

    fn move_to(&self, batch: &[Candidate]) -> Result<Move> {
        let (mut world, commit) = (self.enter()?, number(&batch.last().unwrap().commit));
        if world.repository.tip != number(&batch[0].onto) {
            return Ok(Move::Overtaken);
        }
        if world.supervisors.script.is_none() && world.one_in(15) {
            return Ok(Move::Blocked("<% file %> would be overwritten".into()));
        }
        let repository = &world.repository;
        for id in batch.iter().map(|candidate| &repository.offered[&number(&candidate.commit)]) {
            world.trace(format_args!("    the target moves to {commit}, for {id}"));
            assert!(repository.contains(commit, repository.tip), "promise 3: the target loses commits to {id}");
            let is_proved = repository.passed.contains(&commit);
            assert!(is_proved || !world.witness.has_check(id), "promise 4: {id} lands without passing its check");
        }
        world.repository.tip = commit;
        drop(world);
        // It may die between the move and hearing of it.
        Ok(self.enter().map(|_| Move::Done)?)
    }

    fn retire(&self, branch: &str) -> Result<bool> {
        let repository = &mut self.enter()?.repository;
        assert!(repository.has_work_of(loop_of(branch)), "promise 3: {branch} is put away, and has not landed");
        repository.branches.remove(branch);
        Ok(true)
    }
}
