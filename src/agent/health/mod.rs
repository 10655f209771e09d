//! What can be known of an agent without calling its model, and how to mend it.

mod stop_hooks;

use std::io::{Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::Value;
use wait_timeout::ChildExt;

use super::{Agent, Kind};
use crate::log::OrLog;
use crate::text;

const PATIENCE: Duration = Duration::from_secs(45);
const OUTPUT_BYTES: u64 = 1024 * 1024;
/// Gemini CLI's exit code for a missing login.
const GEMINI_NO_LOGIN: i32 = 41;

type Version = [u32; 3];

struct Cli {
    title: &'static str,
    program: &'static str,
    package: &'static str,
    /// The version that Ralph's own tests run.
    tested: &'static str,
    /// The newest version that is known not to work.
    too_old: Option<&'static str>,
    login: &'static str,
}

fn cli(kind: Kind) -> Option<Cli> {
    let cli = |title, program, package, tested, too_old, login| Cli { title, program, package, tested, too_old, login };
    Some(match kind {
        Kind::Claude => cli("Claude Code", "claude", "@anthropic-ai/claude-code", "2.1.358", None, "claude auth login"),
        Kind::Codex => cli("Codex", "codex", "@openai/codex", "0.177.4", Some("0.172.0"), "codex login"),
        Kind::Gemini => cli("Gemini CLI", "gemini", "@google/gemini-cli", "0.72.0", None, "gemini"),
        Kind::OpenCode => cli("OpenCode", "opencode", "opencode-ai", "1.19.5", Some("1.17.11"), "opencode auth login"),
        Kind::Plain => return None,
    })
}

/// What an examination has found.
#[derive(Default)]
pub struct Health {
    /// Its version, and the tested one if that is another.
    pub version: Option<String>,
    /// Each with its remedy.
    pub problems: Vec<String>,
}

impl Agent {
    /// Examines the agent as it would run in `folder`. This takes seconds.
    pub fn health(&self, folder: &Path) -> Health {
        let Some(cli) = cli(self.kind) else { return Health::default() };
        let version = match self.version() {
            Ok(version) => version,
            Err(error) => {
                let problem = format!("{} does not start ({error:#}); {}", cli.title, cli.reinstall());
                return Health { version: None, problems: vec![problem] };
            }
        };
        let mut problems = Vec::from_iter(too_old(self.kind, &version));
        if self.lacks_login(folder).or_log("ask the agent about its login") == Some(true) {
            problems.push(format!("{} is not logged in; run `{}`", cli.title, cli.login));
        }
        let servers = self.failed_servers(folder).or_log("ask the agent about its MCP servers");
        problems.extend(servers.iter().flatten().map(|name| missing_server(self.kind, name)));
        problems.extend(stop_hooks::problems(self.kind, folder));
        let version = if version == cli.tested { version } else { format!("{version} (tested: {})", cli.tested) };
        Health { version: Some(version), problems }
    }

    /// Why the agent cannot work at all, if its version is the cause.
    pub fn version_problem(&self) -> Option<String> {
        cli(self.kind)?.too_old?;
        too_old(self.kind, &self.version().or_log("ask the agent for its version")?)
    }

    fn version(&self) -> Result<String> {
        let (code, said) = ask(self.program()?.arg("--version"))?;
        if code != Some(0) {
            bail!("{}", text::one_line(&said, 200));
        }
        Ok(said.split_whitespace().find(|word| numbers(word).is_some()).unwrap_or("of no known version").into())
    }

    fn lacks_login(&self, folder: &Path) -> Result<bool> {
        let ask = |args: &[&str]| ask(self.program()?.args(args).current_dir(folder));
        Ok(match self.kind {
            Kind::Claude => first_json(&ask(&["auth", "status"])?.1)["loggedIn"] == false,
            // Unlike `login status`, this knows of providers that need no login.
            Kind::Codex => first_json(&ask(&["doctor", "--json"])?.1)["checks"]["auth.credentials"]["status"] == "fail",
            // With no prompt it goes no further than its login.
            Kind::Gemini => ask(&["--skip-trust", "--output-format", "stream-json"])?.0 == Some(GEMINI_NO_LOGIN),
            // It lists the models of the providers that it has a key for, and its maker's free ones.
            Kind::OpenCode => !ask(&["models"])?.1.lines().any(|line| line.contains('/')),
            Kind::Plain => false,
        })
    }

    fn failed_servers(&self, folder: &Path) -> Result<Vec<String>> {
        let mut command = self.program()?;
        command.args(["mcp", "list"]).current_dir(folder).env("GEMINI_CLI_TRUST_WORKSPACE", "true");
        if self.kind == Kind::Codex {
            // It starts a server only when that is needed, so all that shows is a missing program.
            let servers = first_json(&ask(command.arg("--json"))?.1);
            let is_missing = |server: &&Value| {
                let program = server["transport"]["command"].as_str();
                server["enabled"] == true && program.is_some_and(|program| which::which(program).is_err())
            };
            let missing = servers.as_array().into_iter().flatten().filter(is_missing);
            return Ok(missing.filter_map(|server| server["name"].as_str().map(Into::into)).collect());
        }
        let listed = ask(&mut command)?.1;
        let failed = listed.lines().filter(|line| line.contains(['✗', '✘']) || line.contains("eeds authentication"));
        let names = failed.filter_map(|line| line.split_whitespace().find(|word| word.contains(char::is_alphanumeric)));
        Ok(names.map(|name| name.trim_end_matches(':').into()).collect())
    }
}

impl Cli {
    fn reinstall(&self) -> String {
        format!("update it, as with `npm install --global {}`", self.package)
    }
}

pub(super) fn too_old(kind: Kind, version: &str) -> Option<String> {
    let cli = cli(kind)?;
    let is_too_old = numbers(version)? <= numbers(cli.too_old?)?;
    is_too_old.then(|| format!("{} {version} is too old for Ralph; {}", cli.title, cli.reinstall()))
}

/// `name` is empty if the CLI has not given it.
pub(super) fn missing_server(kind: Kind, name: &str) -> String {
    let server = if name.is_empty() { "An MCP server".into() } else { format!("The MCP server {name}") };
    let program = cli(kind).map_or("", |cli| cli.program);
    format!("{server} does not start, so its tools are missing; see `{program} mcp list`, and mend or remove it.")
}

fn numbers(version: &str) -> Option<Version> {
    let mut numbers = version.split(['.', '-']).map(|number| number.parse().ok());
    // A build from source has the version 0.0.0.
    Some([numbers.next()??, numbers.next()??, numbers.next()??]).filter(|version| *version != [0; 3])
}

fn first_json(text: &str) -> Value {
    let json = text.match_indices(['{', '[']).map(|(at, _)| serde_json::Deserializer::from_str(&text[at..]));
    json.into_iter().find_map(|values| values.into_iter().next()?.ok()).unwrap_or_default()
}

/// The command's exit code, and all that it wrote.
fn ask(command: &mut Command) -> Result<(Option<i32>, String)> {
    // A pipe would stay open for as long as any server lives that the command has started.
    let mut output = tempfile::tempfile()?;
    let mut child = command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?).spawn()?;
    let Some(status) = child.wait_timeout(PATIENCE)? else {
        child.kill()?;
        child.wait()?;
        bail!("it gave no answer in {}", text::duration(PATIENCE));
    };
    let mut said = Vec::new();
    output.rewind()?;
    output.take(OUTPUT_BYTES).read_to_end(&mut said)?;
    Ok((status.code(), text::printable(&String::from_utf8_lossy(&said)).into_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tested_versions_are_those_of_the_manual() {
        let tested = Kind::BUILT_IN.map(|(_, kind)| cli(kind).unwrap().tested).join(" | ");
        assert!(include_str!("../../../docs/agents.md").contains(&format!("| Tested version | {tested} |")));
    }

    #[test]
    fn only_a_version_that_is_known_to_fail_is_too_old() {
        for (version, is_too_old) in [("0.172.0", true), ("0.99.1-alpha", true), ("0.177.4", false), ("0.0.0", false)] {
            assert_eq!(too_old(Kind::Codex, version).is_some(), is_too_old, "{version}");
        }
    }
}
