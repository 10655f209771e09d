//! The table of keys. The parser, the flags, the config's schema and the trust rules all follow from it.
//!
//! `trust` says which values in a note need approval from the start. `loosens` says which changes
//! need it once work has begun, since the agent may then be the one who edits the note.

use std::time::Duration;

use super::key::{Form, Trust, define_keys};
use super::path::{DONE, VaultPath};
use super::schedule::Schedule;
use super::value::{self, Budget, Context, NotBefore, Priority};

/// As a `setup`, it turns off the one that a lockfile implies.
pub const NO_SETUP: &str = "none";

define_keys! {
    MaxIterations {
        max_iterations: u32 = 10,
        help: "Ask for a review after so many iterations [default: 10]",
        form: Line("N"),
        parse: |text| value::whole_number(text, 1),
        trust: Free,
        loosens: raised,
    }
    Timeout {
        #[serde(serialize_with = "value::seconds")]
        timeout: Duration = Duration::from_hours(1),
        help: "The longest that an iteration may take [default: 1h]",
        form: Line("TIME"),
        parse: value::time_limit,
        trust: Free,
        loosens: raised,
    }
    IdleTimeout {
        #[serde(serialize_with = "value::seconds")]
        idle_timeout: Duration = Duration::from_mins(15),
        help: "The longest that it may give no output [default: 15m]",
        form: Line("TIME"),
        parse: value::time_limit,
        trust: Free,
        loosens: raised,
    }
    MaxCost {
        max_cost: Budget = Budget { dollars: 20.0, is_set: false },
        help: "Ask for a review at this cost [default: 20]",
        form: Line("USD"),
        parse: value::budget,
        trust: Free,
        loosens: |old, new| new.dollars > old.dollars || (old.is_set && !new.is_set),
    }
    StallAfter {
        stall_after: u32 = 3,
        help: "Ask for a review after so many iterations without progress [default: 3]",
        form: Line("N"),
        parse: |text| value::whole_number(text, 0),
        trust: Free,
        loosens: |&old, &new| old > 0 && (new == 0 || new > old),
    }
    CompletionPromise {
        completion_promise: String = "TASK_COMPLETE".into(),
        help: "What the agent puts in <promise> tags [default: TASK_COMPLETE]",
        form: Line("TEXT"),
        parse: value::promise,
        trust: Free,
        loosens: never,
    }
    WatchFile {
        watch_file: Option<VaultPath> = None,
        help: "Finish only when this file has moved to the done folder",
        form: Path("FILE"),
        parse: |text| text.parse().map(Some),
        trust: Free,
        loosens: replaced,
    }
    DoneFolder {
        done_folder: VaultPath = VaultPath::new(DONE),
        help: "Where the watched file has to go [default: Done]",
        form: Path("DIR"),
        parse: str::parse,
        trust: Free,
        loosens: changed,
    }
    DoneWhen {
        done_when: Option<String> = None,
        help: "What finished means, in words",
        form: Prose("TEXT"),
        parse: value::optional_text,
        trust: Free,
        loosens: replaced,
    }
    Verify {
        verify: Option<String> = None,
        help: "A check that must pass: a shell command, or a name from the config",
        form: Prose("CMD"),
        parse: value::optional_text,
        trust: Command,
        loosens: replaced,
    }
    Frozen {
        frozen: Vec<String> = Vec::new(),
        help: "A pattern of files whose originals the check must pass with, or none [default: the tests]",
        form: List("PATTERN"),
        parse: patterns,
        trust: Approved,
        loosens: changed,
    }
    Reviewer {
        reviewer: Option<String> = None,
        help: "The agent that judges a claim, or none [default: with done_when, the loop's own]",
        form: Line("NAME"),
        parse: value::optional_text,
        trust: Reviewer,
        loosens: changed,
    }
    Agent {
        agent: Option<String> = None,
        help: "The agent",
        form: Line("NAME"),
        parse: value::optional_text,
        trust: Agent,
        loosens: never,
    }
    Model {
        model: Option<String> = None,
        help: "The agent's model",
        form: Line("NAME"),
        parse: |text| value::model(text).map(Some),
        trust: Free,
        loosens: never,
    }
    Workdir {
        workdir: Option<String> = None,
        help: "Where to work [default: this folder if it is in a git repository, or else the vault]",
        form: Line("DIR"),
        parse: value::optional_text,
        trust: Workdir,
        loosens: changed,
    }
    Worktree {
        worktree: Option<bool> = None,
        help: "Work on a branch of its own [default: in a repository other than the vault's]",
        form: Switch,
        parse: |text| value::boolean(text).map(Some),
        trust: Free,
        loosens: changed,
    }
    Setup {
        setup: Option<String> = None,
        help: "A command to run once before the first iteration, or none [default: what the lockfile implies]",
        form: Prose("CMD"),
        parse: value::optional_text,
        trust: Command,
        loosens: never,
    }
    StartFrom {
        start_from: Option<String> = None,
        help: "The branch or commit that a worktree starts from [default: what you see]",
        form: Line("REV"),
        parse: value::optional_text,
        trust: Free,
        loosens: never,
    }
    Copy {
        copy: Vec<String> = Vec::new(),
        help: "An ignored file or folder to bring into the worktree; may be repeated",
        form: List("PATH"),
        parse: |text| Ok(text.lines().map(str::trim).filter(|path| !path.is_empty()).map(Into::into).collect()),
        trust: Approved,
        loosens: changed,
    }
    Allow {
        allow: Vec<String> = Vec::new(),
        help: "A tool or a host that needs no approval, or `web` for all pages; may be repeated",
        form: List("NAME"),
        parse: |text| Ok(text.split([',', '\n']).map(str::trim).filter(|name| !name.is_empty()).map(Into::into).collect()),
        trust: Approved,
        loosens: |old, new| new.iter().any(|name| !old.contains(name)),
    }
    Checkpoints {
        checkpoints: bool = true,
        help: "Record the workdir around each iteration, so that it can be undone [default: true]",
        form: Switch,
        parse: value::boolean,
        trust: Approved,
        loosens: |&old, &new| old && !new,
    }
    Land {
        land: bool = false,
        help: "Merge the branch if it succeeds with a check and no doubt",
        form: Switch,
        parse: value::boolean,
        trust: Approved,
        loosens: |&old, &new| new && !old,
    }
    Continues {
        continues: Option<String> = None,
        help: "An ended loop whose answer and work it starts from; `ralph tell` sets it",
        form: Line("ID"),
        parse: value::optional_text,
        trust: Approved,
        loosens: never,
    }
    Context {
        context: Context = Context::Fresh,
        help: "fresh, or resume to keep the agent's conversation",
        form: Line("MODE"),
        parse: value::context,
        trust: Free,
        loosens: never,
    }
    Priority {
        priority: Priority = Priority::Normal,
        help: "urgent, high, normal or low",
        form: Words("LEVEL"),
        parse: |text| Ok(value::priority(text)),
        trust: Free,
        loosens: never,
    }
    JumpQueue {
        jump_queue: bool = false,
        help: "Go before notes of any priority; `ralph start` sets it",
        form: Switch,
        parse: value::boolean,
        trust: Free,
        loosens: never,
    }
    After {
        after: Vec<String> = Vec::new(),
        help: "A task that must succeed first; may be repeated",
        form: List("TASK"),
        parse: |text| Ok(value::task_names(text)),
        trust: Free,
        loosens: never,
    }
    NotBefore {
        not_before: Option<NotBefore> = None,
        help: "A date or time",
        form: Line("WHEN"),
        parse: |text| NotBefore::parse(text).map(Some),
        trust: Free,
        loosens: never,
    }
    Every {
        every: Option<Schedule> = None,
        help: "Recur: `weekday 08:00`, `2h` or a cron line",
        form: Line("SCHEDULE"),
        parse: |text| Schedule::parse(text).map(Some),
        trust: Personal,
        loosens: |old, new| new.is_some() && old != new,
    }
    When {
        when: Option<String> = None,
        help: "A check that must pass for a firing to go ahead",
        form: Prose("CMD"),
        parse: value::optional_text,
        trust: Condition,
        loosens: replaced,
    }
    RequiresApproval {
        requires_approval: bool = false,
        help: "Ask before the first iteration",
        form: Switch,
        parse: value::boolean,
        trust: Free,
        loosens: never,
    }
    Draft {
        draft: bool = false,
        help: "Write the note, but keep it from starting",
        form: Switch,
        parse: value::boolean,
        trust: Free,
        loosens: never,
    }
    Status {
        status: Option<String> = None,
        help: "The note's status",
        form: Words("TEXT"),
        parse: |text| Ok(Some(value::words(text).join(" "))),
        trust: Free,
        loosens: never,
    }
}

fn patterns(text: &str) -> Result<Vec<String>, String> {
    let pattern = |line: &str| globset::Glob::new(line).map(|_| line.into()).map_err(|error| error.to_string());
    text.lines().map(str::trim).filter(|line| !line.is_empty()).map(pattern).collect()
}

fn never<T>(_old: &T, _new: &T) -> bool {
    false
}

fn raised<T: PartialOrd>(old: &T, new: &T) -> bool {
    new > old
}

fn changed<T: PartialEq>(old: &T, new: &T) -> bool {
    old != new
}

/// To set it is free; to change or drop it is not.
fn replaced<T: PartialEq>(old: &Option<T>, new: &Option<T>) -> bool {
    old.is_some() && old != new
}
