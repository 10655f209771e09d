//! Where a loop works: its worktree, and what it has changed there.

pub mod checkpoint;
pub mod proof;
pub mod worktree;
