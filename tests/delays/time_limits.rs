//! `timeout` and `idle_timeout`.

use crate::strays::{assert_no_strays, with_strays};
use crate::support::{Test, assert_has, is_alive, wait_until};

fn log(t: &Test) -> String {
    t.read(t.status("task")["log_file"].as_str().unwrap())
}

#[test]
fn a_silent_hang_is_ended() {
    let t = Test::new("echo $$ >\"$T/agent\"; exec sleep 600");
    t.note("task", "idle_timeout: 2s\nmax_iterations: 1").until_idle().exits(3);

    assert_has(log(&t), "timed out without output (idle_timeout)");
    assert!(!is_alive(t.pid("agent")));
}

#[test]
fn output_holds_off_the_idle_limit_but_not_the_total_one() {
    let t = Test::new("while :; do echo busy >&2; sleep 0.05; done");
    t.note("task", "idle_timeout: 3s\ntimeout: 4s\nmax_iterations: 1").until_idle().exits(3);
    assert_has(log(&t), "timed out (timeout)");
}

#[test]
fn a_check_that_hangs_fails_and_leaves_nothing() {
    let t = Test::new("promise").config("checks: {it: 'setsid sleep 600 & echo $! >../child; wait'}");
    t.note("task", "verify: it\ntimeout: 2s\nmax_iterations: 1").until_idle().exits(3);

    assert_has(log(&t), "Check failed: it timed out");
    assert!(!is_alive(t.pid("child")));
}

#[test]
fn a_claim_stands_in_the_last_iteration_while_stopping_and_after_a_timeout() {
    let t = Test::new("touch .ralph_stop; promise; sleep 600");
    t.note("task", "max_iterations: 1\ntimeout: 2s").until_idle().succeeds();
    t.assert_status("task", "succeeded", 1);
}

#[test]
fn no_child_outlives_a_time_limit() {
    let t = with_strays("trap '' TERM; exec sleep 600");
    t.note("task", "max_iterations: 2\ntimeout: 4s").until_idle().succeeds();
    assert_no_strays(&t);
}

#[test]
fn a_time_limit_holds_with_no_watcher() {
    let t = with_strays("exec sleep 600");
    let (watcher, supervisor) = (t.note("task", "timeout: 4s").watch(), t.pid("supervisor"));
    watcher.kill();

    wait_until("the supervisor to finish", || !is_alive(supervisor));
    assert_no_strays(&t);
}
