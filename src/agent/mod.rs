//! The agents: how each is called, what it may do, and how its output is read.
//!
//! A guarded CLI runs in a `sandbox`, and its shell commands in a tighter one, as checks do. Its other
//! tools are put to Ralph's hook, the `gate`. Its own permission rules are set to refuse what the gate
//! has not let through, so a hook that crashes or is dropped opens nothing.

mod call;
mod cli;
mod health;
mod read;

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result, bail};
use rustix::process::Signal;

pub use call::{Access, Agent, Call, Kind};
pub use health::Health;
pub use read::{Prices, Reader, SharedBudget};

use crate::gate::{Gate, Request};
use crate::sandbox::{self, GATE_VARIABLE};

impl Call {
    /// The command that runs the agent, and the reader of its output.
    pub fn start(&self, prompt: &str) -> Result<(Command, Reader)> {
        let mut command = self.agent.program()?;
        let Some(adapter) = cli::adapter(self.agent.kind) else {
            command.args(&self.agent.args);
            return Ok((command, Reader::plain(prompt)));
        };
        adapter.headless(self, &mut command)?;
        let gate = match self.agent.access {
            Access::Full => None,
            Access::Guarded => Some(self.install_gate(sandbox::problem().is_none())?),
        };
        match &gate {
            Some(gate) => adapter.guard(self, gate, &mut command)?,
            None => adapter.unguard(self, &mut command)?,
        }
        command.args(&self.agent.args);
        if let Some(gate) = &gate {
            adapter.overrule_args(self, gate, &mut command)?;
        }
        if let Some(session) = &self.resume {
            command.args([adapter.resume(), &session.id]);
        }
        let Some(gate) = gate else { return Ok((command, Reader::stream(adapter.stream(), self, None))) };
        let reader = Reader::stream(adapter.stream(), self, Some(gate.approval_log().begin()?));
        Ok((self.keep(&gate, command)?, reader))
    }

    /// What the agent is given on its standard input.
    pub fn input(&self, prompt: &str) -> String {
        format!("{}{prompt}", cli::adapter(self.agent.kind).map_or("", |adapter| adapter.first_line()))
    }

    /// The command that runs a `verify` or `setup`, confined as this agent's shell is.
    pub fn check(&self, shell_command: &str) -> Result<Command> {
        let (mut command, words) = match self.gate_for_checks()? {
            Some(gate) => (gate.command("check"), vec![shell_command]),
            None => (Command::new("sh"), vec!["-c", shell_command]),
        };
        command.args(words);
        Ok(command)
    }

    /// The command that runs a program where a check would, with its three streams as they are.
    pub fn confined(&self, argv: &[OsString]) -> Result<Command> {
        let (program, args) = argv.split_first().context("there is no program to run")?;
        let (mut command, args) = match self.gate_for_checks()? {
            Some(gate) => (gate.command("exec"), argv),
            None => (Command::new(program), args),
        };
        command.args(args);
        Ok(command)
    }

    fn gate_for_checks(&self) -> Result<Option<Gate>> {
        if !self.agent.is_guarded() {
            return Ok(None);
        }
        if let Some(problem) = sandbox::problem() {
            bail!("a check runs code that the agent may have edited, and {problem}");
        }
        self.install_gate(true).map(Some)
    }

    fn install_gate(&self, has_sandbox: bool) -> Result<Gate> {
        let kind = Kind::BUILT_IN.iter().find(|(_, kind)| *kind == self.agent.kind).map_or("", |(name, _)| name);
        Gate::install(kind, &self.policy, &self.approvals, &self.scratch, cli::needs(self)?, has_sandbox)
    }

    /// Puts the CLI's command under the keeper, which gives it a sandbox.
    fn keep(&self, gate: &Gate, mut cli: Command) -> Result<Command> {
        cli.env(GATE_VARIABLE, &gate.folder);
        if !gate.has_sandbox {
            return Ok(cli);
        }
        let program = which::which_in(cli.get_program(), self.agent.variable("PATH"), &self.policy.workdir);
        let mut keeper = gate.command("agent");
        keeper
            .arg(program.with_context(|| format!("cannot run {}", cli.get_program().display()))?)
            .args(cli.get_args());
        for (name, value) in cli.get_envs() {
            match value {
                Some(value) => keeper.env(name, value),
                None => keeper.env_remove(name),
            };
        }
        Ok(keeper)
    }
}

/// Serves the CLI that the gate was installed for.
pub fn answer_hook(gate: &Gate, request: Request) -> Result<i32> {
    let kind = Kind::BUILT_IN.into_iter().find(|(name, _)| *name == gate.kind);
    let adapter = kind.and_then(|(_, kind)| cli::adapter(kind)).context("a plain agent has no hooks")?;
    match request {
        Request::Hook => cli::answer(adapter, gate),
        Request::Shell(script) => adapter.shell(gate, script),
    }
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
