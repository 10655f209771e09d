//! `ralph demo`: types the commands that a person would, in a folder and with a state of their own.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::ExitStatus;
use super::output::{self, BOLD, DIM, paint, say};
use crate::vault::layout::{HISTORY, INBOX, PENDING, REPORT};
use crate::{platform, text};

const FILES: [(&str, &str); 4] = [
    ("config.yaml", include_str!("config.yaml")),
    ("agent.sh", include_str!("agent.sh")),
    ("vault/check.sh", include_str!("check.sh")),
    ("vault/pages.txt", "Hello World\nAbout Us\n"),
];
const TASK: &str = include_str!("task.md");
const ANSWER: &str = "Yes, the site is not public yet.";
/// Time to read, on a terminal.
const PAUSE: Duration = Duration::from_secs(2);

/// Show a whole loop in a temporary vault, with a scripted agent and no account
#[derive(clap::Args)]
#[command(after_help = "\
It reads and changes none of your vaults, and not your config.

Example:
  ralph demo --keep")]
pub struct Demo {
    /// Leave the vault there, to look around in
    #[arg(long)]
    keep: bool,
}

struct DemoFolder {
    root: PathBuf,
    vault: PathBuf,
    is_interrupted: Arc<AtomicBool>,
}

impl Demo {
    pub fn run(self) -> Result<()> {
        let folder = tempfile::Builder::new()
            .prefix("ralph-demo-")
            .disable_cleanup(self.keep)
            .tempdir()
            .context("cannot make a temporary folder; set TMPDIR to one that you can write to")?;
        let demo = DemoFolder::fill(folder.path())?;
        demo.play()?;
        if self.keep {
            say(format!("\nThe vault is still in {}.", demo.vault.display()))?;
        }
        Ok(say("\nNow with a real agent: `ralph watch ~/ralph-vault`, and drop a note there.")?)
    }
}

impl DemoFolder {
    fn fill(root: &Path) -> Result<Self> {
        // Ctrl+C only ends the play, so that the folder is still removed.
        let is_interrupted = Arc::<AtomicBool>::default();
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, is_interrupted.clone())?;
        }
        let vault = root.join("vault");
        fs_err::create_dir(&vault)?;
        FILES.iter().try_for_each(|(path, text)| fs_err::write(root.join(path), text))?;
        Ok(Self { root: root.into(), vault, is_interrupted })
    }

    fn play(&self) -> Result<()> {
        say("The agent in this demo is a script, so it needs no account and costs nothing.")?;
        say("Everything else is the real Ralph, in a temporary vault.\n")?;
        self.ralph(&["init"], ExitStatus::Done)?;

        self.narrate("1. A task is a note. This one names a check, which has to pass.")?;
        let task = self.vault.join(INBOX).join("slugs.md");
        fs_err::write(&task, TASK)?;
        self.show(&task)?;

        self.narrate("2. The agent cheats: it rewrites the test. Ralph runs the original, and sends it back.")?;
        self.ralph(&["watch", "--until-idle"], ExitStatus::NotSucceeded)?;
        self.ralph(&["logs", "slugs"], ExitStatus::Done)?;

        self.narrate("3. It has a question. That is a note too, so you can answer from a phone.")?;
        self.show(&self.only_entry(PENDING)?)?;
        self.ralph(&["approve", "--answer", ANSWER], ExitStatus::Done)?;

        self.narrate("4. With your answer it finishes, and the check passes as it was written.")?;
        self.ralph(&["watch", "--until-idle"], ExitStatus::Done)?;

        self.narrate("5. The note is in Done/, and a report tells what happened.")?;
        self.show(&self.only_entry(HISTORY)?.join(REPORT))
    }

    fn narrate(&self, line: &str) -> Result<()> {
        if std::io::stdout().is_terminal() {
            std::thread::sleep(PAUSE);
        }
        self.heed_interrupt()?;
        Ok(output::styled(&format!("\n{}\n\n", paint(BOLD, line)))?)
    }

    fn heed_interrupt(&self) -> Result<()> {
        ensure!(!self.is_interrupted.load(Ordering::SeqCst), "the demo was interrupted");
        Ok(())
    }

    fn ralph(&self, args: &[&str], expected: ExitStatus) -> Result<()> {
        let typed = format!("ralph {}", shlex::try_join(args.iter().copied())?);
        echo(&typed)?;
        let status = Command::new(platform::own_program()?)
            .args(args)
            .current_dir(&self.vault)
            .env("RALPH_VAULT", &self.vault)
            .env("RALPH_CONFIG", self.root.join("config.yaml"))
            .env("XDG_STATE_HOME", self.root.join("state"))
            .stdin(Stdio::null())
            .status()?;
        self.heed_interrupt()?;
        ensure!(
            status.code() == Some(expected as i32),
            "`{typed}` ended with {status}; `ralph demo --keep` leaves the vault to look into"
        );
        Ok(())
    }

    fn show(&self, file: &Path) -> Result<()> {
        echo(&format!("cat {}", file.strip_prefix(&self.vault)?.display()))?;
        let text = fs_err::read_to_string(file)?;
        Ok(output::styled(&text::printable(&text))?)
    }

    fn only_entry(&self, folder: &str) -> Result<PathBuf> {
        let entries = fs_err::read_dir(self.vault.join(folder))?.flatten();
        let shown = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        let only = shown.exactly_one().ok();
        Ok(only.with_context(|| format!("expected one entry in {folder}"))?.path())
    }
}

fn echo(command: &str) -> std::io::Result<()> {
    output::styled(&format!("{}\n", paint(DIM, &format!("$ {command}"))))
}
