//! A loop's changes as a unified diff, in git's dialect.

use std::collections::HashSet;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use similar::TextDiff;

use super::entry::{Entry, Node};
use super::history::{History, Net, Part};
use super::repository::{self, Part as InGit};
use super::summary::renames;

/// After this long a diff settles for hunks that are right, but not the shortest.
const PATIENCE: Duration = Duration::from_secs(2);

/// One side of a file's diff.
struct Side<'a> {
    path: &'a Path,
    entry: Option<Entry>,
}

struct Printer<'a> {
    history: &'a History<'a>,
    part: &'a Part<'a>,
    is_secret: &'a dyn Fn(&Path) -> bool,
    out: &'a mut dyn Write,
}

impl History<'_> {
    /// Of all iterations, or of one. A secret file is only named.
    pub fn diff(&self, iteration: Option<u32>, is_secret: &dyn Fn(&Path) -> bool, out: &mut dyn Write) -> Result<()> {
        for part in &self.parts {
            let rounds = part.rounds.iter().filter(|round| iteration.is_none_or(|number| number == round.iteration));
            let changes = Net::of(rounds).own;
            let renames = renames(&changes);
            let renamed: HashSet<_> = renames.values().collect();
            let mut printer = Printer { history: self, part, is_secret, out };
            for (path, change) in changes.iter().filter(|(path, _)| !renamed.contains(path)) {
                let old = renames.get(path).map_or(change, |&from| &changes[from]);
                let (from, to) = (part.area.absolute(&old.path), part.area.absolute(path));
                let file = |entry: Option<Entry>| entry.filter(|entry| entry.id().is_some());
                printer.change(
                    Side { path: &from, entry: file(old.before) },
                    Side { path: &to, entry: file(change.after) },
                )?;
            }
        }
        Ok(())
    }
}

impl Printer<'_> {
    fn change(&mut self, old: Side, new: Side) -> Result<()> {
        match (repository::locate(new.path), old.entry, new.entry) {
            (_, None, None) => Ok(()),
            (Some((_, InGit::Ref | InGit::Other)), _, entry) => {
                let how = if entry.is_some() { "written" } else { "deleted" };
                Ok(writeln!(self.out, "Git's own file {} was {how}", self.quoted("", new.path))?)
            }
            (Some(_), ..) => Ok(()),
            // No patch turns a file into a link.
            (None, Some(one), Some(other)) if one.stat.kind() != other.stat.kind() => {
                self.file(&old, &Side { entry: None, ..new })?;
                self.file(&Side { entry: None, ..old }, &new)
            }
            _ => self.file(&old, &new),
        }
    }

    fn file(&mut self, old: &Side, new: &Side) -> Result<()> {
        let (a, b) = (self.quoted("a/", old.path), self.quoted("b/", new.path));
        writeln!(self.out, "diff --git {a} {b}")?;
        match (old.entry.map(mode), new.entry.map(mode)) {
            (None, Some(mode)) => writeln!(self.out, "new file mode {mode:o}")?,
            (Some(mode), None) => writeln!(self.out, "deleted file mode {mode:o}")?,
            (Some(one), Some(other)) if one != other => writeln!(self.out, "old mode {one:o}\nnew mode {other:o}")?,
            _ => {}
        }
        if old.path != new.path {
            let (from, to) = (self.quoted("", old.path), self.quoted("", new.path));
            return Ok(writeln!(self.out, "similarity index 100%\nrename from {from}\nrename to {to}")?);
        }
        if old.entry.and_then(|entry| entry.id()) == new.entry.and_then(|entry| entry.id()) {
            return Ok(());
        }
        let name = |side: &Side, name: String| if side.entry.is_some() { name } else { "/dev/null".into() };
        let (a, b) = (name(old, a), name(new, b));
        if (self.is_secret)(new.path) {
            return Ok(writeln!(self.out, "Secret files {a} and {b} differ")?);
        }
        let (Some(before), Some(after)) = (self.bytes(old)?, self.bytes(new)?) else {
            return Ok(writeln!(self.out, "Files {a} and {b} differ; they are too large, or no copy is kept")?);
        };
        let (Some(before), Some(after)) = (lines(&before), lines(&after)) else {
            return Ok(writeln!(self.out, "Binary files {a} and {b} differ")?);
        };
        let diff = TextDiff::configure().timeout(PATIENCE).newline_terminated(true).diff_slices(&before, &after);
        // The tab tells `patch` where a name with spaces ends.
        let ended = |name: String| if name.contains(' ') { name + "\t" } else { name };
        Ok(diff.unified_diff().header(&ended(a), &ended(b)).to_writer(&mut self.out)?)
    }

    fn bytes(&self, side: &Side) -> Result<Option<Vec<u8>>> {
        side.entry.map_or(Ok(Some(Vec::new())), |entry| self.part.bytes(&entry))
    }

    fn quoted(&self, prefix: &str, path: &Path) -> String {
        let name = self.history.name(path);
        let is_plain = |name: &&str| !name.contains(|c: char| c.is_control() || c == '"' || c == '\\');
        if let Some(name) = name.to_str().filter(is_plain) {
            return format!("{prefix}{name}");
        }
        let escaped = name.as_os_str().as_bytes().iter().map(|&byte| match byte {
            b'"' | b'\\' | ..b' ' | 0x7f.. => format!("\\{byte:03o}"),
            _ => char::from(byte).into(),
        });
        format!("\"{prefix}{}\"", escaped.collect::<String>())
    }
}

fn mode(entry: Entry) -> u32 {
    if matches!(entry.node, Node::Link(_)) { 0o120000 } else { entry.stat.mode }
}

fn lines(bytes: &[u8]) -> Option<Vec<&str>> {
    Some(str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))?.split_inclusive('\n').collect())
}
