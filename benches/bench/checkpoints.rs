//! Checkpoints, `diff` and `undo`, each beside its like in git.

use std::fs;
use std::path::Path;

use ralph::workspace::checkpoint::{Checkpoints, Place, Recorder, Scope, Turn};

use crate::stage::{Stage, pause};
use crate::stand_in::{self, now};
use crate::table::Table;

const TURN: Turn = Turn { iteration: 1, is_check: false, lock: None, is_told_to_end: &|| false };

fn sh(stage: &Stage, folder: &Path, script: &str) -> f64 {
    let began = now();
    assert!(stage.command("sh").args(["-ec", script]).current_dir(folder).status().unwrap().success());
    now() - began
}

fn repository(stage: &Stage, top: &Path, count: usize) {
    for index in 0..count {
        let file = top.join(stand_in::file(index));
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, format!("{index}\n").repeat(100)).unwrap();
    }
    let script = "git init -q; git config user.name a; git config user.email a@example.test; git config gc.auto 0
        git config maintenance.auto false; git add -A; git commit -qm first; git gc -q";
    sh(stage, top, script);
}

pub fn diff_and_undo() {
    let stage = Stage::vault("edit", "");
    let top = stage.work("code");
    repository(&stage, &top, 20_000);
    let mut rows = [(); 4].map(|()| Vec::new());
    for round in 0..15 {
        let name = format!("edit{round}");
        stage.drop_note(&name, "workdir: code\nworktree: false");
        stage.time(&["watch", "--until-idle"]);
        // Git reads files again that are as new as its index.
        pause(1100);
        sh(&stage, &top, "git status");
        rustix::fs::sync();
        rows[0].push(sh(&stage, &top, "exec git diff"));
        rows[1].push(stage.time(&["diff", &name]));
        rows[3].push(stage.time(&["undo", &name]));
        sh(&stage, &top, "git diff --quiet");
        stand_in::edit(&top);
        rustix::fs::sync();
        rows[2].push(sh(&stage, &top, "exec git reset -q --hard"));
    }
    Table::new("Five changed files among 20,000, ms")
        .base("git diff", &rows[0])
        .row("ralph diff", &rows[1])
        .base("git reset --hard, nothing durable", &rows[2])
        .row("ralph undo, synced", &rows[3]);
}

pub fn beside_git() {
    for count in [20_000, 100_000] {
        let stage = Stage::new("work");
        let file = |index| stage.work(&stand_in::file(index));
        let git = |script| sh(&stage, &stage.work(""), script);
        repository(&stage, &stage.work(""), count);
        let checkpoints = Checkpoints { folder: stage.path("store"), vault: stage.work(""), ..Checkpoints::default() };
        let scope = Scope { checkpoints, place: Place { copies: true, ..Place::default() }, ..Scope::default() };
        let checkpoint = |recorder: &mut Recorder| {
            let began = now();
            recorder.begin(&scope, TURN).and_then(|_| recorder.sync()).unwrap();
            now() - began
        };
        // Git reads files again that are as new as its index.
        pause(2000);
        git("git status");
        let mut recorder = Recorder::default();
        let first = checkpoint(&mut recorder);
        rustix::fs::sync();
        let (mut commits, mut warm, mut cold) = (Vec::new(), Vec::new(), Vec::new());
        for round in 0..20 {
            let change =
                |which: usize| fs::write(file((round * 997 + which) % count), format!("{round} {which}")).unwrap();
            change(0);
            commits.push(git("git add -A && git commit -qm change"));
            change(1);
            warm.push(checkpoint(&mut recorder));
            change(2);
            cold.push(checkpoint(&mut Recorder::default()));
        }
        Table::new(&format!("One changed file among {count}, ms"))
            .row("git add -A && git commit", &commits)
            .row("a checkpoint, synced", &warm)
            .row("  by a new supervisor, which first reads the store", &cold)
            .row("  the very first, which copies all", &[first]);
    }
}
