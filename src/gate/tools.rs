//! Rules on the calls of tools other than the shell.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::Gate;
use super::ruling::{Hook, Level, Objection, Ruling};
use crate::machine::outcome::Action;
use crate::sandbox::policy::{ResolvedPolicy, real};
use crate::sandbox::{CliNeeds, Plan, Recorder, proxy};

/// The entry of `allow` for all pages of the web.
pub const WEB: &str = "web";
pub const OWN_SETTINGS_ASK: &str = "the agent's own settings say to ask";

pub struct ToolUse<'a> {
    pub tool: &'a str,
    pub input: &'a Value,
    /// Where its paths start from.
    pub folder: &'a Path,
    pub attempt: Attempt<'a>,
    pub hook: Hook,
    /// The user's settings of the CLI say to ask about this call.
    pub is_asked: bool,
}

/// What a tool is about to do.
pub enum Attempt<'a> {
    /// It touches nothing, or only through other calls that come here.
    Harmless,
    Read(Vec<&'a str>),
    /// It reads all under these folders, or under the current one.
    Search(Vec<&'a str>),
    Write(Vec<&'a str>),
    WebSearch,
    /// It fetches the addresses in this text.
    Fetch(&'a str),
    Mcp,
    Unknown,
}

impl Gate {
    /// Why a tool may not be called, if it may not.
    pub fn refusal(&self, call: ToolUse) -> Result<Option<String>> {
        let resolved = ResolvedPolicy::new(&self.policy)?;
        let folder = resolved.workdir.join(call.folder);
        let readings = |paths: &[&str]| paths.iter().flat_map(|it| resolved.readings(&folder, it)).collect::<Vec<_>>();
        let judge = |paths: Vec<PathBuf>, objection: fn(&Judge, &Path) -> Result<Option<Objection>>| {
            let judge = Judge { resolved: &resolved, plan: &*self.plan(&resolved)?, cli: self.confined_cli() };
            paths.iter().filter_map(|path| objection(&judge, path).transpose()).collect::<Result<Vec<_>>>()
        };
        let allows = |name: &str| self.policy.allow.iter().any(|entry| same_tool(entry, name));
        let mut objections = match &call.attempt {
            Attempt::Read(paths) => judge(readings(paths), |judge, path| Ok(judge.to_read(path)))?,
            Attempt::Search(paths) if paths.is_empty() => {
                judge(vec![folder.clone()], |judge, it| Ok(judge.to_search(it)))?
            }
            Attempt::Search(paths) => judge(readings(paths), |judge, path| Ok(judge.to_search(path)))?,
            Attempt::Write(paths) if !paths.is_empty() => judge(readings(paths), |judge, path| judge.to_write(path))?,
            Attempt::Harmless => Vec::new(),
            Attempt::WebSearch | Attempt::Fetch(_) if allows(WEB) => Vec::new(),
            _ if allows(call.tool) => Vec::new(),
            Attempt::WebSearch if !self.policy.is_from_stranger => Vec::new(),
            Attempt::WebSearch => {
                vec![Level::Refused.because("a stranger's message gets no web search").lifted_by(WEB)]
            }
            Attempt::Fetch(text) => to_fetch(text, &resolved.hosts()),
            Attempt::Mcp => vec![Level::Asked.because("an MCP tool may reach other people").lifted_by(call.tool)],
            Attempt::Write(_) | Attempt::Unknown => {
                vec![Level::Refused.because(format!("it does not know the tool {}", call.tool)).lifted_by(call.tool)]
            }
        };
        if call.is_asked {
            objections.push(Level::Asked.because(OWN_SETTINGS_ASK));
        }
        let mut input = call.input.clone();
        input.sort_all_objects();
        let action = Action { tool: call.tool.to_owned(), input: format!("{input:#}") };
        if let Ruling::Refused(message) = self.rule(&action, Objection::gravest(objections), call.hook)? {
            return Ok(Some(message));
        }
        if let Attempt::Write(paths) = &call.attempt {
            let mut written = paths.iter().map(|path| real(&resolved.locate(&folder, path.trim())));
            written.try_for_each(|file| Recorder::at(&self.folder).tool_wrote(&file))?;
        }
        // Nobody tells when such a tool has finished, so it counts as running until the sandbox ends.
        if matches!(call.attempt, Attempt::Mcp | Attempt::Unknown) {
            Recorder::at(&self.folder).command_began()?;
        }
        Ok(None)
    }

    pub(super) fn confined_cli(&self) -> Option<&CliNeeds> {
        self.needs.as_ref().filter(|_| self.kept.is_some())
    }
}

/// The CLIs spell an MCP tool `mcp__mail__send`, `mcp_mail_send` or `mail_send`. An entry may end in `*`.
fn same_tool(entry: &str, tool: &str) -> bool {
    let plain = |name: &str| name.replace("__", "_").trim_start_matches("mcp_").to_owned();
    let (entry, tool) = (plain(entry), plain(tool));
    entry.strip_suffix('*').map_or(entry == tool, |start| tool.starts_with(start))
}

fn to_fetch(text: &str, hosts: &[String]) -> Vec<Objection> {
    // Whatever could make a client read the address in another way stays in, and then matches no host.
    let named: Vec<_> = text.split("://").skip(1).filter_map(|rest| rest.split(['/', ' ', '\n']).next()).collect();
    if named.is_empty() {
        return vec![Level::Refused.because("it names no address").lifted_by(WEB)];
    }
    let is_plain = |host: &str| host.chars().all(|c| c.is_ascii_alphanumeric() || "-.:".contains(c));
    named.into_iter().filter(|host| !is_plain(host) || !proxy::allows(hosts, host)).map(Objection::host).collect()
}

/// Judges paths by the plan that commands run under, so that both meet the same walls.
pub struct Judge<'a> {
    pub resolved: &'a ResolvedPolicy,
    pub plan: &'a Plan,
    /// What the CLI sees beyond the plan, if it runs in a sandbox too.
    pub cli: Option<&'a CliNeeds>,
}

impl Judge<'_> {
    /// What speaks against reading a file, on account of what it holds.
    pub fn secret(&self, path: &Path) -> Option<Objection> {
        let is_secret = (self.plan.masks(&real(path)) && self.resolved.secret.cover(path))
            || self.plan.is_late_secret(path, self.resolved);
        is_secret.then(|| Objection::secret(path.display()))
    }

    /// What speaks against writing a path, on account of its name.
    pub fn protected(&self, path: &Path) -> Result<Option<Objection>> {
        let (target, name) = (real(path), path.display());
        let is_in = |paths: &[PathBuf]| paths.iter().any(|it| target.starts_with(it));
        Ok(if self.resolved.is_closed(&target) && !self.plan.is_in_tmpdir(&target) {
            Some(Objection::closed())
        } else if self.plan.is_temporary(&target) {
            None
        } else if self.resolved.guarded(&target).cover(path) {
            let level = if self.resolved.is_asked(path)? { Level::Asked } else { Level::Refused };
            Some(level.because(format!("{name} is protected")))
        } else if self.resolved.is_instruction(&target) || is_in(&self.plan.instructions) {
            Some(Level::Refused.because(format!("{name} instructs later tasks")))
        } else if is_in(&self.resolved.policy.unrecorded) {
            Some(
                Level::Refused
                    .because(format!("{name} is too large for a checkpoint, so a change could not be undone")),
            )
        } else {
            self.secret(path)
        })
    }

    /// Whether commands find nothing of the user's there, in the home folder or on another disk.
    pub fn is_hidden(&self, path: &Path) -> bool {
        let path = real(path);
        self.plan.omits(&path) || (path.starts_with(&self.resolved.home) && !self.plan.shows(&path))
    }

    fn is_temporary(&self, path: &Path) -> bool {
        self.cli.is_some() && self.plan.is_temporary(path)
    }

    fn to_read(&self, path: &Path) -> Option<Objection> {
        let target = real(path);
        // To a file tool, `/proc` shows the CLI's own keys.
        let is_in_sight = (self.plan.shows(&target) && !target.starts_with("/proc")) || self.is_temporary(&target);
        let out_of_sight = || {
            let why = "is out of sight: this task sees only the system, its work, toolchains and caches";
            Level::Refused.because(format!("{} {why}", path.display()))
        };
        self.secret(path).or_else(|| (!is_in_sight).then(out_of_sight))
    }

    fn to_search(&self, folder: &Path) -> Option<Objection> {
        let target = real(folder);
        let own = self.cli.iter().flat_map(|it| it.homes.iter().chain(&it.readable).chain(&it.approved_reads));
        let is_unfit = |path: &PathBuf| path.starts_with(&target) && path.exists() && !self.plan.shows(path);
        let covers_own = own.chain([&self.plan.scratch]).any(is_unfit);
        let advice = "this tool would search the agent's own settings too. Search with the shell instead";
        self.to_read(folder).or_else(|| covers_own.then(|| Level::Closed.because(advice)))
    }

    fn to_write(&self, path: &Path) -> Result<Option<Objection>> {
        let target = real(path);
        let inside = self.resolved.open.iter().find_map(|open| target.strip_prefix(open).ok());
        let is_gits = |rest: &Path| rest.iter().any(|name| name.eq_ignore_ascii_case(".git"));
        let is_open = inside.is_some_and(|rest| !is_gits(rest) || self.resolved.is_in_worktree(&target));
        let objection = self.protected(path)?;
        if objection.is_some() || is_open || self.is_temporary(&target) {
            return Ok(objection);
        }
        let why = format!("{} is outside the folders that this task may write", path.display());
        // An approval shows the CLI the file's folder, and that must not be the whole home folder.
        let folder = target.ancestors().skip(1).find(|folder| folder.is_dir());
        Ok(Some(if self.cli.is_some() && folder == Some(&self.resolved.home) {
            Level::Closed.because(why + ". To ask, write it by a shell command with `# ask` as its first line")
        } else {
            Level::Refused.because(why)
        }))
    }
}
