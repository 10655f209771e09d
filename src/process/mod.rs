//! Child processes: their output, their time limits, and the end of whole process trees.

mod child;
mod signals;
pub mod tree;

pub use child::{Child, Listener, Stream};
pub use signals::{Signals, Waker};
