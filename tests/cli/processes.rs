//! Output, crashes and signals.

use std::fs;

use rustix::process::Signal;

use crate::strays::kill;
use crate::support::{RALPH, Running, Test, assert_has, is_alive, wait_until};

fn log(t: &Test) -> String {
    t.read(t.status("task")["log_file"].as_str().unwrap())
}

#[test]
fn an_agent_that_closes_its_output_is_still_waited_for() {
    let t = Test::new("exec >&- 2>&-; echo $$ >\"$T/agent\"; gate go; move_to_done");
    let watcher = t.note("task", "").spawn(&["watch", "--until-idle"]);
    t.pid("agent");
    t.open("go");

    watcher.finish().succeeds();
    t.assert_status("task", "succeeded", 1);
}

#[test]
fn a_signal_to_the_agents_group_spares_its_supervisor() {
    let t = Test::new("promise; kill -9 0");
    t.note("task", "").until_idle().succeeds();
    t.assert_status("task", "succeeded", 1);
}

#[test]
fn invalid_utf8_hides_no_promise() {
    let t = Test::new(r"printf 'caf\351 \377\376\000\n'; printf '\303' >&2; promise");
    t.note("task", "").until_idle().succeeds();
    assert_has(log(&t), "caf\u{fffd}");
}

#[test]
fn a_prompt_of_300_kb_arrives_whole_and_need_not_be_read() {
    let text = "A line of the task.\n".repeat(15_000);
    let t = Test::new("promise");
    t.write("Needs_Action/task.md", &text).until_idle().succeeds();
    assert!(t.prompt("task", 1).contains(text.trim_end()));

    let talk = "yes | head -c 1000000; echo; echo \"<promise>TASK_COMPLETE</promise>\"";
    let t = t.config(&format!("agents: {{scripted: {{command: [sh, -c, '{talk}']}}}}"));
    t.write("Needs_Action/unread.md", &text).until_idle().succeeds();
    t.assert_status("unread", "succeeded", 1);
}

#[test]
fn the_log_is_bounded_and_keeps_the_end() {
    let t = Test::new("yes 'a line of output' | head -c 20000000; echo; echo the end; promise");
    t.note("task", "").until_idle().succeeds();

    let size = |file| t.path(&t.ended("task", file)).metadata().unwrap().len() >> 20;
    assert_eq!((size("output.1.log"), size("output.log") <= 4), (4, true));
    assert_has(t.read(&t.ended("task", "output.1.log")) + &log(&t), "the end\n");
}

#[test]
fn a_check_that_floods_passes_on_only_its_end() {
    let t = Test::new("promise").config("checks: {it: 'yes | head -c 9000000; echo why; false'}");
    t.note("task", "verify: it\nmax_iterations: 2").until_idle().exits(3);

    let prompt = t.prompt("task", 2);
    assert_has(&prompt, "y\nwhy\n");
    assert!(prompt.len() < 20_000, "{} bytes", prompt.len());
}

#[test]
fn a_cap_holds_through_a_kill_in_every_iteration() {
    let t = Test::new("echo $PPID >\"$T/supervisor$N\"; gate $N");
    t.note("task", "max_iterations: 4");
    for number in 1..=4 {
        let watcher = t.watch();
        let supervisor = t.pid(&format!("supervisor{number}"));
        watcher.kill();
        if number % 2 == 0 {
            kill(supervisor);
        }
        t.open(&number.to_string());
    }
    t.until_idle().exits(3);

    t.assert_status("task", "needs_review", 4);
    assert_eq!(t.runs(), ["task 1", "task 2", "task 3", "task 4"]);
}

#[test]
fn an_iteration_outlives_its_watcher_and_the_next_takes_up_the_result() {
    for next_comes_early in [true, false] {
        let t = Test::new("echo $PPID >\"$T/supervisor\"; gate go; promise");
        let (watcher, supervisor) = (t.note("task", "").watch(), t.pid("supervisor"));
        watcher.kill();
        let _early = next_comes_early.then(|| t.watch());
        t.open("go");
        wait_until("the supervisor to finish", || !is_alive(supervisor));
        let _late = (!next_comes_early).then(|| t.watch());

        t.wait_status("task", "succeeded");
        assert_eq!(t.runs(), ["task 1"]);
    }
}

#[test]
fn one_interrupt_lets_the_iteration_finish() {
    let t = Test::new("gate go; touch finished");
    let watcher = t.note("task", "").watch();
    t.wait_run("task 1");
    watcher.signal(Signal::INT).wait_output("shutting down");
    t.open("go");

    watcher.finish().succeeds();
    t.assert_status("task", "stopped", 1);
    assert!(t.exists("finished"));
}

#[test]
fn a_watcher_goes_on_when_its_binary_is_replaced() {
    let t = Test::new("gate go; promise").config("parallel_per_workdir: 4");
    let binary = t.outside("bin/ralph");
    // Copied by another process: a file that this one has open for writing could not be run.
    Running::start(t.command("cp").arg(RALPH).arg(&binary)).finish().succeeds();
    let watcher = Running::start(t.command(&binary).arg("watch"));
    watcher.wait_output("watching");
    fs::rename(t.script("upgrade", "exit 1"), binary).unwrap();

    // Three at once need supervisors that were not there before.
    let names = ["a", "b", "c"];
    names.iter().for_each(|name| _ = t.note(name, "").wait_run(&format!("{name} 1")));
    t.open("go");
    names.iter().for_each(|name| _ = t.wait_status(name, "succeeded"));
}
