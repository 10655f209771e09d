//! Turns an agent's output into a readable log and a reply, in constant memory.

use std::ops::ControlFlow;

use encoding_rs::{Decoder, UTF_8};

use super::tail::Tail;
use crate::machine::Time;
use crate::machine::outcome::{Exit, OUTPUT_BYTES, Reply};

const ANSWER_BYTES: usize = 256 * 1024;

pub struct Reader {
    prompt: String,
    stdout: Prose,
    stderr: Prose,
}

struct Prose {
    decoder: Decoder,
    tail: Tail,
}

impl Prose {
    fn new(limit: usize) -> Self {
        Self { decoder: UTF_8.new_decoder_without_bom_handling(), tail: Tail::new(limit) }
    }

    fn read(&mut self, bytes: &[u8], last: bool, log: &mut String) {
        let start = log.len();
        log.reserve(3 * bytes.len() + 8);
        let _ = self.decoder.decode_to_string(bytes, log, last);
        self.tail.push(&log[start..]);
    }
}

impl Reader {
    pub(super) fn plain(prompt: &str) -> Self {
        let (stdout, stderr) = (Prose::new(ANSWER_BYTES), Prose::new(OUTPUT_BYTES));
        Self { prompt: prompt.to_owned(), stdout, stderr }
    }

    /// `Break` means that the iteration should end now.
    pub fn stdout(&mut self, bytes: &[u8], log: &mut String) -> ControlFlow<()> {
        self.stdout.read(bytes, false, log);
        ControlFlow::Continue(())
    }

    pub fn stderr(&mut self, bytes: &[u8], log: &mut String) -> ControlFlow<()> {
        self.stderr.read(bytes, false, log);
        ControlFlow::Continue(())
    }

    pub fn finish(mut self, _exit: Exit, _now: Time, log: &mut String) -> Reply {
        self.stdout.read(&[], true, log);
        self.stderr.read(&[], true, log);
        Reply {
            answer: self.stdout.tail.as_str().replace(self.prompt.trim(), ""),
            errors: self.stderr.tail.as_str().to_owned(),
            ..Reply::default()
        }
    }
}
