//! What the CLIs need to see of the host, beyond what their commands do.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use super::{adapter, patch, paths_in};
use crate::agent::{Agent, Call};
use crate::sandbox::CliNeeds;
use crate::sandbox::policy::real;

/// Variables that name a file with which a CLI reaches its provider.
const FILE_VARIABLES: [&str; 3] =
    ["GOOGLE_APPLICATION_CREDENTIALS", "CLAUDE_CODE_CLIENT_CERT", "CLAUDE_CODE_CLIENT_KEY"];
/// The folder of skills that the CLIs have in common.
const SHARED_SKILLS: &str = ".agents/skills";

pub fn needs(call: &Call) -> Result<CliNeeds> {
    let adapter = adapter(call.agent.kind).context("a plain agent has no sandbox")?;
    let home = home(&call.agent)?;
    let mut needs = adapter.needs(call, &home);
    needs.homes.iter().try_for_each(fs_err::create_dir_all)?;
    needs.skills.push(home.join(SHARED_SKILLS));
    needs.readable.extend(FILE_VARIABLES.iter().filter_map(|name| call.agent.variable(name)).map(PathBuf::from));
    needs.readable.extend(call.agent.env.values().map(PathBuf::from).filter(|path| path.is_absolute()));
    for action in call.approvals.once.iter().chain(&call.approvals.always) {
        let Ok(input) = serde_json::from_str::<Value>(&action.input) else { continue };
        let patched = ["command", "patchText"].iter().filter_map(|key| input[key].as_str()).flat_map(patch::paths);
        let paths = paths_in(&input).into_iter().chain(patched).map(|path| match path.strip_prefix("~/") {
            Some(rest) => real(&home.join(rest)),
            None => real(&call.policy.workdir.join(path)),
        });
        let reads = ["read", "grep", "glob", "view"].iter().any(|verb| action.tool.to_lowercase().starts_with(verb));
        if reads { &mut needs.approved_reads } else { &mut needs.approved_writes }.extend(paths);
    }
    Ok(needs)
}

pub fn home(agent: &Agent) -> Result<PathBuf> {
    Ok(real(agent.variable("HOME").context("the agent has no home folder")?.as_ref()))
}

/// The folder that a variable names, or else the usual one.
pub fn folder(agent: &Agent, variable: &str, usual: PathBuf) -> PathBuf {
    agent.variable(variable).map_or(usual, |named| real(named.as_ref()))
}

/// The keys of the clouds that a CLI is set to call, by its variables or these settings.
pub fn cloud_keys(agent: &Agent, home: &Path, settings: &str) -> Vec<PathBuf> {
    let names =
        std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned()).chain(agent.env.keys().cloned());
    let switches = names.filter(|name| name.contains("_USE_")).collect::<String>();
    let text = format!("{switches}{settings}").to_lowercase();
    let clouds = [("bedrock", ".aws"), ("vertex", ".config/gcloud"), ("foundry", ".azure")];
    clouds.iter().filter(|(name, _)| text.contains(name)).map(|(_, keys)| home.join(keys)).collect()
}

/// A file of settings, which need not exist. The CLI reports one that cannot be read.
pub fn settings_text(file: &Path) -> String {
    std::fs::read_to_string(file).unwrap_or_default()
}

/// The folders in which a CLI looks for a project's settings.
pub fn in_project<'a>(call: &'a Call, names: &'a [&str]) -> impl Iterator<Item = PathBuf> + 'a {
    let folders = call.policy.workdir.ancestors().filter(|it| **it == call.policy.workdir || it.join(".git").exists());
    folders.flat_map(move |folder| names.iter().map(move |name| real(folder).join(name)))
}
