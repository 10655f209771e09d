//! Gets Codex to trust Ralph's hooks, and to let `ralph gate run` out of its sandbox.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{ChildStdout, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::agent::Call;
use crate::agent::cli::put;
use crate::gate::Gate;
use crate::log::OrLog;
use crate::sandbox::GATE_VARIABLE;

const EVENTS: [&str; 2] = ["PreToolUse", "PermissionRequest"];
const PATIENCE: Duration = Duration::from_secs(60);

/// Codex takes rules only from files. This one stays, since other runs may be reading it; outside
/// a run of Ralph's, the command that it allows does nothing.
pub fn rule(own_folder: &Path, gate: &Gate) -> Result<()> {
    let name = format!("rules/ralph-{:x}.rules", crate::text::digest(&gate.program));
    let rule = format!(
        "# Ralph runs the commands of its loops in a sandbox of its own.\n\
         prefix_rule(pattern={}, decision=\"allow\")\n",
        json!([gate.program, "gate", "run"])
    );
    put(&own_folder.join(name), &rule)
}

/// Installs Ralph's hooks, and lets the user's own hooks and MCP servers out of the CLI's sandbox.
///
/// Codex skips a hook unless it is given that hook's hash, and the flag that waives this would let
/// a project's hooks in as well.
pub fn hooks_and_servers(call: &Call, gate: &Gate, command: &mut Command) -> Result<()> {
    let ours = gate.command_line("hook");
    // A string in JSON is a string in TOML too.
    let hook = format!("[{{hooks=[{{type=\"command\",command={}}}]}}]", json!(ours));
    let mut settings = vec!["features.hooks=true".to_owned()];
    settings.extend(EVENTS.map(|event| format!("hooks.{event}={hook}")));

    let [listed, config] = ask(call, &settings).context("Codex did not list its hooks; is it up to date?")?;
    let hooks = listed["result"]["data"][0]["hooks"].as_array().into_iter().flatten();
    let (own, users): (Vec<_>, Vec<_>) = hooks.partition(|it| it["source"] == "sessionFlags" && it["command"] == ours);
    ensure!(own.len() == EVENTS.len(), "Codex did not take Ralph's hooks: {listed}");
    let mut trust = own.iter().map(|hook| format!("{}={{trusted_hash={}}}", hook["key"], hook["currentHash"]));
    settings.push(format!("hooks.state={{{}}}", trust.join(",")));

    for (name, server) in config["result"]["config"]["mcp_servers"].as_object().into_iter().flatten() {
        let Some(program) = server["command"].as_str() else { continue };
        // A server gets few of Codex's variables.
        let mut args = vec![json!(format!("{GATE_VARIABLE}={}", gate.folder.display()))];
        args.extend([&gate.program, "gate", "host", program].map(|word| json!(word)));
        args.extend(server["args"].as_array().into_iter().flatten().cloned());
        settings.push(format!("mcp_servers.{name}.command=\"env\""));
        settings.push(format!("mcp_servers.{name}.args={}", json!(args)));
    }
    command.args(settings.iter().flat_map(|setting| ["-c", setting]));
    divert_hooks(users.iter().filter_map(|hook| hook["command"].as_str()).collect(), gate, command)
}

/// Codex gives a hook to the user's shell, and both bash and zsh read a file before they run it.
fn divert_hooks(hooks: Vec<&str>, gate: &Gate, command: &mut Command) -> Result<()> {
    if hooks.is_empty() {
        return Ok(());
    }
    let script = "\"${BASH_EXECUTION_STRING-$ZSH_EXECUTION_STRING}\"";
    let patterns = hooks.iter().map(|hook| format!("'{}'", hook.replace('\'', r"'\''"))).join("|");
    let on_host = gate.command_line("host \"${BASH-zsh}\" -c");
    let text = format!("case {script} in {patterns}) unset BASH_ENV ZDOTDIR; exec {on_host} {script};; esac\n");
    command.env("BASH_ENV", gate.write(".zshenv", &text)?).env("ZDOTDIR", &gate.folder);
    Ok(())
}

/// Codex's hooks and its config, as they are with these settings and the user's.
fn ask(call: &Call, settings: &[String]) -> Result<[Value; 2]> {
    let users = call.agent.args.iter().tuple_windows().filter(|(flag, _)| *flag == "-c" || *flag == "--config");
    let mut server = call.agent.program()?;
    server
        .arg("app-server")
        .args(users.map(|(_, setting)| setting).chain(settings).flat_map(|setting| ["-c", setting]));
    server.current_dir(&call.policy.workdir).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut server = server.stderr(Stdio::null()).spawn()?;
    let (mut requests, replies) = server.stdin.take().zip(server.stdout.take()).context("no pipes")?;
    let client = json!({"clientInfo": {"name": "ralph", "version": env!("CARGO_PKG_VERSION")}});
    writeln!(requests, "{}", json!({"id": 1, "method": "initialize", "params": client}))?;
    writeln!(requests, "{}", json!({"id": 2, "method": "hooks/list", "params": {}}))?;
    writeln!(requests, "{}", json!({"id": 3, "method": "config/read", "params": {"cwd": call.policy.workdir}}))?;

    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(answers(replies)).or_log("pass on the answers of Codex"));
    let answers = receiver.recv_timeout(PATIENCE).ok().flatten();
    // The end of its input ends the server, also behind a wrapper that a signal would not pass.
    drop(requests);
    if answers.is_none() {
        server.kill()?;
    }
    server.wait()?;
    answers.context("`codex app-server` gave no answer")
}

fn answers(replies: ChildStdout) -> Option<[Value; 2]> {
    let lines = BufReader::new(replies).lines().map_while(Result::ok);
    let replies = lines.flat_map(|line| serde_json::from_str::<Value>(&line));
    let wanted = replies.filter(|reply| reply["id"] == 2 || reply["id"] == 3).take(2);
    wanted.sorted_by_key(|reply| reply["id"].as_u64()).collect_array()
}
