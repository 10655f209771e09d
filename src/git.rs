//! Runs git as any other child: under a time limit, ended on demand, and leaving no process.

use std::ops::ControlFlow;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::machine::outcome::Exit;
use crate::process::Signals;
use crate::process::{Child, Stream};

/// Enough for a very large checkout. Only a filter that hangs should ever meet it.
const TIMEOUT: Duration = Duration::from_secs(3600);

pub struct Git<'a> {
    pub folder: &'a Path,
    /// If `None`, git finds it from the folder.
    pub git_dir: Option<&'a Path>,
    pub signals: &'a Signals,
}

impl Git<'_> {
    /// Returns what it printed.
    pub fn run(&self, args: &[&str]) -> Result<String> {
        self.run_allowing(&[0], args)
    }

    /// The object that a name stands for. A git that fails is never taken to have found none.
    pub fn resolve(&self, name: &str) -> Result<Option<String>> {
        let object = self.run_allowing(&[0, 1], &["rev-parse", "--verify", "--quiet", name])?;
        Ok(Some(object).filter(|object| !object.is_empty()))
    }

    fn run_allowing(&self, codes: &[i32], args: &[&str]) -> Result<String> {
        ensure!(!self.signals.told_to_end(), "git {}", Exit::Ended);
        let child = Child::spawn(self.command().args(args), b"").context("cannot run git")?;
        let (mut output, mut errors) = (Vec::new(), Vec::new());
        let exit = child.run(TIMEOUT, Duration::MAX, self.signals, &mut |stream, bytes| {
            if stream == Stream::Out { &mut output } else { &mut errors }.extend(bytes);
            ControlFlow::Continue(())
        });
        if !matches!(exit, Exit::Code(code) if codes.contains(&code)) {
            bail!("git {exit}: {}", String::from_utf8_lossy(&errors).trim());
        }
        Ok(String::from_utf8_lossy(&output).trim_end().into())
    }

    fn command(&self) -> Command {
        let mut git = Command::new("git");
        git.arg("-C").arg(self.folder);
        // It runs outside any sandbox, so it must not run programs that an agent could have edited.
        git.args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]);
        if let Some(git_dir) = self.git_dir {
            git.arg("--git-dir").arg(git_dir).arg("--work-tree=.");
        }
        for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
            git.env_remove(variable);
        }
        git
    }
}
