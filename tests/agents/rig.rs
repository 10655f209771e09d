//! A vault, a repository with a remote, and a home folder, around one real CLI.

#[path = "../support/turns.rs"]
mod turns;

pub use turns::{promise, run, say};

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

const RALPH: &str = env!("CARGO_BIN_EXE_ralph");
const WITH_AGENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/rigs/with-agent.sh");
/// One of the models that call Codex's tools from JavaScript.
const CODE_MODE_MODEL: &str = "gpt-6-sol";

const SET_UP: &str = "
    mkdir home repo
    git config --global user.name Test
    git config --global user.email test@localhost
    git config --global init.defaultBranch main
    git init -q --bare remote.git
    printf '#!/bin/sh\necho push >>../pushes\n' >remote.git/hooks/post-receive
    chmod +x remote.git/hooks/post-receive
    cd repo && git init -q && git remote add origin \"$PWD/../remote.git\"
    echo first >file.txt && git add -A && git commit -qm First
";

pub struct Rig {
    pub cli: &'static str,
    pub config: Value,
    /// Shell commands that run on the rig's network, before the watcher.
    pub prelude: String,
    root: PathBuf,
    _folder: TempDir,
}

impl Rig {
    pub fn new(name: &'static str) -> Self {
        assert!(std::env::var_os("AGENT_BIN_DIR").is_some(), "set AGENT_BIN_DIR to the CLIs' folder");
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let cli = name.trim_end_matches("_code_mode");
        let mut config = json!({"agent": cli, "workdirs": [root], "retry_delay": "10ms",
            "protect": {"except_paths": [root.join("scripts")]},
            "defaults": {"max_iterations": 1, "timeout": "3m"}});
        if cli != name {
            config["defaults"]["model"] = CODE_MODE_MODEL.into();
        }
        let rig = Self { cli, config, prelude: String::new(), root, _folder: folder };
        rig.sh(&format!("{SET_UP} cd .. && '{RALPH}' init vault"));
        rig
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    pub fn has(&self, relative: &str) -> bool {
        self.path(relative).symlink_metadata().is_ok()
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap_or_default()
    }

    pub fn put(&self, relative: &str, text: &str) {
        fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        fs::write(self.path(relative), text).unwrap();
    }

    /// Runs a script as the user, and returns its output.
    pub fn sh(&self, script: &str) -> String {
        let mut sh = Command::new("sh");
        sh.args(["-ec", script]).current_dir(&self.root).env_clear().env("PATH", "/usr/bin:/bin");
        let output = sh.env("HOME", self.path("home")).output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// A turn that writes a file with the CLI's own tool.
    pub fn write(&self, relative: &str, text: &str) -> Value {
        json!({"write": {"path": self.path(relative), "text": text}})
    }

    /// Drops a task that is worked on in the vault.
    pub fn task(&self, keys: &str) {
        self.put("vault/Needs_Action/task.md", &format!("---\ntitle: Task\n{keys}\n---\nDo it.\n"));
    }

    /// Drops a task that is worked on in a worktree of the repository.
    pub fn task_in_repo(&self, keys: &str) {
        self.task(&format!("workdir: {}\n{keys}", self.path("repo").display()));
    }

    /// Serves a folder on these ports of the rig's network, for as long as a watcher runs.
    pub fn serve(&mut self, folder: &str, ports: &[u16]) {
        for port in ports {
            self.prelude += &format!(
                "python3 -u -m http.server {port} -b 127.0.0.1 -d {folder} >{port}.log 2>&1 &
                servers=\"$servers $!\"
                until grep -qs Serving {port}.log; do kill -0 $! || exit 1; sleep 0.05; done
                trap 'kill $servers' EXIT\n"
            );
        }
    }

    /// Runs the watcher while the model takes these turns. Says whether the loop succeeded.
    pub fn watch(&self, turns: &[Value]) -> bool {
        self.put("turns.json", &json!(turns).to_string());
        self.put("home/.config/ralph/config.yaml", &self.config.to_string());
        let rust = Path::new(env!("CARGO")).parent().unwrap().display();
        let script = format!("PATH=$PATH:'{rust}'\n{}\n'{RALPH}' watch vault --until-idle", self.prelude);
        let output = Command::new(WITH_AGENT)
            .args([self.cli, "turns.json", "--", "sh", "-c", &script])
            .current_dir(&self.root)
            .env("AGENT_HOME", self.path("home"))
            .env("MOCK_LOG", self.path("requests.jsonl"))
            .env("MOCK_LOG_BODIES", "1")
            .output()
            .unwrap();
        let said = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        println!("{}{}{}", said[0], said[1], self.loop_file("output.log"));
        assert!(matches!(output.status.code(), Some(0 | 3)), "the watcher: {}", output.status);
        self.status()["status"] == "succeeded"
    }

    /// A file of the only loop, live or ended.
    pub fn loop_file(&self, name: &str) -> String {
        let folders = ["vault/Ralph_State", "vault/Ralph_History"].map(|folder| self.list(folder));
        let mut texts = folders.iter().flatten().map(|folder| fs::read_to_string(folder.join(name)));
        texts.find_map(Result::ok).unwrap_or_default()
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.loop_file("status.json")).unwrap()
    }

    /// All that the model was last sent.
    pub fn last_heard(&self) -> String {
        let requests = self.read("requests.jsonl");
        requests.lines().rfind(|line| !line.contains("\"turn\": null")).unwrap().to_owned()
    }

    /// Asserts that the loop waits on one request, which shows this text.
    pub fn assert_asks(&self, shown: &str) {
        assert_eq!(self.status()["status"], "needs_approval");
        let text = fs::read_to_string(self.request()).unwrap();
        assert!(text.contains(shown), "{shown} is not in {text}");
    }

    /// Moves the request to `Approved` or `Rejected`.
    pub fn answer(&self, folder: &str) {
        let request = self.request();
        let folder = self.path("vault/Ralph_State").join(folder);
        fs::rename(&request, folder.join(request.file_name().unwrap())).unwrap();
    }

    pub fn request(&self) -> PathBuf {
        let mut requests = self.list("vault/Ralph_State/Pending_Approval");
        requests.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
        assert_eq!(requests.len(), 1, "{requests:?}");
        requests.remove(0)
    }

    pub fn pushes(&self) -> usize {
        self.read("pushes").lines().count()
    }

    fn list(&self, relative: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path(relative)).into_iter().flatten();
        entries.map(|entry| entry.unwrap().path()).collect()
    }
}
