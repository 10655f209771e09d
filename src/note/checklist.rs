//! A note's boxes, and its words apart from them.

use pulldown_cmark::{Event, Options, Parser};
use serde::{Deserialize, Serialize};

use super::Note;
use crate::text;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Boxes {
    pub ticked: usize,
    pub all: usize,
}

impl Note {
    /// How many boxes it has, and what those say that are open.
    pub fn checklist(&self) -> (Boxes, Vec<String>) {
        let (mut boxes, mut open, body) = (Boxes::default(), Vec::new(), self.body());
        for (event, span) in Parser::new_ext(body, Options::ENABLE_TASKLISTS).into_offset_iter() {
            let Event::TaskListMarker(is_ticked) = event else { continue };
            boxes.all += 1;
            if is_ticked {
                boxes.ticked += 1;
            } else {
                open.push(text::one_line(body[span.end..].lines().next().unwrap_or_default(), 120));
            }
        }
        (boxes, open)
    }

    /// A fingerprint of what it says, which neither a tick nor its layout changes.
    pub fn wording(&self) -> u64 {
        let unticked = self.body().replace("[x]", "[ ]").replace("[X]", "[ ]");
        text::digest(unticked.split_whitespace().collect::<Vec<_>>().join(" "))
    }
}
