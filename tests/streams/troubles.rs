//! Whose trouble a failure is, streams of a new shape, and answers that could be lost.

use std::time::Duration;

use ralph::agent::Kind;
use ralph::machine::claim::{AnswerTags, Promise};
use ralph::machine::outcome::Trouble::{Failed, Login, Outage, Overflow, Unreadable};
use ralph::machine::outcome::{Exit, Trouble};
use serde_json::{Value, json};

use super::{PROMISED, Run, SOME_LIMIT, limit_until, now};

const LIMIT: Trouble = SOME_LIMIT.unwrap();
const TAG: &str = "<promise>TASK_COMPLETE</promise>";

fn says(text: &str) -> Value {
    json!({"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}})
}

fn promise(run: &Run) -> Promise {
    AnswerTags::read(&run.reply().answer, "TASK_COMPLETE").promise
}

#[test]
fn claudes_codes_are_told_apart() {
    for (error, reason, trouble) in [
        ("server_error", "api_error", Outage),
        ("overloaded", "api_error", Outage),
        ("billing_error", "api_error", LIMIT),
        ("account_on_hold", "api_error", Login),
        ("cloud_credential_error", "api_error", Login),
        ("invalid_request", "prompt_too_long", Overflow),
        ("model_not_found", "api_error", Failed),
    ] {
        let result = json!({"type": "result", "is_error": true, "terminal_reason": reason, "result": "No."});
        let run = Run::of(Kind::Claude, &[json!({"type": "assistant", "error": error}), result], Exit::Code(1));
        assert_eq!(run.reply().trouble, Some(trouble), "{error}");
    }
}

#[test]
fn codexs_errors_are_told_apart() {
    for (message, trouble) in [
        ("Selected model is at capacity. Please try a different model.", Outage),
        ("We’re currently experiencing high demand, which may cause temporary errors.", Outage),
        ("stream disconnected before completion: error sending request", Outage),
        ("unexpected status 502 Bad Gateway: no", Outage),
        ("You hit your spend cap set by the owner of your workspace.", LIMIT),
        ("Your workspace is out of credits. Add credits to continue.", LIMIT),
        ("Missing environment variable: `TOKEN`.", Login),
        ("Codex ran out of room in the model's context window.", Overflow),
        ("unexpected status 400 Bad Request: no such model", Failed),
    ] {
        let failed = json!({"type": "turn.failed", "error": {"message": message}});
        assert_eq!(Run::of(Kind::Codex, &[failed], Exit::Code(1)).reply().trouble, Some(trouble), "{message}");
    }
}

#[test]
fn geminis_exit_codes_are_told_apart() {
    let overflow = "[API Error: The input token count (1200000) exceeds the maximum number of tokens allowed.]";
    for (code, message, trouble) in [
        (500 % 256, "No.", Outage),
        (503 % 256, "No.", Outage),
        (403 % 256, "No.", Login),
        (1, "[API Error: exception TypeError: fetch failed sending request]", Outage),
        (400 % 256, overflow, Overflow),
        (400 % 256, "No.", Failed),
    ] {
        let result = json!({"type": "result", "status": "error", "error": {"type": "Error", "message": message}});
        assert_eq!(Run::of(Kind::Gemini, &[result], Exit::Code(code)).reply().trouble, Some(trouble), "{code}");
    }
}

#[test]
fn opencodes_errors_are_told_apart() {
    for (name, data, trouble) in [
        ("APIError", json!({"statusCode": 529}), Outage),
        ("APIError", json!({"isRetryable": true}), Outage),
        ("APIError", json!({"statusCode": 402}), LIMIT),
        ("ContextOverflowError", json!({}), Overflow),
        ("ContentFilterError", json!({}), Failed),
    ] {
        let error = json!({"type": "error", "error": {"name": name, "data": data}});
        assert_eq!(Run::of(Kind::OpenCode, &[error], Exit::Code(1)).reply().trouble, Some(trouble), "{name}");
    }
}

#[test]
fn opencodes_race_for_its_own_database_is_not_the_tasks_failure() {
    let stderr = b"Error: Unexpected error\nFailed query:\n  CREATE TABLE `workspace`".into();
    assert_eq!(Run { stderr, ..Run::new(Kind::OpenCode, "", Exit::Code(1)) }.reply().trouble, Some(Outage));
}

#[test]
fn a_long_wait_for_a_retry_is_a_usage_limit() {
    for (seconds, trouble) in [(7200, limit_until("2027-01-02T13:15:00Z")), (2, Some(Outage))] {
        let at = now().timestamp_millis();
        let retry = json!({"type": "retry", "timestamp": at, "next": at + seconds * 1000, "message": "No."});
        let run = Run::of(Kind::OpenCode, &[retry], Exit::TimedOut);
        assert_eq!(run.reader().stdout(&run.stdout, &mut String::new()).is_break(), seconds == 7200);
        assert_eq!(run.reply().trouble, trouble);
    }
}

#[test]
fn endless_retries_and_a_model_that_never_answers_are_outages() {
    let retry = json!({"type": "error", "message": "Reconnecting... waiting for network"});
    let run = Run::of(Kind::Codex, &[retry], Exit::Ended);
    let (mut reader, mut log) = (run.reader(), String::new());
    assert!(reader.stdout(&run.stdout, &mut log).is_continue());
    assert_eq!([3, 5].map(|minutes| reader.look(Duration::from_mins(minutes), &mut log).is_break()), [false, true]);
    assert_eq!(reader.finish(run.exit, now(), &mut log).1.trouble, Some(Outage));

    assert_eq!(Run::new(Kind::OpenCode, "", Exit::WentSilent).reply().trouble, Some(Outage));
    let command = json!({"type": "item.started", "item": {"type": "command_execution", "command": "sleep 1d"}});
    assert_eq!(Run::of(Kind::Codex, &[command], Exit::WentSilent).reply().trouble, None);
}

#[test]
fn a_plain_agent_that_only_prints_a_limit_has_hit_one() {
    for text in ["You've hit your limit · resets 2027-01-05 (UTC)", "Claude usage limit reached until Jan 5 (UTC)"] {
        let reply = Run::new(Kind::Plain, text, Exit::Code(0)).reply();
        assert_eq!((reply.trouble, reply.acted), (limit_until("2027-01-05T00:00:00Z"), false), "{text}");
    }
    let reply = Run::new(Kind::Plain, "Edited a.rs\nAPI Error: 529 Overloaded", Exit::Code(1)).reply();
    assert_eq!((reply.trouble, reply.acted), (Some(Outage), true));
    assert_eq!(Run::new(Kind::Plain, "localhost:80: ECONNREFUSED", Exit::Code(1)).reply().trouble, None);
}

#[test]
fn a_field_of_a_new_shape_spoils_no_other() {
    for (cli, _) in Kind::BUILT_IN {
        let run = Run::captured(&format!("{cli}/tool-call"));
        let odd =
            r#"{"errors":null,"error":null,"subtype":7,"attempt":"x","message":[],"usage":1,"stats":"x","part":2,"#;
        // Of two fields with one name, the later counts.
        let lines = String::from_utf8(run.stdout.clone()).unwrap();
        let stdout = lines.lines().map(|line| format!("{odd}{}\n", &line[1..])).collect::<String>().into();
        assert_eq!(Run { stdout, ..run.clone() }.reply(), run.reply(), "{cli}");
    }
}

#[test]
fn a_stream_that_cannot_be_read_is_a_loud_stop() {
    for (cli, _) in Kind::BUILT_IN {
        let run = Run::captured(&format!("{cli}/tool-call"));
        let stdout = String::from_utf8(run.stdout.clone()).unwrap().replace("\"type\"", "\"kind\"").into();
        let reply = Run { stdout, ..run }.reply();
        assert_eq!(reply.trouble, Some(Unreadable), "{cli}");
        assert!(reply.errors.contains("Update Ralph"), "{cli}");
    }
    let result = json!({"type": "result", "result": {"text": TAG}});
    assert_eq!(promise(&Run::of(Kind::Claude, &[says(TAG), result.clone()], Exit::Code(0))), Promise::Given);
    assert_eq!(Run::of(Kind::Claude, &[result], Exit::Code(0)).reply().trouble, Some(Unreadable));
}

#[test]
fn a_cli_that_will_not_exit_has_answered_all_the_same() {
    for (cli, _) in Kind::BUILT_IN {
        let run = Run::captured(&format!("{cli}/tool-call"));
        let (mut reader, mut log) = (run.reader(), String::new());
        assert!(reader.stdout(&run.stdout, &mut log).is_continue());
        assert_eq!([1, 6].map(|seconds| reader.look(Duration::from_secs(seconds), &mut log).is_break()), [false, true]);
        let (exit, reply) = reader.finish(Exit::Ended, now(), &mut log);
        assert_eq!((exit, reply.answer.as_str(), reply.trouble), (Exit::Code(0), PROMISED, None), "{cli}");
    }
}

#[test]
fn an_empty_result_does_not_lose_the_promise() {
    let run = Run::of(Kind::Claude, &[says(TAG), json!({"type": "result", "result": ""})], Exit::Code(0));
    assert_eq!(promise(&run), Promise::Given);
}

#[test]
fn a_reply_that_a_stop_hook_forces_does_not_lose_the_promise() {
    let hook =
        json!({"type": "user", "message": {"content": [{"type": "text", "text": "Stop hook feedback:\nSum up."}]}});
    let result = json!({"type": "result", "result": "Summary."});
    let mut claude = vec![says(TAG), hook, says("Summary."), result];
    let codex = [TAG, "Summary."]
        .map(|text| json!({"type": "item.completed", "item": {"type": "agent_message", "text": text}}));
    let piece = |text| json!({"type": "message", "role": "assistant", "content": text});
    let blocked = json!({"type": "error", "severity": "warning", "message": "Agent execution blocked: Sum up."});
    for (kind, events) in [
        (Kind::Claude, claude.clone()),
        (Kind::Codex, [&codex[..], &[json!({"type": "turn.completed"})]].concat()),
        (Kind::Gemini, vec![piece(TAG), blocked, piece("Summary."), json!({"type": "result", "status": "success"})]),
    ] {
        assert_eq!(promise(&Run::of(kind, &events, Exit::Code(0))), Promise::Given, "{kind:?}");
    }
    // More work may have made it untrue.
    claude.insert(2, json!({"type": "assistant", "message": {"content": [{"type": "tool_use", "name": "Edit"}]}}));
    assert_eq!(promise(&Run::of(Kind::Claude, &claude, Exit::Code(0))), Promise::NearMiss);
    assert!(Run::captured("claude/hook-stop-cap").reply().warnings[0].contains("Stop hook"));
}

#[test]
fn a_subagent_gives_no_answer_and_shows_as_words() {
    let call = json!({"type": "tool_use", "name": "Agent", "input": {"description": "Look around", "prompt": "Go."}});
    let output = json!({"type": "tool_result", "content": [{"type": "text", "text": "Found it."}]});
    let mut subagent = says(TAG);
    subagent["parent_tool_use_id"] = "1".into();
    let events = [
        json!({"type": "assistant", "message": {"content": [call]}}),
        subagent,
        json!({"type": "user", "message": {"content": [output]}}),
        json!({"type": "result", "is_error": true, "errors": ["[ede_diagnostic] result_type=user"]}),
    ];
    let run = Run::of(Kind::Claude, &events, Exit::Ended);
    assert_eq!(run.log(), format!("→ Agent Look around\n    {TAG}\n    Found it.\nError: It was interrupted.\n"));
    assert_eq!(promise(&run), Promise::Absent);
}

#[test]
fn a_server_that_did_not_start_is_named() {
    let servers = json!([{"name": "mail", "status": "failed"}, {"name": "docs", "status": "connected"}]);
    let init = json!({"type": "system", "subtype": "init", "mcp_servers": servers});
    let reply = Run::of(Kind::Claude, &[init], Exit::Ended).reply();
    assert_eq!(reply.missing_servers, ["mail"]);
    assert!(reply.warnings[0].contains("mail does not start") && reply.warnings[0].contains("`claude mcp list`"));
}
