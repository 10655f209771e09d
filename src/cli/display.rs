//! What `ralph watch` shows: a line for each change, and on a terminal the live loops below.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use super::output::{self, BOLD, DIM, clock, colour, paint};
use crate::engine::Notice;
use crate::log::OrLog;
use crate::machine::{LoopId, Status};
use crate::text;
use crate::vault::layout::{REPORT, ended_folder};
use crate::vault::status::{StatusFile, dollars};
use crate::watcher::Audience;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

pub struct Display {
    vault: PathBuf,
    /// `None` in a pipe. Nothing in it ticks, so a quiet watcher never wakes.
    terminal: Option<MultiProgress>,
    bars: BTreeMap<LoopId, ProgressBar>,
}

impl Display {
    pub fn new(vault: &Path) -> Self {
        let terminal =
            std::io::stdout().is_terminal().then(|| MultiProgress::with_draw_target(ProgressDrawTarget::stdout()));
        Self { vault: vault.into(), terminal, bars: BTreeMap::new() }
    }

    fn line(&self, status: &StatusFile) -> String {
        let detail = match (status.status, &status.reason) {
            (Status::Running, None) if status.iteration == 0 => "preparing".into(),
            (Status::Running, None) => {
                format!("iteration {} of {}", status.iteration, status.max_iterations)
            }
            (state, Some(reason)) if state.is_final() => {
                let cost = dollars(status.cost_usd).map(|cost| format!(", {cost}")).unwrap_or_default();
                let assurance = status.assurance().map(|assurance| format!("; {assurance}")).unwrap_or_default();
                let report = self.vault.join(ended_folder(&status.id)).join(REPORT);
                format!(
                    "{reason} ({}, {}{cost}{assurance}). Report: {}",
                    text::count(status.iteration, "iteration"),
                    status.duration(),
                    report.display()
                )
            }
            (state, Some(reason)) if state.asks() => {
                format!("{1} Answer with `ralph approve {0}` or `ralph reject {0}`", status.id, text::sentence(reason))
            }
            (_, reason) => reason.clone().unwrap_or_default(),
        };
        format!(
            "{} {}: {}",
            paint(BOLD, &status.id),
            paint(colour(status.status), &status.status.to_string()),
            text::one_line(&detail, 1000)
        )
    }

    fn update_bar(&mut self, status: &StatusFile) {
        let Some(terminal) = &self.terminal else { return };
        if status.status.is_final() {
            if let Some(bar) = self.bars.remove(&status.id) {
                bar.finish_and_clear();
            }
            return;
        }
        let bar = self.bars.entry(status.id.clone()).or_insert_with(|| {
            let style =
                ProgressStyle::with_template("{bar:10.cyan} {pos}/{len} {wide_msg}").expect("the template is valid");
            terminal.add(ProgressBar::no_length().with_style(style))
        });
        bar.set_length(status.max_iterations.into());
        bar.set_position(status.iteration.into());
        bar.set_message(format!("{}  {}", status.status, text::one_line(&status.title, 100)));
        bar.force_draw();
    }
}

impl Audience for Display {
    fn tell(&mut self, notice: &Notice) {
        let line = match notice {
            Notice::Changed { status, .. } => {
                self.update_bar(status);
                format!("{}\n{}", self.line(status), output::doubts(status)).trim_end().into()
            }
            Notice::Said(line) | Notice::Problem(line) => text::one_line(line, 1000),
        };
        // The watcher's work goes on when nobody reads along any more.
        let print = || match notice {
            Notice::Problem(_) => output::warning(&line),
            _ => output::styled(&format!("{} {line}\n", paint(DIM, &clock().to_string())))
                .or_log("print")
                .unwrap_or_default(),
        };
        match &self.terminal {
            Some(terminal) => terminal.suspend(print),
            None => print(),
        }
    }
}
