//! Iterations as jobs on a cluster of three nodes, each with room for one.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use rustix::process::{Pid, Signal, kill_process};

use crate::rig::{SLURM, processes, shell, within};
use crate::support::{Running, Test, assert_has, wait_for, wait_until};

/// No node sees another's processes, so a lock that all of an agent's hold is the sign of life.
const ON_A_NODE: &str = r#"
exec 9>"$T/$NAME.lock"
flock -n 9 || echo "$NAME $N" >>"$T/twins"
echo "$SLURMD_NODENAME" >"$T/$NAME.$N.node"
talk_until() { until [ -e "$T/gates/$1" ]; do echo busy; sleep 0.1; done; }
"#;

fn on_cluster(script: &str) -> Test {
    Test::new(&format!("{ON_A_NODE}{script}"))
        .tools("srun scancel flock")
        .env("SLURM_CONF", &std::env::var("SLURM_CONF").unwrap())
        .config("launcher: {slurm: {args: []}}\nparallel: 30\nparallel_per_workdir: 30")
}

fn node(t: &Test, name: &str, iteration: u32) -> String {
    let path = t.outside(&format!("{name}.{iteration}.node"));
    wait_for("an agent on a node", || Some(fs::read_to_string(&path).ok()?.strip_suffix('\n')?.into()))
}

/// Works the switch of the node on which the task's first iteration runs.
fn switch(t: &Test, order: &str) {
    let path = Path::new(&std::env::var("SLURM_CONF").unwrap()).with_file_name(node(t, "task", 1));
    fs::write(path.with_extension("switch"), format!("{order}\n")).unwrap();
}

fn jobs(t: &Test, state: &str) -> usize {
    shell(t, &format!("squeue --noheader --states {state}")).lines().count()
}

/// Takes every node, until the gate `free` opens.
fn occupy(t: &Test) -> Running {
    let wait = format!("until [ -e {} ]; do sleep 0.1; done", t.outside("gates/free").display());
    let blocker = Running::start(t.command("srun").args(["--nodes=3", "sh", "-c", &wait]));
    wait_until("the cluster to be full", || jobs(t, "running") == 1);
    blocker
}

#[track_caller]
fn assert_nothing_is_left(t: &Test) {
    shell(t, "flock -n task.lock true; [ ! -e twins ]");
    wait_until("the queue to be empty", || jobs(t, "pending,running") == 0);
}

#[track_caller]
fn assert_no_twin_once_srun_is_gone(t: &Test) {
    wait_until("srun to give up", || processes("--ntasks=1").is_empty());
    // Another task gets through in the time that a twin would have needed.
    t.note("other", "").wait_status("other", "succeeded");
    assert_eq!(t.runs(), ["task 1", "other 1"]);
}

#[test]
fn thirty_tasks_spread_over_all_nodes_with_their_checks() {
    within(&[SLURM], || {
        let t = on_cluster("gate go; promise").config("checks: {on_node: '[ $SLURMD_NODENAME ]'}");
        let names: Vec<String> = (1..=30).map(|number| format!("task{number}")).collect();
        names.iter().for_each(|name| _ = t.note(name, "verify: on_node"));
        let _watcher = t.watch();
        wait_until("three agents", || t.runs().len() == 3);
        t.open("go");

        names.iter().for_each(|name| _ = t.wait_status(name, "succeeded"));
        let nodes: BTreeSet<String> = names.iter().map(|name| node(&t, name, 1)).collect();
        assert_eq!((nodes.len(), t.runs().len()), (3, 30));
    });
}

#[test]
fn time_in_the_queue_is_shown_and_not_charged_even_across_watchers() {
    within(&[SLURM], || {
        let t = on_cluster("talk_until go; promise");
        let _blocker = occupy(&t);
        let watcher = t.note("task", "idle_timeout: 3s\ntimeout: 8s\nmax_iterations: 1").watch();
        assert_has(t.wait_status("task", "waiting")["reason"].to_string(), "Slurm's queue");
        wait_until("the job to be queued", || jobs(&t, "pending") == 1);
        watcher.kill();
        let _watcher = t.watch();
        wait_until("more than the time limit in the queue", || {
            shell(&t, "squeue --noheader --states pending --Format PendingTime").parse::<u32>().unwrap() > 8
        });
        t.assert_status("task", "waiting", 1);

        t.open("free").wait_status("task", "running");
        t.wait_run("task 1").open("go").wait_status("task", "succeeded");
        assert!(!t.read(&t.ended("task", "output.log")).contains("timed out"));
    });
}

#[test]
fn the_log_is_live_and_stop_and_approval_work() {
    within(&[SLURM], || {
        let t = on_cluster(
            "case $N in 1) talk_until go;; *) grep -q Postgres \"$PROMPT\" && move_to_done || echo '<ask>Which?</ask>';; esac",
        );
        let _watcher = t.note("task", "").watch();
        t.wait_run("task 1").spawn(&["attach", "task"]).wait_output("busy");
        t.ralph(&["stop", "task"]).succeeds();
        t.wait_status("task", "stopping");
        t.open("go").wait_status("task", "stopped");
        assert_nothing_is_left(&t);

        t.ralph(&["resume", "task"]).succeeds();
        t.request("task", 1);
        t.ralph(&["approve", "task", "--answer", "Postgres"]).succeeds();
        t.wait_status("task", "succeeded");
    });
}

