//! Takes in people's gestures: what they did to the note, the flags and the control files.

use chrono::TimeDelta;

use super::facts::Whereabouts;
use super::pipeline::Stage;
use super::state::{Order, Phase};
use super::step::{GRACE, Step};
use super::task::{Author, Away};
use crate::note::Key;

const LONGEST_AWAY: TimeDelta = TimeDelta::hours(24);

impl Step<'_> {
    pub(super) fn take_gestures(&mut self) {
        // A rule that was added meanwhile can make the note a stranger's, and an agent can have rewritten it.
        if self.host.author != Author::Person && self.state.task.author != Author::Stranger {
            self.state.task.author.clone_from(&self.host.author);
        }
        self.follow_note();
        self.take_orders();
        self.follow_schedule();
        self.keep_worktree();
    }

    /// A loop's work lies in its worktree, so a move to another workdir is neither offered nor made.
    fn keep_worktree(&mut self) {
        let Some(workspace) = self.state.workspace.as_ref().filter(|own| own.is_fixed()) else { return };
        let layers = &mut self.state.settings;
        layers.pending.retain(|key, _| ![Key::Workdir, Key::Worktree].contains(key));
        let wanted = layers.resolve(self.host).with(&layers.seen_in_note).with(&layers.seen_in_control);
        if !workspace.is_chosen_by(&wanted) {
            self.remarks.push("its new workdir is ignored, since it has a worktree; abort it to start anew".into());
        }
    }

    fn follow_note(&mut self) {
        let state = &mut *self.state;
        let is_withdrawn = state.task.is_withdrawn();
        match &self.facts.note {
            Whereabouts::Here { identity, .. } if is_withdrawn && !state.task.note.resembles(*identity) => {
                self.abort = Some("its note was taken away, and another has its name now");
            }
            Whereabouts::Here { path, identity, note, namesakes } => {
                let in_iteration = matches!(state.stage(), Some(Stage::Iterate { .. }));
                if state.task.note.identity.is_some_and(|old| old.digest != identity.digest) {
                    state.usage.stall.note_changed(in_iteration);
                }
                // What appears in `Done/` during an iteration may be the agent's copy of the note.
                let keeps = in_iteration && self.facts.outcome.is_none() && *path == state.task.note.path;
                let namesakes = if keeps { &state.task.note.namesakes } else { namesakes }.clone();
                state.task.note.saw(*identity, namesakes);
                state.task.note.path.clone_from(path);
                state.task.away = None;
                if let Ok(note) = note {
                    state.task.reread(note);
                    state.task.hints = super::claim::hints(note, &state.settings.resolve(self.host));
                    state.settings.take_note(&note.keys, state.has_begun(), &state.task.author, self.host);
                }
            }
            Whereabouts::BeingWritten => {}
            Whereabouts::Done(_) => state.task.away = None,
            Whereabouts::History(_) => self.abort = Some("its note was moved to Ralph_History/"),
            Whereabouts::Elsewhere(_) | Whereabouts::Missing => self.miss_note(),
        }
    }

    /// Once the outcome is settled, all that matters of the note is that it does not start anew.
    pub(super) fn follow_rename(&mut self) {
        if let Whereabouts::Here { path, identity, .. } = &self.facts.note
            && self.state.task.note.resembles(*identity)
        {
            self.state.task.note.path.clone_from(path);
            self.state.task.note.identity = Some(*identity);
        }
    }

    fn miss_note(&mut self) {
        let now = self.facts.now;
        let away = self.state.task.away.get_or_insert(Away { since: now, confirmed: false });
        away.since = away.since.min(now);
        away.confirmed |= now >= away.since + GRACE;
        let Away { since, confirmed } = *away;
        if !confirmed {
            self.decision.timers.due_by(since + GRACE);
        } else if now < since + LONGEST_AWAY {
            self.decision.timers.recheck_by(since + LONGEST_AWAY);
        } else {
            self.abort = Some("its note has been away for 24 hours");
        }
    }

    fn take_orders(&mut self) {
        if self.facts.filed_away {
            self.abort = Some("its folder was moved to Ralph_History/");
        }
        // Scripts set the flag and `status.json` together; removing the flag undoes both.
        let was_flagged = std::mem::replace(&mut self.state.steering.flagged, self.facts.own_stop);
        let flag_was_removed = was_flagged && !self.facts.own_stop;
        self.take_edits();
        if flag_was_removed && self.state.steering.order != Some(Order::Stopped) {
            self.state.steering.paused = false;
        }
        self.take_control();
        if self.facts.iterate.is_some() {
            self.retry_now();
        }
    }

    fn take_control(&mut self) {
        let Some(control) = self.facts.control.take() else { return };
        self.state.settings.take_control(&control.keys, &control.faults, &self.state.task.author, self.host);
        self.state.steering.guidance = control.guidance;
        let last = self.state.steering.order;
        if control.order != last && !control.faults.contains_key(&Key::Status) {
            self.state.steering.order = control.order;
            // A blank undoes a stop that was typed there, and no other.
            let undone = (last == Some(Order::Stopped)).then_some(Order::Running);
            if let Some(order) = control.order.or(undone) {
                self.obey(order);
            }
        }
        if let Some(fault) = control.faults.into_values().next() {
            self.remarks.push(format!("control.md has a bad value, which is ignored: {fault}"));
        }
    }

    fn take_edits(&mut self) {
        let edits = std::mem::take(&mut self.facts.edits);
        let present = edits.iter().map(|edit| edit.digest).collect();
        let obeyed = std::mem::replace(&mut self.state.steering.obeyed, present);
        for edit in edits.into_iter().filter(|edit| !obeyed.contains(&edit.digest)) {
            self.state.settings.take_overrides(&edit.keys, &self.state.task.author, self.host);
            if let Some(order) = edit.order {
                self.obey(order);
            }
            for fault in edit.faults {
                self.say(format!("status.json is written anew, because of this: {fault}"));
            }
        }
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Stopped => self.state.steering.paused = true,
            Order::Aborted => self.abort = Some("it was told to abort"),
            Order::Running => {
                self.state.steering.paused = false;
                self.retry_now();
            }
        }
    }

    /// Someone who says "go" has probably mended what the loop was waiting for.
    fn retry_now(&mut self) {
        self.vault_usage.lift_pauses();
        if matches!(self.state.phase, Phase::Backoff { .. }) {
            self.state.phase = Phase::Ready;
        }
    }

    /// Why no iteration may follow.
    pub(super) fn stop_reason(&self) -> Option<String> {
        self.note_reason().or_else(|| {
            let reasons = [
                (self.facts.own_stop, "it has a stop flag"),
                (self.state.steering.paused, "it was told to stop"),
                (self.facts.vault_stop > self.facts.own_resume, "the vault has a stop flag"),
                (self.facts.shutdown.is_some(), "the watcher was shut down"),
            ];
            reasons.into_iter().find_map(|(holds, reason)| holds.then(|| reason.into()))
        })
    }

    /// Why there is no note to work on.
    pub(super) fn note_reason(&self) -> Option<String> {
        let path = &self.state.task.note.path;
        let is_withdrawn = self.state.task.is_withdrawn();
        match &self.facts.note {
            Whereabouts::Here { note: Err(flaw), .. } => Some(format!("{path} cannot be used: {flaw}")),
            Whereabouts::Elsewhere(now_at) if is_withdrawn => Some(format!("{path} was moved to {now_at}")),
            Whereabouts::Missing if is_withdrawn => Some(format!("{path} is gone")),
            _ => None,
        }
    }
}
