//! Tokens, dollars and budgets.

use std::fs;
use std::io::Write;
use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use ralph::agent::Kind;
use ralph::machine::outcome::{Exit, Session, Trouble, Usage};
use serde_json::{Value, json};

use super::{Run, home, now};

const ID: &str = "59cce2ce-6593-4f89-8c0b-6e45b36cfcdf";
const SECOND: Duration = Duration::from_secs(1);

fn append(file: &Path, records: &[Value]) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    let mut file = fs::File::options().create(true).append(true).open(file).unwrap();
    records.iter().for_each(|record| writeln!(file, "{record}").unwrap());
}

fn codex_call(id: &str, at: impl serde::Serialize) -> Value {
    let usage = json!({"input_tokens": 1_000_000, "cached_input_tokens": 900_000, "output_tokens": 10_000});
    json!({"timestamp": at, "type": "token_usage_record", "payload": {"response_id": id, "model": "gpt-5", "usage": usage}})
}

#[test]
fn tokens_and_cost_are_counted() {
    for (cli, reported, tokens) in [
        ("claude", Some(0.0016), (200, 40)),
        ("codex", None, (200, 40)),
        ("gemini", None, (300, 60)),
        ("opencode", Some(0.0012), (200, 40)),
    ] {
        let reply = Run::captured(&format!("{cli}/tool-call")).reply();
        assert_eq!((reply.usage.tokens_in, reply.usage.tokens_out), tokens, "{cli}");
        assert_eq!(reply.usage.cost_usd.filter(|_| !reply.is_estimate), reported, "{cli}");
        assert!(reply.usage.cost_usd > Some(0.0), "{cli}");
    }
}

#[test]
fn a_model_without_a_price_is_dear_and_named() {
    let reply = |model: &str| {
        let mut run = Run::captured("codex/tool-call");
        run.call.model = Some(model.into());
        run.reply()
    };
    let (known, unknown) = (reply("gpt-5"), reply("llama"));
    assert_eq!((known.usage.cost_usd, known.warnings), (Some((200.0 * 1.25 + 40.0 * 10.0) / 1e6), vec![]));
    assert!(unknown.usage.cost_usd > reply("gpt-5-pro").usage.cost_usd);
    assert!(unknown.warnings[0].contains("`prices: {\"llama\": 0}`"), "{:?}", unknown.warnings);
}

#[test]
fn a_resumed_run_counts_only_its_own_share() {
    for (name, tokens_in) in [("claude/resume", 100), ("codex/resume", 200)] {
        let mut run = Run::captured(name);
        let whole = run.reply().session.unwrap();
        let total = Usage { cost_usd: Some(0.0008), tokens_in: 100, tokens_out: 20 };
        run.call.resume = Some(Session { total, ..whole.clone() });
        let reply = run.reply();
        let rest = whole.total.cost_usd.map(|cost| cost - 0.0008);
        assert_eq!((reply.usage.cost_usd, reply.usage.tokens_in), (rest, tokens_in), "{name}");
        assert_eq!(reply.session, Some(whole), "{name}");
    }
}

#[test]
fn a_run_that_was_killed_has_cost_what_its_calls_did() {
    let mut run = Run { exit: Exit::Signal(9), ..Run::captured("claude/tool-call") };
    let last_line = run.stdout.trim_ascii_end().iter().rposition(|&byte| byte == b'\n');
    run.stdout.truncate(last_line.unwrap());
    let reply = run.reply();
    assert_eq!((reply.usage.cost_usd, reply.is_estimate), (Some(0.0016), true));
}

#[test]
fn only_a_subscription_is_flat_rate() {
    assert!(!Run::captured("claude/plain").reply().flat_rate);
    let mut run = Run::captured("claude/usage-warning");
    run.call.agent.env.insert("ANTHROPIC_AUTH_TOKEN".into(), String::new());
    assert!(run.reply().flat_rate);
    run.call.agent.env.insert("ANTHROPIC_AUTH_TOKEN".into(), "a gateway's".into());
    assert!(!run.reply().flat_rate);

    for (login, is_flat_rate) in [("oauth-personal", true), ("gemini-api-key", false)] {
        let (folder, mut run) = (tempfile::tempdir().unwrap(), Run::captured("gemini/plain"));
        append(&folder.path().join(".gemini/settings.json"), &[json!({"security": {"auth": {"selectedType": login}}})]);
        run.call.agent.env = home(&folder);
        assert_eq!(run.reply().flat_rate, is_flat_rate);
    }
}

