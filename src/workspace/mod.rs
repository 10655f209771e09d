//! Where a loop works: its worktree, and what it has changed there.

pub mod checkpoint;
mod files;
pub mod proof;
pub mod worktree;
