//! What grows with the vault, the repository, the number of loops and the years.

use std::fs;
use std::process::Stdio;

use crate::speed::{drops, time_gestures};
use crate::stage::{Runner, Stage, field, pause, threads, until};
use crate::stand_in::now;
use crate::table::{Table, samples};

/// Notes that wait behind a loop which keeps their workdir, and copies of one real ended loop.
fn filled(waiting: usize, ended: usize) -> Stage {
    let stage = Stage::vault("finish", "typing_pause: 0s\n");
    stage.drop_note("seed", "");
    stage.time(&["watch", "--until-idle"]);
    let seed = stage.ended("seed");
    let (id, status) =
        (seed.file_name().unwrap().to_str().unwrap(), fs::read_to_string(seed.join("status.json")).unwrap());
    for index in 0..ended {
        let copy = format!("old{index}-0000");
        fs::create_dir(stage.work(&format!("Ralph_History/{copy}"))).unwrap();
        fs::write(stage.work(&format!("Ralph_History/{copy}/status.json")), status.replace(id, &copy)).unwrap();
        fs::write(stage.work(&format!("Done/old{index}.md")), "Done long ago.\n").unwrap();
    }
    fs::create_dir(stage.work("busy")).unwrap();
    stage.drop_note("hold", "workdir: busy\npriority: urgent");
    let mail = "workdir: busy\ntype: email\nsubject: Re: the figures\nreceived: 2027-01-02T09:15:00\nstatus: pending";
    samples(waiting, |index| stage.drop_note(&format!("waiting{index}"), mail));
    rustix::fs::sync();
    stage
}

pub fn large_vault() {
    let commands: [&[&str]; 12] = [
        &["status"],
        &["status", "--json"],
        &["history", "--limit", "10"],
        &["logs", "seed"],
        &["diff", "seed"],
        &["undo", "seed"],
        &["land", "--all"],
        &["inspect", "hold.md"],
        &["tell", "hold", "Hello"],
        &["stop", "hold"],
        &["resume", "hold"],
        &["start", "Finish this"],
    ];
    let measure = |stage: &Stage| {
        let mut rows = vec![(
            "first `history`, which makes its index".to_owned(),
            vec![stage.time(&["history", "--limit", "10"])],
        )];
        let ready = samples(5, |index| {
            stage.drop_note(&format!("finish-early{index}"), "jump_queue: true");
            let (launched, mut watcher) = (now(), Runner::start(&mut stage.ralph(&["watch"])));
            let ready = until(1000, || stage.work(&format!("Done/finish-early{index}.md")).exists()) - launched;
            // Only the watcher: the next one takes up the loop that keeps the others waiting.
            watcher.0.kill().and_then(|()| watcher.0.wait()).unwrap();
            ready
        });
        rows.push(("watcher's launch to a first task done".into(), ready));
        let watcher = stage.watch();
        rows.push(("note dropped to agent started".into(), drops(stage, 100)));
        rows.extend(commands.map(|args| (format!("ralph {}", args.join(" ")), samples(15, |_| stage.time(args)))));
        let report = stage.ended("seed").join("report.md");
        let read = || fs::read_to_string(&report).unwrap();
        let tick = |_| {
            pause(500);
            let (text, ticked) = (read().replace("undo: false", "undo: true"), now());
            fs::write(&report, text).unwrap();
            until(200, || read().contains("undo: false")) - ticked
        };
        rows.push(("`undo` ticked in an old report, to its answer".into(), samples(1, tick)));
        rows.push(("the same in one of the latest".into(), samples(10, tick)));
        let grep = |_| {
            let (began, mut grep) = (now(), stage.command(which::which("grep").unwrap()));
            assert!(
                grep.args(["-r", "urgent", "Needs_Action"]).stdout(Stdio::piped()).output().unwrap().status.success()
            );
            now() - began
        };
        rows.push(("grep -r over the notes".into(), samples(15, grep)));
        rows.push((
            "the watcher's memory, MB".into(),
            vec![field(format!("/proc/{}/smaps_rollup", watcher.0.id()), "Pss") / 1000.0],
        ));
        stage.time(&["stop"]);
        stage.time(&["abort", "--all"]);
        until(10_000, || {
            !fs::read_dir(stage.work("Ralph_State"))
                .unwrap()
                .flatten()
                .any(|entry| entry.path().join("status.json").exists())
        });
        rows
    };
    let (small, large) = (measure(&filled(0, 0)), measure(&filled(10_000, 100_000)));
    let mut table = Table::new("An empty vault; 10,000 waiting and 100,000 ended, ms");
    for ((name, small), (_, large)) in small.iter().zip(&large) {
        table.base(name, small).row("  in the large vault", large);
    }
}

