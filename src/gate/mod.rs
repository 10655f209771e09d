//! `ralph gate`: what an agent's hooks call, and what its shell commands run through.

mod approval_log;
mod classify;
mod shell;
mod words;
mod wrap;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use approval_log::ApprovalLog;
pub use shell::NOTICE;
pub use wrap::unwrap;

use crate::machine::outcome::Action;
use crate::sandbox::policy::{Need, ResolvedPolicy};
use crate::sandbox::{self, AccessPolicy, GATE_VARIABLE};

const TERMS: &str = "gate.json";

const ASKED: &str = "Ralph: this needs a person's approval, and did not happen. \
    They will be asked. Stop now, and do not try another way.";
const REJECTED: &str = "Ralph: a person rejected this action. \
    Go on without it, and do not try another way.";
const CLOSED: &str = "Ralph: its own files are closed to agents, and no approval opens them.";

/// The terms of one run, as the supervisor leaves them for the hooks.
#[derive(Serialize, Deserialize)]
pub struct Gate {
    /// The CLI whose hooks call it, by the name of its program.
    pub kind: String,
    /// A supervisor of format 1 may still be running, and has written the old name.
    #[serde(alias = "fence")]
    policy: AccessPolicy,
    #[serde(flatten)]
    approvals: Approvals,
    /// Ralph's own log.
    #[serde(default)]
    log: Option<PathBuf>,
    has_sandbox: bool,
    pub folder: PathBuf,
    /// Ralph's own binary.
    pub program: String,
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

/// What a tool other than the shell is about to do.
pub enum Attempt<'a> {
    Read(Vec<&'a str>),
    Write(Vec<&'a str>),
    /// Something that the CLI would ask its user about.
    Other,
}

enum Ruling {
    Free,
    Approved,
    Refused(&'static str),
}

/// Runs `ralph gate`, given the arguments after `gate`. Each CLI has its own way to `answer_hook`.
pub fn main(args: &[OsString], answer_hook: fn(&Gate) -> Result<Value>) -> Result<()> {
    let args: Vec<&str> = args
        .iter()
        .map(|arg| arg.to_str())
        .collect::<Option<_>>()
        .context("the arguments of `ralph gate` are not UTF-8")?;
    let code = match args[..] {
        ["hook"] => {
            let gate = Gate::load()?;
            gate.approval_log().open()?;
            println!("{}", answer_hook(&gate)?);
            0
        }
        ["run", encoded] => Gate::load()?.run(&wrap::decode(encoded)?)?,
        ["check", command] => Gate::load()?.check(command)?,
        ["inside", ref rest @ ..] => match sandbox::inside(rest)? {},
        _ => bail!("`ralph gate` is for the hooks of agents that Ralph starts"),
    };
    std::process::exit(code)
}

impl Gate {
    /// Writes down the terms, and tells the command where they are.
    pub fn install(
        kind: &str,
        policy: &AccessPolicy,
        approvals: &Approvals,
        folder: &Path,
        has_sandbox: bool,
        command: &mut Command,
    ) -> Result<Self> {
        // A bad pattern is better found now than by each hook.
        ResolvedPolicy::new(policy)?;
        let program = crate::platform::own_program()?;
        let program = program.to_str().context("the path of `ralph` is not UTF-8")?.to_owned();
        let gate = Self {
            kind: kind.into(),
            policy: policy.clone(),
            approvals: approvals.clone(),
            log: crate::log::path().map(Into::into),
            has_sandbox,
            folder: folder.into(),
            program,
        };
        fs_err::create_dir_all(&gate.folder)?;
        sandbox::sweep(&gate.folder);
        gate.write(TERMS, &serde_json::to_string(&gate)?)?;
        command.env(GATE_VARIABLE, &gate.folder);
        Ok(gate)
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

    pub fn approval_log(&self) -> ApprovalLog {
        ApprovalLog::at(&self.folder)
    }

    /// Why a tool may not be called, if it may not. Its paths start from `folder`.
    pub fn refusal(&self, tool: &str, input: &Value, folder: &Path, attempt: Attempt) -> Result<Option<&'static str>> {
        let resolved = ResolvedPolicy::new(&self.policy)?;
        let folder = resolved.workdir.join(folder);
        let most = |paths: &[&str], need: fn(&ResolvedPolicy, &Path) -> Need| {
            let readings = paths.iter().flat_map(|path| resolved.readings(&folder, path));
            readings.map(|path| need(&resolved, &path)).max()
        };
        let need = match attempt {
            Attempt::Read(paths) => most(&paths, ResolvedPolicy::to_read).unwrap_or(Need::Nothing),
            Attempt::Write(paths) => most(&paths, ResolvedPolicy::to_write).unwrap_or(Need::Approval),
            Attempt::Other => Need::Approval,
        };
        let mut input = input.clone();
        input.sort_all_objects();
        let action = Action { tool: tool.to_owned(), input: format!("{input:#}") };
        Ok(match self.decide(&action, need)? {
            Ruling::Refused(message) => Some(message),
            Ruling::Free | Ruling::Approved => None,
        })
    }

    fn decide(&self, action: &Action, need: Need) -> Result<Ruling> {
        let mut page = self.approval_log().open()?;
        let count = |actions: &[Action]| actions.iter().filter(|other| *other == action).count();
        Ok(if page.wanted.is_some() {
            Ruling::Refused(ASKED)
        } else if need == Need::Closed {
            Ruling::Refused(CLOSED)
        } else if self.approvals.always.contains(action) {
            Ruling::Approved
        } else if count(&page.spent) < count(&self.approvals.once) {
            page.spend(action)?;
            Ruling::Approved
        } else if need == Need::Nothing {
            Ruling::Free
        } else if self.approvals.rejected.contains(action) {
            Ruling::Refused(REJECTED)
        } else {
            page.want(action)?;
            Ruling::Refused(ASKED)
        })
    }
}
