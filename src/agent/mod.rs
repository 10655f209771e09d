//! The agents: how each is called, what it may do, and how its output is read.

mod call;
mod reader;
mod tail;

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result, bail};

pub use call::{Access, Agent, Call, Fence, Kind, Protect};
pub use reader::Reader;

impl Call {
    /// The command that runs the agent, and the reader of its output.
    pub fn start(&self, prompt: &str) -> Result<(Command, Reader)> {
        let agent = &self.agent;
        if agent.kind != Kind::Plain {
            bail!("the agent `{}` has no adapter", agent.name);
        }
        let (program, args) = agent.command.split_first().context("the agent has no command")?;
        let mut command = Command::new(program);
        command.args(args).args(&agent.args).envs(&agent.env);
        Ok((command, Reader::plain(prompt)))
    }

    /// The command that runs a `verify` or `setup`, confined as this agent's shell is.
    pub fn check(&self, shell_command: &str) -> Result<Command> {
        if self.agent.kind != Kind::Plain && self.agent.access == Access::Guarded {
            bail!("checks of the agent `{}` cannot be confined", self.agent.name);
        }
        let mut command = Command::new("sh");
        command.args(["-c", shell_command]);
        Ok(command)
    }
}

/// `ralph gate`: answers an agent's hook. `args` are those after `gate`.
pub fn gate(_args: &[OsString]) -> Result<()> {
    bail!("no agent has a gate")
}

/// What this kind of agent lacks to confine its shell, and how to get it.
pub fn sandbox_problem(_kind: Kind) -> Option<String> {
    None
}

/// Why the agent cannot reach its model, if that shows without calling it.
pub fn login_problem(_agent: &Agent) -> Option<String> {
    None
}
