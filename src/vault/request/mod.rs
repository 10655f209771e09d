//! Requests as files: posting them, and reading their answers.
//!
//! What an approval grants comes from the loop's state, never from the file. The file only has to
//! show that the person saw the same thing.

mod call;
mod wording;

use std::io;
use std::time::Duration;

use super::Vault;
use super::layout::{APPROVED, PENDING, REJECTED};
use crate::machine::inbox::quiet_at;
use crate::machine::request::{Answer, Ask, Request};
use crate::machine::{LoopId, Time};
use crate::note::front_matter::{self, FrontMatter};
use crate::note::{self, name};
use crate::text;
pub use wording::RequestNote;

/// The id under which the notes found in an existing vault are asked about.
pub const BACKLOG: &str = "backlog";
const KINDS: [&str; 2] = ["APPROVAL", "REVIEW"];
/// Many vaults have folders of these names at their top.
const OWN_APPROVED: &str = "Approved";
const OWN_REJECTED: &str = "Rejected";
const ANSWER_HEADING: &str = "## Your answer";

pub fn file_name(id: &LoopId, request: &Request) -> String {
    format!(
        "{}_{id}_{}.md",
        KINDS[usize::from(request.ask.status() == crate::machine::Status::NeedsReview)],
        request.number
    )
}

pub fn backlog_file_name() -> String {
    format!("{}_{BACKLOG}_1.md", KINDS[0])
}

/// The loop that a request's file belongs to.
pub fn loop_id(file: &str) -> Option<LoopId> {
    let (kind, rest) = file.split_once('_')?;
    LoopId::parse(rest.split_once('_')?.0).filter(|_| KINDS.contains(&kind))
}

impl Vault {
    pub fn post(&self, file: &str, note: &RequestNote) -> io::Result<()> {
        self.make_folder(PENDING)?;
        self.create(&format!("{PENDING}/{file}"), note.render()).map(drop)
    }

    /// The first number from `least` that no file bears: an answer that lay ready is no answer.
    pub fn free_request_number(&self, id: &LoopId, least: u32) -> io::Result<u32> {
        for (folder, kind) in itertools::iproduct!([PENDING, APPROVED, REJECTED, OWN_APPROVED, OWN_REJECTED], KINDS) {
            if self.exists(&format!("{folder}/{kind}_{id}_{least}.md"))? {
                return self.free_request_number(id, least + 1);
            }
        }
        Ok(least)
    }

    /// The files of the requests that wait.
    pub fn pending(&self) -> io::Result<Vec<String>> {
        let mut files: Vec<String> = self.list(PENDING)?.into_iter().map(|entry| entry.name).collect();
        files.retain(|file| loop_id(file).is_some() && name::is_task(file));
        files.sort();
        Ok(files)
    }

    /// The answer to a request. A rejection beats an approval, and a tick counts once the file has had a `pause`.
    pub fn answer(&self, file: &str, ask: Option<&Ask>, pause: Duration, now: Time) -> io::Result<Answer> {
        // Pending comes first: a file on its way from there is then seen twice, rather than never.
        let pending = self.read_reply(PENDING, file)?;
        // Agents and scripts can put a copy into the vault's own folders, but cannot take the request away.
        let moved = |folder, own| match self.read_reply(folder, file)? {
            None if pending.is_none() => self.read_reply(own, file),
            reply => Ok(reply),
        };
        if let Some(reply) = moved(REJECTED, OWN_REJECTED)? {
            return Ok(reply.answer(false, ask));
        }
        if let Some(reply) = moved(APPROVED, OWN_APPROVED)? {
            return Ok(reply.answer(true, ask));
        }
        let Some(reply) = pending else { return Ok(Answer::Unposted) };
        Ok(match (reply.tick, quiet_at(reply.changed, pause, now)) {
            (None, _) => Answer::Pending,
            (Some(_), Some(until)) => Answer::BeingTyped(until),
            (Some(approves), None) => reply.answer(approves, ask),
        })
    }

    /// Answers a request, as a person would.
    pub fn give_answer(&self, file: &str, approved: bool, always: bool, typed: Option<&str>) -> anyhow::Result<()> {
        let path = format!("{PENDING}/{file}");
        if always || typed.is_some() {
            let bytes = self.read(&path)?.map(|content| content.bytes).unwrap_or_default();
            let text = text::decode(&bytes).map_err(anyhow::Error::msg)?;
            let text = if always { front_matter::set(&text, "always", "true") } else { text };
            self.replace(&path, format!("{text}\n{}\n", typed.unwrap_or_default()))?;
        }
        self.move_aside(&path, &format!("{}/{file}", if approved { APPROVED } else { REJECTED }))?;
        Ok(())
    }

    /// Takes a request that is answered or moot out of `Pending_Approval/`. Nothing typed is lost.
    pub fn retire(&self, file: &str, loop_folder: &str) -> io::Result<()> {
        let Some(reply) = self.read_reply(PENDING, file)? else { return Ok(()) };
        let answered = reply.tick.map(|approves| format!("{}/{file}", if approves { APPROVED } else { REJECTED }));
        let to = match answered {
            Some(path) if !self.exists(&path)? => path,
            _ => format!("{loop_folder}/{file}"),
        };
        self.move_aside(&format!("{PENDING}/{file}"), &to).map(drop)
    }

    fn read_reply(&self, folder: &str, file: &str) -> io::Result<Option<AnsweredNote>> {
        let Some(content) = self.read(&format!("{folder}/{file}"))? else { return Ok(None) };
        let text = text::decode(&content.bytes).unwrap_or_default();
        let front = FrontMatter::of(&text).ok();
        let property = |key| front.as_ref().and_then(|front| front.first(key));
        let ticked = |key| property(key).is_some_and(|value| note::boolean(&value) == Ok(true));
        let below = text.rsplit_once(&format!("\n{ANSWER_HEADING}")).map(|(_, typed)| typed.trim().to_owned());
        let typed = [property("answer"), below].into_iter().flatten().collect::<Vec<_>>().join("\n");
        Ok(Some(AnsweredNote {
            is_whole: !content.is_being_written,
            changed: content.meta.changed,
            tick: if ticked("rejected") { Some(false) } else { ticked("approved").then_some(true) },
            always: ticked("always"),
            typed: typed.trim().into(),
            text,
        }))
    }
}

struct AnsweredNote {
    text: String,
    is_whole: bool,
    changed: Time,
    /// Whether it is approved or rejected by a tick.
    tick: Option<bool>,
    always: bool,
    typed: String,
}

impl AnsweredNote {
    fn answer(self, approves: bool, ask: Option<&Ask>) -> Answer {
        let Self { text: request, always, typed: text, .. } = self;
        match ask {
            _ if !self.is_whole => Answer::Pending,
            _ if !approves => Answer::Rejected { text },
            Some(ask) if !shows(&request, &RequestNote::subject(ask)) => match ask {
                Ask::Action(calls)
                    if let Some(actions) = call::read_back(&Vec::from_iter(calls.actions()), &request) =>
                {
                    Answer::Corrected { actions, always, text }
                }
                _ => Answer::Altered,
            },
            _ => Answer::Approved { always, text },
        }
    }
}

/// Editors change line ends and spacing.
fn shows(request: &str, subject: &str) -> bool {
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    words(request).contains(&words(subject))
}
