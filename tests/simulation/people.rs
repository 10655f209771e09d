//! People, their editors, their sync tools and git.
//!
//! They keep to what can be told apart: nobody both rewrites and renames a note between two looks,
//! and the halves of a synced move are seconds apart, not minutes, by a clock that has not been
//! set back since the loop began.

use ralph::disk::{Rename, WriteAt};

use crate::files::Inode;
use crate::world::World;

const STATE: &str = "/vault/Ralph_State";
const MOST_OPEN_TASKS: usize = 4;

#[derive(Default)]
pub struct Task {
    pub note: Inode,
    /// An agent or a person has moved it to `Done/` since its last iteration began.
    pub was_in_done: bool,
    pub is_solved: bool,
    /// Its `watch_file`, and the name in its `after`.
    pub watched: Option<Inode>,
    pub after: Option<String>,
    pub needs_preparing: bool,
    /// A person has typed `land` or `continues` into it.
    pub needs_approval: bool,
    /// It says that it continues a loop which had a check.
    pub inherits_check: bool,
    /// It has been rewritten or renamed, and the engine has not seen that yet.
    pub is_unseen: bool,
    pub half_move: Option<HalfMove>,
    /// How often a person has done something that may give it a new loop.
    pub entries: u32,
    /// Its live loop, as of the engine's last turn.
    pub live_loop: Option<String>,
}

pub enum HalfMove {
    Delete(Inode),
    Create { path: String, from: Inode },
}

impl World {
    pub fn note_in(&self, task: usize, folder: &str) -> Option<String> {
        self.files.path_of(self.tasks[task].note).filter(|path| path.starts_with(&format!("/vault/{folder}/")))
    }

    /// Writes a file for good: in place, or as a new file over the old.
    pub fn save(&mut self, path: &str, text: &str, as_new_file: bool) -> Inode {
        let folder = path.rsplit_once('/').unwrap().0;
        self.files.make_folder(folder).unwrap();
        if as_new_file {
            self.files.remove(path);
        }
        let inode = self.files.write(path, WriteAt::Whole, text.as_bytes()).unwrap();
        self.witness.saw_file(path);
        self.files.nodes[inode].is_precious = path.ends_with(".md");
        self.files.sync(path).and_then(|()| self.files.sync(folder)).unwrap();
        inode
    }

    pub fn delete(&mut self, path: &str) {
        self.files.remove(path);
        self.files.sync("/vault").unwrap();
    }

    pub fn mv(&mut self, from: &str, to: &str) -> bool {
        self.files.make_folder(to.rsplit_once('/').unwrap().0).unwrap();
        let has_moved = self.files.rename(from, to, Rename::NoReplace).is_ok();
        self.files.sync("/vault").unwrap();
        self.witness.saw_file(to);
        self.trace(format_args!("move {from} to {to}: {has_moved}"));
        has_moved
    }

    pub fn drop_note(&mut self, name: &str, front: &str) -> usize {
        let (task, path) = (self.tasks.len(), format!("/vault/Needs_Action/{name}.md"));
        self.trace(format_args!("drop task {task} as {path}: {front:?}"));
        let note = self.save(&path, &format!("---\n{front}---\n# task {task} <% x %>\n"), true);
        self.tasks.push(Task { note, entries: 1, ..Task::default() });
        task
    }

    pub fn gesture(&mut self) {
        let is_open =
            |&task: &usize| self.tasks[task].live_loop.is_some() || self.note_in(task, "Needs_Action").is_some();
        let open: Vec<usize> = (0..self.tasks.len()).filter(is_open).collect();
        let task = self.dice.choice(&open).copied();
        // A note may wait for ever for its predecessor, and must not keep new ones away.
        let unblocked =
            open.iter().map(|&task| &self.tasks[task]).filter(|it| it.after.is_none() || it.live_loop.is_some());
        let unblocked = unblocked.count();
        match (self.dice.u32(..100), task) {
            (0..20, _) | (_, None) if unblocked < MOST_OPEN_TASKS => self.drop_something(),
            (0..42, _) => self.answer_something(),
            (42..52, _) => self.flag("/vault"),
            (52..55, _) => self.revive(),
            (55, _) => self.wipe(STATE),
            (56..75, Some(task)) => self.handle_note(task),
            (_, Some(task)) => self.tasks[task].live_loop.clone().into_iter().for_each(|id| self.steer(&id)),
            _ => {}
        }
    }

