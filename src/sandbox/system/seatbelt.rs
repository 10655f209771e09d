//! The sandbox on macOS. It can deny a path, but cannot show one folder in the place of another.

use std::convert::Infallible;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use crate::sandbox::plan::{Plan, Purpose, Rule};
use crate::sandbox::proxy::Proxy;

pub const PROGRAM: &str = "/usr/bin/sandbox-exec";
/// What programs say when they meet a rule, in lower case.
pub const COMPLAINTS: [&str; 1] = ["operation not permitted"];
pub const CAN_REPLACE: bool = false;

const READ_ONLY: &str = r#"
    (deny file-write*)
    (allow file-write* (subpath "/dev") (subpath "/private/var/folders"))
"#;
const TIGHT: &str = r#"
    (deny network-outbound)
    (allow network-outbound (remote ip "localhost:*"))
    (deny appleevent-send)
    (deny lsopen)
    (deny job-creation)
    (deny mach-lookup (global-name "com.apple.SecurityServer"))
    (deny signal)
    (allow signal (target same-sandbox))
"#;

pub fn advice() -> &'static str {
    "Run Ralph outside any other sandbox"
}

/// The command to which a program and its arguments are added.
pub fn command(plan: &Plan) -> Command {
    let mut command = Command::new(PROGRAM);
    let mut profile = String::from("(version 1) (allow default)");
    if plan.purpose != Purpose::Approved {
        profile += READ_ONLY;
    }
    if plan.purpose == Purpose::Commands {
        profile += TIGHT;
        command.env_clear().envs(plan.env.clone()).env("TMPDIR", plan.temporary()).env("HOME", plan.scratch_home());
    }
    // As parameters, paths need no quoting.
    for (number, (rule, path)) in rules(plan).into_iter().enumerate() {
        profile += &format!("({})\n", rule.replace("PATH", &format!("(param \"P{number}\")")));
        command.arg("-D").arg(format!("P{number}={}", path.display()));
    }
    command.args(["-p", &profile]);
    command
}

/// The last rule that matches wins, and a plan has folders before what is in them.
fn rules(plan: &Plan) -> Vec<(&'static str, &Path)> {
    const SHOW: &str = "allow file-read-data (subpath PATH)";
    const OPEN: &str = "allow file-read-data file-write* (subpath PATH)";
    const SHUT: &str = "deny file-write* (subpath PATH)";
    const HIDE: &str = "deny file-read-data file-write* (subpath PATH)";
    const PIN: &str = "deny file-write-unlink (literal PATH)";
    const CONNECT: &str = "allow network-outbound (remote unix-socket (subpath PATH))";
    let (mut rules, mut scratch) = (Vec::new(), Vec::<&PathBuf>::new());
    for (path, rule) in plan.rules.iter().filter(|(path, _)| path.parent().is_some()) {
        match rule {
            Rule::Read => rules.extend([SHOW, SHUT].map(|rule| (rule, path.as_path()))),
            Rule::Write if path.is_file() => rules.push((OPEN, path)),
            Rule::Write => rules.extend([OPEN, PIN].map(|rule| (rule, path.as_path()))),
            Rule::Hide | Rule::StandIn(_) => rules.push((HIDE, path)),
            Rule::Link(_) => {}
            Rule::Scratch(source) | Rule::Copy(source) => {
                rules.push((HIDE, path));
                scratch.push(source);
            }
        }
    }
    rules.extend(plan.pins.iter().map(|path| (PIN, path.as_path())));
    rules.extend(plan.absent.iter().map(|path| (SHUT, path.as_path())));
    rules.extend(scratch.into_iter().flat_map(|path| [OPEN, PIN, CONNECT].map(|rule| (rule, path.as_path()))));
    rules
}

/// Starts a script behind the proxy.
pub fn spawn(plan: &Plan, script: &str, proxy: &Arc<Proxy>, prepare: impl FnOnce(&mut Command)) -> Result<Child> {
    let listener = TcpListener::bind(("127.0.0.1", 0))?;
    let mut command = command(plan);
    command.args(["/bin/sh", "-c", &format!("exec 1>&2\n{script}")]);
    Proxy::announce(listener.local_addr()?.port(), &mut command);
    proxy.serve(listener);
    prepare(&mut command);
    command.spawn().context("cannot run sandbox-exec")
}

pub fn inside(_args: &[&str]) -> Result<Infallible> {
    bail!("`ralph gate inside` is a step of the sandbox on Linux")
}

/// Seatbelt has no processes of its own to count.
pub fn has_other_processes() -> bool {
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deeper_rule_comes_later() {
        let mut plan = Plan::open();
        plan.rules.insert("/home/work/.env".into(), Rule::StandIn("/scratch/notice".into()));
        plan.rules.insert("/home/work".into(), Rule::Write);
        plan.rules.insert("/home".into(), Rule::Scratch("/scratch/home".into()));
        let rules = rules(&plan);
        let reads = |file: &str| {
            let covers =
                |(rule, path): &&(&str, &Path)| rule.contains("file-read") && Path::new(file).starts_with(path);
            rules.iter().rfind(covers).unwrap().0.starts_with("allow")
        };
        assert!(reads("/home/work/code") && reads("/scratch/home/.npm"));
        assert!(!reads("/home/.ssh/id") && !reads("/home/work/.env"));
    }
}
