//! What reaches the screen. Colour follows the terminal and `NO_COLOR`.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use crate::log::OrLog;
use crate::machine::Status;
use crate::text;
use crate::vault::status::{StatusFile, dollars};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();

/// Prints a line that may hold text from notes and agents.
pub fn say(line: impl AsRef<str>) -> io::Result<()> {
    styled(&format!("{}\n", text::printable(line.as_ref())))
}

/// Prints text whose foreign parts have been made printable already.
pub fn styled(text: &str) -> io::Result<()> {
    let mut stdout = anstream::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush())
}

pub fn json(value: &impl serde::Serialize) -> io::Result<()> {
    io::stdout().write_all(crate::format::to_json(value).as_bytes())
}

pub fn error(message: &str) {
    complain(AnsiColor::Red, "error", message);
}

pub fn warning(message: &str) {
    complain(AnsiColor::Yellow, "warning", message);
}

fn complain(colour: AnsiColor, kind: &str, message: &str) {
    writeln!(
        anstream::stderr(),
        "{} {}",
        paint(colour.on_default().bold(), &format!("{kind}:")),
        text::printable(message)
    )
    .or_log("print");
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.chain().count() == 1
        && error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe)
}

pub fn paint(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", text::printable(text))
}

pub fn colour(status: Status) -> Style {
    match status {
        Status::Running => AnsiColor::Cyan.on_default(),
        Status::Succeeded => AnsiColor::Green.on_default(),
        Status::Failed | Status::Aborted => AnsiColor::Red.on_default(),
        Status::NeedsApproval | Status::NeedsReview => AnsiColor::Yellow.on_default().bold(),
        Status::Stopping | Status::Stopped | Status::Waiting => AnsiColor::Yellow.on_default(),
    }
}

/// A loop on one line, with its id padded to `width`.
pub fn summary(status: &StatusFile, width: usize) -> String {
    let cost = dollars(status.cost_usd).map(|cost| format!("  {cost}")).unwrap_or_default();
    format!(
        "{}  {}  {:>5}{cost}  {}",
        paint(BOLD, &format!("{:width$}", status.id)),
        paint(colour(status.status), &format!("{:14}", status.status.to_string())),
        status.progress(),
        text::one_line(&status.title, 60)
    )
}

/// A line for each doubt of a success.
pub fn doubts(status: &StatusFile) -> String {
    let label = paint(AnsiColor::Yellow.on_default().bold(), "doubt:");
    status.doubts.iter().map(|doubt| format!("  {label} {}\n", text::one_line(doubt, 400))).collect()
}

pub fn clock() -> impl std::fmt::Display {
    chrono::Local::now().format("[%H:%M:%S]")
}
