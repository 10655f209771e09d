//! The whole vault at a glance, for `ralph status` and the dashboard.

use std::io;

use chrono::TimeDelta;
use itertools::Itertools;

use super::VaultState;
use crate::machine::inbox::Standing;
use crate::machine::slot::Until;
use crate::machine::{Loop, Time};
use crate::note::VaultPath;
use crate::vault::Flag;
use crate::vault::dashboard::{Listed, LiveLoop, Overview, Paused, Scheduled};
use crate::vault::layout::{CONTROL, LOG, PENDING, live_folder};
use crate::vault::request::{self, BACKLOG};
use crate::vault::status::StatusFile;

/// How many of the latest loops are looked at for a branch that waits.
const DECISIONS_SHOWN: usize = 100;
/// There is no gesture to accept a result that has no branch.
const DOUBTS_SHOWN_FOR: TimeDelta = TimeDelta::days(1);

impl VaultState {
    pub fn overview(&self, now: Time) -> io::Result<Overview> {
        let mut overview = Overview { stopped: self.vault.flag(Flag::Stop)?.is_some(), ..Overview::default() };
        for (agent, pause) in self.journaled.usage.pauses(now) {
            overview.paused.push(Paused { agent: agent.clone(), until: pause.until, reason: pause.reason.clone() });
        }
        for state in self.loops() {
            self.add_loop(state, &mut overview)?;
        }
        let path = VaultPath::new(PENDING).join(&request::backlog_file_name());
        if self.vault.exists(&path)? {
            overview.requests.push(Listed::new(&path, "Run the notes that were here before Ralph?"));
        }
        for status in self.store.recent_history(&self.vault, DECISIONS_SHOWN)? {
            let is_fresh = status.finished_at.is_some_and(|at| now - at < DOUBTS_SHOWN_FOR);
            if status.awaits_landing() {
                overview.to_land.push(status);
            } else if is_fresh && !status.doubts.is_empty() && status.decision().is_none() {
                overview.doubted.push(status);
            }
        }
        overview.to_land.sort_by_key(|status| status.doubts.is_empty());
        self.add_queue(&mut overview, now);
        self.add_other_notes(&mut overview);
        overview.scheduled.sort_by_key(|scheduled| scheduled.next);
        Ok(overview)
    }

    fn add_loop(&self, state: &Loop, overview: &mut Overview) -> io::Result<()> {
        if let Some(firing) = &state.task.firing
            && let Some(next) = self.settings(state).every.and_then(|every| firing.progress.next(&every, None))
        {
            overview.scheduled.push(Scheduled { task: state.task.note.path.clone(), next, reason: firing.skips() });
        }
        if state.is_tentative() {
            return Ok(());
        }
        let folder = live_folder(&state.id);
        if let Some(asked) = state.request() {
            let path = VaultPath::new(PENDING).join(&request::file_name(&state.id, asked));
            overview.requests.push(Listed::new(&path, format!("{}: {}", state.task.title, asked.ask.summary())));
        }
        if let Some(control) = self.vault.read_control(&state.id)? {
            let path = folder.join(CONTROL);
            overview.held.extend(control.faults.into_values().unique().map(|fault| Listed::new(&path, fault)));
            overview.warnings.extend(control.hints.into_iter().map(|hint| Listed::new(&path, hint)));
        }
        overview.warnings.extend(
            state.task.hints.iter().chain(&state.usage.warnings).map(|hint| Listed::new(&state.task.note.path, hint)),
        );
        let log = self.vault.read_last(&format!("{folder}/{LOG}"), 2048)?.unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let in_this_iteration =
            log.rsplit("── ").next().unwrap_or_default().lines().skip(1).filter(|line| !line.trim().is_empty()).last();
        // The agent and then its check may each take that long.
        let settings = self.settings(state);
        let longest = settings.timeout * if settings.verify.is_some() { 2 } else { 1 };
        overview.loops.push(LiveLoop {
            status: StatusFile::of(state),
            last_said: in_this_iteration.filter(|_| state.has_job()).unwrap_or(&state.handover.answer).into(),
            due: state.has_job().then(|| state.last_job.since + longest).or(state.shown.resume_at),
        });
        Ok(())
    }

    fn add_queue(&self, overview: &mut Overview, now: Time) {
        let lanes = self.inbox.queue.lanes().map(|(lane, ranks)| (self.lane_wait(lane, now), ranks)).collect_vec();
        let ranked = lanes.iter().map(|(wait, ranks)| ranks.iter().map(move |rank| (rank, wait)));
        for (rank, wait) in ranked.kmerge_by(|one, other| one.0 < other.0) {
            let listed = Listed { task: rank.path.clone(), reason: wait.as_ref().map(|wait| wait.reason.clone()) };
            match wait.as_ref().map(|wait| wait.until) {
                Some(Until::Workdir) => overview.held.push(listed),
                _ => overview.queued.push(listed),
            }
        }
    }

    fn add_other_notes(&self, overview: &mut Overview) {
        let deadlocks = self.inbox.deadlocks();
        for (path, entry) in &self.inbox.entries {
            overview.warnings.extend(entry.hints.iter().map(|hint| Listed::new(path, hint)));
            let (list, reason) = match &entry.standing {
                Standing::Queued(..) => continue,
                Standing::Scheduled { next, .. } => {
                    let reason = self.schedules.notes.get(path).and_then(|recurrence| recurrence.skip.clone());
                    overview.scheduled.push(Scheduled { task: path.clone(), next: *next, reason });
                    continue;
                }
                Standing::Ignored(reason) => (&mut overview.ignored, reason.clone()),
                _ if let Some(reason) = deadlocks.get(path.as_str()) => (&mut overview.held, reason.clone()),
                Standing::After(open) => (&mut overview.queued, format!("after {}", open.join(", "))),
                Standing::Later(reason) => (&mut overview.queued, reason.clone()),
                Standing::Held(reason) | Standing::Done(reason) | Standing::AlreadyRun(reason) => {
                    (&mut overview.held, reason.clone())
                }
                Standing::Backlog => {
                    (&mut overview.held, format!("it was here before Ralph, and waits for approval of the {BACKLOG}"))
                }
            };
            list.push(Listed::new(path, reason));
        }
    }
}