#[test]
fn an_abort_leaves_no_job_or_process_wherever_the_job_is() {
    within(&[SLURM], || {
        for (is_queued, is_adopted) in [(false, false), (false, true), (true, false), (true, true)] {
            let t = on_cluster("(setsid sleep 600 &); echo $$ >\"$T/agent\"; exec sleep 600");
            let _blocker = is_queued.then(|| occupy(&t));
            let mut watcher = t.note("task", "").watch();
            if is_queued {
                wait_until("the job to be queued", || jobs(&t, "pending") == 1);
            } else {
                t.pid("agent");
            }
            if is_adopted {
                watcher.kill();
                watcher = t.watch();
            }
            t.ralph(&["abort", "task"]).succeeds();

            assert_eq!(t.wait_status("task", "aborted")["iteration"], u32::from(!is_queued));
            assert_nothing_is_left(t.open("free"));
            assert_eq!(t.runs().len(), usize::from(!is_queued));
            drop(watcher);
        }
    });
}

#[test]
fn the_next_watcher_takes_up_a_running_job() {
    within(&[SLURM], || {
        let t = on_cluster("gate go; promise");
        let watcher = t.note("task", "").watch();
        t.wait_run("task 1");
        watcher.kill();
        let _watcher = t.watch();

        t.open("go").wait_status("task", "succeeded");
        assert_eq!(t.runs(), ["task 1"]);
    });
}

#[test]
fn a_job_goes_on_when_its_local_supervisor_is_killed() {
    within(&[SLURM], || {
        let t = on_cluster("gate go; promise");
        let _watcher = t.note("task", "").watch();
        t.wait_run("task 1");
        let is_local = |pid: &Pid| !processes("--ntasks=1").contains(pid);
        for supervisor in processes("supervise").into_iter().filter(is_local) {
            kill_process(supervisor, Signal::KILL).unwrap();
        }

        t.open("go").wait_status("task", "succeeded");
        assert_eq!(t.runs(), ["task 1"]);
    });
}

#[test]
fn an_agent_whose_supervisor_dies_on_the_node_gets_no_twin() {
    within(&[SLURM], || {
        let t = on_cluster("[ $NAME$N = task1 ] && kill -9 $PPID && exec >&- 2>&- && gate go; promise");
        let _watcher = t.note("task", "").watch();
        assert_no_twin_once_srun_is_gone(t.wait_run("task 1"));
        assert_eq!(t.open("go").wait_status("task", "succeeded")["iteration"], 2);
        assert_nothing_is_left(&t);
    });
}

#[test]
fn a_worktree_is_set_up_and_worked_in_on_the_nodes() {
    within(&[SLURM], || {
        let t = on_cluster("cp node copy; promise");
        let code = t.repository("code");
        let t = t
            .config(&format!("workdirs: [{}]", code.display()))
            .config("checks: {install: 'echo $SLURMD_NODENAME >node'}");
        t.note("task", "workdir: ../code\nsetup: install").until_idle().succeeds();

        let copy = t.git(&code, &format!("show ralph/{}:copy", t.id("task")));
        assert!(["n1", "n2", "n3"].contains(&&*copy), "{copy}");
    });
}

#[test]
fn a_node_that_loses_power_costs_an_iteration_and_gives_no_success() {
    within(&[SLURM], || {
        let t = on_cluster("promise; [ $N = 1 ] && exec sleep 600; true");
        let _watcher = t.note("task", "").watch();
        let log = t.path(&t.live("task", "output.log"));
        wait_until("the promise", || fs::read_to_string(&log).is_ok_and(|log| log.contains("<promise>")));
        switch(&t, "power-off");

        assert_eq!(t.wait_status("task", "succeeded")["iteration"], 2);
        assert_ne!(node(&t, "task", 1), node(&t, "task", 2));
        assert_nothing_is_left(&t);
    });
}

#[test]
fn an_agent_on_a_node_that_slurm_has_given_up_gets_no_twin() {
    within(&[SLURM], || {
        let t = on_cluster("if [ $NAME$N = task1 ]; then gate go; echo late words; else promise; fi");
        let _watcher = t.note("task", "").watch();
        switch(&t, "kill-daemon");
        assert_no_twin_once_srun_is_gone(&t);

        assert_eq!(t.open("go").wait_status("task", "succeeded")["iteration"], 2);
        assert_has(t.prompt("task", 2), "late words");
        assert_nothing_is_left(&t);
    });
}

#[test]
fn a_refused_job_or_a_missing_srun_is_named_and_costs_no_iteration() {
    within(&[SLURM], || {
        let t = on_cluster("promise").config("launcher: {slurm: {args: [--partition=none]}}");
        t.note("task", "").until_idle().exits(3);
        t.assert_status("task", "needs_review", 0);
        assert_has(t.read(&t.request("task", 1)), "Invalid partition name");

        fs::remove_file(t.outside("bin/srun")).unwrap();
        t.answer(&t.request("task", 1), "Approved").until_idle().exits(3);
        t.assert_status("task", "needs_review", 0);
        assert_has(t.read(&t.request("task", 2)), "cannot run srun");

        let t = t.tools("srun").config("launcher: {slurm: {args: []}}");
        t.answer(&t.request("task", 2), "Approved").until_idle().succeeds();
        t.assert_status("task", "succeeded", 1);
    });
}
