//! What tokens cost: by the config's `prices`, or by the built-in table.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const TABLE: &str = include_str!("table.txt");
/// Endings of a model's name that leave its price as it is.
const VARIANTS: [&str; 5] = ["latest", "preview", "codex", "max", "customtools"];

/// The user's own prices, by the name of the model.
pub type Prices = BTreeMap<String, Price>;

/// US dollars for a million tokens: one number for all of them, or one for each kind.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "a price is 0, or like {input: 2, cached: 0.2, output: 10}")]
pub enum Price {
    Flat(Rate),
    ByKind {
        input: Rate,
        /// For input that is read from the cache. Default: as `input`.
        cached: Option<Rate>,
        /// For input that is written to the cache. Default: as `input`.
        cache_write: Option<Rate>,
        output: Rate,
    },
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
pub struct Rate(f64);

/// Tokens by what they cost. None is counted twice.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tokens {
    pub input: u64,
    pub cached: u64,
    pub cache_write: u64,
    pub output: u64,
}

impl TryFrom<f64> for Rate {
    type Error = &'static str;

    fn try_from(dollars: f64) -> Result<Self, Self::Error> {
        if dollars.is_finite() && dollars >= 0.0 { Ok(Self(dollars)) } else { Err("a price is 0 or more") }
    }
}

impl Price {
    pub(super) fn of(self, tokens: Tokens) -> f64 {
        let rates = match self {
            Self::Flat(rate) => [rate; 4],
            Self::ByKind { input, cached, cache_write, output } => {
                [input, cached.unwrap_or(input), cache_write.unwrap_or(input), output]
            }
        };
        let counts = [tokens.input, tokens.cached, tokens.cache_write, tokens.output];
        counts.into_iter().zip(rates).map(|(count, Rate(rate))| count as f64 * rate).sum::<f64>() / 1e6
    }
}

/// The table's price for this model, whatever provider or date its name has.
pub(super) fn listed(model: &str) -> Option<Price> {
    let model = model.rsplit('/').next()?.split('[').next()?.to_lowercase();
    let is_variant = |ending: &str| {
        let before_date = ending.split("-20").next().unwrap_or_default();
        let mut words = before_date.split('-');
        words.next() == Some("") && words.all(|word| VARIANTS.contains(&word))
    };
    let fitting = table().filter(|(name, _)| model.strip_prefix(name).is_some_and(is_variant));
    fitting.max_by_key(|(name, _)| name.len()).map(|(_, price)| price)
}

/// The dearest of the models whose names start like this.
pub(super) fn dearest(family: &str) -> Option<(&'static str, Price)> {
    let cost = |price: &Price| price.of(Tokens { input: 1, output: 1, ..Tokens::default() });
    table().filter(|(name, _)| name.starts_with(family)).max_by(|(_, a), (_, b)| cost(a).total_cmp(&cost(b)))
}

fn table() -> impl Iterator<Item = (&'static str, Price)> {
    TABLE.lines().filter_map(|row| {
        let mut cells = row.split(' ');
        let name = cells.next()?;
        let mut rate = || cells.next()?.parse().ok().map(Rate);
        Some((name, Price::ByKind { input: rate()?, cached: rate(), cache_write: rate(), output: rate()? }))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_read_and_every_maker_has_some() {
        assert_eq!(table().count(), TABLE.lines().filter(|row| !row.starts_with('#')).count());
        assert!(["claude-", "gpt-", "gemini-"].into_iter().all(|family| dearest(family).is_some()));
    }

    #[test]
    fn a_variant_has_its_models_price_and_another_model_has_none() {
        for (name, price) in table() {
            for variant in [name.into(), format!("Maker/{name}-2027-01-02"), format!("{name}[1m]")] {
                assert_eq!(listed(&variant), Some(price), "{variant}");
            }
            for other in [format!("{name}-ultra"), format!("{name}.97"), format!("{name}-97")] {
                assert_eq!(listed(&other), None, "{other}");
            }
        }
    }

    #[test]
    fn a_price_is_a_number_or_one_for_each_kind() {
        let tokens = Tokens { input: 1_000_000, cached: 2_000_000, cache_write: 1_000_000, output: 500_000 };
        let cost = |yaml| serde_yaml::from_str::<Price>(yaml).map(|price| price.of(tokens)).ok();
        assert_eq!(cost("0"), Some(0.0));
        assert_eq!(cost("{input: 2, cached: 0.5, output: 10}"), Some(10.0));
        for bad in ["-1", ".nan", "{input: 2}", "{input: 2, output: 1, cache: 1}"] {
            assert_eq!(cost(bad), None, "{bad}");
        }
    }
}
