//! Reads what the real CLIs wrote, and what no CLI should write.

mod costs;
mod troubles;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ralph::agent::{Access, Agent, Call, Kind, Reader};
use ralph::machine::Time;
use ralph::machine::outcome::{Exit, Reply, Trouble};
use ralph::sandbox::AccessPolicy;
use serde_json::{Value, json};

const PROMPT: &str = "Do the task.\nThen say:\n<promise>TASK_COMPLETE</promise>\n";
const PROMISED: &str = "It printed hello. <promise>TASK_COMPLETE</promise>";
const SOME_LIMIT: Option<Trouble> = Some(Trouble::UsageLimit { until: None });

/// What a CLI wrote in one run.
#[derive(Clone, Debug)]
struct Run {
    call: Call,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    exit: Exit,
}

impl Run {
    fn new(kind: Kind, stdout: impl Into<Vec<u8>>, exit: Exit) -> Self {
        let (name, command, args, env) = ("a".into(), vec!["a".into()], Vec::new(), home("/no-home"));
        let call = Call {
            agent: Agent { name, kind, command, args, env, access: Access::Full },
            policy: AccessPolicy { workdir: "/work-dir".into(), vault: "/work-dir".into(), ..Default::default() },
            scratch: Path::new(env!("CARGO_TARGET_TMPDIR")).join("streams"),
            ..Call::default()
        };
        Self { call, stdout: stdout.into(), stderr: Vec::new(), exit }
    }

    /// `name` is like `claude/plain`.
    fn captured(name: &str) -> Self {
        let (cli, case) = name.split_once('/').unwrap();
        let (_, kind) = Kind::BUILT_IN.into_iter().find(|(known, _)| *known == cli).unwrap();
        let code = index(cli)["cases"][case]["exit"].as_i64().unwrap();
        let stdout = fs::read(captures().join(format!("{name}.jsonl"))).unwrap();
        let stderr = fs::read(captures().join(format!("{name}.stderr"))).unwrap_or_default();
        Self { stderr, ..Self::new(kind, stdout, Exit::Code(code as i32)) }
    }

    fn of(kind: Kind, events: &[Value], exit: Exit) -> Self {
        Self::new(kind, events.iter().map(|event| format!("{event}\n")).collect::<String>(), exit)
    }

    fn reader(&self) -> Reader {
        self.call.start(PROMPT).unwrap().1
    }

    fn read_in_pieces(&self, size: usize) -> (Reply, String) {
        let (mut reader, mut log) = (self.reader(), String::new());
        self.stdout.chunks(size).for_each(|piece| _ = reader.stdout(piece, &mut log));
        self.stderr.chunks(size).for_each(|piece| _ = reader.stderr(piece, &mut log));
        (reader.finish(self.exit, now(), &mut log).1, log)
    }

    fn reply(&self) -> Reply {
        self.read_in_pieces(64 * 1024).0
    }

    fn log(&self) -> String {
        self.read_in_pieces(64 * 1024).1
    }
}

/// No test may find the conversations and settings of whoever runs it.
fn home(folder: impl AsRef<Path>) -> BTreeMap<String, String> {
    let folder = folder.as_ref().display();
    let variables = [("CODEX_HOME", format!("{folder}/.codex")), ("GEMINI_CLI_HOME", folder.to_string())];
    variables.into_iter().map(|(name, value)| (name.into(), value)).collect()
}

fn captures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/captures")
}

fn index(cli: &str) -> Value {
    serde_json::from_slice(&fs::read(captures().join(cli).join("index.json")).unwrap()).unwrap()
}

fn all_captures() -> Vec<String> {
    let cases = |cli| {
        let cases = index(cli)["cases"].as_object().unwrap().clone();
        cases.into_iter().map(move |(case, _)| format!("{cli}/{case}"))
    };
    Kind::BUILT_IN.into_iter().flat_map(|(cli, _)| cases(cli)).collect()
}

/// When the captures were made.
fn now() -> Time {
    "2027-01-02T11:15:00Z".parse().unwrap()
}

fn limit_until(time: &str) -> Option<Trouble> {
    Some(Trouble::UsageLimit { until: Some(time.parse().unwrap()) })
}

