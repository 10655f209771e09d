//! Finds a hook of another loop runner. It would send every answer back, within each iteration.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde_json::Value;

use crate::agent::Kind;
use crate::text;

const FILE_BYTES: u64 = 256 * 1024;
/// How a hook sends the agent back.
const BLOCKS: [&str; 5] = ["\"block", "'block", "\"deny", "exit 2", "exit(2)"];
/// A hook that looks at this sends it back only once.
const ONCE: &str = "stop_hook_active";

/// A problem, with its remedy, for each such hook in the settings of `folder`.
pub fn problems(kind: Kind, folder: &Path) -> Vec<String> {
    let (files, event): (&[&str], _) = match kind {
        Kind::Claude => (&[".claude/settings.json", ".claude/settings.local.json"], "Stop"),
        Kind::Codex => (&[".codex/hooks.json"], "Stop"),
        Kind::Gemini => (&[".gemini/settings.json"], "AfterAgent"),
        Kind::OpenCode | Kind::Plain => return Vec::new(),
    };
    let mut problems = Vec::new();
    for file in files.iter().map(|file| folder.join(file)) {
        let settings: Value = read(&file).and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
        let hooks = items(&settings["hooks"][event]).flat_map(|group| items(&group["hooks"]));
        for command in hooks.filter_map(|hook| hook["command"].as_str()).filter(|command| blocks(command, folder)) {
            problems.push(format!(
                "the {event} hook `{}` can keep the agent from ending an iteration; Ralph does the repeating \
                 itself, so remove it from {}",
                text::one_line(command, 100),
                file.display()
            ));
        }
    }
    problems
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// By the command's own text, and that of the scripts in `folder` that it names.
fn blocks(command: &str, folder: &Path) -> bool {
    let mut source = command.to_owned();
    for word in shlex::split(command).unwrap_or_default() {
        // A leading variable names the project's folder.
        let path = folder.join(word.strip_prefix('$').and_then(|rest| rest.split_once('/')).map_or(&*word, |it| it.1));
        if path.starts_with(folder) {
            source += &read(&path).unwrap_or_default();
        }
    }
    BLOCKS.iter().any(|mark| source.contains(mark)) && !source.contains(ONCE)
}

fn read(path: &Path) -> Option<String> {
    let mut text = String::new();
    let file = path.is_file().then(|| File::open(path).ok())??;
    file.take(FILE_BYTES).read_to_string(&mut text).ok().map(|_| text)
}
