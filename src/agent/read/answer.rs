//! Picks the agent's final answer out of all that it says.

use super::ANSWER_BYTES;
use crate::text::Tail;

pub struct Answer {
    /// What the agent has said since its last tool call.
    said: Tail,
    /// An answer that a hook did not accept.
    sent_back: String,
    /// The agent has worked on since then, which may have made that answer untrue.
    is_outdated: bool,
    finished: String,
}

impl Answer {
    pub fn new() -> Self {
        Self { said: Tail::new(ANSWER_BYTES), sent_back: String::new(), is_outdated: false, finished: String::new() }
    }

    /// Messages with no tool call between them are one answer: a Stop hook may have forced the last.
    pub fn message(&mut self, text: &str) {
        if self.said.as_str().ends_with(text) {
            return;
        }
        if self.is_under_way() {
            self.said.push("\n\n");
        }
        self.said.push(text);
    }

    pub fn piece(&mut self, text: &str) {
        self.said.push(text);
    }

    pub fn send_back(&mut self) {
        self.sent_back = self.take();
    }

    /// What was said before an action is no final answer.
    pub fn act(&mut self) {
        self.said.clear();
        self.finished.clear();
        self.is_outdated = !self.sent_back.is_empty();
    }

    pub fn finish(&mut self) {
        self.finished = self.take();
    }

    pub fn is_under_way(&self) -> bool {
        !self.said.as_str().is_empty()
    }

    pub fn text(&self) -> &str {
        &self.finished
    }

    fn take(&mut self) -> String {
        let mut earlier = std::mem::take(&mut self.sent_back);
        if std::mem::take(&mut self.is_outdated) {
            // As a quotation it still informs, but a promise in it has to be given again.
            earlier = earlier.lines().map(|line| format!("> {line}\n")).collect();
        }
        let whole = match self.said.as_str() {
            said if earlier.ends_with(said) => earlier,
            said if earlier.is_empty() => said.to_owned(),
            said => format!("{}\n\n{said}", earlier.trim_end()),
        };
        self.said.clear();
        crate::text::tail(&whole, ANSWER_BYTES)
    }
}
