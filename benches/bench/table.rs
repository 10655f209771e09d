//! Prints a measure: for each row its median, its 95th percentile, and its ratio to the first row.

pub struct Table {
    first: Option<f64>,
}

pub fn percentile(samples: &[f64], percent: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() * percent / 100).min(sorted.len() - 1)]
}

impl Table {
    pub fn new(title: &str) -> Self {
        println!("\n{title:<58} {:>9} {:>9} {:>7} {:>6}", "median", "p95", "ratio", "runs");
        Self { first: None }
    }

    pub fn row(&mut self, name: &str, samples: &[f64]) -> &mut Self {
        let median = percentile(samples, 50);
        let ratio = Some(median / *self.first.get_or_insert(median)).filter(|ratio| ratio.is_finite());
        let ratio = ratio.map_or("-".into(), |ratio| format!("{ratio:.2}"));
        println!("  {name:<56} {median:>9.2} {:>9.2} {ratio:>7} {:>6}", percentile(samples, 95), samples.len());
        self
    }

    /// A row that the ones after it are compared with.
    pub fn base(&mut self, name: &str, samples: &[f64]) -> &mut Self {
        self.first = None;
        self.row(name, samples)
    }
}

pub fn samples(count: usize, sample: impl FnMut(usize) -> f64) -> Vec<f64> {
    (0..count).map(sample).collect()
}
