//! The host's config. It names programs, so nothing in a vault can change it.

mod agents;
mod rule;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Prices;
use crate::machine::vault_usage::Ceilings;
use crate::note::{self, Key, Keys, Settings};
use crate::sandbox::Protect;
use crate::{disk, text};
pub use agents::{AgentEntry, HOW_TO_GET_AN_AGENT};
pub use rule::Rule;
use rule::{Defaults, Parsed};

/// Ralph's settings for one machine.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The agent for notes that name none. Default: the first built-in one on the PATH.
    pub agent: Option<String>,
    /// Agents of your own, and changes to the built-in ones.
    pub agents: BTreeMap<String, AgentEntry>,
    /// Shell commands that notes may name as `verify` or `setup` without approval.
    pub checks: BTreeMap<String, String>,
    /// Folders in which notes may work without approval.
    pub workdirs: Vec<PathBuf>,
    /// Values for the keys of the notes that work in a folder, which counts as one of the `workdirs`.
    pub projects: BTreeMap<PathBuf, Defaults>,
    /// How many loops work at once.
    #[serde(deserialize_with = "note::number")]
    pub parallel: NonZeroUsize,
    /// How many of them share a workdir.
    #[serde(deserialize_with = "note::number")]
    pub parallel_per_workdir: NonZeroUsize,
    /// The wait after a failed iteration or an outage. It doubles up to 5 minutes.
    pub retry_delay: Parsed<Span>,
    /// How long a note that is being typed, or a ticked request, must be quiet.
    pub typing_pause: Parsed<Span>,
    /// Values for the keys that a note leaves out.
    pub defaults: Defaults,
    pub ceilings: Ceilings,
    /// What models cost, by name. These come before the built-in table and a CLI's own figure.
    pub prices: Prices,
    /// Whether the machine is kept from sleeping while there is work.
    #[serde(deserialize_with = "switch")]
    pub keep_awake: bool,
    /// The first rule that matches a note's path gives it defaults.
    pub rules: Vec<Rule>,
    pub protect: Protect,
    /// A program and its arguments. It gets each change of status as JSON on standard input.
    pub on_event: Vec<String>,
    /// Where agents and checks run.
    #[serde(deserialize_with = "serde_yaml::with::singleton_map::deserialize")]
    pub launcher: Launcher,
    /// A MiniJinja template to use instead of the built-in prompt.
    pub prompt_template: Option<PathBuf>,
    pub retention: Retention,
    /// The text of `prompt_template`.
    #[serde(skip)]
    pub prompt: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum Launcher {
    Local,
    Slurm {
        /// Arguments for `srun`.
        #[serde(default)]
        args: Vec<String>,
    },
}

/// How long the agents' raw streams stay on the host.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    #[serde(deserialize_with = "note::number")]
    pub days: u16,
    #[serde(deserialize_with = "note::number")]
    pub megabytes: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Span(pub Duration);

impl Default for Config {
    fn default() -> Self {
        Self {
            agent: None,
            agents: BTreeMap::new(),
            checks: BTreeMap::new(),
            workdirs: Vec::new(),
            projects: BTreeMap::new(),
            parallel: NonZeroUsize::new(4).unwrap(),
            parallel_per_workdir: NonZeroUsize::MIN,
            retry_delay: Parsed(Span(Duration::from_secs(10))),
            typing_pause: Parsed(Span(Duration::from_secs(30))),
            defaults: Defaults::default(),
            ceilings: Ceilings::default(),
            prices: Prices::new(),
            keep_awake: true,
            rules: Vec::new(),
            protect: Protect::default(),
            on_event: Vec::new(),
            launcher: Launcher::Local,
            prompt_template: None,
            retention: Retention::default(),
            prompt: None,
        }
    }
}

impl Default for Retention {
    fn default() -> Self {
        Self { days: 14, megabytes: 1024 }
    }
}

impl std::str::FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        note::duration(text).map(Self)
    }
}

