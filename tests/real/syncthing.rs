//! A vault that is steered from a second copy, through two real Syncthing peers.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Deref;
use std::os::unix::fs::symlink;

use crate::rig::{SYNCTHING, setting, shell, within};
use crate::support::{Running, Test, assert_has, is_alive, wait_until};

/// The copy whose watcher runs the tasks, and another with a home and host state of its own.
struct Pair {
    watcher: Running,
    near: Test,
    far: Test,
}

impl Deref for Pair {
    type Target = Test;

    fn deref(&self) -> &Test {
        &self.near
    }
}

impl Pair {
    fn new(script: &str) -> Self {
        let [near, far] = ["VAULT_A", "VAULT_B"].map(|copy| {
            let t = Test::without_vault(script).config("ceilings: {iterations_per_hour: 0}");
            fs::remove_dir(t.outside("vault")).unwrap();
            symlink(std::env::var(copy).unwrap(), t.outside("vault")).unwrap();
            t.config("parallel_per_workdir: 4")
        });
        near.ralph(&["init"]).succeeds();
        let pair = Self { watcher: near.watch(), near, far };
        pair.link("settle");
        pair
    }

    /// `pause`, `resume` or `settle`
    fn link(&self, order: &str) {
        shell(self, &format!("syncthing-ctl {order}"));
    }

    /// Waits until the far copy shows a status, and the loop's `control.md` is there to edit.
    #[track_caller]
    fn far_status(&self, name: &str, wanted: &str) -> &Test {
        self.far.wait_status(name, wanted);
        self.link("settle");
        &self.far
    }
}

/// An edit of `status.json`.
fn ask_to_stop(json: String) -> String {
    let mut status: serde_json::Value = serde_json::from_str(&json).unwrap();
    status["status"] = "stopped".into();
    status.to_string()
}

#[test]
fn every_gesture_works_from_the_far_side() {
    within(&[SYNCTHING], || {
        let t = Pair::new("gate $N");
        t.far.note("task", "max_iterations: 2");
        t.far_status("task", "running").control("task", "status", "stopped");
        t.wait_status("task", "stopping");
        t.open("1").open("2").open("3");

        t.far_status("task", "stopped").control("task", "status", "running");
        t.far_status("task", "needs_review").control("task", "max_iterations", "3");
        t.far.answer(&t.far.request("task", 2), "Approved");
        t.wait_run("task 4");
        t.far_status("task", "running").mv("Needs_Action/task.md", "Ralph_History/task.md");

        t.far_status("task", "aborted");
        assert_eq!(t.runs(), ["task 1", "task 2", "task 3", "task 4"]);
        assert_has(t.far.read(&t.far.ended("task", "report.md")), "**Aborted**");
        assert!(!t.far.exists(&t.far.live("task", "")));
    });
}

#[test]
fn commands_work_on_the_far_copy_and_run_nothing_there() {
    within(&[SYNCTHING], || {
        let t = Pair::new("echo \"words $N\"; gate $N; [ $N = 2 ] && promise; true");
        let started = t.far.ralph(&["start", "task", "--requires-approval"]).succeeds();
        assert_has(started.stdout, "This vault is run by");
        t.far_status("task", "needs_approval").ralph(&["approve", "task"]).succeeds();
        assert_eq!(t.far_status("task", "running").overview()["loops"][0]["status"], "running");

        let attached = t.far.spawn(&["attach", "task"]);
        attached.wait_output("Attached");
        t.far.ralph(&["stop"]).succeeds();
        t.wait_status("task", "stopping");
        t.open("1");
        t.far_status("task", "stopped").ralph(&["resume"]).succeeds();
        attached.wait_output("words 2");
        t.open("2");

        assert_has(attached.finish().succeeds().stdout, "succeeded");
        assert_eq!((t.runs().len(), t.far.runs().len()), (2, 0));
    });
}

#[test]
fn an_edit_that_races_the_move_to_done_is_kept_and_not_run_again() {
    within(&[SYNCTHING], || {
        // An edit in the last 20 ms of a loop cannot be told from one after its end.
        let t = Pair::new("gate go; sleep 0.1; promise");
        t.far.note("task", "");
        t.far_status("task", "running");
        t.link("pause");
        t.far.edit("Needs_Action/task.md", |text| text + "An afterthought.\n");
        t.open("go").wait_status("task", "succeeded");
        t.link("resume");
        t.link("settle");

        t.far.note("later", "");
        t.wait_status("later", "succeeded");
        assert_eq!(t.runs(), ["task 1", "later 1"]);
        assert_has(shell(&t, "cat vault/Needs_Action/*.md vault/Done/*.md"), "An afterthought.");
    });
}

#[test]
fn what_is_done_offline_takes_effect_afterwards() {
    within(&[SYNCTHING], || {
        let t = Pair::new("[ $NAME = new ] && promise || gate $NAME.$N");
        let names = ["stopped", "aborted", "renamed"];
        names.iter().for_each(|name| _ = t.far.note(name, ""));
        names.iter().for_each(|name| _ = t.far_status(name, "running"));
        t.link("pause");
        t.far.edit(&t.live("stopped", "status.json"), ask_to_stop);
        t.far.control("aborted", "status", "aborted");
        t.far.mv("Needs_Action/renamed.md", "Needs_Action/sub/other.md").note("new", "");
        // Meanwhile the watcher rewrites the file that was edited.
        t.open("stopped.1").wait_run("stopped 2");
        t.link("resume");

        t.wait_status("stopped", "stopping");
        t.wait_status("aborted", "aborted");
        t.wait_status("new", "succeeded");
        wait_until("the rename", || t.status("renamed")["task"] == "Needs_Action/sub/other.md");
        t.open("renamed.1").wait_run("other 2");
        assert!(t.loops("other").is_empty());
    });
}

