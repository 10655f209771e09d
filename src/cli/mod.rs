//! Arguments and output. A command does its work by writing the files that a person could write.

mod answer;
mod attach;
mod demo;
mod display;
mod doctor;
mod flags;
mod follow_up;
mod generate;
mod help;
mod history;
mod hook;
mod init;
mod inspect;
mod land;
mod output;
mod service;
mod start;
mod status;
mod steer;
mod target;
mod undo;
mod watch;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use target::Location;

/// Drop a markdown task into a folder, and a coding agent works on it until it is provably done.
#[derive(Parser)]
#[command(
    name = "ralph",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  ralph demo                                       See a whole loop, with no account
  ralph watch ~/vault                              Make a vault, and run what is dropped into it
  ralph start \"Fix the login\" --verify \"npm test\"  Run one task, in the background
  ralph status                                     See what runs, waits and needs you

Exit codes: 0 done, 1 error, 2 usage, 3 a loop did not succeed."
)]
pub struct Cli {
    #[command(flatten)]
    location: Location,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Init),
    Watch(watch::Watch),
    Start(start::Start),
    Status(status::Status),
    Attach(attach::Attach),
    Stop(steer::Stop),
    Resume(steer::Resume),
    Iterate(steer::Iterate),
    Abort(steer::Abort),
    Tell(steer::Tell),
    Approve(answer::Approve),
    Reject(answer::Reject),
    Logs(history::Logs),
    History(history::History),
    Land(land::Land),
    #[command(hide = true)]
    Again(follow_up::Again),
    Diff(undo::Diff),
    Undo(undo::Undo),
    Inspect(inspect::Inspect),
    Shutdown(watch::Shutdown),
    #[command(subcommand)]
    Hook(hook::Hook),
    Demo(demo::Demo),
    Doctor(doctor::Doctor),
    #[command(subcommand)]
    Service(service::Service),
    Completions(generate::Completions),
    #[command(subcommand)]
    Generate(generate::Generate),
}

/// How a command went, if it did not fail.
#[derive(Clone, Copy, PartialEq)]
enum ExitStatus {
    Done = 0,
    NotSucceeded = 3,
}

impl ExitStatus {
    fn of(succeeded: bool) -> Self {
        if succeeded { Self::Done } else { Self::NotSucceeded }
    }
}

pub fn main() -> ExitCode {
    let args: Vec<OsString> = std::env::args_os().collect();
    let result = match args.get(1).and_then(|first| first.to_str()) {
        // Ralph's own helpers are no commands, and start without the cost of building the parser.
        Some("supervise") => crate::supervisor::supervise(args.get(2).map(Path::new)).map(|()| ExitStatus::Done),
        Some("gate") => crate::gate::main(&args[2..], crate::agent::answer_hook).map(|()| ExitStatus::Done),
        _ => run(parse(args)),
    };
    match result {
        Ok(outcome) => ExitCode::from(outcome as u8),
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{}", crate::text::one_line(&format!("{error:#}"), 2000));
            output::error(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn parse(args: Vec<OsString>) -> Cli {
    let mut matches = help::grouped(Cli::command()).get_matches_from(args);
    Cli::from_arg_matches_mut(&mut matches).unwrap_or_else(|error| error.exit())
}

fn run(Cli { location, command }: Cli) -> Result<ExitStatus> {
    match command {
        Command::Watch(command) => return command.run(&location),
        Command::Start(command) => return command.run(&location),
        Command::Land(command) => return command.run(&location),
        Command::Again(command) => command.run(&location),
        Command::Init(command) => command.run(&location),
        Command::Status(command) => command.run(&location),
        Command::Attach(command) => command.run(&location),
        Command::Stop(command) => command.run(&location),
        Command::Resume(command) => command.run(&location),
        Command::Iterate(command) => command.run(&location),
        Command::Abort(command) => command.run(&location),
        Command::Tell(command) => command.run(&location),
        Command::Approve(command) => command.run(&location),
        Command::Reject(command) => command.run(&location),
        Command::Logs(command) => command.run(&location),
        Command::History(command) => command.run(&location),
        Command::Diff(command) => command.run(&location),
        Command::Undo(command) => command.run(&location),
        Command::Inspect(command) => command.run(&location),
        Command::Shutdown(command) => command.run(&location),
        Command::Hook(command) => command.run(),
        Command::Demo(command) => command.run(),
        Command::Doctor(command) => command.run(&location),
        Command::Service(command) => command.run(&location),
        Command::Completions(command) => command.run(),
        Command::Generate(command) => command.run(),
    }
    .map(|()| ExitStatus::Done)
}