fn switch<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    note::boolean(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

impl Config {
    /// Reads the file. Where there is none, the defaults hold.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let Some(bytes) = disk::read_if_present(path)? else { return Ok(Self::default()) };
        let folder = path.parent().unwrap_or(path);
        let load = || {
            let mut config = Self::parse(&text::decode(&bytes).map_err(anyhow::Error::msg)?)?;
            config.anchor(folder);
            if let Some(template) = &config.prompt_template {
                let text = text::decode(&fs_err::read(template)?).map_err(anyhow::Error::msg);
                config.prompt = Some(text.context("prompt_template")?);
            }
            anyhow::Ok(config)
        };
        load().with_context(|| format!("the config {} is not valid", path.display()))
    }

    pub fn parse(yaml: &str) -> anyhow::Result<Self> {
        // Only this first pass notices a name that stands twice in a map.
        if serde_yaml::from_str::<serde_yaml::Value>(yaml)?.is_null() {
            return Ok(Self::default());
        }
        let config: Self = serde_yaml::from_str(yaml)?;
        config.check_agents().map_err(|fault| anyhow!(fault))?;
        if let Some((path, _)) = config.projects.iter().find(|(_, keys)| keys.0.contains_key(&Key::Workdir)) {
            return Err(anyhow!("projects.{}: it is chosen by the workdir, and cannot set one", path.display()));
        }
        // An empty command succeeds, so it would pass every claim.
        match config.checks.iter().find(|(_, command)| ["", "~", "null"].contains(&command.trim())) {
            Some((name, _)) => Err(anyhow!("checks.{name}: it has no command")),
            None => Ok(config),
        }
    }

    /// Makes paths absolute: `~` is the home folder, and the rest start from the config's folder.
    fn anchor(&mut self, folder: &Path) {
        for path in self.workdirs.iter_mut().chain(&mut self.prompt_template) {
            *path = folder.join(expand_home(path));
        }
        let projects = std::mem::take(&mut self.projects).into_iter();
        self.projects = projects.map(|(path, keys)| (folder.join(expand_home(&path)), keys)).collect();
        let commands = self.agents.values_mut().map(|agent| &mut agent.command);
        for program in commands.chain([&mut self.on_event]).filter_map(|words| words.first_mut()) {
            if program.contains('/') {
                *program = folder.join(expand_home(Path::new(program))).display().to_string();
            }
        }
    }

    pub fn typing_pause(&self) -> Duration {
        self.typing_pause.0.0
    }

    /// The rule for a note, by its path below `Needs_Action/`.
    pub fn rule(&self, path: &str) -> Option<&Rule> {
        self.rules.iter().find(|rule| rule.matches(path))
    }

    /// What a note at this path gets for the keys that it leaves out.
    pub fn defaults(&self, path: &str) -> Settings {
        self.project_defaults(path, &Keys::new())
    }

    /// The same for a note that works in a project with these keys.
    pub fn project_defaults(&self, path: &str, project: &Keys) -> Settings {
        let settings = Settings::default().with(&self.defaults.0).with(project);
        match self.rule(path) {
            Some(rule) => settings.with(&rule.keys),
            None => settings,
        }
    }

    /// The shell command that a `verify` or `setup` stands for.
    pub fn command<'a>(&'a self, check: &'a str) -> &'a str {
        self.checks.get(check).map_or(check, String::as_str)
    }
}

pub fn expand_home(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::Config;

    #[test]
    fn a_slip_does_not_turn_the_daily_ceiling_off() {
        let read =
            |typed| Config::parse(&format!("ceilings:\n  cost_per_day: {typed}")).map(|it| it.ceilings.cost_per_day);
        for (typed, dollars) in
            [("40.5", Some(40.5)), ("'40'", Some(40.0)), ("$2,50", Some(2.5)), ("0", Some(0.0)), ("", None)]
        {
            assert_eq!(read(typed).unwrap(), dollars, "{typed}");
        }
        for typed in ["-5", ".nan", "lots"] {
            assert!(read(typed).unwrap_err().to_string().contains("cost_per_day"), "{typed}");
        }
    }

    #[test]
    fn a_switch_is_read_as_in_a_note() {
        for typed in ["false", "no", "'false'"] {
            assert!(!Config::parse(&format!("keep_awake: {typed}")).unwrap().keep_awake);
        }
    }
}
