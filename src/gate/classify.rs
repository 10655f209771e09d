//! Sees from its words that a shell command is sensitive, so that none of it runs.
//!
//! Words can hide what a command does. It is the sandbox that stops those.

use std::path::{Path, PathBuf};

use super::words::{self, Simple};
use crate::sandbox::policy::{Need, ResolvedPolicy, real};

/// Words after which the command proper is still to come.
const PREFIXES: &[&str] = &[
    "!", "{", "if", "then", "elif", "else", "while", "until", "do", "env", "exec", "nice", "nohup", "time", "timeout",
    "xargs",
];
const SHELLS: &[&str] = &["sh", "bash", "zsh", "dash"];
/// Programs that may name a secret file without reading it.
const ONLY_NAMING: &[&str] = &["echo", "printf", "ls", "stat", "test", "[", "[[", "git"];
/// Options whose value would otherwise be taken for a subcommand.
const VALUED: &[&str] = &["-C", "-c", "--git-dir", "--work-tree", "--prefix"];
const NESTING: u8 = 4;

struct Classifier<'a> {
    resolved: &'a ResolvedPolicy,
    sensitive: &'a [String],
    folder: PathBuf,
}

/// What a script needs. `sensitive` is the config's `protect.run`.
pub fn command(script: &str, folder: &Path, resolved: &ResolvedPolicy, sensitive: &[String]) -> Need {
    Classifier { resolved, sensitive, folder: folder.to_owned() }.script(script, NESTING)
}

impl Classifier<'_> {
    fn script(&mut self, script: &str, depth: u8) -> Need {
        let needs = words::split(script).into_iter().map(|simple| self.simple(&simple, depth));
        needs.max().unwrap_or(Need::Nothing)
    }

    fn simple(&mut self, simple: &Simple, depth: u8) -> Need {
        let mut words = simple.words.iter().map(String::as_str).skip_while(|word| leads_in(word));
        let program = words.next().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
        let args: Vec<&str> = words.collect();
        let operands = operands(&args);

        let written = match program {
            "mkdir" | "touch" | "tee" | "rm" | "mv" => &operands[..],
            "cp" | "ln" => &operands[operands.len().saturating_sub(1)..],
            _ => &[],
        };
        let written = written.iter().copied().chain(simple.outputs.iter().map(String::as_str));
        let read = if ONLY_NAMING.contains(&program) { &[] } else { &operands[..] };
        let mut needs: Vec<Need> = written
            .map(|path| self.resolved.to_write_name(&self.locate(path)))
            .chain(read.iter().map(|path| self.resolved.to_read_name(&self.locate(path))))
            .collect();

        if self.sensitive.iter().any(|pattern| matches(pattern, program, &args))
            || (program == "rm" && operands.iter().any(|path| self.is_wholesale(path)))
        {
            needs.push(Need::Approval);
        }
        if let ("cd", [folder, ..]) = (program, &operands[..]) {
            self.folder = self.locate(folder);
        }
        if let Some(script) = inner_script(program, &args).filter(|_| depth > 0) {
            needs.push(self.script(&script, depth - 1));
        }
        needs.into_iter().max().unwrap_or(Need::Nothing)
    }

    fn locate(&self, path: &str) -> PathBuf {
        self.resolved.locate(&self.folder, path)
    }

    /// Whether removing this takes the whole of the work, the notes or the history.
    fn is_wholesale(&self, path: &str) -> bool {
        let mut path = self.locate(path);
        if path.ends_with("*") {
            path.pop();
        }
        let path = real(&path);
        path.ends_with(".git") || self.resolved.open.iter().any(|open| open.starts_with(&path))
    }
}

fn leads_in(word: &str) -> bool {
    PREFIXES.contains(&word) || word.contains('=') || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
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

fn inner_script(program: &str, args: &[&str]) -> Option<String> {
    if program == "eval" {
        return Some(args.join(" "));
    }
    let flag = args.iter().position(|arg| arg.starts_with('-') && arg.ends_with('c'))?;
    args.get(flag + 1).filter(|_| SHELLS.contains(&program)).map(|script| script.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sandbox::{AccessPolicy, Protect};

    fn assert_needs(expected: Need, scripts: &[&str]) {
        let folder = tempfile::tempdir().unwrap();
        let vault = real(folder.path());
        std::fs::write(vault.join(".env"), "KEY=1").unwrap();
        std::fs::write(vault.join(".env.example"), "KEY=").unwrap();
        let policy = AccessPolicy {
            workdir: vault.clone(),
            note_folders: vec![vault.join("Needs_Action"), vault.join("Done")],
            closed: vec![vault.join("Ralph_State")],
            protect: Protect::default(),
            vault: vault.clone(),
            ..AccessPolicy::default()
        };
        let resolved = ResolvedPolicy::new(&policy).unwrap();
        for script in scripts {
            assert_eq!(command(script, &vault, &resolved, &policy.protect.run), expected, "{script}");
        }
    }

    #[test]
    fn everyday_work_needs_nothing() {
        assert_needs(
            Need::Nothing,
            &[
                "cargo test 2>&1 | tail -n 20 >/dev/null",
                "git add -A && git commit -m 'Say when to git push; or not'",
                "git commit -m \"$(cat <<'EOF'\nIt's \"done\ngit push\nEOF\n)\"",
                "git stash push  # then git push",
                "git reset HEAD~1",
                "rm -rf target node_modules *.o && cd build && rm -rf *",
                "echo .env >> .gitignore; cat .env.example",
                "mv Needs_Action/task.md Done/",
                "cat Ralph_State/Dashboard.md .claude/settings.json /proc/cpuinfo",
                "command -v docker",
            ],
        );
    }

    #[test]
    fn sensitive_commands_are_seen_through_their_usual_dress() {
        assert_needs(
            Need::Approval,
            &[
                "git push",
                "cargo test && /usr/bin/git -C . push origin main",
                "GIT_TRACE=1 timeout 60 git -c a=b \\\n push",
                "bash -lc \"cd sub; 'git' push\"",
                "if true; then npm publish; fi",
                "echo $(eval git push)",
                "git reset HEAD~1 --hard",
                "rm -rf ./*",
                "rm -r .git",
                "cd sub && rm -rf ..",
                "rm Needs_Action/*",
                "cat <.env",
                "echo hi>.git/hooks/pre-commit",
                "cp mail.md Approved/mail.md",
            ],
        );
    }

    #[test]
    fn writing_to_ralphs_own_files_is_closed() {
        assert_needs(
            Need::Closed,
            &[
                "git push; cd Ralph_State && mv Pending_Approval/* Approved/",
                "echo approved > \"$RALPH_VAULT/Ralph_State/x.md\"",
            ],
        );
    }
}