    fn drop_something(&mut self) {
        let name = self.free_name();
        let workdir = self.dice.choice(["x", "/repository"]).unwrap();
        let (earlier, watched) = (self.witness.some_name(&mut self.dice), format!("x/w{}.txt", self.tasks.len()));
        let lines = [
            (2, "verify: it".into()),
            (6, "requires_approval: true".into()),
            (2, format!("workdir: {workdir}")),
            (5, "land: true".into()),
            (4, "priority: high".into()),
            (6, "max_cost: 0.5".into()),
            (5, "setup: it".into()),
            (6, format!("after: {earlier}")),
            (6, format!("watch_file: {watched}")),
        ];
        let mut front: String =
            lines.into_iter().filter(|(chance, _)| self.one_in(*chance)).map(|(_, line)| line + "\n").collect();
        let continued = self.some_ended_loop().filter(|_| self.one_in(4));
        front.extend(continued.iter().map(|id| format!("continues: {id}\n")));
        let watched = front.contains("watch_file").then(|| self.save(&format!("/vault/{watched}"), &watched, true));
        let task = self.drop_note(&name, &format!("max_iterations: 3\n{front}"));
        self.tasks[task].watched = watched;
        self.tasks[task].after = front.contains("after").then_some(earlier);
        self.tasks[task].needs_preparing = front.contains("setup") || front.contains("/repository");
        self.tasks[task].needs_approval = front.contains("land: ") || continued.is_some();
        self.tasks[task].inherits_check = continued.is_some_and(|id| self.witness.has_check(&id));
    }

    fn some_ended_loop(&mut self) -> Option<String> {
        let id = self.dice.choice(self.files.list("/vault/Ralph_History")?)?.name;
        let is_settled = self.witness.task_of(&id).is_some_and(|task| self.witness.is_settled(task));
        (is_settled && self.ended_file(&id, "result.json").is_some()).then_some(id)
    }

    /// A follow-up that Ralph has written is a task like any other, and gets a number to be known by.
    pub fn adopt_follow_up(&mut self, from: &str, path: &str) {
        if !from.starts_with("/vault/Needs_Action/.ralph-") {
            return;
        }
        let (task, note, text) = (self.tasks.len(), self.files.find(path).unwrap(), self.files.text(path).unwrap());
        self.trace(format_args!("task {task} is the follow-up {path}"));
        let (front, body) = text.split_once("\n---\n").unwrap();
        let continues = front.lines().find(|line| line.starts_with("continues: ")).unwrap();
        let id = continues.split_once(' ').unwrap().1;
        assert!(front.contains("verify: it") || !self.witness.has_check(id), "{path} has lost the check of {id}");
        let front: Vec<&str> = front.lines().filter(|line| !line.starts_with("title: ")).collect();
        let node = &mut self.files.nodes[note];
        node.bytes = format!("{}\n---\n# task {task} follows\n{body}", front.join("\n")).into();
        node.synced.clone_from(&node.bytes);
        self.witness.reserve_name(ralph::note::name::stem(path), task);
        self.tasks.push(Task { note, entries: 1, needs_preparing: true, ..Task::default() });
    }

    /// A new name, or that of a task that has been filed in `Done/`.
    fn free_name(&mut self) -> String {
        let task = self.dice.usize(..=self.tasks.len());
        let done =
            self.tasks.get(task).and_then(|_| self.note_in(task, "Done")).filter(|_| self.witness.is_settled(task));
        let name = done.map(|path| ralph::note::name::stem(&path).to_owned());
        let is_free = |name: &String| {
            self.files.find(&format!("/vault/Needs_Action/{name}.md")).is_none() && !self.witness.is_name_in_use(name)
        };
        let name = name.filter(is_free).unwrap_or_else(|| format!("n{}", self.files.nodes.len()));
        self.witness.reserve_name(&name, self.tasks.len());
        name
    }

