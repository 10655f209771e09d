//! Sees from its words that a shell command would meet a wall, so that none of it runs.
//!
//! Words can hide what a command does. It is the sandbox that stops those.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::gate::ruling::{Level, Objection};
use crate::gate::tools::Judge;
use crate::gate::words::{self, Simple};
use crate::sandbox::policy::real;

/// Words after which the command proper is still to come.
const PREFIXES: &[&str] = &["builtin", "command", "env", "exec", "nice", "nohup", "npx", "time", "timeout", "xargs"];
const SHELLS: &[&str] = &["sh", "bash", "zsh", "dash"];
/// Programs that show or copy the files that they are given. Any other may only be naming a secret.
const READERS: &[&str] = &["cat", "head", "tail", "less", "more", "source", ".", "base64", "cp"];
/// Options whose value would otherwise be taken for a subcommand.
const VALUED: &[&str] = &["-C", "-c", "--git-dir", "--work-tree", "--prefix"];
/// With one of these a command only says what it is or would do.
const ONLY_TELLING: &[&str] = &["--version", "--help", "--dry-run"];
const NESTING: u8 = 4;

/// What the words of a script show.
#[derive(Default)]
pub struct Findings {
    pub objections: Vec<Objection>,
    /// Paths out of sight that it writes. At most, that reaches scratch.
    pub hidden_writes: Vec<PathBuf>,
    /// Its operands, taken as paths. If it fails, one that is out of sight may be why.
    pub named: Vec<PathBuf>,
}

struct Classifier<'a> {
    judge: &'a Judge<'a>,
    folder: PathBuf,
    findings: Findings,
}

pub fn command(script: &str, folder: &Path, judge: &Judge) -> Result<Findings> {
    let mut classifier = Classifier { judge, folder: folder.to_owned(), findings: Findings::default() };
    classifier.script(script, NESTING)?;
    Ok(classifier.findings)
}

impl Classifier<'_> {
    fn script(&mut self, script: &str, depth: u8) -> Result<()> {
        match words::split(script) {
            Ok(commands) => commands.iter().try_for_each(|simple| self.simple(simple, depth))?,
            // The sandbox and the checkpoint hold whatever it does.
            Err(error) if self.can_be_undone() => tracing::info!("cannot read a command: {error}"),
            Err(error) => self.object(Level::Refused, format!("it cannot read this command ({error})")),
        }
        Ok(())
    }

    fn simple(&mut self, simple: &Simple, depth: u8) -> Result<()> {
        let words: Vec<&str> = simple.words.iter().map(String::as_str).collect();
        if let ["command", "-v" | "-V", ..] = words[..] {
            return Ok(());
        }
        let mut words = words.into_iter().skip_while(|word| leads_in(word));
        let program = words.next().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
        let args: Vec<&str> = words.collect();
        let operands = operands(&args);

        self.paths(simple, program, &operands)?;
        if !only_tells(program, &args) {
            self.program(program, &args, &operands);
        }
        if let ("cd", [folder, ..]) = (program, &operands[..]) {
            self.folder = self.locate(folder);
        }
        match inner_script(program, &args, simple) {
            Some(script) if depth > 0 => self.script(&script, depth - 1),
            _ => Ok(()),
        }
    }

    fn paths(&mut self, simple: &Simple, program: &str, operands: &[&str]) -> Result<()> {
        let (sources, last) = operands.split_at(operands.len().saturating_sub(1));
        let (read, written) = match program {
            "mkdir" | "touch" | "tee" | "rm" | "mv" => (&[][..], operands),
            "cp" => (sources, last),
            "ln" => (&[][..], last),
            _ if READERS.contains(&program) => (operands, &[][..]),
            _ => (&[][..], &[][..]),
        };
        for path in read.iter().copied().chain(simple.inputs.iter().map(String::as_str)) {
            self.findings.objections.extend(self.judge.secret(&self.locate(path)));
        }
        // `/dev/stderr` leads elsewhere for the gate than for the command.
        let written = written.iter().copied().chain(simple.outputs.iter().map(String::as_str));
        for path in written.filter(|path| !path.starts_with("/dev/")) {
            let path = self.locate(path);
            self.findings.objections.extend(self.judge.protected(&path)?);
            if self.judge.is_hidden(&path) && !matches!(program, "mkdir" | "rm") {
                self.findings.hidden_writes.push(path);
            }
        }
        let named: Vec<_> = operands.iter().map(|operand| self.locate(operand)).collect();
        self.findings.named.extend(named);
        Ok(())
    }

    fn program(&mut self, program: &str, args: &[&str], operands: &[&str]) {
        let protect = &self.judge.resolved.policy.protect;
        let first = |patterns: Vec<&str>| patterns.into_iter().find(|it| matches(it, program, args)).map(str::to_owned);
        if let Some(pattern) = first(protect.commands_asked(self.can_be_undone())) {
            self.object(Level::Asked, format!("`{pattern}` needs approval"));
        } else if let Some(pattern) = first(protect.commands_refused()) {
            self.object(Level::Refused, format!("`{pattern}` does not work in the sandbox"));
        } else if program == "rm" && !self.can_be_undone() && operands.iter().any(|path| self.is_wholesale(path)) {
            self.object(Level::Asked, "with no checkpoint, this removal could not be undone".into());
        }
    }

    fn object(&mut self, level: Level, why: String) {
        self.findings.objections.push(level.because(why));
    }

    fn can_be_undone(&self) -> bool {
        let resolved = self.judge.resolved;
        resolved.policy.has_checkpoints || resolved.policy.throwaway.is_some()
    }

    fn locate(&self, path: &str) -> PathBuf {
        self.judge.resolved.locate(&self.folder, path)
    }

    /// Whether removing this takes the whole of the work, the notes or the history.
    fn is_wholesale(&self, path: &str) -> bool {
        let mut path = self.locate(path);
        if path.ends_with("*") {
            path.pop();
        }
        let path = real(&path);
        path.ends_with(".git") || self.judge.resolved.open.iter().any(|open| open.starts_with(&path))
    }
}

