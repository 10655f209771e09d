//! Runs a test inside a rig, by starting the test binary again under the rig's script.

use std::fs;
use std::path::Path;
use std::process::Command;

use rustix::process::Pid;

use crate::support::{RALPH, Running, Test};

const INSIDE: &str = "RALPH_INSIDE_RIG";

/// A script in `tests/`, and its arguments.
pub type Rig = &'static str;

pub const ROOT: Rig = "real/apart.sh root --";
pub const USER: Rig = "real/apart.sh user --";
/// An ordinary user, who may mount and set limits within a user namespace.
pub const USER_WHO_MOUNTS: Rig = "real/apart.sh user -- unshare --map-root-user --mount";
pub const SLURM: Rig = "rigs/with-slurm.sh --";
pub const SYNCTHING: Rig = "rigs/with-syncthing.sh --";

/// Runs `story` once inside each of the rigs.
pub fn within(rigs: &[Rig], story: impl FnOnce()) {
    if std::env::var_os(INSIDE).is_some() {
        return story();
    }
    let test = std::thread::current().name().unwrap().to_owned();
    for rig in rigs {
        let (script, args) = rig.split_once(' ').unwrap();
        let output = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(script))
            .args(args.split(' '))
            .arg(std::env::current_exe().unwrap())
            .args(["--exact", &test, "--nocapture"])
            .env(INSIDE, "1")
            .env("RALPH_BUILD", Path::new(RALPH).parent().unwrap())
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        println!("── {rig}{said}");
        assert!(output.status.success() && said.contains(" 1 passed"), "it failed in {rig}");
    }
}

/// A number that the environment may set, for a longer run or a replay.
pub fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap())
}

/// Runs a shell command in the test's folder, with all of the machine's programs.
#[track_caller]
pub fn shell(t: &Test, script: &str) -> String {
    let mut sh = Command::new("sh");
    sh.args(["-ec", script]).current_dir(t.outside(""));
    Running::start(&mut sh).finish().succeeds().stdout.trim().into()
}

/// The processes with this argument. In a rig there are none but the test's own.
pub fn processes(argument: &str) -> Vec<Pid> {
    let found = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let line = fs::read_to_string(entry.path().join("cmdline")).ok()?;
        line.split('\0').any(|word| word == argument).then_some(pid)
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(found).collect()
}

/// The number after `key` in one of a process's files in `/proc`.
pub fn measure(pid: impl std::fmt::Display, file: &str, key: &str) -> u64 {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    text.split_once(key).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}
