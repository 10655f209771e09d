//! What the audit, the note's boxes and the user's latest words have against a claim.

use itertools::Itertools;

use super::prove::Finding;
use super::{Claim, Claimant};
use crate::machine::facts::Whereabouts;
use crate::machine::outcome::{Altered, Audit, Changes};
use crate::machine::proof::{Dispute, Objection};
use crate::machine::step::Step;
use crate::note::Note;
use crate::text::markdown::fenced;
use crate::text::{self, count};

const BOXES_SHOWN: usize = 30;

impl Step<'_> {
    pub(super) fn judge_audit(&mut self, claim: &mut Claim, audit: Audit) -> Finding {
        if let Some(flaw) = audit.flaw {
            let gist = flaw.lines().next().unwrap_or_default().trim_end_matches('.');
            return Finding::falls(format!("its work cannot go onto the branch: {gist}"), flaw);
        }
        self.excuse_own_edit(claim, audit.agent_wrote_note);
        if let Some(altered) = audit.altered
            && let finding @ (Finding::Falls { .. } | Finding::Disputed(_)) = self.judge_altered(claim, altered)
        {
            return finding;
        }
        if let Some(tests) = &audit.dropped_inline
            && self.may_send_back(claim, Objection::DroppedTests)
        {
            let advice =
                "Put them back and make them pass. If the task itself makes one obsolete, say so, and claim again.";
            return Finding::falls(
                format!("tests no longer run: {tests}"),
                format!("These tests ran when you began, and no longer do:\n\n{}\n\n{advice}", fenced(tests)),
            );
        }
        let dropped = audit.dropped.iter().chain(&audit.dropped_inline).join(", ");
        if !dropped.is_empty() {
            claim.doubts.push(format!("Tests no longer run: {dropped}."));
        }
        claim.doubts.extend(audit.doubts);
        Finding::NoObjection
    }

    fn judge_altered(&mut self, claim: &mut Claim, altered: Altered) -> Finding {
        let doubt = format!("The check passes only with the changes to {}", altered.files);
        match &altered.check {
            Some(check) if check.passed() => {}
            None => claim.doubts.push(format!("{doubt}, which you approved.")),
            Some(_) if claim.by == Claimant::Person => claim.doubts.push(format!("{doubt}.")),
            Some(check) if self.may_send_back(claim, Objection::AlteredTests) => {
                let advice = format!(
                    "You changed tests or their settings:\n\n{}\n\nWith the originals, the check fails:\n\n{}\n\n\
                     Put them back, and make them pass. If the task itself requires this change, keep it, say why, \
                     and claim again: it will then be reviewed.",
                    fenced(&altered.diff),
                    fenced(&check.output)
                );
                return Finding::falls(format!("the check fails with the original {}", altered.files), advice);
            }
            Some(_) if self.host.reviewer(&self.settings()).is_some() => {
                claim.doubts.push(format!("{doubt}, which the reviewer accepted."));
                claim.altered = Some(Box::new(altered));
            }
            Some(_) => return Finding::Disputed(Dispute::Tests(Box::new(altered))),
        }
        Finding::NoObjection
    }

    /// What the agent itself wrote into the note needs no prompt to carry it.
    fn excuse_own_edit(&mut self, claim: &Claim, agent_wrote_note: Option<bool>) {
        let is_moved = !matches!(self.facts.note, Whereabouts::Here { .. });
        let proof = &mut self.state.proof;
        // If the writer cannot be told, an agent that keeps a diary in its note must still be able to finish.
        let is_presumed = is_moved || proof.sent_back.contains(&Objection::EditedNote);
        if (self.state.task.conversation.is_some() || agent_wrote_note.unwrap_or(is_presumed))
            && let Some((heard, note)) = proof.heard.as_mut().zip(claim.note)
        {
            heard.note = note;
        }
    }

    pub(super) fn examine_checklist(&mut self, claim: &Claim) -> Finding {
        let Some(((now, open), at_start)) = self.facts.readable_note().map(Note::checklist).zip(self.state.proof.boxes)
        else {
            return Finding::NoObjection;
        };
        let gone = at_start.all.saturating_sub(now.all) as u64;
        if now.ticked <= at_start.ticked || (open.is_empty() && gone == 0) || claim.by == Claimant::Person {
            return Finding::NoObjection;
        }
        let gone = (gone > 0).then(|| format!("{} deleted from the note", count(gone, "item")));
        let left = open.into_iter().take(BOXES_SHOWN).chain(gone).collect_vec();
        let named = text::one_line(&left.join("; "), 200);
        if !self.may_send_back(claim, Objection::Checklist) {
            return Finding::Doubt(text::sentence(&format!(
                "Boxes are left open beside those that it ticked: {named}"
            )));
        }
        let advice = "Do them and tick them. If one cannot or need not be done, say why, and claim again.";
        Finding::falls(
            format!("boxes are left open: {named}"),
            format!("You ticked some of the note's boxes, and left these:\n\n{}\n\n{advice}", fenced(&left.join("\n"))),
        )
    }

    pub(super) fn examine_guidance(&mut self, claim: &Claim) -> Finding {
        let Some(heard) = self.state.proof.heard else { return Finding::NoObjection };
        let has_guidance = !self.state.steering.guidance.trim().is_empty() || !self.state.handover.replies.is_empty();
        let is_edited = self.facts.readable_note().is_some_and(|note| note.wording() != heard.note);
        let words = match (has_guidance && self.state.guidance() != heard.guidance, is_edited) {
            (true, _) => "latest guidance",
            (false, true) => "latest edit of the note",
            (false, false) => return Finding::NoObjection,
        };
        let (usage, settings) = (&self.state.usage, self.settings());
        let is_spent = usage.iteration >= settings.max_iterations || usage.dollars_left(&settings) <= 0.0;
        if is_spent || claim.by == Claimant::Person {
            return Finding::Doubt(format!("The agent never saw your {words}."));
        }
        if is_edited {
            self.state.proof.sent_back.insert(Objection::EditedNote);
        }
        Finding::falls(
            format!("it has not seen the {words}"),
            format!(
                "The {words} came while you worked, and is in this prompt. See that the work meets it, and claim again."
            ),
        )
    }

    /// The doubts that no step of the proof raises.
    pub(super) fn other_doubts(&self, changes: &Changes) -> Vec<String> {
        let mut doubts = Vec::from_iter(self.state.requests.doubt());
        if changes.branch.as_ref().is_some_and(|branch| branch.diffstat.trim().is_empty()) {
            doubts.push("Its branch has no change.".into());
        }
        let repository = self.state.place().and_then(|place| place.repository());
        for earlier in &self.state.task.inherited {
            if earlier.branch.as_ref().is_some_and(|(other, _)| Some(other.as_path()) == repository) {
                doubts.extend(earlier.doubts.iter().map(|doubt| format!("From {}: {doubt}", earlier.task)));
            }
        }
        doubts
    }

    fn may_send_back(&mut self, claim: &Claim, objection: Objection) -> bool {
        claim.by == Claimant::Agent && self.state.proof.sent_back.insert(objection)
    }
}
