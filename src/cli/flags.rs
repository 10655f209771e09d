//! Every key of a note as a flag.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use itertools::Itertools;

use crate::note::{Form, Key, Keys, Settings};

pub struct KeyFlags(pub Keys);

fn flag(key: Key) -> Arg {
    let checked = move |text: &str| match key.form() {
        // It is checked once it has been made relative to the vault.
        Form::Path(_) => Ok(text.to_owned()),
        _ => Settings::default().set(key, text.trim()).map(|_| text.trim().to_owned()),
    };
    let flag = Arg::new(key.name())
        .long(key.name().replace('_', "-"))
        .visible_aliases((key == Key::DoneWhen).then_some("completion"))
        .help(key.help())
        .help_heading("The note's keys")
        .value_parser(checked);
    match key.form() {
        Form::Switch => flag.value_name("BOOL").num_args(0..=1).require_equals(true).default_missing_value("true"),
        Form::List(name) => flag.value_name(name).action(ArgAction::Append),
        Form::Line(name) | Form::Path(name) | Form::Words(name) | Form::Prose(name) => flag.value_name(name),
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
