//! Any bytes as a loop's stored state. What is read is written and read again as the same.

#![no_main]

use ralph::format::{self, FORMAT, Versioned};
use ralph::machine::Loop;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(state) = format::decode::<Loop>(bytes, 1) else { return };
    let json = format::to_json(&Versioned::new(&state));
    assert_eq!(format::decode::<Loop>(json.as_bytes(), FORMAT).unwrap(), state);
});
