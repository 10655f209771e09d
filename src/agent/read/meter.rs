//! Counts a run's tokens and dollars. The numbers are foreign, so none of them may overflow.

use std::collections::{BTreeSet, HashSet};

use super::event::Charge;
use super::price::{self, Prices};
use crate::machine::outcome::Usage;
use crate::text;

/// A run has a few models at most. More would only lengthen the report.
const UNPRICED_MODELS: usize = 4;

/// Keeps two counts: call by call, which a budget needs and which is all that a killed run
/// leaves, and the CLI's own totals at the end.
pub struct Meter {
    prices: Prices,
    /// How the names of the maker's own models start.
    family: &'static str,
    /// The model that is meant where none is named.
    model: String,
    seen: HashSet<u64>,
    calls: Bill,
    totals: Option<Bill>,
    /// What the CLI has counted for the whole conversation.
    conversation: Option<Usage>,
}

#[derive(Default)]
pub struct Bill {
    pub usage: Usage,
    /// Some of it was priced by Ralph, not by the CLI.
    pub is_estimate: bool,
    /// For each model without a price, a sentence that says so.
    pub unpriced: BTreeSet<String>,
}

impl Meter {
    pub fn new(prices: Prices, family: &'static str, model: String) -> Self {
        let (seen, calls) = Default::default();
        Self { prices, family, model, seen, calls, totals: None, conversation: None }
    }

    pub fn call(&mut self, id: &str, charge: Charge) {
        if id.is_empty() || self.seen.insert(text::digest(id)) {
            if !charge.model.is_empty() {
                self.model = charge.model.into();
            }
            let calls = std::mem::take(&mut self.calls);
            self.calls = self.add(calls, &charge);
        }
    }

    /// `before` is given if the charges are those of the whole conversation.
    pub fn total(&mut self, charges: &[Charge], before: Option<Usage>) {
        let mut bill = charges.iter().fold(Bill::default(), |bill, charge| self.add(bill, charge));
        if let Some(before) = before {
            self.conversation = Some(bill.usage);
            bill.usage = since(bill.usage, before);
        }
        self.totals = Some(bill);
    }

    pub fn dollars_so_far(&self) -> f64 {
        self.calls.usage.cost_usd.unwrap_or_default()
    }

    /// This run's bill, and what the conversation has used with it.
    pub fn close(self, before: Usage) -> (Bill, Usage) {
        let tokens = |bill: &Bill| bill.usage.tokens_in.saturating_add(bill.usage.tokens_out);
        let is_exact = |bill: &Bill| !bill.is_estimate && bill.usage.cost_usd.is_some_and(|cost| cost > 0.0);
        // Either count may lack something, such as a subagent's calls.
        let totals = self.totals.filter(|totals| is_exact(totals) || tokens(totals) > tokens(&self.calls));
        let bill = totals.unwrap_or(self.calls);
        let conversation = self.conversation.unwrap_or_else(|| plus(before, bill.usage));
        (bill, conversation)
    }

    fn add(&self, mut bill: Bill, charge: &Charge) -> Bill {
        let model = if charge.model.is_empty() { &self.model } else { charge.model };
        let tokens = charge.tokens;
        let tokens_in = tokens.input.saturating_add(tokens.cached).saturating_add(tokens.cache_write);
        let own = self.prices.get(model);
        let cost = match charge.cost.filter(|cost| *cost >= 0.0 && own.is_none()) {
            Some(cost) => cost,
            None if tokens_in == 0 && tokens.output == 0 => return bill,
            None => {
                bill.is_estimate = true;
                let price = own.copied().or_else(|| price::listed(model)).or_else(|| {
                    let (dearest, price) = price::dearest(self.family)?;
                    if bill.unpriced.len() < UNPRICED_MODELS {
                        bill.unpriced.insert(unpriced(model, dearest));
                    }
                    Some(price)
                });
                price.map_or(0.0, |price| price.of(tokens))
            }
        };
        bill.usage = plus(bill.usage, Usage { cost_usd: Some(cost), tokens_in, tokens_out: tokens.output });
        bill
    }
}

fn unpriced(model: &str, dearest: &str) -> String {
    if model.is_empty() {
        return format!("The agent did not name its model, so it is priced as {dearest}. Set `model` to correct that.");
    }
    let model = serde_json::Value::from(text::one_line(model, 100));
    format!(
        "The model {model} has no known price, so it is priced as {dearest}. In the config, \
         `prices: {{{model}: {{input: 2, output: 10}}}}` gives it dollars for a million tokens, and \
         `prices: {{{model}: 0}}` is for a local model."
    )
}

fn plus(one: Usage, other: Usage) -> Usage {
    Usage {
        cost_usd: one.cost_usd.into_iter().chain(other.cost_usd).reduce(|a, b| (a + b).min(f64::MAX)),
        tokens_in: one.tokens_in.saturating_add(other.tokens_in),
        tokens_out: one.tokens_out.saturating_add(other.tokens_out),
    }
}

/// What a running total has grown by.
fn since(total: Usage, before: Usage) -> Usage {
    // A smaller total means that the CLI has lost its count, and has begun again.
    if total.cost_usd < before.cost_usd || total.tokens_in < before.tokens_in {
        return total;
    }
    Usage {
        cost_usd: total.cost_usd.map(|cost| cost - before.cost_usd.unwrap_or_default()),
        tokens_in: total.tokens_in - before.tokens_in,
        tokens_out: total.tokens_out.saturating_sub(before.tokens_out),
    }
}
