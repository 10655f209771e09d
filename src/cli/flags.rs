//! Every key of a note as a flag.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use itertools::Itertools;

use crate::note::{Key, Keys, Settings};

pub struct KeyFlags(pub Keys);

/// The name of a key's value (none for a switch), and its help.
fn describe(key: Key) -> (Option<&'static str>, &'static str) {
    match key {
        Key::MaxIterations => (Some("N"), "Ask for a review after so many iterations [default: 10]"),
        Key::Timeout => (Some("TIME"), "The longest that an iteration may take [default: 1h]"),
        Key::IdleTimeout => (Some("TIME"), "The longest that it may give no output [default: 15m]"),
        Key::MaxCost => (Some("USD"), "Ask for a review at this cost [default: 20]"),
        Key::StallAfter => (Some("N"), "Ask for a review after so many iterations without progress [default: 3]"),
        Key::CompletionPromise => (Some("TEXT"), "What the agent puts in <promise> tags [default: TASK_COMPLETE]"),
        Key::WatchFile => (Some("FILE"), "Finish only when this file has moved to the done folder"),
        Key::DoneFolder => (Some("DIR"), "Where the watched file has to go [default: Done]"),
        Key::DoneWhen => (Some("TEXT"), "What finished means, in words"),
        Key::Verify => (Some("CMD"), "A check that must pass: a shell command, or a name from the config"),
        Key::Agent => (Some("NAME"), "The agent"),
        Key::Model => (Some("NAME"), "The agent's model"),
        Key::Workdir => (Some("DIR"), "Where to work [default: this git repository, or else the vault]"),
        Key::Worktree => (None, "Work on a branch of its own [default: in a repository other than the vault's]"),
        Key::Setup => (Some("CMD"), "A command to run once before the first iteration"),
        Key::Context => (Some("MODE"), "fresh, or resume to keep the agent's conversation"),
        Key::Priority => (Some("LEVEL"), "urgent, high, normal or low"),
        Key::JumpQueue => (None, "Go before notes of any priority [default: true]"),
        Key::After => (Some("TASK"), "A task that must succeed first; may be repeated"),
        Key::NotBefore => (Some("WHEN"), "A date or time"),
        Key::RequiresApproval => (None, "Ask before the first iteration"),
        Key::Draft => (None, "Write the note, but keep it from starting"),
        Key::Status => (Some("TEXT"), "The note's status"),
    }
}

fn flag(key: Key) -> Arg {
    // These are checked once they have been made relative to the vault.
    let is_path = matches!(key, Key::WatchFile | Key::DoneFolder);
    let checked = move |text: &str| match is_path {
        true => Ok(text.to_owned()),
        false => Settings::default().set(key, text.trim()).map(|_| text.trim().to_owned()),
    };
    let (value, help) = describe(key);
    let flag = Arg::new(key.name())
        .long(key.name().replace('_', "-"))
        .help(help)
        .help_heading("The note's keys")
        .value_parser(checked);
    match (key, value) {
        (Key::After, _) => flag.value_name(value).action(ArgAction::Append),
        (Key::DoneWhen, _) => flag.value_name(value).visible_alias("completion"),
        (_, Some(value)) => flag.value_name(value),
        (_, None) => flag.value_name("BOOL").num_args(0..=1).require_equals(true).default_missing_value("true"),
    }
}

impl Args for KeyFlags {
    fn augment_args(command: Command) -> Command {
        command.args(Key::ALL.iter().map(|&key| flag(key)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for KeyFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |&key: &Key| Some((key, matches.get_many::<String>(key.name())?.join("\n")));
        Ok(Self(Key::ALL.iter().filter_map(given).filter(|(_, value)| !value.is_empty()).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| self.0.extend(flags.0))
    }
}
