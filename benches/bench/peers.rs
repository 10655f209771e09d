//! The other runners, from the folder that `RALPH_PEERS` names, and the machine's floor.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::Command;

use crate::stage::Stage;
use crate::stand_in::now;

fn program(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("RALPH_PEERS").expect("`just bench` installs the peers and sets RALPH_PEERS"))
        .join(path)
}

fn repository(mode: &'static str, files: &[(&str, &str)]) -> Stage {
    let stage = Stage::new(mode);
    files.iter().for_each(|(name, text)| fs::write(stage.work(name), text).unwrap());
    for args in ["init -q", "add .", "-c user.name=Bench -c user.email=bench@example.com commit -qm first"] {
        assert!(stage.command("git").args(args.split(' ')).status().unwrap().success());
    }
    stage
}

pub fn orchestrator(mode: &'static str, iterations: usize) -> (Stage, Command) {
    let config = "cli: {backend: custom, command: claude, prompt_mode: stdin}\n";
    let stage = repository(mode, &[("PROMPT.md", "Do the task.\n"), ("ralph.yml", config)]);
    let mut command = stage.command(program("orchestrator/bin/ralph"));
    command.args(["run", "--no-tui", "--max-iterations", &iterations.to_string()]);
    (stage, command)
}

pub fn ralphy(mode: &'static str, iterations: usize) -> (Stage, Command) {
    let tasks: String = (0..iterations).map(|task| format!("- [ ] Do task {task}\n")).collect();
    let stage = repository(mode, &[("PRD.md", &tasks)]);
    let mut command = stage.command(program("npm/node_modules/.bin/ralphy"));
    command.args(["--max-iterations", &iterations.to_string()]);
    (stage, command)
}

pub fn watchexec() -> (Stage, Command) {
    let stage = Stage::new("finish");
    fs::create_dir(stage.work("Needs_Action")).unwrap();
    let mut command = stage.command(program("watchexec/bin/watchexec"));
    command.args(["--postpone", "--shell=none", "--watch", "Needs_Action", "claude"]);
    (stage, command)
}

/// The least that any runner with a durable count must do: one synced write, and one spawn.
pub struct Floor {
    pub stage: Stage,
    count: fs::File,
}

impl Floor {
    pub fn new(mode: &'static str) -> Self {
        let stage = Stage::new(mode);
        fs::write(stage.path("count"), [0; 4096]).unwrap();
        let count = fs::File::options().write(true).open(stage.path("count")).unwrap();
        count.sync_all().unwrap();
        Self { stage, count }
    }

    /// Returns the time at which it began.
    pub fn iterate(&self) -> f64 {
        let began = now();
        self.count.write_all_at(&began.to_le_bytes(), 0).and_then(|()| self.count.sync_data()).unwrap();
        assert!(self.stage.command(self.stage.path("bin/claude")).status().unwrap().success());
        began
    }
}
