//! What the engine tells whoever drives it.

use crate::log;
use crate::text::one_line;
use crate::vault::status::StatusFile;

/// Something for a person to know.
#[derive(Debug)]
pub enum Notice {
    /// A loop's status, its reason or its iteration has changed.
    Changed {
        status: Box<StatusFile>,
        is_new_status: bool,
    },
    Said(String),
    Problem(String),
}

impl Notice {
    pub fn log(&self) {
        match self {
            Self::Changed { status, .. } => {
                let (_span, reason) = (log::enter_loop(&status.id), status.reason.as_deref().unwrap_or_default());
                tracing::info!(iteration = status.iteration, reason = one_line(reason, 1000), "{}", status.status);
            }
            Self::Said(line) => tracing::info!("{}", one_line(line, 1000)),
            Self::Problem(line) => tracing::warn!("{}", one_line(line, 1000)),
        }
    }
}