fn leads_in(word: &str) -> bool {
    PREFIXES.contains(&word) || word.contains('=') || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
}

fn only_tells(program: &str, args: &[&str]) -> bool {
    let has_letter = |arg: &&str| arg.starts_with('-') && !arg.starts_with("--") && arg.contains('n');
    let is_gits_dry_run = program == "git" && matches!(operands(args)[..], ["clean" | "push", ..]);
    args.iter().any(|arg| ONLY_TELLING.contains(arg))
        || matches!(args, ["-v" | "-V" | "-h"])
        || (is_gits_dry_run && args.iter().any(has_letter))
}

fn operands<'a>(args: &[&'a str]) -> Vec<&'a str> {
    let is_value = |at: usize| at > 0 && VALUED.contains(&args[at - 1]);
    let operands = args.iter().enumerate().filter(|(at, arg)| !arg.starts_with('-') && !is_value(*at));
    operands.map(|(_, arg)| *arg).collect()
}

/// A pattern is a program, its first operands, and options that may stand anywhere.
fn matches(pattern: &str, program: &str, args: &[&str]) -> bool {
    let mut words = pattern.split_whitespace();
    let is_program = words.next() == Some(program);
    let (options, first): (Vec<&str>, Vec<&str>) = words.partition(|word| word.starts_with('-'));
    is_program && operands(args).starts_with(&first) && options.iter().all(|o| args.contains(o))
}

fn inner_script(program: &str, args: &[&str], simple: &Simple) -> Option<String> {
    if program == "eval" {
        return Some(args.join(" "));
    }
    let flag = args.iter().position(|arg| arg.starts_with('-') && arg.ends_with('c'));
    let script = flag.and_then(|flag| args.get(flag + 1)).map(|script| script.to_string());
    script.or_else(|| simple.fed.clone()).filter(|_| SHELLS.contains(&program))
}

#[cfg(test)]
mod tests;
