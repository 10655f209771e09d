//! `ralph gate`: what an agent's hooks call, and what its shell commands run through.

mod judge;
mod ledger;
mod shell;
mod words;
mod wrap;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(super) use ledger::Ledger;
pub(super) use shell::NOTICE;
pub(super) use wrap::unwrap;

use super::bounds::{Bounds, Need};
use super::{Call, Fence, Kind, cli, sandbox};
use crate::machine::outcome::Action;

/// Names the gate's folder. An argument would not do: rules let `ralph gate run` out of a CLI's
/// own sandbox, and a model could point that at terms of its own.
pub(super) const FOLDER_VARIABLE: &str = "RALPH_GATE";
const TERMS: &str = "gate.json";

const ASKED: &str = "Ralph: this needs a person's approval, and did not happen. \
    They will be asked. Stop now, and do not try another way.";
const REJECTED: &str = "Ralph: a person rejected this action. \
    Go on without it, and do not try another way.";
const CLOSED: &str = "Ralph: its own files are closed to agents, and no approval opens them.";

/// The terms of one run, as the supervisor leaves them for the hooks.
#[derive(Serialize, Deserialize)]
pub(super) struct Gate {
    kind: Kind,
    fence: Fence,
    once: Vec<Action>,
    always: Vec<Action>,
    rejected: Vec<Action>,
    has_sandbox: bool,
    pub folder: PathBuf,
    /// Ralph's own binary.
    pub program: String,
}

/// What a tool other than the shell is about to do.
pub(super) enum Attempt<'a> {
    Read(Vec<&'a str>),
    Write(Vec<&'a str>),
    /// Something that the CLI would ask its user about.
    Other,
}

enum Verdict {
    Free,
    Approved,
    Refused(&'static str),
}

/// Runs `ralph gate`, given the arguments after `gate`.
pub fn gate(args: &[OsString]) -> Result<()> {
    let args: Vec<&str> = args
        .iter()
        .map(|arg| arg.to_str())
        .collect::<Option<_>>()
        .context("the arguments of `ralph gate` are not UTF-8")?;
    let code = match args[..] {
        ["hook"] => return Gate::load()?.answer_hook(),
        ["run", encoded] => Gate::load()?.run(&wrap::decode(encoded)?)?,
        ["check", command] => Gate::load()?.check(command)?,
        ["inside", ref rest @ ..] => match sandbox::inside(rest)? {},
        _ => bail!("`ralph gate` is for the hooks of agents that Ralph starts"),
    };
    std::process::exit(code)
}

impl Gate {
    /// Writes down the terms, and tells the command where they are.
    pub fn erect(call: &Call, has_sandbox: bool, command: &mut Command) -> Result<Self> {
        let Call { fence, once, always, rejected, scratch: folder, .. } = call.clone();
        // A bad pattern is better found now than by each hook.
        Bounds::new(&fence)?;
        let program = crate::platform::own_program()?;
        let program = program.to_str().context("the path of `ralph` is not UTF-8")?.to_owned();
        let kind = call.agent.kind;
        let gate = Self { kind, fence, once, always, rejected, has_sandbox, folder, program };
        fs_err::create_dir_all(&gate.folder)?;
        sandbox::sweep(&gate.folder);
        gate.write(TERMS, &serde_json::to_string(&gate)?)?;
        command.env(FOLDER_VARIABLE, &gate.folder);
        Ok(gate)
    }

    fn load() -> Result<Self> {
        let folder = std::env::var_os(FOLDER_VARIABLE).context("Ralph did not start this agent")?;
        Ok(serde_json::from_slice(&fs_err::read(Path::new(&folder).join(TERMS))?)?)
    }

    /// Writes a file that the agent cannot change.
    pub fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.folder.join(name);
        fs_err::write(&path, text)?;
        Ok(path)
    }

    pub fn ledger(&self) -> Ledger {
        Ledger::at(&self.folder)
    }

    fn answer_hook(&self) -> Result<()> {
        let adapter = cli::adapter(self.kind).context("a plain agent has no hooks")?;
        let request = serde_json::from_reader(std::io::stdin().lock())?;
        self.ledger().open()?;
        println!("{}", adapter.hook(self, &request)?);
        Ok(())
    }

    /// Why a tool may not be called, if it may not. Its paths start from `folder`.
    pub fn refusal(&self, tool: &str, input: &Value, folder: &Path, attempt: Attempt) -> Result<Option<&'static str>> {
        let bounds = Bounds::new(&self.fence)?;
        let folder = bounds.workdir.join(folder);
        let most = |paths: &[&str], need: fn(&Bounds, &Path) -> Need| {
            let readings = paths.iter().flat_map(|path| bounds.readings(&folder, path));
            readings.map(|path| need(&bounds, &path)).max()
        };
        let need = match attempt {
            Attempt::Read(paths) => most(&paths, Bounds::to_read).unwrap_or(Need::Nothing),
            Attempt::Write(paths) => most(&paths, Bounds::to_write).unwrap_or(Need::Approval),
            Attempt::Other => Need::Approval,
        };
        let mut input = input.clone();
        input.sort_all_objects();
        let action = Action { tool: tool.to_owned(), input: format!("{input:#}") };
        Ok(match self.decide(&action, need)? {
            Verdict::Refused(message) => Some(message),
            Verdict::Free | Verdict::Approved => None,
        })
    }

    fn decide(&self, action: &Action, need: Need) -> Result<Verdict> {
        let mut page = self.ledger().open()?;
        let count = |actions: &[Action]| actions.iter().filter(|other| *other == action).count();
        Ok(if page.wanted.is_some() {
            Verdict::Refused(ASKED)
        } else if need == Need::Closed {
            Verdict::Refused(CLOSED)
        } else if self.always.contains(action) {
            Verdict::Approved
        } else if count(&page.spent) < count(&self.once) {
            page.spend(action)?;
            Verdict::Approved
        } else if need == Need::Nothing {
            Verdict::Free
        } else if self.rejected.contains(action) {
            Verdict::Refused(REJECTED)
        } else {
            page.want(action)?;
            Verdict::Refused(ASKED)
        })
    }
}
