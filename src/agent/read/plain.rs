//! A plain command: what it prints is its answer.

use encoding_rs::{Decoder, UTF_8};

use super::{ANSWER_BYTES, Tail, trouble};
use crate::machine::Time;
use crate::machine::outcome::{Exit, OUTPUT_BYTES, Reply};

pub struct Plain {
    prompt: String,
    pub stdout: Prose,
    pub stderr: Prose,
}

/// Text that goes to the log as it comes.
pub struct Prose {
    decoder: Decoder,
    tail: Tail,
}

impl Plain {
    pub fn new(prompt: &str) -> Self {
        let prompt = prompt.trim().to_owned();
        // With this much to spare, an echo that reaches into the answer is there in whole.
        let stdout = Prose::new(ANSWER_BYTES + prompt.len());
        let stderr = Prose::new(OUTPUT_BYTES + prompt.len());
        Self { prompt, stdout, stderr }
    }

    pub fn finish(self, exit: Exit, now: Time, log: &mut String) -> Reply {
        let answer = self.stdout.finish(&self.prompt, ANSWER_BYTES, log);
        let errors = self.stderr.finish(&self.prompt, OUTPUT_BYTES, log);
        let is_limit = |text: &str| trouble::is_only_a_limit(text).then_some(trouble::LIMIT);
        let find = |text: &str| match exit {
            Exit::Code(0) => is_limit(text),
            Exit::Code(_) => trouble::of_plain(trouble::last_words(text)),
            _ => None,
        };
        // A complaint on standard error is beside the point if the agent went on to answer.
        let has_answered = exit == Exit::Code(0) && !answer.trim().is_empty();
        if let Some(trouble) = find(&errors).filter(|_| !has_answered) {
            let trouble = Some(trouble.timed(trouble::last_words(&errors), now));
            return Reply { acted: !answer.trim().is_empty(), answer, errors, trouble, ..Reply::default() };
        }
        if let Some(trouble) = find(&answer) {
            let errors = trouble::last_words(&answer).to_owned();
            let acted = is_limit(&answer).is_none() && answer.trim().contains('\n');
            return Reply { acted, trouble: Some(trouble.timed(&errors, now)), answer, errors, ..Reply::default() };
        }
        Reply { acted: !answer.trim().is_empty(), answer, errors, ..Reply::default() }
    }
}

impl Prose {
    fn new(limit: usize) -> Self {
        Self { decoder: UTF_8.new_decoder_without_bom_handling(), tail: Tail::new(limit) }
    }

    pub fn read(&mut self, bytes: &[u8], log: &mut String) {
        self.decode(bytes, false, log);
    }

    fn decode(&mut self, bytes: &[u8], last: bool, log: &mut String) {
        let start = log.len();
        log.reserve(self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        let _all_read = self.decoder.decode_to_string(bytes, log, last);
        self.tail.push(&log[start..]);
    }

    /// The last `bytes` of the text, less any echo of the prompt.
    fn finish(mut self, prompt: &str, bytes: usize, log: &mut String) -> String {
        self.decode(&[], true, log);
        let text = self.tail.as_str();
        let mut from = text.ceil_char_boundary(text.len().saturating_sub(bytes));
        let mut own = String::new();
        if !prompt.is_empty() && text.len() >= prompt.len() {
            for echo in memchr::memmem::find_iter(text.as_bytes(), prompt) {
                own.push_str(text.get(from..echo).unwrap_or_default());
                from = from.max(echo + prompt.len());
            }
        }
        own + &text[from..]
    }
}
