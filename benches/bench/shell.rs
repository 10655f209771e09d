//! What Ralph's guards add to a shell call of Claude Code, beside what its own sandbox adds.
//!
//! The real CLI calls `true` again and again. A sample is the time between two requests to the scripted model.

use std::fs;
use std::process::{Command, Stdio};

use itertools::Itertools;
use serde_json::{Value, json};

use crate::table::Table;

const RALPH: &str = env!("CARGO_BIN_EXE_ralph");
const RIG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/rigs/with-agent.sh");
const CALLS: usize = 40;
/// The first calls load code.
const WARM_UP: usize = 5;
const ROUNDS: usize = 3;
const FILES: usize = 100_000;

pub fn call() {
    if std::env::var_os("AGENT_BIN_DIR").is_none() {
        return println!("\nA shell call: skipped, as AGENT_BIN_DIR is not set");
    }
    let own = json!({"sandbox": {"enabled": true, "allowUnsandboxedCommands": false, "failIfUnavailable": true}});
    let alone = |settings: Value| {
        format!("cd vault && echo Go | claude -p --permission-mode default --allowedTools Bash --settings '{settings}'")
    };
    let guarded = format!("echo Go >vault/Needs_Action/$$.md && '{RALPH}' watch vault --until-idle");
    let rows = [
        ("Claude Code with no sandbox", alone(json!({})), None),
        ("With its own sandbox", alone(own), None),
        ("Under Ralph", guarded.clone(), None),
        ("Under Ralph, 100,000 files in the workdir", guarded.clone(), Some("files")),
        ("Under Ralph, 100,000 notes in Done/", guarded, Some("Done")),
    ];
    let mut stages = rows.map(|(name, script, filled)| (name, script, stage(filled), Vec::new()));
    // In turns, so that a busy spell of the machine falls on all rows.
    for _ in 0..ROUNDS {
        for (_, script, folder, samples) in &mut stages {
            samples.extend(gaps(folder.path(), script));
        }
    }
    let mut table = Table::new("A shell call, ms");
    for (name, _, _, samples) in &stages {
        table.row(name, samples);
    }
}

fn stage(filled: Option<&str>) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path().join("home");
    Command::new(RALPH).args(["init", "vault"]).current_dir(&folder).env_clear().env("HOME", &home).output().unwrap();
    let mut turns = vec![json!({"run": "true"}); CALLS];
    turns.push(json!({"say": "<promise>TASK_COMPLETE</promise>"}));
    fs::write(folder.path().join("turns.json"), json!(turns).to_string()).unwrap();
    if let Some(filled) = filled.map(|name| folder.path().join("vault").join(name)) {
        fs::create_dir_all(&filled).unwrap();
        (0..FILES).for_each(|number| fs::write(filled.join(format!("{number}.md")), "").unwrap());
    }
    folder
}

fn gaps(folder: &std::path::Path, script: &str) -> Vec<f64> {
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut rig = Command::new(RIG);
    rig.args(["claude", "turns.json", "--", "sh", "-c", script]).current_dir(folder).stdout(Stdio::null());
    assert!(rig.env("AGENT_HOME", folder.join("home")).env("MOCK_LOG", log.path()).status().unwrap().success());
    let text = fs::read_to_string(log.path()).unwrap();
    let requests = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let times = requests.filter(|request| !request["turn"].is_null()).map(|request| request["time"].as_f64().unwrap());
    times.skip(WARM_UP).tuple_windows().map(|(before, after)| (after - before) * 1000.0).collect()
}