/// Codex states its time in the host's zone.
fn next_local(hour: u32, minute: u32) -> Option<Trouble> {
    let time = chrono::NaiveTime::from_hms_opt(hour, minute, 0).unwrap();
    let today = now().with_timezone(&chrono::Local).with_time(time).unwrap().to_utc();
    let until = if today > now() { today } else { today + chrono::Days::new(1) };
    Some(Trouble::UsageLimit { until: Some(until) })
}

fn expected(name: &str) -> (&'static str, Option<Trouble>) {
    match name.split_once('/').unwrap() {
        (_, "plain") | ("claude", "usage-warning" | "resume" | "hook-defer-resume" | "hook-stop-cap") => {
            ("All done.", None)
        }
        (_, "tool-call") => (PROMISED, None),
        (_, "promise-in-tool-result") => ("Not finished yet.", None),
        ("claude", "two-results") => ("second", None),
        ("claude", "usage-limit") => ("", limit_until("2027-01-02T13:10:33Z")),
        ("codex", "usage-limit") => ("", next_local(13, 10)),
        (_, "usage-limit" | "rate-limit-429") => ("", SOME_LIMIT),
        (_, "bad-key-401" | "not-logged-in") => ("", Some(Trouble::Login)),
        (_, "max-budget") => ("", Some(Trouble::Budget)),
        (_, "overloaded-529") => ("", Some(Trouble::Outage)),
        (_, "resume-unknown") => ("", Some(Trouble::Overflow)),
        (_, "max-turns" | "auto-mode-unavailable") => ("", Some(Trouble::Failed)),
        (_, "root-skip-permissions" | "untrusted-folder" | "hook-defer") | ("opencode", "permission-denied") => {
            ("", None)
        }
        _ => ("Finished.", None),
    }
}

#[test]
fn every_capture_has_its_answer_and_its_trouble() {
    for name in all_captures() {
        let run = Run::captured(&name);
        let reply = run.reply();
        assert_eq!((reply.answer.as_str(), reply.trouble), expected(&name), "{name}");
        assert!(run.exit == Exit::Code(0) || !reply.errors.is_empty(), "{name} gives no cause");
        assert!(!run.log().contains("{\"type\""), "{name} has JSON in its log");
    }
}

#[test]
fn the_log_shows_what_the_agent_says_and_does() {
    let log = format!("Checking.\n$ echo hello\n    hello\n{PROMISED}\n");
    for cli in ["claude", "gemini", "opencode"] {
        assert_eq!(Run::captured(&format!("{cli}/tool-call")).log(), log, "{cli}");
    }
    let codex = Run::captured("codex/tool-call").log();
    assert!(codex.ends_with(&log.replace("echo hello", "/bin/bash -lc 'echo hello'")), "{codex}");
}

#[test]
fn an_unknown_session_is_forgotten() {
    assert_eq!(Run::captured("claude/resume-unknown").reply().session, None);
}

#[test]
fn a_bad_key_is_not_retried_for_minutes() {
    let run = Run::new(Kind::Claude, "", Exit::Ended);
    let (mut reader, mut log) = (run.reader(), String::new());
    let ends = [1, 2, 3].map(|attempt| {
        let retry = json!({"type": "system", "subtype": "api_retry", "attempt": attempt,
            "error": "authentication_failed"});
        reader.stdout(format!("{retry}\n").as_bytes(), &mut log).is_break()
    });
    assert_eq!(ends, [false, false, true]);
    assert_eq!(reader.finish(run.exit, now(), &mut log).1.trouble, Some(Trouble::Login));
}

#[test]
fn only_a_finished_turn_has_an_answer_after_a_timeout() {
    for (cli, _) in Kind::BUILT_IN {
        let mut run = Run { exit: Exit::TimedOut, ..Run::captured(&format!("{cli}/tool-call")) };
        assert_eq!(run.reply().answer, PROMISED, "{cli}");
        let last_line = run.stdout.trim_ascii_end().iter().rposition(|&byte| byte == b'\n');
        run.stdout.truncate(last_line.unwrap());
        assert_eq!(run.reply().answer, "", "{cli}");
    }
}

