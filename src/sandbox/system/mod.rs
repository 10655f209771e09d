//! What enforces a plan: bubblewrap, or Seatbelt on macOS.

#[cfg(not(target_os = "macos"))]
mod bubblewrap;
// Its profile is only text, and is tested everywhere.
#[cfg(any(test, target_os = "macos"))]
#[cfg_attr(not(target_os = "macos"), allow(dead_code))]
mod seatbelt;

#[cfg(not(target_os = "macos"))]
pub use bubblewrap::*;
#[cfg(target_os = "macos")]
pub use seatbelt::*;
