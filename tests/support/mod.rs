//! The builder behind every black-box test: a vault, a host of its own, and a scripted agent.

// Each test binary uses its own part of this.
#![allow(dead_code, unused_imports)]

mod process;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

pub use process::{Output, Running, is_alive};
use serde_json::Value;
use tempfile::TempDir;

pub const RALPH: &str = env!("CARGO_BIN_EXE_ralph");
const FINAL: [&str; 3] = ["succeeded", "failed", "aborted"];
const DEADLINE: Duration = Duration::from_secs(60);
/// All that a test's PATH has, so that it can never find an agent that the machine came with.
const TOOLS: &str = "sh cat cp mv rm mkdir touch sleep head yes tr sed grep env setsid git ls ln date chmod";

/// What an agent's script can use. `$NAME` is the task's name, `$N` the iteration, `$T` the test's folder.
const PRELUDE: &str = r#"
NAME=${RALPH_TASK##*/}; NAME=${NAME%.*}; N=$RALPH_ITERATION
cat >"$T/prompt.$$"; PROMPT="$T/prompts/$NAME.$N"; mv "$T/prompt.$$" "$PROMPT"
echo "$NAME $N" >>"$T/runs"
promise() { echo '<promise>TASK_COMPLETE</promise>'; }
move_to_done() { mv "$RALPH_TASK" "$RALPH_VAULT/Done/"; }
gate() { until [ -e "$T/gates/$1" ] || [ ! -d "$T" ]; do sleep 0.01; done; }
"#;

pub struct Test {
    folder: TempDir,
    root: PathBuf,
    config: serde_yaml::Mapping,
    env: Vec<(String, String)>,
}

/// Waits until `found` gives something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + DEADLINE;
    loop {
        if let Some(found) = found() {
            return found;
        }
        assert!(Instant::now() < deadline, "timed out waiting for {what}");
        std::thread::park_timeout(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "no `{part}` in:\n{}", text.as_ref());
}

/// Whether a test has to be skipped, since this command fails. `just test-all` allows no skip.
#[track_caller]
pub fn lacks(program: &str, args: &[&str]) -> bool {
    let works = Command::new(program).args(args).output().is_ok_and(|output| output.status.success());
    assert!(works || std::env::var_os("RALPH_SKIP_NONE").is_none(), "{program} does not work here");
    if !works {
        eprintln!("skipped: {program} does not work here");
    }
    !works
}

impl Test {
    /// A vault made by `ralph init`, whose agent runs `script` in `sh`.
    pub fn new(script: &str) -> Self {
        let test = Self::without_vault(script);
        test.ralph(&["init"]).succeeds();
        test
    }

    /// The same, but the vault is only an empty folder.
    pub fn without_vault(script: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("ralph-test-").tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for name in ["vault", "home/.config/ralph", "bin", "gates", "prompts"] {
            fs::create_dir_all(root.join(name)).unwrap();
        }
        let test = Self { folder, root, config: Default::default(), env: Vec::new() };
        test.script("agent", script);
        let agents = format!("agents: {{scripted: {{command: [sh, {}]}}}}", test.outside("agent.sh").display());
        test.tools(TOOLS).config(&format!(
            "agent: scripted\n{agents}\nretry_delay: 0s\ntyping_pause: 0s\ndefaults: {{stall_after: 0}}"
        ))
    }

    /// Sets top-level keys of the host's config.
    pub fn config(mut self, yaml: &str) -> Self {
        self.config.extend(serde_yaml::from_str::<serde_yaml::Mapping>(yaml).unwrap());
        put(&self.config_path(), serde_yaml::to_string(&self.config).unwrap().as_bytes());
        self
    }

    pub fn without_config_key(mut self, key: &str) -> Self {
        self.config.remove(key);
        self.config("{}")
    }

    /// Puts more of the machine's programs on the PATH.
    pub fn tools(self, names: &str) -> Self {
        for (name, found) in names.split(' ').filter_map(|name| Some((name, which::which(name).ok()?))) {
            std::os::unix::fs::symlink(found, self.outside("bin").join(name)).unwrap();
        }
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Writes another agent's script, and returns its path.
    pub fn script(&self, name: &str, script: &str) -> PathBuf {
        let path = self.outside(&format!("{name}.sh"));
        put(&path, format!("T='{}'{PRELUDE}{script}\n", self.root.display()).as_bytes());
        path
    }

    /// Drops `Needs_Action/<name>.md`. `front` is its front matter, if not empty.
    pub fn note(&self, name: &str, front: &str) -> &Self {
        let front = if front.is_empty() { String::new() } else { format!("---\n{front}\n---\n") };
        self.write(&format!("Needs_Action/{name}.md"), format!("{front}Do the task called {name}.\n"))
    }

    // Files in the vault.

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.join("vault").join(path)
    }

    /// A path in the test's folder, beside the vault.
    pub fn outside(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    pub fn config_path(&self) -> PathBuf {
        self.outside("home/.config/ralph/config.yaml")
    }

    /// Where the host keeps its state for this vault.
    pub fn host_state(&self) -> PathBuf {
        fs::read_dir(self.outside("home/.local/state/ralph/vaults")).unwrap().next().unwrap().unwrap().path()
    }

    pub fn write(&self, path: &str, bytes: impl AsRef<[u8]>) -> &Self {
        put(&self.path(path), bytes.as_ref());
        self
    }

    /// Saves a changed copy over the file, as editors do.
    pub fn edit(&self, path: &str, change: impl FnOnce(String) -> String) -> &Self {
        let old = wait_for(path, || fs::read_to_string(self.path(path)).ok());
        self.write(path, change(old))
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    pub fn exists(&self, path: &str) -> bool {
        self.path(path).exists()
    }

    pub fn list(&self, path: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(path)).into_iter().flatten().flatten();
        let mut names: Vec<String> = entries.map(|entry| entry.file_name().to_string_lossy().into()).collect();
        names.retain(|name| !name.starts_with('.'));
        names.sort();
        names
    }

    #[track_caller]
    pub fn mv(&self, from: &str, to: &str) -> &Self {
        fs::create_dir_all(self.path(to).parent().unwrap()).unwrap();
        fs::rename(self.path(from), self.path(to)).unwrap();
        self
    }

    #[track_caller]
    pub fn rm(&self, path: &str) -> &Self {
        fs::remove_file(self.path(path)).or_else(|_| fs::remove_dir_all(self.path(path))).unwrap();
        self
    }

    // Ralph.

    /// A program with this test's home and PATH, in the vault.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .current_dir(self.path(""))
            .env("HOME", self.outside("home"))
            .env("PATH", self.outside("bin"));
        command.env("TZ", "UTC").envs(self.env.iter().cloned());
        command
    }

    pub fn ralph(&self, args: &[&str]) -> Output {
        self.spawn(args).finish()
    }

    pub fn spawn(&self, args: &[&str]) -> Running {
        Running::start(self.command(RALPH).args(args))
    }

    /// Starts a watcher, and waits until it is watching.
    pub fn watch(&self) -> Running {
        let watcher = self.spawn(&["watch"]);
        watcher.wait_output("watching");
        watcher
    }

    pub fn until_idle(&self) -> Output {
        self.ralph(&["watch", "--until-idle"])
    }

    /// `ralph status --json`
    pub fn overview(&self) -> Value {
        self.ralph(&["status", "--json"]).succeeds().json()
    }

    /// Why `ralph status` says that a note is held.
    pub fn held(&self, name: &str) -> Option<String> {
        let (overview, task) = (self.overview(), format!("Needs_Action/{name}.md"));
        let found = overview["held"].as_array().unwrap().iter().find(|held| held["task"] == task);
        found.map(|held| held["reason"].as_str().unwrap().into())
    }

    // Loops, by their task's first name.

    /// The `status.json` of each loop that the task has had, oldest first.
    pub fn loops(&self, name: &str) -> Vec<Value> {
        let mut found = std::collections::BTreeMap::new();
        for folder in ["Ralph_State", "Ralph_History"] {
            for id in
                self.list(folder).into_iter().filter(|id| id.rsplit_once('-').is_some_and(|(slug, _)| slug == name))
            {
                let json = fs::read(self.path(&format!("{folder}/{id}/status.json"))).unwrap_or_default();
                let status = serde_json::from_slice::<Value>(&json).ok();
                // An ended loop counts once it has arrived in the history.
                let has_arrived =
                    |status: &Value| folder == "Ralph_History" || !FINAL.iter().any(|end| status["status"] == *end);
                found.extend(status.filter(has_arrived).map(|status| (id, status)));
            }
        }
        let mut loops: Vec<Value> = found.into_values().collect();
        loops.sort_by_key(|status| status["started_at"].as_str().map(str::to_owned));
        loops
    }

    /// The `status.json` of the task's latest loop.
    #[track_caller]
    pub fn status(&self, name: &str) -> Value {
        wait_for(&format!("a loop of {name}"), || self.loops(name).pop())
    }

    pub fn id(&self, name: &str) -> String {
        self.status(name)["id"].as_str().unwrap().into()
    }

    /// The path in the vault of a file in the live loop's folder.
    pub fn live(&self, name: &str, file: &str) -> String {
        format!("Ralph_State/{}/{file}", self.id(name))
    }

    pub fn ended(&self, name: &str, file: &str) -> String {
        format!("Ralph_History/{}/{file}", self.id(name))
    }

    #[track_caller]
    pub fn wait_status(&self, name: &str, wanted: &str) -> Value {
        wait_for(&format!("{name} to be {wanted}"), || {
            self.loops(name).pop().filter(|status| status["status"] == wanted)
        })
    }

    #[track_caller]
    pub fn assert_status(&self, name: &str, wanted: &str, iteration: u64) -> Value {
        let status = self.status(name);
        assert_eq!(
            (status["status"].as_str(), status["iteration"].as_u64()),
            (Some(wanted), Some(iteration)),
            "{status:#}"
        );
        status
    }

    /// Waits for request number `number` of the task's loop, and returns its path.
    #[track_caller]
    pub fn request(&self, name: &str, number: u32) -> String {
        let end = format!("_{}_{number}.md", self.id(name));
        let find = || self.list("Ralph_State/Pending_Approval").into_iter().find(|file| file.ends_with(&end));
        format!("Ralph_State/Pending_Approval/{}", wait_for(&end, find))
    }

    /// Moves a request to `Approved` or `Rejected`.
    pub fn answer(&self, request: &str, folder: &str) -> &Self {
        self.mv(request, &request.replace("Pending_Approval", folder))
    }

    /// Sets a key in the loop's `control.md`.
    pub fn control(&self, name: &str, key: &str, value: &str) -> &Self {
        self.edit(&self.live(name, "control.md"), |text| {
            let others = text.split_inclusive('\n').skip(1).filter(|line| !line.starts_with(&format!("{key}:")));
            format!("---\n{key}: {value}\n{}", others.collect::<String>())
        })
    }

    // The agent.

    /// Each start of the agent so far, as `<name> <iteration>`.
    pub fn runs(&self) -> Vec<String> {
        fs::read_to_string(self.outside("runs")).unwrap_or_default().lines().map(Into::into).collect()
    }

    #[track_caller]
    pub fn wait_run(&self, run: &str) -> &Self {
        wait_until(&format!("the run `{run}`"), || self.runs().iter().any(|other| other == run));
        self
    }

    #[track_caller]
    pub fn prompt(&self, name: &str, iteration: u32) -> String {
        fs::read_to_string(self.outside(&format!("prompts/{name}.{iteration}"))).unwrap()
    }

    /// Lets the agents through that wait at `gate <name>`.
    pub fn open(&self, name: &str) -> &Self {
        put(&self.outside("gates").join(name), b"");
        self
    }

    /// The process id that an agent wrote to `$T/<name>`.
    #[track_caller]
    pub fn pid(&self, name: &str) -> i32 {
        wait_for(name, || fs::read_to_string(self.outside(name)).ok()?.strip_suffix('\n')?.parse().ok())
    }

    /// Runs git in a folder, and returns what it printed.
    #[track_caller]
    pub fn git(&self, folder: &Path, args: &str) -> String {
        let mut git = self.command("git");
        git.current_dir(folder)
            .args(["-c", "user.name=Test", "-c", "user.email=test@example.com"])
            .args(args.split(' '));
        Running::start(&mut git).finish().succeeds().stdout.trim().into()
    }

    /// Makes a repository with one commit beside the vault.
    pub fn repository(&self, name: &str) -> PathBuf {
        let path = self.outside(name);
        put(&path.join("file.txt"), b"first\n");
        for args in ["init -q -b main", "add .", "commit -qm first"] {
            self.git(&path, args);
        }
        path
    }
}

/// Ends a watcher that a command has started in the background.
impl Drop for Test {
    fn drop(&mut self) {
        let log = |vault: fs::DirEntry| vault.path().join("watcher.log").exists();
        if fs::read_dir(self.outside("home/.local/state/ralph/vaults")).into_iter().flatten().flatten().any(log) {
            for _ in 0..2 {
                _ = self.command(RALPH).arg("shutdown").output();
            }
        }
    }
}

/// Writes a file whole, by a rename.
pub fn put(path: &Path, bytes: &[u8]) {
    let folder = path.parent().unwrap();
    fs::create_dir_all(folder).unwrap();
    let draft = tempfile::Builder::new().prefix(".test-").suffix(".tmp").tempfile_in(folder).unwrap().into_temp_path();
    fs::write(&draft, bytes).unwrap();
    draft.persist(path).unwrap();
}