pub fn large_repository() {
    let mut table = Table::new("Exit to next start in a repository of 100,000 files, ms");
    let stage = Stage::vault("work", "");
    for index in 0..100_000 {
        fs::create_dir_all(stage.work(&format!("code/d{}", index / 100))).unwrap();
        fs::write(stage.work(&format!("code/d{}/f{}", index / 100, index % 100)), "").unwrap();
    }
    assert!(stage.command("git").args(["init", "-q", "code"]).status().unwrap().success());
    rustix::fs::sync();
    for (mode, name) in [("work", "the agent keeps to one file"), ("roam", "it changes a different file each time")] {
        stage.drop_note(mode, "workdir: code\nworktree: false\nmax_iterations: 60");
        stage.time(&["watch", "--until-idle"]);
        table.row(name, &stage.gaps());
        stage.time(&["abort", "--all"]);
        table.row("  the loop's end, with its list of changed files", &[stage.time(&["watch", "--until-idle"])]);
        fs::remove_file(stage.path("stamps")).unwrap();
    }
}

pub fn drain() {
    let mut table = Table::new("Draining a queue, ms per task");
    for count in [1000, 10_000] {
        let stage = Stage::vault("finish", "");
        samples(count, |index| stage.drop_note(&format!("task{index}"), ""));
        rustix::fs::sync();
        table.row(&format!("{count} notes"), &[stage.time(&["watch", "--until-idle"]) / count as f64]);
        assert_eq!(stage.stamps("start").len(), count);
    }
}

pub fn crowd() {
    let stage = Stage::vault("chatter", "parallel: 201\nparallel_per_workdir: 201\n");
    let watcher = stage.watch();
    samples(200, |index| stage.drop_note(&format!("task{index}"), ""));
    stage.start(199);
    pause(1000);
    let mut table = Table::new("Beside 200 loops that each log 10 lines a second, ms");
    time_gestures(&stage, &mut table, 20);
    table
        .base("the watcher's memory, MB (RSS)", &[field(format!("/proc/{}/status", watcher.0.id()), "VmRSS") / 1000.0]);
    table.base("with all its supervisors, MB (PSS)", &[watcher.megabytes("smaps_rollup", "Pss")]);
}

pub fn marathon() {
    let stage = Stage::vault("work", "");
    let watcher = stage.watch();
    stage.drop_note("task", "max_iterations: 1000");
    let folder = stage.live("task");
    let rows = [1000, 100_000].map(|count| {
        fs::write(folder.join("control.md"), format!("---\nmax_iterations: {count}\n---\n")).unwrap();
        let has_arrived =
            |status: String| status.contains("needs_review") && status.contains(&format!("\"iteration\": {count},"));
        until(200_000, || fs::read_to_string(folder.join("status.json")).is_ok_and(has_arrived));
        pause(6000);
        let files = |pid: &u32| fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count();
        let processes = watcher.processes();
        [
            watcher.megabytes("smaps_rollup", "Pss"),
            processes.iter().copied().flat_map(threads).count() as f64,
            processes.iter().map(files).sum::<usize>() as f64,
        ]
    });
    let mut table = Table::new("After 1,000 iterations, and after 100,000");
    for (index, name) in ["memory, MB (PSS)", "threads", "open files"].into_iter().enumerate() {
        table.base(name, &[rows[0][index]]).row("  after 100,000", &[rows[1][index]]);
    }
}
