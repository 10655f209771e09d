//! `ralph --help`, with the commands in groups. clap itself can only give them one heading.

use clap::Command;

use super::output::BOLD;

const GROUPS: [(&str, &[&str]); 6] = [
    ("Getting started", &["demo", "init", "doctor"]),
    ("Running tasks", &["start", "watch", "service", "shutdown", "hook"]),
    ("Seeing what goes on", &["status", "attach", "logs", "history", "inspect"]),
    ("Steering a loop", &["approve", "reject", "tell", "stop", "resume", "iterate", "abort"]),
    ("Dealing with the result", &["diff", "land", "undo"]),
    ("Shell and editor", &["completions", "generate"]),
];

pub fn grouped(ralph: Command) -> Command {
    let heading = BOLD.underline();
    let mut template = String::from("{about-with-newline}\n{usage-heading} {usage}\n");
    for (title, names) in GROUPS {
        template += &format!("\n{heading}{title}:{heading:#}\n");
        for command in names.iter().filter_map(|name| ralph.find_subcommand(name)) {
            let about = command.get_about().unwrap_or_default();
            template += &format!("  {BOLD}{:12}{BOLD:#} {about}\n", command.get_name());
        }
    }
    ralph.help_template(format!("{template}\n{heading}Options:{heading:#}\n{{options}}{{after-help}}"))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;
    use itertools::Itertools;

    #[test]
    fn each_command_is_in_one_group() {
        let ralph = crate::cli::Cli::command();
        let shown = ralph.get_subcommands().filter(|it| !it.is_hide_set()).map(|it| it.get_name());
        let grouped = super::GROUPS.iter().flat_map(|(_, names)| names.iter().copied());
        assert_eq!(grouped.sorted().collect_vec(), shown.sorted().collect_vec());
    }
}
