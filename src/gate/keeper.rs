//! The process that holds a run's sandboxes: one for its commands, and one for the agent's CLI.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::{Gate, TERMS};
use crate::sandbox::policy::ResolvedPolicy;
use crate::sandbox::server::{self, Order};
use crate::sandbox::{self, Plan, Sandbox};

const SHELL_SOCKET: &str = "shell.sock";
/// Reaches the keeper itself. Only the CLI's sandbox shows it.
pub const HOST_SOCKET: &str = "host.sock";
/// A variable whose name starts with this is for the CLI alone, which gets it under the rest of its name.
pub const CLI_ONLY: &str = "RALPH_CLI_";
/// Comes first on the CLI's PATH.
const SHIMS: &str = "cli/bin";

impl Gate {
    /// Runs the agent's CLI to its end.
    pub(super) fn keep(&self, argv: &[OsString]) -> Result<i32> {
        let resolved = ResolvedPolicy::new(&self.policy)?;
        let plan = self.plan(&resolved)?;
        let needs = self.needs.as_ref().context("the terms are of format 1")?;
        // `--settings=FILE` names a file as well as `--settings FILE` does.
        let named =
            argv.iter().map(|arg| arg.to_str().and_then(|it| it.split_once('=')).map_or(arg.into(), |it| it.1.into()));
        let own = plan.for_cli(&resolved, needs, &named.collect::<Vec<PathBuf>>())?;
        own.clear_mount_points()?;
        let mut terms = serde_json::to_value(self)?;
        terms["kept"] = serde_json::to_value(&plan)?;
        self.write(TERMS, &terms.to_string())?;

        let commands = server::listen(&self.folder.join(SHELL_SOCKET))?;
        server::serve_outside(server::listen(&self.folder.join(HOST_SOCKET))?);
        Sandbox::start(&plan, &resolved, commands)?;

        let (shims, temporary) = (self.folder.join(SHIMS), self.folder.join("cli/tmp"));
        [&shims, &temporary].into_iter().try_for_each(fs_err::create_dir_all)?;
        // A CLI runs git by itself, and git runs what a repository's config names, which the agent can write.
        self.write_shim(&format!("{SHIMS}/git"), "exec git")?;
        let search_path = std::env::var_os("PATH").unwrap_or_default();
        let search_path = std::env::join_paths([shims].into_iter().chain(std::env::split_paths(&search_path)))?;
        let mut cli = own.command();
        cli.args(argv).env("PATH", search_path).env("TMPDIR", temporary);
        for (name, value) in std::env::vars_os() {
            cli.envs(name.to_str().and_then(|name| name.strip_prefix(CLI_ONLY)).map(|name| (name, value)));
        }
        Ok(server::exit_code(cli.status().context("cannot start the agent's sandbox")?))
    }

    /// Does something with the socket of the run's sandbox. With no keeper, one is started for the purpose.
    pub(super) fn in_sandbox<T>(
        &self,
        plan: &Plan,
        resolved: &ResolvedPolicy,
        act: impl FnOnce(&Path) -> Result<T>,
    ) -> Result<T> {
        if self.kept.is_some() {
            return act(&self.folder.join(SHELL_SOCKET));
        }
        let socket = self.folder.join(format!("{}.sock", std::process::id()));
        Sandbox::start(plan, resolved, server::listen(&socket)?)?;
        let result = act(&socket);
        sandbox::settle(&self.folder);
        fs_err::remove_file(socket)?;
        result
    }

    /// Runs a program in the sandbox, on this process's own streams.
    pub(super) fn exec(&self, argv: &[OsString]) -> Result<i32> {
        let (resolved, order) = (ResolvedPolicy::new(&self.policy)?, Order::new(argv)?);
        self.in_sandbox(&*self.plan(&resolved)?, &resolved, |socket| Ok(order.run(socket)?.code))
    }

    /// Runs one of the user's own hooks or MCP servers outside the CLI's sandbox, where its files are.
    pub fn run_on_host(&self, argv: &[impl Into<OsString> + Clone]) -> Result<i32> {
        let mut order = Order::new(argv.iter().cloned())?;
        if self.kept.is_none() {
            let (program, args) = order.argv.split_first().context("there is no program to run")?;
            return Err(Command::new(program).args(args).exec().into());
        }
        order.env = std::env::vars_os().filter(|(name, _)| name != "TMPDIR").collect();
        order.is_env_whole = true;
        order.env.push(("PATH".into(), self.search_path()?));
        Ok(order.run(&self.folder.join(HOST_SOCKET))?.code)
    }

    /// This process's PATH without the shims. A CLI may have added its own tools.
    pub(super) fn search_path(&self) -> Result<OsString> {
        let search_path = std::env::var_os("PATH").unwrap_or_default();
        Ok(std::env::join_paths(std::env::split_paths(&search_path).filter(|it| !it.starts_with(&self.folder)))?)
    }
}
