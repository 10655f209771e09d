//! A loop with its facts, which a test changes between steps.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use ralph::machine::claim::AnswerTags;
use ralph::machine::facts::Whereabouts;
use ralph::machine::host::{AgentFacts, FolderFacts};
use ralph::machine::outcome::{Check, Exit, Iteration, JobResult, Outcome, Reply};
use ralph::machine::task::{Author, Task};
use ralph::machine::tracked::FileIdentity;
use ralph::machine::vault_usage::{Ceilings, VaultUsage};
use ralph::machine::{Decision, Facts, HostFacts, Loop, LoopId, Loops, Time};
use ralph::note::{Keys, Note, Settings, VaultPath};

pub const PROMISE: &str = "<promise>TASK_COMPLETE</promise>";

/// The machine: the vault, a listed repository `/code/shop`, an unlisted `/etc`, and two agents.
#[derive(Clone)]
pub struct Host {
    pub checks: BTreeMap<String, String>,
    pub typed_here: Keys,
    pub parallel: usize,
    pub loops: Loops,
}

pub struct World {
    pub host: Host,
    pub state: Loop,
    pub usage: VaultUsage,
    pub now: Time,
    pub text: String,
}

pub fn noon() -> Time {
    "2027-01-02T12:00:00Z".parse().unwrap()
}

pub fn path() -> VaultPath {
    VaultPath::new("Needs_Action/task.md")
}

pub fn text(front: &str) -> String {
    format!("---\n{front}\n---\nDo it.\n")
}

pub fn identity(text: &str) -> FileIdentity {
    FileIdentity { inode: Some((1, 1)), digest: ralph::text::digest(text) }
}

pub fn check(passes: bool) -> Check {
    Check { exit: Exit::Code(i32::from(!passes)), output: String::new() }
}

impl Default for Host {
    fn default() -> Self {
        let checks = [("tests".into(), "cargo test".into()), ("lint".into(), "cargo clippy".into())].into();
        Self { checks, typed_here: Keys::new(), parallel: 4, loops: Loops::new() }
    }
}

impl Host {
    pub fn facts(&self) -> HostFacts<'_> {
        let agent = |name: &str, is_guarded| {
            Ok(AgentFacts { is_guarded, is_cli: is_guarded, installed: Ok(vec![name.into()]) })
        };
        let folder = |path: &str| FolderFacts {
            path: path.into(),
            repository: path.starts_with("/code/shop").then(|| "/code/shop".into()),
        };
        let workdirs =
            ["/vault/x", "/vault/.git", "/vault/Ralph_State", "/code/shop", "/code/shop/web", "/code/plain", "/etc"];
        HostFacts {
            project_defaults: Default::default(),
            defaults: Settings::default(),
            ceilings: Ceilings::default(),
            retry_delay: Duration::from_secs(10),
            parallel: NonZeroUsize::new(self.parallel).unwrap(),
            parallel_per_workdir: NonZeroUsize::MIN,
            checks: &self.checks,
            author: Author::Person,
            proposal: None,
            typed_here: self.typed_here.clone(),
            agents: [(None, agent("claude", true)), (Some("plain".into()), agent("plain", false))].into(),
            workdirs: workdirs.map(|path| (path.into(), Ok(folder(path)))).into(),
            vault: folder("/vault"),
            listed_workdirs: vec!["/code".into()],
            loops: &self.loops,
        }
    }
}

impl World {
    /// A new loop for a note with this front matter.
    pub fn new(front: &str) -> Self {
        Self::on(Host::default(), front)
    }

    pub fn on(host: Host, front: &str) -> Self {
        let text = text(front);
        let note = Note::read(text.as_bytes()).unwrap();
        let task = Task::new(&path(), &note, identity(&text), &Author::Person);
        let id = LoopId::new("task", host.loops.len() as u16);
        let state = Loop::new(id, task, &note.keys, &host.facts(), noon());
        Self { host, state, usage: VaultUsage::default(), now: noon(), text }
    }

    /// The same, after its first step.
    pub fn begun(front: &str) -> Self {
        let mut world = Self::new(front);
        world.step();
        world
    }

    pub fn step(&mut self) -> Decision {
        self.step_with(|_| {})
    }

    pub fn step_with(&mut self, change: impl FnOnce(&mut Facts)) -> Decision {
        let note = Note::read(self.text.as_bytes()).map(Box::new);
        let note = Whereabouts::Here { path: path(), identity: identity(&self.text), note, namesakes: Vec::new() };
        let mut facts = Facts { now: self.now, note, next_request: self.state.requests.count + 1, ..Facts::default() };
        change(&mut facts);
        self.state.step(&mut self.usage, &mut facts, &self.host.facts())
    }

    pub fn outcome(&self, result: JobResult) -> Option<Outcome> {
        Some(Outcome { serial: self.state.last_job.serial, started_at: self.now, ended_at: self.now, result })
    }

    /// The job that is out ends with this result.
    pub fn finish(&mut self, result: JobResult) -> Decision {
        let outcome = self.outcome(result);
        self.step_with(|facts| facts.outcome = outcome)
    }

    pub fn iteration(&self, answer: &str, exit: Exit, check: Option<Check>) -> JobResult {
        JobResult::Iterated(Box::new(Iteration {
            commits: None,
            number: self.state.usage.iteration,
            agent: "claude".into(),
            exit,
            reply: Reply { answer: answer.into(), ..Reply::default() },
            signals: AnswerTags::read(answer, "TASK_COMPLETE"),
            check,
            has_changed: None,
        }))
    }

    /// The running iteration ends well, with this answer.
    pub fn answer(&mut self, answer: &str, check: Option<Check>) -> Decision {
        self.finish(self.iteration(answer, Exit::Code(0), check))
    }

    /// The phase in a word or two, such as `working iterate`.
    pub fn phase(&self) -> String {
        let phase = format!("{:?}", self.state.phase).to_lowercase();
        let words = phase.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
        words.take(if phase.starts_with("working") { 2 } else { 1 }).collect::<Vec<_>>().join(" ")
    }

    pub fn reason(&self) -> &str {
        self.state.shown.reason.as_deref().unwrap_or_default()
    }
}
