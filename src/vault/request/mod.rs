//! Requests as files: posting them, and reading their answers.
//!
//! What an approval grants comes from the loop's state, never from the file. The file only has to
//! show that the person saw the same thing.

mod wording;

use std::io;

use super::Vault;
use super::layout::{APPROVED, PENDING, REJECTED};
use crate::machine::LoopId;
use crate::machine::request::{Answer, Request};
use crate::note::front_matter::{self, FrontMatter};
use crate::note::{self, name};
use crate::text;
pub use wording::RequestNote;

/// The id under which the notes found in an existing vault are asked about.
pub const BACKLOG: &str = "backlog";
const KINDS: [&str; 2] = ["APPROVAL", "REVIEW"];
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
        for (folder, kind) in itertools::iproduct!([PENDING, APPROVED, REJECTED], KINDS) {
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

    /// The answer to a request that showed `subject`. A rejection beats an approval.
    pub fn answer(&self, file: &str, subject: &str) -> io::Result<Answer> {
        // Pending comes first: a file on its way from there is then seen twice, rather than never.
        let pending = self.read_reply(PENDING, file)?;
        if let Some(reply) = self.read_reply(REJECTED, file)? {
            return Ok(if reply.is_whole { Answer::Rejected { text: reply.typed } } else { Answer::Pending });
        }
        Ok(match (self.read_reply(APPROVED, file)?, pending) {
            (None, None) => Answer::Unposted,
            (Some(reply), _) | (None, Some(reply @ AnsweredNote { is_ticked: true, .. })) => reply.approval(subject),
            (None, Some(_)) => Answer::Pending,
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
        let approved = format!("{APPROVED}/{file}");
        let to = if reply.is_ticked && !self.exists(&approved)? { approved } else { format!("{loop_folder}/{file}") };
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
            is_ticked: ticked("approved"),
            always: ticked("always"),
            typed: typed.trim().into(),
            text,
        }))
    }
}

struct AnsweredNote {
    text: String,
    is_whole: bool,
    is_ticked: bool,
    always: bool,
    typed: String,
}

impl AnsweredNote {
    fn approval(self, subject: &str) -> Answer {
        // Editors change line ends and spacing.
        let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        match words(&self.text).contains(&words(subject)) {
            _ if !self.is_whole => Answer::Pending,
            true => Answer::Approved { always: self.always, text: self.typed },
            false => Answer::Altered,
        }
    }
}
