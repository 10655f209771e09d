//! What a loop has done to the tests that it found, and a copy of its work in which to undo that.
//!
//! Only `survey` and `copy` touch files. The rest are functions of paths and their old and new contents.

mod census;
mod comparison;
mod copy;
mod frozen;
mod manifest;
mod rust;
mod scripts;
mod survey;

use std::ops::Range;

pub use comparison::{Comparison, Content, Edit, Original};
pub use copy::Copy;
pub use frozen::{Frozen, Role};
pub use survey::{Survey, deleted_and_uncommitted};

/// Whether two texts differ in nothing but their layout.
fn is_same_code(one: &str, other: &str) -> bool {
    one.split_whitespace().eq(other.split_whitespace())
}

/// Each line with its end, and where it lies.
fn lines(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    text.split_inclusive('\n').scan(0, |end, line| {
        *end += line.len();
        Some((*end - line.len()..*end, line))
    })
}
