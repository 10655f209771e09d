//! Agents by name: the built-in ones, and what the config adds or changes.

use std::collections::BTreeMap;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Config;
use crate::agent::{Access, Agent, Kind};
use crate::machine::host::AgentFacts;

pub const HOW_TO_GET_AN_AGENT: &str = "no agent is installed; get one with `npm install -g \
    @anthropic-ai/claude-code` (or @openai/codex, @google/gemini-cli, opencode-ai), or name any \
    program under `agents` in the config";

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AgentEntry {
    /// The program and its first arguments.
    pub command: Vec<String>,
    /// Which CLI the program is. Default: the one of this agent's name, else `plain`.
    pub kind: Option<Kind>,
    /// Arguments to add after Ralph's.
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub access: Access,
    /// The agent that takes over during a usage limit.
    pub fallback: Option<String>,
}

impl Config {
    /// The agent of this name, in any letter case.
    pub fn agent_named(&self, typed: &str) -> Result<Agent, String> {
        let Some(name) = self.agent_names().find(|name| name.eq_ignore_ascii_case(typed)) else {
            let known = self.agent_names().unique().join(", ");
            return Err(format!("agent: there is none called `{typed}`; this host has {known}"));
        };
        let entry = self.agents.get(name).cloned().unwrap_or_default();
        let built_in = Kind::BUILT_IN.into_iter().find(|&(program, kind)| match entry.kind {
            Some(wanted) => wanted == kind,
            None => program.eq_ignore_ascii_case(name),
        });
        let command = match built_in {
            _ if !entry.command.is_empty() => entry.command,
            Some((program, _)) => vec![program.into()],
            None => return Err(format!("agents.{name}: it needs a `command`")),
        };
        Ok(Agent {
            name: name.into(),
            kind: built_in.map_or(Kind::Plain, |(_, kind)| kind),
            command,
            args: entry.args,
            env: entry.env,
            access: entry.access,
        })
    }

    /// The agent that a note gets, provided that its program is there.
    pub fn installed_agent(&self, named: Option<&str>, has_program: impl Fn(&str) -> bool) -> Result<Agent, String> {
        let Some(name) = named.or(self.agent.as_deref()) else {
            let mut built_in = Kind::BUILT_IN.iter().flat_map(|(name, _)| self.agent_named(name));
            let first = built_in.find(|agent| has_program(&agent.command[0]));
            return first.ok_or_else(|| match self.agents.keys().next() {
                Some(name) => format!("no agent is chosen; add `agent: {name}` to the config"),
                None => HOW_TO_GET_AN_AGENT.into(),
            });
        };
        let agent = self.agent_named(name)?;
        match &agent.command[0] {
            program if has_program(program) => Ok(agent),
            program => Err(format!(
                "the program of agent {name}, `{program}`, was not found or is not executable; \
                 install it, or correct the config"
            )),
        }
    }

    /// What the core needs to know of the agent that a note names, or of the default one.
    pub fn agent_facts(&self, named: Option<&str>, has_program: &dyn Fn(&str) -> bool) -> Result<AgentFacts, String> {
        let agent = named.map(|name| self.agent_named(name)).transpose()?;
        let installed = self.installed_agent(named, has_program);
        let agent = agent.or_else(|| installed.clone().or_else(|_| self.installed_agent(None, |_| true)).ok());
        let with_fallbacks = |first: Agent| {
            let mut names = vec![first.name];
            while let Some(fallback) = names.last().and_then(|last| self.fallback(last))
                && let Ok(next) = self.installed_agent(Some(fallback), has_program)
                && !names.contains(&next.name)
            {
                names.push(next.name);
            }
            names
        };
        Ok(AgentFacts {
            is_cli: agent.as_ref().is_some_and(|agent| agent.kind != Kind::Plain),
            is_guarded: agent.is_some_and(|agent| agent.is_guarded()),
            installed: installed.map(with_fallbacks),
        })
    }

    fn fallback(&self, agent: &str) -> Option<&str> {
        self.agents.get(agent)?.fallback.as_deref()
    }

    fn agent_names(&self) -> impl Iterator<Item = &str> {
        self.agents.keys().map(String::as_str).chain(Kind::BUILT_IN.map(|(name, _)| name))
    }

    pub(super) fn check_agents(&self) -> Result<(), String> {
        let fallbacks = self.agents.values().flat_map(|entry| &entry.fallback);
        let mut names = self.agents.keys().chain(&self.agent).chain(fallbacks);
        names.try_for_each(|name| self.agent_named(name).map(drop))
    }
}
