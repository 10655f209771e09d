//! Pruning the agents' raw streams. Nothing in the vault is ever pruned.

use std::io;

use chrono::TimeDelta;

use super::Store;
use crate::config::Retention;
use crate::machine::Time;

impl Store {
    /// Keeps the newest streams that are young enough and fit the size.
    pub fn prune(&self, retention: &Retention, now: Time) -> io::Result<()> {
        let mut streams = Vec::new();
        for entry in self.list("raw")? {
            let path = format!("raw/{}", entry.name);
            streams.extend(self.stat(&path)?.map(|meta| (meta.modified, meta.len, path)));
        }
        streams.sort();
        let oldest = now - TimeDelta::days(retention.days.into());
        let mut bytes = 0;
        for (modified, len, path) in streams.into_iter().rev() {
            bytes += len;
            if modified < oldest || bytes > u64::from(retention.megabytes) << 20 {
                self.remove(&path)?;
            }
        }
        Ok(())
    }
}
