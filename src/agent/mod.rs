//! The agents: how each is called, what it may do, and how its output is read.

mod call;

pub use call::{Access, Agent, Call, Fence, Kind, Protect};