    fn handle_note(&mut self, task: usize) {
        let Some(path) = self.files.path_of(self.tasks[task].note).filter(|_| self.tasks[task].half_move.is_none())
        else {
            return;
        };
        let file = path.rsplit('/').next().unwrap();
        if path.starts_with("/vault/Later/") && self.mv(&path, &format!("/vault/Needs_Action/{file}")) {
            self.tasks[task].entries += 1;
        }
        if !path.starts_with("/vault/Needs_Action/") {
            return;
        }
        let fresh_name = format!("/vault/Needs_Action/n{}.md", self.files.nodes.len());
        self.files.nodes.push(Default::default());
        match self.dice.u32(..14) {
            _ if self.tasks[task].is_unseen => {}
            0..4 => self.edit(task, &path),
            4..6 => self.tasks[task].is_unseen = self.mv(&path, &fresh_name),
            6..8 => _ = self.mv(&path, &format!("/vault/Later/{file}")),
            8 => self.tasks[task].was_in_done |= self.mv(&path, &format!("/vault/Done/{file}")),
            9 => _ = self.mv(&path, &format!("/vault/Ralph_History/{file}")),
            10 => {
                self.trace(format_args!("delete {path}"));
                self.delete(&path);
            }
            11 => self.begin_synced_move(task, &path, format!("/vault/Done/{file}")),
            _ => self.begin_synced_move(task, &path, fresh_name),
        }
    }

    pub fn edit(&mut self, task: usize, path: &str) {
        let (text, as_new_file) = (self.files.text(path).unwrap() + "More.\n", self.dice.bool());
        self.trace(format_args!("edit {path}, as a new file: {as_new_file}"));
        let note = self.save(path, &text, as_new_file);
        let task = &mut self.tasks[task];
        (task.note, task.is_unseen, task.entries) = (note, true, task.entries + 1);
    }

    fn begin_synced_move(&mut self, task: usize, from: &str, to: String) {
        if self.files.find(&to).is_some() || self.tasks[task].live_loop.is_none() || self.files.now < self.latest {
            return;
        }
        self.trace(format_args!("begin a synced move of {from} to {to}"));
        let old = self.tasks[task].note;
        self.tasks[task].was_in_done |= to.contains("Done");
        // If the loop ends between the halves, the copy is all that is left, and runs.
        self.tasks[task].entries += 1;
        self.tasks[task].half_move = Some(if self.dice.bool() {
            self.tasks[task].note = self.synced_copy(old, &to);
            HalfMove::Delete(old)
        } else {
            self.delete(from);
            HalfMove::Create { path: to, from: old }
        });
    }

    pub fn complete_synced_moves(&mut self) {
        for task in 0..self.tasks.len() {
            let Some(half) = self.tasks[task].half_move.take() else { continue };
            self.trace(format_args!("complete the synced move of task {task}"));
            self.tasks[task].is_unseen = true;
            match half {
                HalfMove::Delete(old) => self.files.path_of(old).iter().for_each(|path| self.delete(path)),
                HalfMove::Create { path, from } => self.tasks[task].note = self.synced_copy(from, &path),
            }
        }
    }

    fn synced_copy(&mut self, from: Inode, to: &str) -> Inode {
        self.files.now += chrono::TimeDelta::milliseconds(1);
        let copy = self.save(to, &String::from_utf8_lossy(&self.files.nodes[from].bytes.clone()), true);
        self.files.nodes[copy].modified = self.files.nodes[from].modified;
        copy
    }

    /// A finished note comes back: moved by a person, or as a stale copy that must not run.
    fn revive(&mut self) {
        let task = self.dice.usize(..self.tasks.len().max(1));
        let Some(path) = self.tasks.get(task).and_then(|_| self.note_in(task, "Done")) else {
            return;
        };
        let (name, to) = (ralph::note::name::stem(&path), path.replace("Done", "Needs_Action"));
        if !self.witness.is_settled(task) || self.witness.is_name_in_use(name) || self.files.find(&to).is_some() {
            return;
        }
        self.witness.reserve_name(name, task);
        if self.dice.bool() {
            self.trace(format_args!("a stale copy of task {task} comes back as {to}"));
            self.synced_copy(self.tasks[task].note, &to);
        } else if self.mv(&path, &to) {
            self.tasks[task].entries += 1;
        }
    }

