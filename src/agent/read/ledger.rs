//! Lets runs that work side by side share what is left of `cost_per_day`.
//!
//! The watcher learns what a run has cost only at its end. Until then, the runs tell one another.

use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::disk;
use crate::log::OrLog;
use crate::machine::Time;

/// A run's view of the ceiling.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SharedBudget {
    /// What was left of it when the watcher last counted.
    pub dollars: f64,
    pub counted_at: Time,
    /// The jobs that were out then, and so were not counted.
    pub uncounted: Vec<String>,
    pub own_job: String,
    /// It also binds what a subscription pays for.
    pub binds_flat_rate: bool,
    pub ledger: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    at: Time,
    job: String,
    dollars: f64,
}

pub struct Ledger {
    budget: SharedBudget,
    own: f64,
    /// What the other runs had spent at this one's last call of its model.
    others: f64,
}

impl Ledger {
    pub fn open(budget: SharedBudget) -> Self {
        if budget.uncounted.is_empty() && budget.ledger.exists() {
            fs_err::remove_file(&budget.ledger).or_log("drop the spending that has been counted");
        }
        Self { budget, own: 0.0, others: 0.0 }
    }

    /// Takes what this run has spent so far, and says whether it has to end for the others' sake.
    pub fn is_used_up(&mut self, own: f64, is_flat_rate: bool) -> bool {
        if is_flat_rate && !self.budget.binds_flat_rate {
            return false;
        }
        if own > self.own {
            self.enter(own - self.own).or_log("tell other runs what this one has spent");
            self.own = own;
            self.others = self.spent_by_others().or_log("read what other runs have spent").unwrap_or(self.others);
        }
        // Alone, a run is bound by its own budget. Sums of cents are not exact in binary.
        self.others > 0.0 && self.own + self.others + 1e-9 >= self.budget.dollars
    }

    fn enter(&self, dollars: f64) -> io::Result<()> {
        let entry = Entry { at: chrono::Utc::now(), job: self.budget.own_job.clone(), dollars };
        crate::log::append_to(&self.budget.ledger)?.write_all((serde_json::to_string(&entry)? + "\n").as_bytes())
    }

    fn spent_by_others(&self) -> io::Result<f64> {
        let SharedBudget { counted_at, uncounted, own_job, ledger, .. } = &self.budget;
        let bytes = disk::read_if_present(ledger)?.unwrap_or_default();
        // A kill may have cut a line short.
        let entries = bytes.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice::<Entry>);
        let counts = |it: &Entry| it.job != *own_job && (it.at >= *counted_at || uncounted.contains(&it.job));
        Ok(entries.filter(counts).map(|entry| entry.dollars).sum())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_watcher_has_counted_is_not_counted_again() {
        let folder = tempfile::tempdir().unwrap();
        let open = |job: &str, uncounted: &[&str]| {
            Ledger::open(SharedBudget {
                dollars: 5.0,
                counted_at: Time::MAX_UTC,
                uncounted: uncounted.iter().map(|&job| job.into()).collect(),
                own_job: job.into(),
                binds_flat_rate: false,
                ledger: folder.path().join("ledger"),
            })
        };
        assert!(!open("ended", &[]).is_used_up(100.0, false));
        assert!(!open("running", &["ended"]).is_used_up(100.0, true));
        assert!(open("running", &["ended"]).is_used_up(3.0, false));
        let mut new = open("new", &["running"]);
        assert!(!new.is_used_up(1.0, false));
        assert!(new.is_used_up(2.0, false));
    }
}
