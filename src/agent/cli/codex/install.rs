//! Gets Codex to trust Ralph's hooks, and to let `ralph gate run` out of its sandbox.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{ChildStdout, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::agent::cli::put;
use crate::agent::{Agent, Call};
use crate::gate::Gate;

const EVENTS: [&str; 2] = ["PreToolUse", "PermissionRequest"];
const PATIENCE: Duration = Duration::from_secs(60);

/// Codex takes rules only from files. This one stays, since other runs may be reading it; outside
/// a run of Ralph's, the command that it allows does nothing.
pub fn rule(agent: &Agent, gate: &Gate) -> Result<()> {
    let home = agent.variable("CODEX_HOME").map(PathBuf::from);
    let home = home.or_else(|| Some(PathBuf::from(agent.variable("HOME")?).join(".codex")));
    let name = format!("rules/ralph-{:x}.rules", crate::text::digest(&gate.program));
    let rule = format!(
        "# Ralph runs the commands of its loops in a sandbox of its own.\n\
         prefix_rule(pattern={}, decision=\"allow\")\n",
        json!([gate.program, "gate", "run"])
    );
    put(&home.context("Codex has no home folder")?.join(name), &rule)
}

/// The settings that install the hooks. Codex skips a hook unless it is given that hook's hash,
/// and the flag that waives this would let a project's hooks in as well.
pub fn hooks(call: &Call, gate: &Gate) -> Result<Vec<String>> {
    let command = gate.hook_command();
    // A string in JSON is a string in TOML too.
    let hook = format!("[{{hooks=[{{type=\"command\",command={}}}]}}]", json!(command));
    let mut settings = vec!["features.hooks=true".to_owned()];
    settings.extend(EVENTS.map(|event| format!("hooks.{event}={hook}")));

    let listed = list(call, &settings).context("Codex did not list its hooks; is it up to date?")?;
    let ours = listed["result"]["data"][0]["hooks"].as_array().into_iter().flatten();
    let trust: Vec<_> = ours
        .filter(|hook| hook["source"] == "sessionFlags" && hook["command"] == command)
        .map(|hook| format!("{}={{trusted_hash={}}}", hook["key"], hook["currentHash"]))
        .collect();
    ensure!(trust.len() == EVENTS.len(), "Codex did not take Ralph's hooks: {listed}");
    settings.push(format!("hooks.state={{{}}}", trust.iter().join(",")));
    Ok(settings)
}

fn list(call: &Call, settings: &[String]) -> Result<Value> {
    let mut server = call.agent.program()?;
    server.arg("app-server").args(settings.iter().flat_map(|setting| ["-c", setting]));
    server.current_dir(&call.policy.workdir).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut server = server.stderr(Stdio::null()).spawn()?;
    let (mut requests, replies) = server.stdin.take().zip(server.stdout.take()).context("no pipes")?;
    let client = json!({"clientInfo": {"name": "ralph", "version": env!("CARGO_PKG_VERSION")}});
    writeln!(requests, "{}", json!({"id": 1, "method": "initialize", "params": client}))?;
    writeln!(requests, "{}", json!({"id": 2, "method": "hooks/list", "params": {}}))?;

    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(reply(replies, 2)));
    let listed = receiver.recv_timeout(PATIENCE).ok().flatten();
    // The end of its input ends the server, also behind a wrapper that a signal would not pass.
    drop(requests);
    if listed.is_none() {
        server.kill()?;
    }
    server.wait()?;
    listed.context("`codex app-server` gave no answer")
}

fn reply(replies: ChildStdout, id: u32) -> Option<Value> {
    let lines = BufReader::new(replies).lines().map_while(Result::ok);
    lines.flat_map(|line| serde_json::from_str::<Value>(&line)).find(|reply| reply["id"] == id)
}
