//! The end of a text of any length.

/// Keeps the last `limit` bytes of what it is given, however that was cut into pieces.
#[derive(Debug)]
pub struct Tail {
    text: String,
    limit: usize,
}

impl Tail {
    pub fn new(limit: usize) -> Self {
        Self { text: String::new(), limit }
    }

    pub fn push(&mut self, more: &str) {
        // Trimming only at twice the limit keeps the copying linear.
        if more.len() > self.limit || self.text.len() + more.len() > 2 * self.limit {
            let kept = end(&self.text, self.limit.saturating_sub(more.len())).len();
            self.text.drain(..self.text.len() - kept);
        }
        self.text.push_str(end(more, self.limit));
    }

    pub fn push_line(&mut self, line: &str) {
        self.push(line);
        self.push("\n");
    }

    pub fn clear(&mut self) {
        self.text.clear();
    }

    pub fn as_str(&self) -> &str {
        end(&self.text, self.limit)
    }
}

fn end(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}
