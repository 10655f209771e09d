//! A plan in Seatbelt's language. It is only text, so it is tested on every system.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use crate::sandbox::plan::{Plan, Purpose, Rule};

/// A rule for one operation outranks every rule for its family, so reading and writing are named alike throughout.
const READ: &str = "file-read*";
const WRITE: &str = "file-write*";
const BOTH: &str = "file-read* file-write*";
/// Without its size and times, git would take a secret for deleted.
const CONTENT: &str = "file-read-data file-read-xattr";
const MOVE: &str = "file-write-unlink";
const CONNECT: &str = "network-outbound";

/// What lies in the host's `/tmp` under these names is never a loop's, whenever it comes.
const NEVER_OURS: [&str; 5] = ["ralph-", "claude", "com.apple.", "ssh-", "tmux-"];
/// Seatbelt limits the size of a profile. With more than this to hide in `/tmp`, all of that is hidden.
const MOST_OTHERS: usize = 200;

pub fn is_never_ours(entry: &Path) -> bool {
    let name = entry.file_name().unwrap_or_default().to_string_lossy();
    NEVER_OURS.iter().any(|start| name.starts_with(start))
}

/// What a sandbox has to share with the host, since Seatbelt cannot give it one of its own.
#[derive(Default)]
pub struct Shared {
    /// What is in `/tmp` and is not the loop's, if that is known.
    pub others_files: Option<Vec<PathBuf>>,
    /// A short name for the loop's temporary folder, in `/tmp`.
    pub link: PathBuf,
    /// The loop's own folders among those that the system gives to programs.
    pub system_folders: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Itself,
    Below,
    /// Every path that starts with the same letters.
    Namesakes,
}

struct Line {
    allows: bool,
    operations: &'static str,
    reach: Reach,
    path: PathBuf,
}

/// The rules for paths. The last that matches wins.
#[derive(Default)]
pub struct Profile(Vec<Line>);

impl Profile {
    pub fn of(plan: &Plan, shared: &Shared) -> Self {
        let mut profile = Self::default();
        // A plan has each folder before what is in it.
        for (path, rule) in plan.rules.iter().filter(|(path, _)| path.parent().is_some()) {
            profile.add_rule(plan, path, rule, shared);
        }
        for rule in plan.rules.values() {
            if let Rule::Scratch(folder) = rule {
                profile.open(folder);
            }
        }
        shared.system_folders.iter().for_each(|folder| profile.open(folder));
        for folder in &plan.pins {
            profile.deny(MOVE, Reach::Itself, folder);
        }
        if plan.purpose == Purpose::Commands {
            plan.absent.iter().for_each(|path| profile.deny(WRITE, Reach::Below, path));
        }
        // Programs look at each folder on the way to a file.
        let shown = profile.0.iter().filter(|line| line.allows).flat_map(|line| line.path.ancestors().skip(1));
        for folder in shown.filter(|it| !plan.shows(it)).map(Path::to_owned).collect::<BTreeSet<_>>() {
            profile.allow(READ, Reach::Itself, &folder);
        }
        profile
    }

    fn add_rule(&mut self, plan: &Plan, path: &Path, rule: &Rule, shared: &Shared) {
        let around = plan.rule_at(path.parent().unwrap_or(path)).1;
        match rule {
            Rule::Read => {
                self.allow(READ, Reach::Below, path);
                self.deny(WRITE, Reach::Below, path);
            }
            // A CLI saves its settings in the home folder by way of a draft and a lock beside them.
            Rule::Write if path.is_file() && plan.purpose == Purpose::Cli && matches!(around, Rule::Scratch(_)) => {
                self.allow(BOTH, Reach::Namesakes, path);
            }
            Rule::Write if path.is_file() => self.allow(BOTH, Reach::Itself, path),
            Rule::Write => self.open(path),
            Rule::StandIn(_) => {
                self.deny(CONTENT, Reach::Itself, path);
                self.deny(WRITE, Reach::Itself, path);
            }
            Rule::Scratch(_) if plan.is_temporary(path) => self.share_tmp(path, shared),
            Rule::Hide | Rule::Omit | Rule::Scratch(_) | Rule::Copy(_) => self.deny(BOTH, Reach::Below, path),
            Rule::Link(_) => {}
        }
        if *around == Rule::Write && *rule != Rule::Write && plan.purpose == Purpose::Commands && !path.is_file() {
            self.deny(CONNECT, Reach::Below, path);
        }
    }

