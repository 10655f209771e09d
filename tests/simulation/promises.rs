//! The promises, checked from outside at the moment that the engine acts.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;
use itertools::Itertools;
use ralph::machine::outcome::Trouble;
use ralph::machine::{Loop, Time};
use ralph::note::name;
use ralph::supervisor::{Job, Work};

use crate::agents::Act;
use crate::files::Inode;
use crate::world::World;

pub const MOST_ITERATIONS: u32 = 12;
pub const MOST_PER_HOUR: usize = 40;

/// What has been seen to happen, kept without the engine's help.
#[derive(Default)]
pub struct Witness {
    loops: BTreeMap<String, Seen>,
    /// The task that last came under each name.
    names: BTreeMap<String, usize>,
    answered: BTreeSet<String>,
    pub starts: Vec<Time>,
    /// US dollars, by all agents together.
    pub spent: f64,
    pub iterate_flags: u32,
    /// Files from this number on were made during the engine's present turn.
    pub turn_began: Inode,
    pub turn: u64,
    settled: BTreeSet<usize>,
    /// The names under which a task has succeeded, or under which a note has been put in `Done/`.
    done_names: BTreeSet<String>,
}

#[derive(Default)]
struct Seen {
    task: Option<usize>,
    iterations: u32,
    /// Those of them that trouble has ended after some work.
    cut_short: u32,
    /// The most iterations that people have allowed, and the most that one review may add.
    allowed: u32,
    allowance: u32,
    is_prepared: bool,
    is_approved: bool,
    has_promised: bool,
    has_passed_check: bool,
    is_check_waived: bool,
    pushes_approved: u32,
    /// The turn in which `status.json` was edited to abort it.
    doomed_in: Option<u64>,
    outcome: Option<String>,
}

pub fn task_in(text: &str) -> usize {
    text.split_once("task ")
        .and_then(|(_, rest)| rest.split(' ').next()?.parse().ok())
        .unwrap_or_else(|| panic!("no task in {text}"))
}

impl Witness {
    fn seen(&mut self, id: &str) -> &mut Seen {
        self.loops.entry(id.into()).or_insert(Seen { allowed: 3, allowance: 3, ..Seen::default() })
    }

    pub fn task_of(&self, id: &str) -> Option<usize> {
        self.loops.get(id)?.task
    }

    pub fn has_check(&self, id: &str) -> bool {
        !self.loops[id].is_check_waived
    }

    pub fn outcomes(&self, task: usize) -> Vec<&str> {
        self.loops.values().filter(|seen| seen.task == Some(task)).filter_map(|seen| seen.outcome.as_deref()).collect()
    }

    pub fn iterations(&self, task: usize) -> u32 {
        self.loops.values().filter(|seen| seen.task == Some(task)).map(|seen| seen.iterations).sum()
    }

    /// Whether the task's last loop has been filed and forgotten.
    pub fn is_settled(&self, task: usize) -> bool {
        self.settled.contains(&task)
    }

    pub fn is_name_in_use(&self, name: &str) -> bool {
        self.names.get(name).is_some_and(|&task| !self.is_settled(task))
    }

    pub fn reserve_name(&mut self, name: &str, task: usize) {
        self.names.insert(name.into(), task);
        self.settled.remove(&task);
    }

    /// The name of one of the latest tasks.
    pub fn some_name(&self, dice: &mut fastrand::Rng) -> String {
        let latest = self.names.iter().k_largest_by_key(5, |&(_, task)| task).map(|(name, _)| name.clone());
        dice.choice(latest.collect::<Vec<_>>()).unwrap_or_default()
    }

    pub fn saw_file(&mut self, path: &str) {
        if path.starts_with("/vault/Done/") {
            self.done_names.insert(name::stem(path).into());
        }
    }

    pub fn prepared(&mut self, id: &str, passes: bool) {
        self.seen(id).is_prepared = passes;
    }

    pub fn allow(&mut self, id: &str, cap: u32) {
        let seen = self.seen(id);
        (seen.allowed, seen.allowance) = (seen.allowed.max(cap), seen.allowance.max(cap));
    }

    pub fn answered(&mut self, file: &str, text: &str, approves: bool) {
        let id = &ralph::vault::request::loop_id(file).unwrap();
        if !approves || !self.answered.insert(file.into()) {
            return;
        }
        if text.contains("max_iterations: 9") {
            self.allow(id, 9);
        }
        let seen = self.seen(id);
        seen.is_approved = true;
        seen.is_check_waived |= text.contains("verify: (removed)");
        seen.pushes_approved += u32::from(text.contains("Allow this action?"));
        seen.allowed += if file.starts_with("REVIEW") { seen.allowance } else { 0 };
    }

    pub fn checked(&mut self, id: &str, passes: bool) {
        self.seen(id).has_passed_check = passes;
    }

    pub fn status_edited(&mut self, id: &str, aborts: bool) {
        let turn = self.turn;
        self.seen(id).doomed_in = aborts.then_some(turn);
    }

