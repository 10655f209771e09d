//! Splits a shell script into simple commands, well enough to see what it plainly does.

use std::mem::take;

#[derive(Debug, Default, PartialEq)]
pub struct Simple {
    pub words: Vec<String>,
    /// Where its output is redirected.
    pub outputs: Vec<String>,
}

#[derive(Default)]
struct Splitter {
    commands: Vec<Simple>,
    command: Simple,
    word: String,
    redirected: bool,
}

pub fn split(script: &str) -> Vec<Simple> {
    let script = without_here_documents(script);
    let mut chars = script.chars().peekable();
    let mut splitter = Splitter::default();
    let mut quote = None;
    while let Some(c) = chars.next() {
        match (quote, c) {
            (Some(open), c) if c == open => quote = None,
            (None | Some('"'), '\\') => splitter.word.extend(chars.next().filter(|c| *c != '\n')),
            (None, '\'' | '"') => quote = Some(c),
            (None, '#') if splitter.word.is_empty() => while chars.next_if(|c| *c != '\n').is_some() {},
            (None, '>') => {
                splitter.word.truncate(splitter.word.trim_end_matches(['1', '2']).len());
                splitter.end_word();
                splitter.redirected = true;
                chars.next_if(|c| matches!(c, '&' | '|'));
            }
            (None, ' ' | '\t' | '<') => splitter.end_word(),
            (None, '\n' | ';' | '&' | '|' | '(' | ')' | '`') => splitter.end_command(),
            _ => splitter.word.push(c),
        }
    }
    splitter.end_command();
    splitter.commands
}

impl Splitter {
    fn end_word(&mut self) {
        if !self.word.is_empty() {
            let Simple { words, outputs } = &mut self.command;
            if take(&mut self.redirected) { outputs } else { words }.push(take(&mut self.word));
        }
    }

    fn end_command(&mut self) {
        self.end_word();
        self.redirected = false;
        if self.command != Simple::default() {
            self.commands.push(take(&mut self.command));
        }
    }
}

/// A commit message or a manual may well have a line that reads `git push`.
fn without_here_documents(script: &str) -> String {
    let mut kept = String::new();
    let mut lines = script.split_inclusive('\n');
    while let Some(line) = lines.next() {
        kept.push_str(line);
        let Some((_, rest)) = line.split_once("<<") else { continue };
        let rest = rest.trim_start_matches(['-', ' ', '\'', '"', '\\']);
        let end = rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
        let mut after = lines.clone();
        if !end.is_empty() && after.any(|line| line.trim() == end) {
            lines = after;
        }
    }
    kept
}
