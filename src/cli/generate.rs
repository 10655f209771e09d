//! `ralph completions` and `ralph generate`: files that are made from the program itself.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use super::output::{self, say};
use crate::config::Config;
use crate::engine::Prompts;

/// Print the script that completes Ralph's commands in a shell
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  echo 'source <(ralph completions bash)' >>~/.bashrc
  ralph completions fish >~/.config/fish/completions/ralph.fish")]
pub struct Completions {
    /// Your shell
    shell: Shell,
}

/// Make the man pages, the config's JSON Schema, or a copy of the built-in prompt
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  ralph generate prompt >~/.config/ralph/prompt.md.jinja")]
pub enum Generate {
    /// Write a man page for each command into a folder
    #[command(after_help = "Example:\n  ralph generate man ~/.local/share/man/man1")]
    Man {
        /// The folder; it is made if need be
        dir: PathBuf,
    },
    /// Print the config's JSON Schema, with which an editor completes and checks it
    #[command(after_help = "\
Example:
  ralph generate schema >~/.config/ralph/config.schema.json
and then, as the config's first line:
  # yaml-language-server: $schema=config.schema.json")]
    Schema,
    /// Print the built-in prompt template, to start your own from
    #[command(after_help = "\
Example:
  ralph generate prompt >~/.config/ralph/prompt.md.jinja
and then, in the config:
  prompt_template: prompt.md.jinja")]
    Prompt,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        // The generator panics at a closed pipe, so it does not get to see one.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "ralph", &mut script);
        Ok(io::stdout().write_all(&script)?)
    }
}

impl Generate {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Man { dir } => {
                std::fs::create_dir_all(&dir)
                    .and_then(|()| clap_mangen::generate_to(Cli::command(), &dir))
                    .with_context(|| format!("cannot write to {}; name another folder", dir.display()))?;
                say(format!("Wrote the man pages to {}.", dir.display()))?;
            }
            Self::Schema => output::json(&schemars::schema_for!(Config))?,
            Self::Prompt => io::stdout().write_all(Prompts::BUILT_IN.as_bytes())?,
        }
        Ok(())
    }
}