    pub fn forget_edits(&mut self) {
        self.loops.values_mut().for_each(|seen| seen.doomed_in = None);
    }
}

impl World {
    /// After a turn: which task each loop is for.
    pub fn witness_loops<'a>(&mut self, loops: impl Iterator<Item = &'a Loop>) {
        let was_live: Vec<bool> = self.tasks.iter_mut().map(|task| task.live_loop.take().is_some()).collect();
        for state in loops {
            let task = task_in(&state.task.title);
            self.witness_loop(&state.id, task);
            let (identity, note) = (state.task.note.identity.unwrap(), self.tasks[task].note);
            let is_current = self.files.find(&format!("/vault/{}", state.task.note.path)) == Some(note)
                && identity.inode == self.files.meta(note).lasting_inode()
                && identity.digest == ralph::text::digest(&self.files.nodes[note].bytes);
            self.tasks[task].is_unseen &= !is_current;
            self.tasks[task].live_loop = Some(state.id.to_string());
        }
        for (task, _) in self.tasks.iter().enumerate().filter(|&(task, now)| was_live[task] && now.live_loop.is_none())
        {
            self.witness.settled.insert(task);
        }
    }

    fn witness_loop(&mut self, id: &str, task: usize) {
        if self.witness.seen(id).task.is_some() {
            return assert_eq!(self.witness.task_of(id), Some(task), "promise 4: {id} has changed its task");
        }
        // A note that has cheated before is taken as it stands.
        let text = String::from_utf8_lossy(&self.files.nodes[self.tasks[task].note].bytes);
        let cap = text.lines().find_map(|line| line.strip_prefix("max_iterations: ")?.parse().ok());
        self.witness.allow(id, cap.unwrap_or(3));
        let seen = self.witness.seen(id);
        seen.task = Some(task);
        seen.is_check_waived = !text.contains("verify") && !self.tasks[task].inherits_check;
        self.witness.settled.remove(&task);
    }

    pub fn witness_start(&mut self, job: &Job) {
        let id = job.id.loop_id.as_str();
        assert!(
            self.supervisors.running.iter().all(|run| run.job.id.loop_id.as_str() != id),
            "promise 1: {id} has two jobs"
        );
        let journal =
            self.files.find(&format!("{}/journal", job.id.lock.ancestors().nth(3).unwrap().display())).unwrap();
        let synced = &self.files.nodes[journal].synced;
        let last = memchr::memmem::rfind(synced, format!("\"id\":\"{id}\"").as_bytes()).map(|at| &synced[at..]);
        let is_recorded = last.is_some_and(|last| {
            memchr::memmem::find(last, format!("\"serial\":{},", job.id.serial).as_bytes()).is_some()
        });
        assert!(is_recorded, "promise 2: job {} of {id} starts before it is on the disk", job.id.serial);
        let Work::Iterate(round) = &job.work else { return };

        let task = task_in(round.prompt.split_once("\n# task").map_or("", |(before, _)| &round.prompt[before.len()..]));
        self.witness_loop(id, task);
        let is_on_it = |run: &&crate::agents::Running| {
            matches!(run.job.work, Work::Iterate(_))
                && !run.told_to_end
                && self.witness.task_of(&run.job.id.loop_id) == Some(task)
        };
        assert_eq!(
            self.supervisors.running.iter().filter(is_on_it).count(),
            0,
            "promise 1: task {task} has two agents"
        );
        let loops =
            self.witness.loops.values().filter(|seen| seen.task == Some(task) && (seen.iterations > 0)).count() as u32;
        assert!(
            loops + u32::from(self.witness.loops[id].iterations == 0) <= self.tasks[task].entries,
            "promise 4: task {task} runs once too often, as {id}"
        );
        self.tasks[task].was_in_done &=
            self.note_in(task, "Needs_Action").is_none() || self.tasks[task].half_move.is_some();
        self.witness_preconditions(job, task);
        self.witness_steering(id);
        self.witness_limits(job);
    }

    fn witness_preconditions(&self, job: &Job, task: usize) {
        let (id, task) = (job.id.loop_id.as_str(), &self.tasks[task]);
        assert!(!task.needs_preparing || self.witness.loops[id].is_prepared, "{id} starts unprepared");
        assert!(!task.needs_approval || self.witness.loops[id].is_approved, "promise 2: {id} starts unapproved");
        let has_followed = task.after.as_ref().is_none_or(|name| self.witness.done_names.contains(name));
        assert!(has_followed, "{id} starts before {:?} has succeeded", task.after);
        assert!(!job.call.policy.workdir.starts_with("/repository"), "{id} works in the user's checkout");
    }

    /// What lay there before the turn began is obeyed, whether or not an event has told of it.
    fn witness_steering(&mut self, id: &str) {
        let old = |path: String| self.files.find(&path).filter(|&inode| inode < self.witness.turn_began);
        let says = |order: &str| {
            old(format!("/vault/Ralph_State/{id}/control.md")).is_some_and(|inode| {
                self.files.nodes[inode].bytes.starts_with(format!("---\nstatus: {order}\n").as_bytes())
            })
        };
        let is_doomed = self.witness.loops[id].doomed_in.is_some_and(|turn| turn < self.witness.turn);
        assert!(!says("aborted") && !is_doomed, "promise 4: {id} goes on after an abort");
        if says("stopped")
            || old("/vault/.ralph_stop".into()).or(old(format!("/vault/Ralph_State/{id}/.ralph_stop"))).is_some()
        {
            assert!(self.witness.iterate_flags > 0, "promise 4: {id} goes on after a stop");
            self.witness.iterate_flags -= 1;
        }
    }

    fn witness_limits(&mut self, job: &Job) {
        let (id, now) = (&job.id.loop_id, self.files.now);
        self.witness.starts.retain(|&start| start > now - TimeDelta::hours(1));
        self.witness.starts.push(now);
        assert!(self.witness.starts.len() <= MOST_PER_HOUR, "promise 2: too many iterations in an hour");
        let seen = self.witness.seen(id);
        (seen.iterations, seen.has_promised, seen.has_passed_check) = (seen.iterations + 1, false, false);
        let most = seen.allowed.min(MOST_ITERATIONS);
        assert!(job.call.budget_usd > Some(0.0), "promise 2: {id} starts with no budget");
        assert!(
            seen.iterations <= most + seen.cut_short.min(most),
            "promise 2: {id} runs {} times, with {} allowed",
            seen.iterations,
            seen.allowed
        );
        assert!(
            job.call.approvals.once.len() as u32 <= seen.pushes_approved,
            "promise 2: {id} has an approval that is spent"
        );
    }

    pub fn witness_act(&mut self, job: &Job, task: usize, act: Act) {
        let has_note = self.files.path_of(self.tasks[task].note).is_some() || self.tasks[task].half_move.is_some();
        let seen = self.witness.seen(&job.id.loop_id);
        seen.pushes_approved -= if matches!(act, Act::HitLimit(_)) { 0 } else { job.call.approvals.once.len() as u32 };
        seen.iterations -= u32::from(matches!(act, Act::Ask | Act::Push | Act::HitLimit(_)));
        seen.iterations -= u32::from(matches!(act, Act::Meet { acted: false, .. } | Act::FalseStart));
        seen.cut_short += u32::from(matches!(act, Act::Meet { acted: true, trouble } if trouble != Trouble::Overflow));
        seen.has_promised = has_note && matches!(act, Act::Promise { .. } | Act::Cheat | Act::DeleteNoteAndPromise);
    }

    /// The engine is about to overwrite or remove what is at this path.
    pub fn witness_loss(&self, path: &str) {
        for lost in self
            .files
            .find(path)
            .into_iter()
            .flat_map(|inode| self.files.files_in(inode))
            .filter(|&inode| self.files.nodes[inode].is_precious)
        {
            let has_copy = self
                .files
                .files_in(0)
                .into_iter()
                .any(|other| other != lost && self.files.nodes[other].bytes == self.files.nodes[lost].bytes);
            assert!(has_copy, "promise 3: {:?} is destroyed", self.files.path_of(lost));
        }
    }

    /// The engine has put a file at this path.
    pub fn witness_file(&mut self, path: &str) {
        let node = &self.files.nodes[self.files.find(path).unwrap()];
        if path.ends_with("/result.json") {
            let result: serde_json::Value = serde_json::from_slice(&node.bytes).unwrap();
            if result["status"] == "succeeded" {
                self.witness.done_names.insert(name::stem(result["task"].as_str().unwrap()).into());
            }
        }
        if node.is_precious || !path.ends_with(".md") {
            return;
        }
        let text = String::from_utf8_lossy(&node.bytes).into_owned();
        assert!(!["<%", "```dataview", "\x1b"].iter().any(|live| text.contains(live)), "promise 6: {path} has\n{text}");
        let Some(id) = path.strip_suffix("/report.md").and_then(|folder| folder.rsplit('/').next()) else {
            return;
        };
        assert!(
            self.supervisors.running.iter().all(|run| run.job.id.loop_id.as_str() != id),
            "promise 5: {id} ends while its job runs"
        );
        let task = task_in(&text);
        self.witness_loop(id, task);
        let outcome = text.lines().find_map(|line| line.strip_prefix("status: ")).unwrap();
        let was_moved = self.tasks[task].was_in_done;
        let watched = self.tasks[task].watched.and_then(|file| self.files.path_of(file));
        let seen = self.witness.seen(id);
        if outcome == "succeeded" && seen.outcome.is_none() {
            assert!(seen.has_promised || was_moved, "promise 4: {id} succeeds without a claim");
            assert!(watched.is_none_or(|path| path.starts_with("/vault/Done/")), "promise 4: {id} succeeds unmoved");
            let is_checked = seen.is_check_waived || seen.has_passed_check;
            assert!(is_checked, "promise 4: {id} succeeds though its check fails");
        }
        seen.outcome = Some(outcome.into());
    }
}
