//! Writes events as a log that a person can follow.

use super::Event;
use super::event::EXCERPT_BYTES;
use crate::gate;

const EXCERPT_LINES: usize = 5;

#[derive(Default)]
pub struct Transcript {
    mid_line: bool,
}

impl Transcript {
    pub fn take(&mut self, event: &Event, log: &mut String) {
        match *event {
            Event::Said(text) | Event::Aside(text) => self.write(&[text.trim_end()], log),
            Event::Saying(text) => {
                log.push_str(text);
                self.mid_line = !text.ends_with('\n');
            }
            Event::Finished | Event::Answered(_) => self.end_line(log),
            Event::SentBack => self.write(&["A Stop hook makes the agent go on."], log),
            Event::Command(command) => {
                self.write_excerpt(&["$ "], gate::unwrap(command).as_deref().unwrap_or(command).trim(), log);
            }
            Event::Tool { name, input } => self.write_excerpt(&["→ ", name, " "], input.trim(), log),
            Event::Output(text) if text.trim().is_empty() => {}
            Event::Output(text) => self.write_excerpt(&["    "], text.trim_end().trim_start_matches('\n'), log),
            Event::Retrying { words, .. } => self.write_excerpt(&["Trying again after: "], words.trim(), log),
            Event::Failed(text) => self.write(&["Error: ", text.trim_end()], log),
            _ => {}
        }
    }

    fn end_line(&mut self, log: &mut String) {
        if std::mem::take(&mut self.mid_line) {
            log.push('\n');
        }
    }

    fn write(&mut self, parts: &[&str], log: &mut String) {
        self.end_line(log);
        log.extend(parts.iter().copied());
        log.push('\n');
    }

    fn write_excerpt(&mut self, heading: &[&str], text: &str, log: &mut String) {
        self.end_line(log);
        let start = &text[..text.floor_char_boundary(EXCERPT_BYTES)];
        let mut lines = start.lines();
        log.extend(heading.iter().copied());
        log.extend(itertools::intersperse(lines.by_ref().take(EXCERPT_LINES), "\n    "));
        log.push_str(if start.len() < text.len() || lines.next().is_some() { " …\n" } else { "\n" });
    }
}
