//! `ralph gate`: what an agent's hooks call, and what its shell commands run through.
//!
//! The supervisor leaves the terms of a run in the loop's scratch folder, and starts the `keeper`,
//! which holds the sandboxes. Each hook and each command is then a short process that reads the
//! terms, rules on one call, and writes the ruling down for the supervisor.

mod approval_log;
mod classify;
mod dialect;
mod keeper;
mod ruling;
mod shell;
mod tools;
mod words;
mod wrap;

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

pub use approval_log::ApprovalLog;
pub use dialect::{notice, shell};
pub use keeper::CLI_ONLY;
pub use ruling::Hook;
pub use shell::ASK;
pub use tools::{Attempt, ToolUse, WEB};
pub use wrap::{unwrap, wrap};

use crate::machine::outcome::Action;
use crate::sandbox::policy::ResolvedPolicy;
use crate::sandbox::{self, AccessPolicy, CliNeeds, GATE_VARIABLE, Plan};

const TERMS: &str = "gate.json";

/// The terms of one run, as the supervisor leaves them for the hooks.
#[derive(Serialize, Deserialize)]
pub struct Gate {
    /// The CLI whose hooks call it, by the name of its program.
    pub kind: String,
    #[serde(alias = "fence")]
    policy: AccessPolicy,
    #[serde(flatten)]
    approvals: Approvals,
    /// Ralph's own log.
    #[serde(default)]
    log: Option<PathBuf>,
    pub has_sandbox: bool,
    pub folder: PathBuf,
    /// Ralph's own binary.
    pub program: String,
    /// A supervisor of format 1 may still be running. It leaves this out, and ends a run at its first refusal.
    #[serde(default)]
    pub needs: Option<CliNeeds>,
    /// The plan of the sandbox, once a keeper has started it.
    #[serde(default)]
    kept: Option<Plan>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Approvals {
    /// Approved actions, each good for one use.
    pub once: Vec<Action>,
    /// Actions approved for the whole loop.
    pub always: Vec<Action>,
    /// Actions that a person rejected. They are denied without asking again.
    pub rejected: Vec<Action>,
}

/// What only a CLI's adapter can serve.
pub enum Request<'a> {
    /// A hook, whose tool call is on standard input.
    Hook,
    /// A script that the CLI would have given to a shell.
    Shell(&'a str),
}

/// Runs `ralph gate`, given the arguments after `gate`. The `adapter` returns an exit code.
pub fn main(args: &[OsString], adapter: fn(&Gate, Request) -> Result<i32>) -> Result<()> {
    let (verb, rest) = args.split_first().context("`ralph gate` is for the agents that Ralph starts")?;
    let texts = || rest.iter().map(|arg| arg.to_str().context("an argument is not UTF-8")).collect::<Result<Vec<_>>>();
    // These two run inside the sandbox, where there are no terms and no log.
    if verb == "inside" {
        match sandbox::inside(&texts()?)? {}
    } else if verb == "serve" {
        std::process::exit(sandbox::server::serve_inside()?);
    }
    let gate = Gate::load()?;
    let _in_loop = crate::log::enter_loop(&std::env::var("RALPH_LOOP_ID").unwrap_or_default());
    let serve = || match verb.to_str().unwrap_or_default() {
        "agent" => gate.keep(rest),
        "exec" => gate.exec(rest),
        "host" => gate.run_on_host(rest),
        verb => match (verb, &texts()?[..]) {
            ("hook", []) => adapter(&gate, Request::Hook),
            ("shell", [script]) => adapter(&gate, Request::Shell(script)),
            ("run", [encoded]) => gate.run(&wrap::decode(encoded)?, ""),
            ("approved", [command]) => gate.run_approved(command),
            ("check", [command]) => gate.check(command),
            _ => bail!("`ralph gate` is for the agents that Ralph starts"),
        },
    };
    let code = serve().inspect_err(|error| tracing::error!("gate {}: {error:#}", verb.display()))?;
    std::process::exit(code)
}

impl Gate {
    /// Writes down the terms.
    pub fn install(
        kind: &str,
        policy: &AccessPolicy,
        approvals: &Approvals,
        folder: &Path,
        needs: CliNeeds,
        has_sandbox: bool,
    ) -> Result<Self> {
        // A bad pattern is better found now than by each hook.
        ResolvedPolicy::new(policy)?;
        let program = crate::platform::own_program()?;
        fs_err::create_dir_all(folder)?;
        let gate = Self {
            kind: kind.into(),
            policy: policy.clone(),
            approvals: approvals.clone(),
            log: crate::log::path().map(Into::into),
            has_sandbox,
            folder: fs_err::canonicalize(folder)?,
            program: program.to_str().context("the path of `ralph` is not UTF-8")?.to_owned(),
            needs: Some(needs),
            kept: None,
        };
        // The last sandbox may have been killed.
        sandbox::settle(&gate.folder);
        gate.write(TERMS, &serde_json::to_string(&gate)?)?;
        Ok(gate)
    }

    /// The command for `ralph gate VERB` under these terms.
    pub fn command(&self, verb: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.args(["gate", verb]).env(GATE_VARIABLE, &self.folder);
        command
    }

    fn load() -> Result<Self> {
        let folder = std::env::var_os(GATE_VARIABLE).context("Ralph did not start this agent")?;
        let gate: Self = serde_json::from_slice(&fs_err::read(Path::new(&folder).join(TERMS))?)?;
        if let Some(log) = &gate.log {
            crate::log::start(log);
        }
        Ok(gate)
    }

    /// Writes a file that the agent cannot change.
    pub fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.folder.join(name);
        fs_err::write(&path, text)?;
        Ok(path)
    }

    /// Writes a shell script that runs `ralph gate` with these words, and then its own arguments.
    pub fn write_shim(&self, name: &str, words: &str) -> Result<PathBuf> {
        let path = self.write(name, &format!("#!/bin/sh\nexec {} \"$@\"\n", self.command_line(words)))?;
        fs_err::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        Ok(path)
    }

    pub fn approval_log(&self) -> ApprovalLog {
        ApprovalLog::at(&self.folder)
    }

    /// Whether the agent's commands can write there, by that name or where it leads.
    pub fn is_writable(&self, path: &Path) -> Result<bool> {
        let plan = self.plan(&ResolvedPolicy::new(&self.policy)?)?;
        Ok([path, &crate::sandbox::policy::real(path)].iter().any(|path| plan.opens(path) || plan.is_temporary(path)))
    }

    fn plan(&self, resolved: &ResolvedPolicy) -> Result<Cow<'_, Plan>> {
        if let Some(plan) = &self.kept {
            return Ok(Cow::Borrowed(plan));
        }
        let skills = self.needs.as_ref().map_or(&[][..], |needs| &needs.skills);
        Ok(Cow::Owned(Plan::for_commands(resolved, &self.folder, self.program.as_ref(), skills)?))
    }
}
