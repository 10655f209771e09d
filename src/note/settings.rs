//! What the keys mean, and their defaults.

use std::time::Duration;

use serde::{Serialize, Serializer};

use super::key::{Key, Keys};
use super::value::{self, NotBefore};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Settings {
    pub max_iterations: u32,
    #[serde(serialize_with = "seconds")]
    pub timeout: Duration,
    #[serde(serialize_with = "seconds")]
    pub idle_timeout: Duration,
    pub max_cost: f64,
    /// Someone set `max_cost`, so it holds on a flat-rate subscription too.
    #[serde(skip)]
    pub max_cost_is_set: bool,
    pub stall_after: u32,
    pub completion_promise: String,
    pub watch_file: Option<String>,
    pub done_folder: String,
    pub done_when: Option<String>,
    pub verify: Option<String>,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub workdir: Option<String>,
    /// `None` leaves it to what the workdir is.
    pub worktree: Option<bool>,
    pub setup: Option<String>,
    pub context: Context,
    pub priority: Priority,
    pub jump_queue: bool,
    pub after: Vec<String>,
    pub not_before: Option<NotBefore>,
    pub requires_approval: bool,
    pub draft: bool,
    pub status: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Context {
    Fresh,
    Resume,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Priority {
    Urgent,
    High,
    Normal,
    Low,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_iterations: 10,
            timeout: Duration::from_secs(3600),
            idle_timeout: Duration::from_secs(15 * 60),
            max_cost: 20.0,
            max_cost_is_set: false,
            stall_after: 3,
            completion_promise: "TASK_COMPLETE".into(),
            watch_file: None,
            done_folder: "Done".into(),
            done_when: None,
            verify: None,
            agent: None,
            model: None,
            workdir: None,
            worktree: None,
            setup: None,
            context: Context::Fresh,
            priority: Priority::Normal,
            jump_queue: false,
            after: Vec::new(),
            not_before: None,
            requires_approval: false,
            draft: false,
            status: None,
        }
    }
}

impl Settings {
    /// These settings with keys laid over them. Keys are checked where they are first read.
    pub fn with(mut self, keys: &Keys) -> Self {
        for (&key, text) in keys {
            _ = self.apply(key, text);
        }
        self
    }

    /// These settings with one key set, or what is wrong with its value.
    pub fn set(mut self, key: Key, text: &str) -> Result<Self, String> {
        self.apply(key, text).map(|()| self)
    }

    fn apply(&mut self, key: Key, text: &str) -> Result<(), String> {
        // YAML's other spelling of a blank; as a workdir it is the home folder.
        if text.is_empty() || (text == "~" && key != Key::Workdir) {
            return Ok(());
        }
        let line = || match text.contains('\n') {
            true => Err("it takes one value, on one line".to_owned()),
            false => Ok(text.to_owned()),
        };
        match key {
            Key::MaxIterations => self.max_iterations = value::whole_number(text, 1)?,
            Key::Timeout => self.timeout = value::time_limit(text)?,
            Key::IdleTimeout => self.idle_timeout = value::time_limit(text)?,
            Key::MaxCost => (self.max_cost, self.max_cost_is_set) = (value::dollars(text)?, true),
            Key::StallAfter => self.stall_after = value::whole_number(text, 0)?,
            Key::CompletionPromise => self.completion_promise = promise(&line()?)?,
            Key::WatchFile => self.watch_file = Some(value::vault_path(&line()?)?),
            Key::DoneFolder => self.done_folder = value::vault_path(&line()?)?,
            Key::DoneWhen => self.done_when = Some(text.into()),
            Key::Verify => self.verify = Some(text.into()),
            Key::Agent => self.agent = Some(line()?),
            Key::Model => self.model = Some(model(line()?)?),
            Key::Workdir => self.workdir = Some(line()?),
            Key::Worktree => self.worktree = Some(value::boolean(text)?),
            Key::Setup => self.setup = Some(text.into()),
            Key::Context => self.context = context(text)?,
            Key::Priority => self.priority = priority(text),
            Key::JumpQueue => self.jump_queue = value::boolean(text)?,
            Key::After => self.after = value::task_names(text),
            Key::NotBefore => self.not_before = Some(NotBefore::parse(text)?),
            Key::RequiresApproval => self.requires_approval = value::boolean(text)?,
            Key::Draft => self.draft = value::boolean(text)?,
            Key::Status => self.status = Some(value::words(text).join(" ")),
        }
        Ok(())
    }

    /// Why the note's author does not want it started.
    pub fn on_hold(&self) -> Option<String> {
        match self.status.as_deref() {
            _ if self.draft => Some("it is a draft (`draft: true`)".into()),
            Some(status @ ("draft" | "done" | "complete" | "completed" | "cancelled" | "canceled")) => {
                Some(format!("its status is {status}"))
            }
            _ => None,
        }
    }
}

fn promise(text: &str) -> Result<String, String> {
    let inner = text.trim_start_matches("<promise>").trim_end_matches("</promise>").trim();
    match inner.is_empty() || inner.contains("promise>") {
        true => Err("it must be the text between the tags".into()),
        false => Ok(inner.into()),
    }
}

/// The name goes on an agent's command line, where it must not pass for an option.
fn model(name: String) -> Result<String, String> {
    if name.starts_with('-') { Err(format!("`{name}` is not a model's name")) } else { Ok(name) }
}

fn context(text: &str) -> Result<Context, String> {
    match text.to_lowercase().as_str() {
        "fresh" => Ok(Context::Fresh),
        "resume" => Ok(Context::Resume),
        _ => Err(format!("`{text}` is neither fresh nor resume")),
    }
}

fn priority(text: &str) -> Priority {
    match value::words(text).iter().map(String::as_str).find(|&word| word != "priority") {
        Some("urgent" | "critical" | "p0") => Priority::Urgent,
        Some("high" | "p1") => Priority::High,
        Some("low" | "p3") => Priority::Low,
        _ => Priority::Normal,
    }
}

fn seconds<S: Serializer>(span: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    match span.subsec_nanos() {
        0 => serializer.serialize_u64(span.as_secs()),
        _ => serializer.serialize_f64(span.as_secs_f64()),
    }
}
