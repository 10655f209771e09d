//! A checkpoint after a small change, beside a commit of the same change.

use std::fs;

use ralph::workspace::checkpoint::{Checkpoints, Place, Recorder, Scope, Turn};

use crate::stage::{Stage, pause};
use crate::stand_in::now;
use crate::table::Table;

const TURN: Turn = Turn { iteration: 1, is_check: false, lock: None, is_told_to_end: &|| false };

pub fn beside_git() {
    for count in [20_000, 100_000] {
        let stage = Stage::new("work");
        let file = |index: usize| stage.work(&format!("d{}/d{}/f{index}", index / 2500, index / 50));
        for index in 0..count {
            fs::create_dir_all(file(index).parent().unwrap()).unwrap();
            fs::write(file(index), format!("{index}\n").repeat(100)).unwrap();
        }
        let git = |script: &str| {
            let mut sh = stage.command("sh");
            assert!(sh.args(["-ec", script]).status().unwrap().success());
        };
        git("git init -q; git config user.name a; git config user.email a@example.test; git config gc.auto 0
            git config maintenance.auto false; git add -A; git commit -qm first; git gc -q");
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
            let began = now();
            git("git add -A && git commit -qm change");
            commits.push(now() - began);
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