#[test]
fn opencode_is_ended_at_its_budget_unless_it_has_answered() {
    for (reason, trouble) in [("tool-calls", Some(Trouble::Budget)), ("stop", None)] {
        let step = |reason| json!({"type": "step_finish", "part": {"reason": reason, "cost": 0.6}});
        let tool = json!({"type": "tool_use", "part": {"tool": "read"}});
        let last = if trouble.is_some() { tool.clone() } else { json!({"type": "text", "part": {"text": "Done."}}) };
        let mut run = Run::of(Kind::OpenCode, &[tool, step("tool-calls"), last, step(reason)], Exit::Ended);
        run.call.budget_usd = Some(1.0);
        assert_eq!(run.reader().stdout(&run.stdout, &mut String::new()).is_break(), trouble.is_some());
        assert_eq!(run.reply().trouble, trouble);
    }
}

#[test]
fn codex_is_metered_by_its_own_and_its_subagents_files() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str| folder.path().join(format!(".codex/sessions/2027/01/02/rollout-{name}.jsonl"));
    let mut run = Run::of(Kind::Codex, &[json!({"type": "thread.started", "thread_id": ID})], Exit::Ended);
    run.call.agent.env = home(&folder);
    run.call.budget_usd = Some(0.5);
    let (mut reader, mut log) = (run.reader(), String::new());
    let at = chrono::Utc::now();
    let plan =
        json!({"timestamp": at, "type": "event_msg", "payload": {"rate_limits": {"primary": {"used_percent": 3}}}});
    append(&file(ID), &[codex_call("of an earlier run", "2020-01-01T00:00:00Z"), codex_call("1", at), plan]);
    append(&file("of-another-loop"), &[codex_call("2", at)]);
    assert!(reader.stdout(&run.stdout, &mut log).is_continue());
    assert_eq!(reader.look(SECOND, &mut log), ControlFlow::Continue(true));
    assert_eq!(reader.look(2 * SECOND, &mut log), ControlFlow::Continue(false));

    append(&file("of-a-subagent"), &[json!({"session_id": ID}), codex_call("1", at), codex_call("3", at)]);
    assert!(reader.look(3 * SECOND, &mut log).is_break());
    let (_, reply) = reader.finish(run.exit, now(), &mut log);
    assert_eq!((reply.trouble, reply.flat_rate), (Some(Trouble::Budget), true));
    assert_eq!(reply.usage.cost_usd, Some(2.0 * (0.125 + 0.1125 + 0.1)));
}

#[test]
fn a_silent_subagent_of_gemini_is_at_work_and_is_paid() {
    let folder = tempfile::tempdir().unwrap();
    let chats = folder.path().join(".gemini/tmp/project/chats");
    let mut run = Run::of(Kind::Gemini, &[json!({"type": "init", "session_id": ID})], Exit::TimedOut);
    run.call.agent.env = home(&folder);
    let (mut reader, mut log) = (run.reader(), String::new());
    append(&chats.join("session-2027-01-02T16-16-59cce2ce.jsonl"), &[json!({"sessionId": ID})]);
    assert!(reader.stdout(&run.stdout, &mut log).is_continue());
    assert_eq!([1, 2].map(|n| reader.look(n * SECOND, &mut log).continue_value()), [Some(true), Some(false)]);

    let tokens = json!({"input": 100, "output": 20, "thoughts": 30, "total": 150});
    let call = json!({"id": "1", "timestamp": chrono::Utc::now(), "model": "gemini-2.5-pro", "tokens": tokens});
    append(&chats.join(ID).join("helper.jsonl"), &[call.clone(), call]);
    assert_eq!(reader.look(3 * SECOND, &mut log), ControlFlow::Continue(true));
    let usage = reader.finish(run.exit, now(), &mut log).1.usage;
    assert_eq!((usage.tokens_in, usage.tokens_out), (100, 50));
}
