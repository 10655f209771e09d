//! Any bytes as a note, as `control.md` and as an agent's answer.

#![no_main]

use ralph::machine::claim::{AnswerTags, Promise};
use ralph::note::{Note, Settings};
use ralph::text::markdown;
use ralph::vault::control;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    control::parse(bytes, "");
    let Ok(note) = Note::read(bytes) else { return };
    for (&key, value) in &note.keys {
        assert!(Settings::default().set(key, value).is_ok(), "{key} was taken with a bad value");
    }
    AnswerTags::read(&note.text, "OK");
    assert_ne!(AnswerTags::read(&markdown::fenced(&note.text), "OK").promise, Promise::Given);
});
