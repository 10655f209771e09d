//! What the commands do, and snapshots of what they print.

use insta::assert_snapshot;
use rustix::process::Signal;

use crate::support::{Output, RALPH, Running, Test, assert_has, wait_until};

/// What was printed, without what differs from run to run.
fn shown(t: &Test, output: Output) -> String {
    let mut text = format!("{}{}[exit {}]", output.stdout, output.stderr, output.code.unwrap());
    text = text.replace(t.outside("").to_str().unwrap(), "/");
    let varying = [
        (r"-[0-9a-f]{4}\b", "-xxxx"),
        (r"-[0-9a-f]{4}_", "-xxxx_"),
        (r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?Z?", "TIME"),
        (r"\[\d\d:\d\d:\d\d\]", "[CLOCK]"),
        (r"\b\d+m?s\b", "SPAN"),
        (r"pid \d+", "pid N"),
    ];
    varying
        .iter()
        .fold(text, |text, (pattern, with)| regex::Regex::new(pattern).unwrap().replace_all(&text, *with).into())
}

fn session(t: &Test, commands: &[&str]) -> String {
    let run = |command: &&str| {
        format!("$ ralph {command}\n{}\n\n", shown(t, t.ralph(&command.split(' ').collect::<Vec<_>>())))
    };
    commands.iter().map(run).collect()
}

#[test]
fn looking_at_a_vault() {
    let t = Test::new("echo \"Worked on $NAME.\"; [ $NAME = easy ] && promise; true");
    t.note("easy", "").note("hard", "max_iterations: 2\npriority: low").note("sketch", "draft: true\ntimout: 5");
    let watched = session(&t, &["watch --until-idle"]);
    t.note("next", "");
    let looked = session(
        &t,
        &["status", "status --all", "status hard", "status hard --json", "history", "logs easy", "inspect next.md"],
    );
    assert_snapshot!(watched + &looked);
}

#[test]
fn steering_a_vault() {
    let t = Test::new("true");
    t.note("one", "max_iterations: 1").until_idle();
    t.note("two", "requires_approval: true").until_idle();
    let commands = [
        "stop",
        "stop one",
        "resume one",
        "resume",
        "tell one Mind the cache",
        "iterate one",
        "approve",
        "approve one",
        "reject --loop-id two",
        "approve",
        "abort one",
        "shutdown",
        "init",
    ];
    assert_snapshot!(session(&t, &commands));
}

#[test]
fn errors_say_what_to_do_next() {
    let t = Test::new("[ $NAME = over ] && promise; true");
    let mut text = session(
        &t,
        &[
            "attach",
            "abort",
            "iterate",
            "start x --agent nobody",
            "start x --timeout soon",
            "start x --watch-file gone.md",
            "status --vault ../bin",
        ],
    );
    t.note("over", "").note("task-one", "max_iterations: 1").until_idle();
    t.note("task-two", "max_iterations: 1").until_idle();
    t.rm(&t.live("task-one", "output.log"));
    text += &session(&t, &["attach", "attach nothing", "attach task", "attach over", "attach task-one"]);
    assert_snapshot!(text);
}

#[test]
fn init_overwrites_nothing_and_the_vault_is_found_from_below_or_beside() {
    let t = Test::without_vault("promise");
    t.write("AI_Employee_Vault/Ralph guide.md", "Mine.").write("src/deep/file", "");
    t.ralph(&["init"]).succeeds();
    assert_eq!(t.read("AI_Employee_Vault/Ralph guide.md"), "Mine.");
    assert!(t.exists("AI_Employee_Vault/.claude/skills/ralph-attach/SKILL.md") && !t.exists("Needs_Action"));

    t.write("AI_Employee_Vault/Needs_Action/task.md", t.read("AI_Employee_Vault/Templates/Ralph task.md"));
    let status = Running::start(t.command(RALPH).arg("status").current_dir(t.path("src/deep"))).finish();
    assert_has(status.succeeds().stdout, "task.md: it is a draft");
}

#[test]
fn start_runs_a_typed_check_unasked_in_a_watcher_that_outlives_it() {
    let t = Test::new("[ $N = 2 ] && touch fixed; echo '<promise>OK</promise>'");
    t.write(".ralph_stop", "");
    let output = t
        .ralph(&["start", "--prompt", "Fix it", "--verify", "ls fixed # 1", "--completion-promise", "OK", "--wait"])
        .succeeds();

    assert_has(output.stdout, "Iterations 2");
    assert_eq!(t.status("fix-it")["title"], "Fix it");
    assert!(t.overview()["watcher"]["pid"].is_number());
    assert_has(t.ralph(&["shutdown"]).succeeds().stdout, "shut down");
    wait_until("the watcher to go", || t.overview()["watcher"].is_null());
}

#[test]
fn start_goes_first_in_the_queue_and_wait_exits_3_without_success() {
    let t = Test::new("true").config("defaults: {max_iterations: 1}");
    t.note("urgent", "priority: urgent").ralph(&["start", "Same words", "--wait"]).exits(3);
    t.ralph(&["start", "Same words", "--wait"]).exits(3);
    assert_eq!(t.runs(), ["same-words 1", "urgent 1", "same-words-2 1"]);
}

#[test]
fn start_in_a_repository_works_there() {
    let t = Test::new("cat file.txt && promise");
    let repository = t.repository("project");
    let start = Running::start(
        t.command(RALPH).args(["start", "Look", "--wait"]).env("RALPH_VAULT", t.path("")).current_dir(&repository),
    );
    assert_has(start.finish().succeeds().stdout, "] first");
}

#[test]
fn start_gives_its_prompt_to_the_loop_that_a_watched_note_has() {
    let t = Test::new("grep -q 'File it' \"$PROMPT\" && mkdir Sent && mv \"$RALPH_TASK\" Sent/; true");
    t.note("mail", "max_iterations: 1").until_idle();
    t.ralph(&[
        "start",
        "File it",
        "--watch-file",
        "Needs_Action/mail.md",
        "--done-folder",
        "Sent",
        "--max-iterations",
        "3",
        "--wait",
    ])
    .succeeds();
    assert_eq!((t.runs(), t.list("Sent")), (vec!["mail 1".into(), "mail 2".into()], vec!["mail.md".into()]));
}

#[test]
fn resume_clears_every_kind_of_stop_but_only_of_the_loop_that_is_named() {
    let t = Test::new("gate go; [ $N = 2 ] && promise; true").config("parallel_per_workdir: 2");
    let _watcher = t.note("one", "").note("two", "").watch();
    t.wait_run("one 1")
        .wait_run("two 1")
        .control("one", "status", "stopped")
        .write(&t.live("one", "ralph_stop.md"), "");
    t.ralph(&["stop"]).succeeds();
    t.open("go").wait_status("one", "stopped");
    t.wait_status("two", "stopped");

    t.ralph(&["resume", "one"]).succeeds();
    t.wait_status("one", "succeeded");
    t.assert_status("two", "stopped", 1);
    t.ralph(&["start"]).succeeds();
    t.wait_status("two", "succeeded");
}

#[test]
fn iterate_runs_exactly_one_and_tell_reaches_it() {
    let t = Test::new("true");
    t.note("task", "").ralph(&["iterate"]).succeeds();
    t.wait_status("task", "stopped");
    t.ralph(&["tell", "task", "Use tabs."]).succeeds();
    t.ralph(&["iterate"]).succeeds();

    t.wait_run("task 2").wait_status("task", "stopped");
    assert_has(t.prompt("task", 2), "Use tabs.");
    assert_eq!(t.runs().len(), 2);
}

#[test]
fn history_is_newest_first_and_notices_what_was_deleted() {
    let t = Test::new("promise");
    let ids = |args: &[&str]| {
        t.ralph(args).succeeds().json().as_array().unwrap().iter().map(|one| one["title"].clone()).collect::<Vec<_>>()
    };
    for name in ["b", "c", "a"] {
        t.note(name, "").until_idle().succeeds();
        assert_eq!(ids(&["history", "--json", "--limit", "1"]), [name]);
    }
    t.rm(&t.ended("c", ""));
    assert_eq!(ids(&["history", "--json", "--limit", "2"]), ["a", "b"]);
}

#[test]
fn attach_follows_from_the_end_through_a_stop_to_the_banner() {
    let t = Test::new("echo \"early $N\"; gate $N; printf 'late \\033[31m%s\\n' $N; [ $N = 2 ] && promise; true");
    let watcher = t.note("task", "").watch();
    wait_until("the first line", || t.ralph(&["logs"]).stdout.contains("early 1"));
    let attach = t.spawn(&["attach"]);
    attach.wait_output("Attached");
    t.write(".ralph_stop", "");
    attach.wait_output("stopping");
    t.open("1");
    attach.wait_output("stopped");
    watcher.kill();
    attach.wait_output("No watcher");
    let _watcher = t.watch();
    attach.wait_output("running again");
    t.rm(".ralph_stop");
    attach.wait_output("early 2").wait_output("── running.");
    t.open("2");

    // The log and the status are two files, so their lines can come in either order.
    let text = shown(&t, attach.finish());
    assert_snapshot!(text.replace("[CLOCK] ── running.\n", ""));
}

#[test]
fn attach_follows_a_rotation_and_ctrl_c_only_detaches() {
    let t = Test::new(
        "gate flood; yes 0123456789012345678901234567890123456789 | head -c 4500000; echo; echo the end; gate go; promise",
    );
    let _watcher = t.note("task", "").watch();
    t.wait_run("task 1");
    let attach = t.spawn(&["attach"]);
    attach.wait_output("Attached");
    t.open("flood");
    attach.wait_output("the end").signal(Signal::INT);

    let output = attach.finish().succeeds();
    assert_eq!(output.stdout.matches("] 0123").count(), 4_500_000_usize.div_ceil(41));
    t.open("go").wait_status("task", "succeeded");
}

#[test]
fn status_watch_shows_each_change() {
    let t = Test::new("gate go; promise");
    let status = t.spawn(&["status", "--watch"]);
    status.wait_output("No watcher");
    let _watcher = t.note("task", "").watch();
    status.wait_output("running         ");
}

#[test]
fn the_hosts_state_is_private_whichever_command_comes_first() {
    use std::os::unix::fs::PermissionsExt;
    for command in [&["history"][..], &["status", "--all"], &["watch", "--until-idle"]] {
        let t = Test::new("");
        t.ralph(command).succeeds();
        let mode = t.outside("home/.local/state/ralph").metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{command:?}");
    }
}

#[test]
fn a_closed_pipe_is_a_clean_exit() {
    let t = Test::new("");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = t.command(RALPH).arg("status").stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn after_a_loop_has_ended_its_log_and_its_vault_are_easy_to_find() {
    let t = Test::new("echo all done; promise");
    t.note("task", "").until_idle().succeeds();
    assert_has(t.ralph(&["logs"]).succeeds().stdout, "all done");
    let elsewhere = Running::start(t.command(RALPH).arg("status").current_dir(t.outside("bin"))).finish().exits(1);
    assert_has(elsewhere.stderr, &format!("This machine has {}", t.outside("vault").display()));
}
