//! Reads an agent's final answer for its promise and its question, and a reviewer's for its verdict.

use std::ops::Range;

use pulldown_cmark::{Event, Parser, Tag};
use serde::{Deserialize, Serialize};

use crate::note::{Note, Settings};
use crate::text;

/// What may stand around a tag without making it part of a sentence.
const DECORATION: [char; 6] = [' ', '\t', '\r', '\u{a0}', '*', '_'];
const SENTENCE_ENDS: [char; 6] = ['.', '!', '?', '。', '！', '？'];
const ABBREVIATIONS: [&str; 3] = ["e.g.", "i.e.", ".."];
/// Words with which a sentence puts off, or denies, the tag that it leads up to.
const HEDGES: [&str; 14] = [
    "not", "never", "yet", "once", "when", "until", "unless", "if", "would", "cannot", "can't", "won't", "don't",
    "later",
];
/// A promise with one of these words says that the agent cannot go on.
const CRIES_FOR_HELP: [&str; 18] = [
    "blocked",
    "blocker",
    "stuck",
    "help",
    "human",
    "need",
    "needs",
    "decide",
    "escalate",
    "fail",
    "failed",
    "failure",
    "error",
    "abort",
    "aborted",
    "impossible",
    "cannot",
    "unable",
];
const QUESTION_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Promise {
    #[default]
    Absent,
    /// Its text is there, but not in the form that counts.
    NearMiss,
    Given,
}

/// What an answer tells Ralph.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AnswerTags {
    pub promise: Promise,
    pub question: Option<String>,
}

impl AnswerTags {
    pub fn read(answer: &str, promise: &str) -> Self {
        let answer = &*text::printable(answer);
        let promises = made(answer, "promise");
        let is_given = promises.contains(&promise.trim());
        let cry = promises.iter().rfind(|other| !is_given && has_word(other, &CRIES_FOR_HELP));
        let promise = if is_given {
            Promise::Given
        } else if cry.is_none() && (answer.contains(promise) || answer.contains("<promise>")) {
            Promise::NearMiss
        } else {
            Promise::Absent
        };
        let asked = statements(answer, "ask").pop().map(|ask| ask.text).filter(|question| !question.is_empty());
        let question = asked.or(cry.map(|_| answer.trim()));
        Self { promise, question: question.map(|text| text::tail(text, QUESTION_BYTES)) }
    }
}

/// Whether a reviewer lets the work pass. `None` if it gave no verdict.
pub fn verdict(answer: &str) -> Option<bool> {
    let answer = text::printable(answer);
    let says = |word: &str| made(&answer, "verdict").iter().any(|verdict| verdict.eq_ignore_ascii_case(word));
    if says("fail") { Some(false) } else { says("pass").then_some(true) }
}

/// What looks like a slip in a note.
pub fn hints(note: &Note, settings: &Settings) -> Vec<String> {
    note.hints.iter().cloned().chain(promise_hint(&note.text, &settings.completion_promise)).collect()
}

/// A warning if a task tells the agent to end with another promise than the one that counts.
fn promise_hint(task: &str, promise: &str) -> Option<String> {
    let tags = task.split("<promise>").skip(1).filter_map(|rest| rest.split_once("</promise>"));
    let named: Vec<&str> = tags.map(|(text, _)| text.trim()).collect();
    let other = named.iter().find(|other| !other.is_empty() && !has_word(other, &CRIES_FOR_HELP));
    let other = text::one_line(other.filter(|_| !named.contains(&promise))?, 60);
    Some(format!(
        "it names <promise>{other}</promise>, but only {promise} ends its loop; set `completion_promise: {other}`"
    ))
}

/// The contents of a `<tag>…</tag>` in the writer's own voice, with the text around it.
struct Statement<'a> {
    before: &'a str,
    text: &'a str,
    after: &'a str,
}

/// The statements that are made, and not merely shown. Any one sign of showing is common in honest answers.
fn made<'a>(answer: &'a str, tag: &str) -> Vec<&'a str> {
    let is_shown = |statement: &Statement| {
        let lead = statement.before.trim_end_matches(|c: char| c.is_whitespace() || DECORATION.contains(&c));
        let sentence = lead.rsplit(|c| c == '\n' || SENTENCE_ENDS.contains(&c)).next().unwrap_or_default();
        let signs = [
            sentence.ends_with([':', '：']),
            has_word(sentence, &HEDGES),
            !sentence.is_empty() && statement.after.contains(char::is_alphanumeric),
        ];
        signs.into_iter().filter(|&sign| sign).count() >= 2
    };
    statements(answer, tag).into_iter().filter(|it| !is_shown(it)).map(|it| it.text).collect()
}

fn has_word(text: &str, words: &[&str]) -> bool {
    let text = text.to_lowercase().replace('’', "'");
    text.split(|c: char| !c.is_alphabetic() && c != '\'').any(|word| words.contains(&word))
}

/// Each tag of this name that is a sentence of its own.
fn statements<'a>(answer: &'a str, tag: &str) -> Vec<Statement<'a>> {
    let (open, close) = (format!("<{tag}>"), format!("</{tag}>"));
    if !answer.contains(&close) {
        return Vec::new();
    }
    let cited = cited(answer);
    let is_cited = |at: usize| cited.get(cited.partition_point(|span| span.end <= at)).is_some_and(|s| s.contains(&at));
    let mut found = Vec::new();
    let mut from = 0;
    for (end, _) in answer.match_indices(&close) {
        let start = answer[from..end].rfind(&open).map(|offset| from + offset);
        from = end + close.len();
        let Some(start) = start else { continue };
        let (before, after) = (&answer[..start], &answer[from..]);
        if ends_line(after) && opens_sentence(before) && !is_cited(start) {
            found.push(Statement { before, text: answer[start + open.len()..end].trim(), after });
        }
    }
    found
}

fn ends_line(after: &str) -> bool {
    matches!(after.trim_start_matches(DECORATION).chars().next(), None | Some('\n'))
}

fn opens_sentence(before: &str) -> bool {
    let line = before.rsplit('\n').next().unwrap_or_default().trim_matches(DECORATION);
    let finished = line.trim_end_matches(['"', '”', ')']).ends_with(SENTENCE_ENDS)
        && line.contains(char::is_alphabetic)
        && !ABBREVIATIONS.iter().any(|short| line.ends_with(short));
    let inside_quotes = line.matches(['"', '“', '”']).count() % 2 == 1;
    line.is_empty() || (finished && !inside_quotes)
}

/// Where the answer has code or a quotation: in order, and without overlaps.
fn cited(answer: &str) -> Vec<Range<usize>> {
    let mut spans: Vec<Range<usize>> = Vec::new();
    for (event, span) in Parser::new(answer).into_offset_iter() {
        let cites = match event {
            Event::Code(_) | Event::Start(Tag::CodeBlock(_) | Tag::BlockQuote(_)) => true,
            // Markdown is not parsed inside HTML, so a fence there has to be looked for.
            Event::Start(Tag::HtmlBlock) => {
                ["```", "<pre", "<code", "<blockquote", "<!--"].iter().any(|mark| answer[span.clone()].contains(mark))
            }
            _ => false,
        };
        if cites && spans.last().is_none_or(|last| last.end <= span.start) {
            spans.push(span);
        }
    }
    spans
}
