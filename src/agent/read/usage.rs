//! Sums of tokens and cost. The numbers are foreign, so none of them may overflow.

use crate::machine::outcome::Usage;

impl Usage {
    pub(in crate::agent) fn tokens(read: impl AsRef<[u64]>, written: impl AsRef<[u64]>) -> Self {
        let sum = |counts: &[u64]| counts.iter().copied().fold(0, u64::saturating_add);
        Self { cost_usd: None, tokens_in: sum(read.as_ref()), tokens_out: sum(written.as_ref()) }
    }

    pub(in crate::agent) fn plus(self, other: Self) -> Self {
        Self {
            cost_usd: self.cost_usd.into_iter().chain(other.cost_usd).reduce(|a, b| a + b),
            ..Self::tokens([self.tokens_in, other.tokens_in], [self.tokens_out, other.tokens_out])
        }
    }

    /// What a running total has grown by.
    pub(super) fn since(self, before: Self) -> Self {
        // A smaller total means that the CLI has lost its count, and has begun again.
        if self.cost_usd < before.cost_usd || self.tokens_in < before.tokens_in {
            return self;
        }
        Self {
            cost_usd: self.cost_usd.map(|cost| cost - before.cost_usd.unwrap_or_default()),
            tokens_in: self.tokens_in - before.tokens_in,
            tokens_out: self.tokens_out.saturating_sub(before.tokens_out),
        }
    }
}