#[test]
fn only_the_owner_runs_tasks_until_another_copy_takes_over() {
    within(&[SYNCTHING], || {
        let t = Pair::new("echo $$ >\"$T/agent\"; gate go; promise");
        t.note("task", "");
        let agent = t.pid("agent");
        assert_has(t.far_status("task", "running").until_idle().exits(1).stderr, "--take-over");
        assert!(t.far.runs().is_empty());

        let (near, far) = (&t.near, &t.far);
        let _successor = far.spawn(&["watch", "--take-over"]);
        far.wait_run("task 2");
        assert!(!is_alive(agent), "two agents work on one loop");
        assert_has(t.watcher.finish().exits(1).stderr, "stands down");

        far.open("go");
        assert_eq!(near.wait_status("task", "succeeded")["iteration"], 2);
        assert_eq!((near.runs().len(), far.runs().len()), (1, 1));
    });
}

/// `RALPH_STOPS` sets how many. The loops iterate twice a second, so their files never rest.
#[test]
fn every_stop_from_the_far_side_takes_effect_and_no_task_runs_twice() {
    within(&[SYNCTHING], || {
        let t = Pair::new("sleep 0.5");
        let names: Vec<_> = (0..setting("RALPH_STOPS").unwrap_or(4)).map(|n| format!("task{n}")).collect();
        for batch in names.chunks(4) {
            batch.iter().for_each(|name| _ = t.far.note(name, "max_iterations: 100"));
            for (way, name) in batch.iter().enumerate() {
                let file = |file| t.far.live(name, file);
                match way {
                    0 => t.far.control(name, "status", "stopped"),
                    1 => t.far.write(&file("ralph_stop.md"), ""),
                    2 => t.far.write(&file(".ralph_stop"), ""),
                    _ => t.far.edit(&file("status.json"), ask_to_stop),
                };
            }
            batch.iter().for_each(|name| _ = t.wait_status(name, "stopped"));
            for name in batch {
                t.far.mv(&format!("Needs_Action/{name}.md"), &format!("Done/{name}.md"));
            }
            batch.iter().for_each(|name| _ = t.wait_status(name, "succeeded"));
        }
        t.link("settle");

        let runs = t.runs();
        assert_eq!(runs.iter().collect::<BTreeSet<_>>().len(), runs.len());
        assert!(names.iter().all(|name| t.far.loops(name).len() == 1));
        println!("{} stops took effect, in {} iterations", names.len(), runs.len());
    });
}

#[test]
fn twenty_branches_land_by_ticks_and_the_target_always_passes() {
    // Four tasks write the same file, and `a` and `b` fail together. Follow-ups mend both.
    const AGENT: &str = r#"case $NAME in
        land-*) sed -i '/^[<=>]\{7\}/d' shared; ls a b && touch truce; git add -A; git commit -qm mended;;
        same*) echo $NAME >>shared;;
        *) touch $NAME;;
        esac; promise"#;
    const CHECK: &str = "! grep -s '^<<<' shared && { ls truce || ! ls a b; }";
    within(&[SYNCTHING], || {
        let mut t = Pair::new(AGENT);
        let code = t.repository("code");
        let config = serde_json::json!({"projects": {code.to_str().unwrap(): {"verify": CHECK}}, "typing_pause": "1s"});
        drop(t.watcher);
        t.near = t.near.config(&config.to_string());
        t.watcher = t.near.watch();
        let kinds = [("same", 4), ("other", 14)].into_iter();
        let numbered = kinds.flat_map(|(kind, count)| (1..=count).map(move |number| format!("{kind}{number}")));
        let names: Vec<String> = numbered.chain(["a".into(), "b".into()]).collect();
        names.iter().for_each(|name| _ = t.note(name, &format!("workdir: {}", code.display())));
        names.iter().for_each(|name| _ = t.far.wait_status(name, "succeeded"));
        t.link("settle");
        for name in &names {
            t.far.edit(&t.far.ended(name, "report.md"), |report| report.replace("\nland: false", "\nland: true"));
        }
        for count in 1..=names.len() {
            let landed = || names.iter().filter(|name| t.far.status(name)["landed"].is_string()).count();
            wait_until(&format!("{count} landings"), || landed() >= count);
        }

        let shared = fs::read_to_string(code.join("shared")).unwrap();
        assert!(names.iter().all(|name| code.join(name).exists() || shared.lines().any(|line| line == name)));
        assert_eq!(t.git(&code, "branch"), "* main");
        for position in t.git(&code, "reflog main --format=%H").lines() {
            t.git(&code, &format!("checkout -q {position}"));
            shell(&t, &format!("cd {} && {CHECK}", code.display()));
        }
    });
}