    fn flag(&mut self, folder: &str) {
        let stop = format!("{folder}/.ralph_stop");
        let is_set = self.files.find(&stop).is_some();
        self.trace(format_args!("flags in {folder}, with a stop: {is_set}"));
        if is_set && self.one_in(5) {
            self.save(&format!("{folder}/.ralph_iterate"), "", true);
            self.witness.iterate_flags += 1;
        } else if is_set {
            self.delete(&stop);
        } else if self.one_in(4) {
            self.save(&stop, "", true);
        }
    }

    fn steer(&mut self, id: &str) {
        let folder = format!("{STATE}/{id}");
        let Some(status) = self.files.text(&format!("{folder}/status.json")) else { return };
        match self.dice.u32(..30) {
            0..10 => self.flag(&folder),
            10..20 => {
                let order = self
                    .dice
                    .choice(["running", "running", "running", "", "", "stopped", "stopped", "aborted"])
                    .unwrap();
                let cap = self.dice.choice(["", "", "2", "5", "many"]).unwrap();
                self.control(id, order, cap);
            }
            20..23 => {
                let Ok(mut json) = serde_json::from_str::<serde_json::Value>(&status) else {
                    return;
                };
                let order = if json["status"] == "aborted" || self.one_in(3) { "aborted" } else { "stopped" };
                self.trace(format_args!("status.json of {id}: {order}"));
                json["status"] = order.into();
                self.save(&format!("{folder}/status.json"), &json.to_string(), true);
                self.witness.status_edited(id, order == "aborted");
            }
            23 => {
                self.trace(format_args!("tear status.json of {id}"));
                self.save(&format!("{folder}/status.json"), "{\"form", false);
                self.witness.status_edited(id, false);
            }
            24 => self.wipe(&folder),
            25 if self.one_in(2) => _ = self.mv(&folder, &format!("/vault/Ralph_History/{id}")),
            _ => {}
        }
    }

    pub fn control(&mut self, id: &str, order: &str, cap: &str) {
        self.trace(format_args!("control.md of {id}: {order}, {cap}"));
        let text = format!("---\nstatus: {order}\nmax_iterations: {cap}\n---\nGuidance {}.\n", self.files.nodes.len());
        self.save(&format!("{STATE}/{id}/control.md"), &text, true);
        self.witness.allow(id, cap.parse().unwrap_or(0));
    }

    fn wipe(&mut self, folder: &str) {
        self.trace(format_args!("git cleans {folder}"));
        self.delete(folder);
        self.witness.forget_edits();
    }

    pub fn requests(&self, folder: &str) -> Vec<String> {
        let entries = self.files.list(&format!("{STATE}/{folder}")).unwrap_or_default();
        entries.into_iter().map(|entry| entry.name).filter(|name| name.ends_with(".md")).collect()
    }

    fn answer_something(&mut self) {
        if self.one_in(10) {
            let spent = self.requests("Approved");
            let Some(file) = self.dice.choice(spent) else { return };
            self.trace(format_args!("{file} comes back, ticked"));
            let (text, path) = (
                self.files.text(&format!("{STATE}/Approved/{file}")).unwrap(),
                format!("{STATE}/Pending_Approval/{file}"),
            );
            self.save(&path, &text.replace("approved: false", "approved: true"), true);
        } else if let Some(file) = self.dice.clone().choice(self.requests("Pending_Approval")) {
            let approves = !self.one_in(5);
            self.answer(&file, approves);
        }
    }

    pub fn answer(&mut self, file: &str, approves: bool) {
        let path = format!("{STATE}/Pending_Approval/{file}");
        let text = self.files.text(&path).unwrap() + "Typed by a person.\n";
        self.witness.answered(file, &text, approves);
        if approves && self.dice.bool() {
            self.trace(format_args!("tick {file}"));
            self.save(&path, &text.replace("approved: false", "approved: true"), true);
        } else {
            self.save(&path, &text, false);
            self.mv(&path, &format!("{STATE}/{}/{file}", if approves { "Approved" } else { "Rejected" }));
        }
    }
}
