//! Takes in people's gestures: what they did to the note, the flags and the control files.

use chrono::TimeDelta;

use super::facts::Whereabouts;
use super::state::{Away, Order, Phase, Stage};
use super::step::{GRACE, Step};
use crate::note::{Key, name};

const LONGEST_AWAY: TimeDelta = TimeDelta::hours(24);

impl Step<'_> {
    pub(super) fn follow_note(&mut self) {
        let state = &mut *self.state;
        let is_withdrawn = state.away.is_some_and(|away| away.confirmed);
        match &self.facts.note {
            Whereabouts::Here { mark, .. }
                if is_withdrawn && !state.note.mark.is_some_and(|old| old.resembles(*mark)) =>
            {
                self.abort = Some("its note was taken away, and another has its name now");
            }
            Whereabouts::Here { path, mark, note, namesakes } => {
                let in_iteration = matches!(state.stage(), Some(Stage::Iterate { .. }));
                if state.note.mark.is_some_and(|old| old.digest != mark.digest) {
                    state.tally.stall.note_changed(in_iteration);
                }
                // What appears in `Done/` during an iteration may be the agent's copy of the note.
                let keeps = in_iteration && self.facts.outcome.is_none() && *path == state.note.path;
                let namesakes = if keeps { &state.note.namesakes } else { namesakes }.clone();
                state.note.saw(*mark, namesakes);
                state.note.path.clone_from(path);
                state.away = None;
                if let Ok(note) = note {
                    state.title = note.title.clone().unwrap_or_else(|| name::stem(path).into());
                    state.hints.clone_from(&note.hints);
                    state.outside |= note.outside;
                    state.terms.take_note(&note.keys, state.has_begun(), self.host);
                }
            }
            Whereabouts::BeingWritten => {}
            Whereabouts::Done(_) => state.away = None,
            Whereabouts::History(_) => self.abort = Some("its note was moved to Ralph_History/"),
            Whereabouts::Elsewhere(_) | Whereabouts::Missing => self.miss_note(),
        }
    }

    /// Once the outcome is settled, all that matters of the note is that it does not start anew.
    pub(super) fn follow_rename(&mut self) {
        if let Whereabouts::Here { path, mark, .. } = &self.facts.note
            && self.state.note.mark.is_some_and(|own| own.resembles(*mark))
        {
            self.state.note.path.clone_from(path);
            self.state.note.mark = Some(*mark);
        }
    }

    fn miss_note(&mut self) {
        let now = self.facts.now;
        let away = self.state.away.get_or_insert(Away { since: now, confirmed: false });
        away.since = away.since.min(now);
        away.confirmed |= now >= away.since + GRACE;
        let Away { since, confirmed } = *away;
        if !confirmed {
            self.due(since + GRACE);
        } else if now < since + LONGEST_AWAY {
            self.recheck(since + LONGEST_AWAY);
        } else {
            self.abort = Some("its note has been away for 24 hours");
        }
    }

    pub(super) fn take_orders(&mut self) {
        if self.facts.filed_away {
            self.abort = Some("its folder was moved to Ralph_History/");
        }
        // One recipe sets the flag and `status.json` together; removing the flag undoes both.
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
        self.state.terms.take_control(&control.keys, &control.faults, self.host);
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
        let fault = control.faults.into_values().next();
        self.remark = fault.map(|fault| format!("control.md has a bad value, which is ignored: {fault}"));
    }

    fn take_edits(&mut self) {
        let edits = std::mem::take(&mut self.facts.edits);
        let present = edits.iter().map(|edit| edit.digest).collect();
        let obeyed = std::mem::replace(&mut self.state.steering.obeyed, present);
        for edit in edits.into_iter().filter(|edit| !obeyed.contains(&edit.digest)) {
            self.state.terms.take_orders(&edit.keys, self.host);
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
        self.ledger.retry_logins();
        if matches!(self.state.phase, Phase::Resting { .. }) {
            self.state.phase = Phase::Ready;
        }
    }

    /// Why no iteration may follow.
    pub(super) fn stop_reason(&self) -> Option<String> {
        self.note_reason().or_else(|| {
            let reasons = [
                (self.facts.own_stop, "it has a stop flag"),
                (self.state.steering.paused, "it was told to stop"),
                (self.facts.vault_stop, "the vault has a stop flag"),
                (self.facts.shutdown.is_some(), "the watcher was shut down"),
            ];
            reasons.into_iter().find_map(|(holds, reason)| holds.then(|| reason.into()))
        })
    }

    /// Why there is no note to work on.
    pub(super) fn note_reason(&self) -> Option<String> {
        let path = &self.state.note.path;
        let is_withdrawn = self.state.away.is_some_and(|away| away.confirmed);
        match &self.facts.note {
            Whereabouts::Here { note: Err(flaw), .. } => Some(format!("{path} cannot be used: {flaw}")),
            Whereabouts::Elsewhere(now_at) if is_withdrawn => Some(format!("{path} was moved to {now_at}")),
            Whereabouts::Missing if is_withdrawn => Some(format!("{path} is gone")),
            _ => None,
        }
    }
}
