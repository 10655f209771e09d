//! Reads an agent's final answer for its promise and its question.

use std::ops::Range;

use pulldown_cmark::{Event, Parser, Tag};
use serde::{Deserialize, Serialize};

/// What may stand around a tag without making it part of a sentence.
const DECORATION: [char; 6] = [' ', '\t', '\r', '\u{a0}', '*', '_'];
const SENTENCE_ENDS: [char; 6] = ['.', '!', '?', '。', '！', '？'];
const ABBREVIATIONS: [&str; 3] = ["e.g.", "i.e.", ".."];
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
        let promise = if statements(answer, "promise").contains(&promise.trim()) {
            Promise::Given
        } else if answer.contains(promise) || answer.contains("<promise>") {
            Promise::NearMiss
        } else {
            Promise::Absent
        };
        let question = statements(answer, "ask").pop().filter(|question| !question.is_empty());
        Self { promise, question: question.map(|text| crate::text::tail(text, QUESTION_BYTES)) }
    }
}

/// The contents of each `<tag>…</tag>` that is a sentence of its own, in the writer's own voice.
fn statements<'a>(answer: &'a str, tag: &str) -> Vec<&'a str> {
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
        if ends_line(&answer[from..]) && opens_sentence(&answer[..start]) && !is_cited(start) {
            found.push(answer[start + open.len()..end].trim());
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
            Event::Start(Tag::HtmlBlock) => ["```", "<pre", "<code", "<blockquote", "<!--"]
                .iter()
                .any(|identity| answer[span.clone()].contains(identity)),
            _ => false,
        };
        if cites && spans.last().is_none_or(|last| last.end <= span.start) {
            spans.push(span);
        }
    }
    spans
}