#[test]
fn unknown_events_and_endless_lines_change_nothing() {
    let endless = format!("{{\"type\":\"result\",\"result\":\"{}\"}}", "x".repeat(3 << 20));
    let strange = format!("{{\"type\":\"news\"}}\n{{\"type\":7}}\n{{torn\nnot JSON\n{endless}\n");
    for (cli, _) in Kind::BUILT_IN {
        let run = Run::captured(&format!("{cli}/tool-call"));
        let stdout = [strange.as_bytes(), &run.stdout, strange.as_bytes()].concat();
        assert_eq!(Run { stdout, ..run.clone() }.reply(), run.reply(), "{cli}");
    }
}

#[test]
fn a_healthy_answer_about_limits_is_no_limit() {
    let text = "You've hit your limit · resets 5pm (Europe/Vilnius)";
    let result = json!({"type": "result", "is_error": false, "result": text});
    assert_eq!(Run::new(Kind::Claude, result.to_string(), Exit::Code(0)).reply().trouble, None);
    for answer in [format!("It now prints: {text}"), "Fixed the rate limit exceeded bug.".into()] {
        assert_eq!(Run::new(Kind::Plain, answer, Exit::Code(0)).reply().trouble, None);
    }
}

#[test]
fn a_plain_agent_that_fails_with_a_limit_has_hit_one() {
    let trouble = |text: &str| Run::new(Kind::Plain, text, Exit::Code(1)).reply().trouble;
    let text = "Claude usage limit reached. Your limit will reset at 7pm (Asia/Tokyo).";
    assert_eq!(trouble(text), limit_until("2027-01-03T10:00:00Z"));
    assert_eq!(trouble("You’ve hit your session limit"), SOME_LIMIT);
    assert_eq!(trouble(&format!("{text}\n1\n2\n3\n4 tests failed")), None);
    assert_eq!(trouble("test usage_limit::rate_limit ... FAILED"), None);
}

#[test]
fn a_plain_agents_echo_is_not_its_answer() {
    let answer = |text: String| Run::new(Kind::Plain, text, Exit::Code(0)).reply().answer;
    assert_eq!(answer(format!("{PROMPT}Not yet.")), "\nNot yet.");
    // The bound on an answer falls at each place in the echo.
    for cut in 0..=PROMPT.len() {
        let answer = answer(format!("{PROMPT}{}", "x".repeat(256 * 1024 - cut)));
        assert!(answer.trim().bytes().all(|byte| byte == b'x'), "{cut}");
    }
}

#[test]
fn a_plain_agents_unfinished_line_reaches_the_log_at_once() {
    let (mut reader, mut log) = (Run::new(Kind::Plain, "", Exit::Ended).reader(), String::new());
    _ = reader.stdout(b"Caf\xc3", &mut log);
    assert_eq!(log, "Caf");
    _ = reader.stdout(b"\xa9 \xff", &mut log);
    assert_eq!(log, "Café \u{fffd}");
}

/// A capture or a plain agent's output, with some bytes spliced in at random.
fn damaged_run() -> impl Strategy<Value = Run> {
    let limit = format!("{PROMPT}é You've hit your limit · resets Jan 5, 2027 1:10 PM (UTC)");
    let mut runs = vec![Run::new(Kind::Plain, limit, Exit::Code(1)); 10];
    runs.extend(all_captures().iter().map(|name| Run::captured(name)));
    let bytes = prop_oneof![prop::collection::vec(any::<u8>(), 0..9), "[0-9\n\"é:]{0,20}".prop_map(Vec::from)];
    let splices = prop::collection::vec((any::<prop::sample::Index>(), bytes), 0..6);
    (prop::sample::select(runs), splices).prop_map(|(mut run, splices)| {
        for (place, bytes) in splices {
            let at = place.index(run.stdout.len() + 1);
            run.stdout.splice(at..at, bytes);
        }
        run
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_size_of_the_pieces_changes_nothing(run in damaged_run(), size in 1..200_usize) {
        prop_assert_eq!(run.read_in_pieces(size), run.read_in_pieces(usize::MAX));
    }
}
