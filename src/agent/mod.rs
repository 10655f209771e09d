//! The agents: how each is called, what it may do, and how its output is read.
//!
//! A CLI's own permission rules are set to refuse, and only Ralph's hook, the `gate`, lets an
//! action through; so a hook that crashes or is dropped opens nothing. The gate judges file tools
//! by their paths, and sends each shell command into the `sandbox` that checks run in too.

mod call;
mod cli;
mod health;
mod read;

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result, bail};
use rustix::process::Signal;

pub use call::{Access, Agent, Call, Kind};
pub use health::{Health, login_problem};
pub use read::{Prices, Reader};

use crate::gate::Gate;
use crate::sandbox;

impl Call {
    /// The command that runs the agent, and the reader of its output.
    pub fn start(&self, prompt: &str) -> Result<(Command, Reader)> {
        let mut command = self.agent.program()?;
        let Some(adapter) = cli::adapter(self.agent.kind) else {
            command.args(&self.agent.args);
            return Ok((command, Reader::plain(prompt)));
        };
        adapter.headless(self, &mut command);
        let approval_log = match self.agent.access {
            Access::Full => {
                adapter.unguard(&mut command);
                None
            }
            Access::Guarded => {
                let gate = self.install_gate(sandbox::problem().is_none(), &mut command)?;
                adapter.guard(self, &gate, &mut command)?;
                Some(gate.approval_log().begin()?)
            }
        };
        command.args(&self.agent.args);
        if let Some(session) = &self.resume {
            command.args([adapter.resume(), &session.id]);
        }
        Ok((command, Reader::stream(adapter.stream(), self, approval_log)))
    }

    /// The command that runs a `verify` or `setup`, confined as this agent's shell is.
    pub fn check(&self, shell_command: &str) -> Result<Command> {
        if self.agent.kind == Kind::Plain || self.agent.access == Access::Full {
            let mut command = Command::new("sh");
            command.args(["-c", shell_command]);
            return Ok(command);
        }
        if let Some(problem) = sandbox::problem() {
            bail!("a check runs code that the agent may have edited, and {problem}");
        }
        let mut command = Command::new(crate::platform::own_program()?);
        self.install_gate(true, &mut command)?;
        command.args(["gate", "check", shell_command]);
        Ok(command)
    }

    /// The command that runs a program where a check would, with its three streams as they are.
    pub fn confined(&self, argv: &[OsString]) -> Result<Command> {
        let (program, args) = argv.split_first().context("there is no program to run")?;
        let mut command = Command::new(program);
        if self.agent.kind != Kind::Plain && self.agent.access == Access::Guarded {
            let resolved = sandbox::policy::ResolvedPolicy::new(&self.policy)?;
            let plan = sandbox::Plan::confined(&resolved, &self.scratch, &crate::platform::own_program()?)?;
            command = plan.command("sh", "exec \"$0\" \"$@\"");
            command.arg(program);
        }
        command.args(args);
        Ok(command)
    }

    /// What the agent is given on its standard input.
    pub fn input(&self, prompt: &str) -> String {
        prompt.to_owned()
    }

    fn install_gate(&self, has_sandbox: bool, command: &mut Command) -> Result<Gate> {
        let kind = Kind::BUILT_IN.iter().find(|(_, kind)| *kind == self.agent.kind).map_or("", |(name, _)| name);
        Gate::install(kind, &self.policy, &self.approvals, &self.scratch, has_sandbox, command)
    }
}

/// Answers the hook of the CLI that the gate was installed for. The tool call is on standard input.
pub fn answer_hook(gate: &Gate) -> Result<serde_json::Value> {
    let kind = Kind::BUILT_IN.into_iter().find(|(name, _)| *name == gate.kind);
    let adapter = kind.and_then(|(_, kind)| cli::adapter(kind)).context("a plain agent has no hooks")?;
    adapter.hook(gate, &serde_json::from_reader(std::io::stdin().lock())?)
}

impl Agent {
    /// The signal that asks it to end.
    pub fn end_signal(&self) -> Signal {
        cli::adapter(self.kind).map_or(Signal::TERM, |adapter| adapter.stream().end_signal())
    }

    /// The agent's program, with the arguments that come before Ralph's.
    fn program(&self) -> Result<Command> {
        let Some((program, args)) = self.command.split_first() else {
            bail!("the agent `{}` has an empty command", self.name);
        };
        let mut command = Command::new(program);
        command.args(args).envs(&self.env);
        Ok(command)
    }

    /// A variable of the environment that the agent will have.
    fn variable(&self, name: &str) -> Option<String> {
        let value = self.env.get(name).cloned().or_else(|| std::env::var(name).ok());
        value.filter(|value| !value.is_empty())
    }
}

/// What is missing for this kind of agent to be confined, and how to get it.
pub fn sandbox_problem(kind: Kind) -> Option<String> {
    cli::adapter(kind)?;
    let problem = sandbox::problem()?;
    Some(format!("every command will need approval and no check can run, because {problem}"))
}
