//! Rewrites an agent's shell command as a call of `ralph gate run`, and back.

use anyhow::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::Gate;

const RUN: &str = " gate run ";
/// What remains is one word to every shell, and no CLI takes it for a path or a flag.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_');
/// In place of `%20`, since a single argument may not be longer than 128 KiB.
const SPACE: &str = "+";

impl Gate {
    /// The shell's words for `ralph gate` with these arguments.
    pub fn command_line(&self, words: &str) -> String {
        format!("{} gate {words}", shlex::try_quote(&self.program).unwrap_or_default())
    }

    pub fn wrap(&self, command: &str) -> String {
        wrap(&shlex::try_quote(&self.program).unwrap_or_default(), command)
    }

    /// The wrapped command, followed by the original in a place where it cannot run. The user's
    /// own deny rules in the CLI still find it there.
    pub fn wrap_visibly(&self, command: &str) -> String {
        format!("exec {}; exit 126\n{command}", self.wrap(command))
    }
}

/// `program` is the shell's word for Ralph.
pub fn wrap(program: &str, command: &str) -> String {
    format!("{program}{RUN}{}", utf8_percent_encode(command, ESCAPED).to_string().replace("%20", SPACE))
}

pub fn decode(word: &str) -> Result<String> {
    Ok(percent_decode_str(&word.replace(SPACE, " ")).decode_utf8()?.into_owned())
}

/// The command that is wrapped in this text, if there is one.
pub fn unwrap(text: &str) -> Option<String> {
    let (_, rest) = text.split_once(RUN)?;
    decode(rest.split([';', '\'', '"']).next()?).ok()
}