    /// Its sockets stay shut: any program of the host may put one there later.
    fn share_tmp(&mut self, tmp: &Path, shared: &Shared) {
        match shared.others_files.as_ref().filter(|others| others.len() <= MOST_OTHERS) {
            Some(others) => {
                self.allow(BOTH, Reach::Below, tmp);
                others.iter().for_each(|path| self.deny(BOTH, Reach::Below, path));
                NEVER_OURS.iter().for_each(|start| self.deny(BOTH, Reach::Namesakes, &tmp.join(start)));
            }
            None => self.deny(BOTH, Reach::Below, tmp),
        }
        self.allow(READ, Reach::Itself, &shared.link);
    }

    fn open(&mut self, folder: &Path) {
        self.allow(BOTH, Reach::Below, folder);
        self.allow(CONNECT, Reach::Below, folder);
        self.deny(MOVE, Reach::Itself, folder);
    }

    fn allow(&mut self, operations: &'static str, reach: Reach, path: &Path) {
        self.0.push(Line { allows: true, operations, reach, path: path.into() });
    }

    fn deny(&mut self, operations: &'static str, reach: Reach, path: &Path) {
        self.0.push(Line { allows: false, operations, reach, path: path.into() });
    }

    /// The arguments of `sandbox-exec`. As parameters, paths need no quoting.
    pub fn arguments(&self, purpose: Purpose, loopback: &str) -> Vec<String> {
        let mut text = String::from(match purpose {
            Purpose::Commands => include_str!("commands.sb"),
            Purpose::Cli => include_str!("cli.sb"),
            Purpose::Approved => "(version 1)\n(allow default)\n",
        });
        let mut arguments = Vec::new();
        for (number, line) in self.0.iter().enumerate() {
            let mut filter = match line.reach {
                Reach::Itself => format!("(literal (param \"P{number}\"))"),
                Reach::Below => format!("(subpath (param \"P{number}\"))"),
                Reach::Namesakes => format!("(regex (string-append \"^\" (regex-quote (param \"P{number}\"))))"),
            };
            if line.operations == CONNECT {
                filter = format!("(remote unix-socket {filter})");
            }
            text += &format!("({} {} {filter})\n", if line.allows { "allow" } else { "deny" }, line.operations);
            arguments.push(format!("-DP{number}={}", line.path.display()));
        }
        arguments.extend(["-p".into(), text + loopback]);
        arguments
    }
}

/// Commands share the host's loopback, so the ports that the host listens on are shut, but for the `allowed`.
///
/// `listing` is what `netstat -an` prints. Unless the proxy is in it, no other port is open.
pub fn loopback(listing: &str, proxy: u16, allowed: &[u16]) -> String {
    let port = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, _, _, address, _, "LISTEN", ..] => address.rsplit('.').next()?.parse::<u16>().ok(),
        _ => None,
    };
    let listening: BTreeSet<_> = listing.lines().filter_map(port).collect();
    let mut rules = Vec::new();
    if listening.contains(&proxy) {
        rules.push(("allow", "*".to_owned()));
        rules.extend(listening.iter().map(|port| ("deny", port.to_string())));
    }
    rules.extend(allowed.iter().chain([&proxy]).map(|port| ("allow", port.to_string())));
    rules.iter().map(|(verdict, port)| format!("({verdict} {CONNECT} (remote ip \"localhost:{port}\"))\n")).join("")
}

#[cfg(test)]
mod tests;
