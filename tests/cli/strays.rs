//! No child outlives its iteration, however it slips away and whatever crashes.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Test, assert_has, is_alive, wait_until};

/// Ways for a child to slip away from its parent, as commands that run `$CHILD`.
const ESCAPES: [&str; 4] = [
    "sh -c \"$CHILD\" &",
    "setsid sh -c \"$CHILD\" >/dev/null 2>&1 &",
    "(setsid sh -c \"($CHILD_OF_CHILD) &\" &) &",
    "env -i PATH=\"$PATH\" setsid sh -c \"$CHILD\" <&- >&- 2>&- &",
];
/// Only SIGKILL ends this one, and that comes after a real delay.
const STUBBORN: &str = "setsid sh -c \"trap '' TERM HUP INT; $CHILD\" &";

/// The first iteration leaves a child for each escape, and then does `rest`.
/// The second gives its promise only if all of the first one's processes are gone.
pub fn with_strays(rest: &str) -> Test {
    let escapes: Vec<_> = ESCAPES.into_iter().chain(crate::WAITS_OUT_DELAYS.then_some(STUBBORN)).collect();
    let (escapes, count) = (escapes.join("\n"), escapes.len());
    Test::new(&format!(
        r#"
        if [ $N = 2 ]; then
            for pid in $(cat "$T/strays" "$T/agent"); do grep -s ') [^Z] ' /proc/$pid/stat && exit; done
            promise; exit
        fi
        CHILD="echo \$\$ >>$T/strays; exec sleep 600"; CHILD_OF_CHILD="sh -c '$CHILD'"
        {escapes}
        until [ "$(grep -sc . "$T/strays")" = {count} ]; do sleep 0.01; done
        echo $PPID >"$T/supervisor"; echo $$ >"$T/agent"
        {rest}"#
    ))
}

#[track_caller]
pub fn assert_no_strays(t: &Test) {
    let strays = fs::read_to_string(t.outside("strays")).unwrap();
    let pids = strays.lines().map(|pid| pid.parse().unwrap()).chain([t.pid("agent")]);
    assert_eq!(pids.filter(|&pid| is_alive(pid)).collect::<Vec<_>>(), [0; 0]);
}

pub fn kill(pid: i32) {
    kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
    wait_until("a killed process to go", || !is_alive(pid));
}

#[test]
fn no_child_outlives_its_iteration_or_holds_it_up() {
    let t = with_strays("");
    t.note("task", "max_iterations: 2").until_idle().succeeds();
    assert_no_strays(&t);
}

#[test]
fn an_abort_gives_the_agent_time_to_tidy_up_and_leaves_nothing() {
    let t = with_strays("trap 'sleep 0.3 && touch tidied; exit' TERM; echo $$ >\"$T/ready\"; sleep 600 & wait");
    let watcher = t.note("task", "").spawn(&["watch", "--until-idle"]);
    t.pid("ready");
    t.ralph(&["abort", "task"]).succeeds();

    watcher.finish().exits(3);
    t.assert_status("task", "aborted", 1);
    assert_no_strays(&t);
    assert!(t.exists("tidied"));
}

#[test]
fn an_adopted_job_can_be_aborted() {
    let t = with_strays("exec sleep 600");
    let watcher = t.note("task", "").watch();
    t.pid("agent");
    watcher.kill();
    let _watcher = t.watch();
    t.ralph(&["abort", "task"]).succeeds();

    t.wait_status("task", "aborted");
    assert_no_strays(&t);
}

#[test]
fn what_a_killed_supervisor_left_is_ended_before_the_next_agent_starts() {
    let t = with_strays("exec sleep 600");
    let watcher = t.note("task", "max_iterations: 2").spawn(&["watch", "--until-idle"]);
    t.pid("agent");
    kill(t.pid("supervisor"));

    watcher.finish().succeeds();
    assert_has(t.prompt("task", 2), "cut short by a crash");
}

#[test]
fn the_same_holds_if_the_watcher_was_killed_too() {
    let t = with_strays("exec sleep 600");
    let watcher = t.note("task", "max_iterations: 2").watch();
    t.pid("agent");
    watcher.kill();
    kill(t.pid("supervisor"));

    t.until_idle().succeeds();
    assert_no_strays(&t);
}

#[test]
fn the_same_holds_if_the_hosts_state_was_wiped_first() {
    let t = with_strays("exec sleep 600");
    let _watcher = t.note("task", "max_iterations: 2").watch();
    t.pid("agent");
    t.wait_status("task", "running");
    fs::rename(t.outside("home/.local/state"), t.outside("trash")).unwrap();
    kill(t.pid("supervisor"));

    t.wait_status("task", "succeeded");
    assert_no_strays(&t);
}

#[test]
fn a_second_interrupt_ends_it_and_the_loop_goes_on_later() {
    let t = with_strays("exec sleep 600");
    let watcher = t.note("task", "max_iterations: 2").watch();
    t.pid("agent");
    watcher.signal(Signal::INT).wait_output("shutting down").signal(Signal::INT);

    watcher.finish().succeeds();
    assert_no_strays(&t);
    t.until_idle().succeeds();
}
