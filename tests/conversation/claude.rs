//! Claude Code in a vault that has the hook, run through the rig.

#[path = "../support/turns.rs"]
mod turns;

pub use turns::{promise, run, say};

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{RALPH, Running, Test};

const WITH_AGENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/rigs/with-agent.sh");
/// The person at the keyboard allows the model's work. Ralph's commands are up to the skills.
const CLAUDE: &str = r#"PATH=$0:$PATH exec claude -p "$@" --output-format stream-json --verbose \
    --allowedTools 'Bash(mv:*)' 'Bash(touch:*)'"#;

pub struct Claude {
    pub t: Test,
}

/// One message from the user, and all that followed until Claude Code came to rest.
pub struct Talk {
    pub session: String,
    pub stream: String,
    /// The newest text that the model was sent, for each of its turns.
    pub heard: Vec<String>,
    /// The commands that lacked permission.
    pub denied: Vec<String>,
}

impl Claude {
    pub fn new() -> Self {
        std::env::var_os("AGENT_BIN_DIR").expect("set AGENT_BIN_DIR, or use `just test-agents`");
        let t = Test::new("");
        t.ralph(&["hook", "install"]).succeeds();
        Self { t }
    }

    /// `/ralph-start here`, at which the model runs `ralph start --here` with these arguments.
    pub fn start(&self, arguments: &str, turns: &[Value]) -> Talk {
        let start = run(&format!("ralph start --here --prompt {arguments}"));
        self.talk(&[&format!("/ralph-start here {arguments}")], &[&[start], turns].concat())
    }

    pub fn talk(&self, args: &[&str], turns: &[Value]) -> Talk {
        let (script, log) = (self.t.outside("turns.json"), self.t.outside("requests.jsonl"));
        fs::write(&script, json!(turns).to_string()).unwrap();
        fs::write(&log, "").unwrap();
        let mut rig = self.t.command(WITH_AGENT);
        // These are for the rig, which starts Claude Code with an environment of its own.
        rig.envs(std::env::vars_os());
        rig.env("AGENT_HOME", self.t.outside("home")).env("MOCK_LOG", &log);
        rig.arg("claude").arg(script).args(["--", "sh", "-c", CLAUDE]);
        rig.arg(Path::new(RALPH).parent().unwrap()).args(args);
        let stream = Running::start(&mut rig).finish().succeeds().stdout;
        println!("{stream}");

        let result = records(&stream).rfind(|record| record["type"] == "result").unwrap();
        let denials = result["permission_denials"].as_array().unwrap().iter();
        let requests = fs::read_to_string(log).unwrap();
        let turns = records(&requests).filter(|request| !request["turn"].is_null());
        Talk {
            session: text(&result["session_id"]),
            heard: turns.map(|request| text(&request["user"])).collect(),
            denied: denials.map(|denial| text(&denial["tool_input"]["command"])).collect(),
            stream,
        }
    }
}

fn records(lines: &str) -> impl DoubleEndedIterator<Item = Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap())
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}
