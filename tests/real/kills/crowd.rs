//! Many jobs at once under one watcher. `RALPH_JOBS` sets how many, and the costs are printed.

use std::fs::{self, File};
use std::time::Instant;

use crate::rig::{ROOT, measure, processes, setting, within};
use crate::support::{Test, wait_until};

#[test]
fn a_crowd_of_jobs_runs_at_once_and_survives_its_watcher() {
    within(&[ROOT], || {
        let jobs = setting("RALPH_JOBS").unwrap_or(50) as usize;
        let t = Test::new("flock --shared \"$T/gate\" sh -c : && promise")
            .tools("flock")
            .config(&format!("parallel: {jobs}\nparallel_per_workdir: {jobs}\nceilings: {{iterations_per_hour: 0}}"));
        let gate = File::create(t.outside("gate")).unwrap();
        gate.lock().unwrap();
        (0..jobs).for_each(|number| _ = t.note(&format!("task{number}"), ""));

        let began = Instant::now();
        let watcher = t.watch();
        wait_count(jobs, "started", || t.runs().len());
        println!("{jobs} jobs started in {:.1?}", began.elapsed());
        let supervisors = processes("supervise");
        let private: u64 = supervisors.iter().map(|pid| measure(pid, "smaps_rollup", "Anonymous:")).sum();
        println!("each supervisor: {} kB of its own", private / supervisors.len() as u64);
        println!(
            "the watcher: {} kB resident, {} descriptors",
            measure(watcher.pid(), "status", "VmRSS:"),
            fs::read_dir(format!("/proc/{}/fd", watcher.pid())).unwrap().count()
        );

        watcher.kill();
        let began = Instant::now();
        let _watcher = t.watch();
        wait_count(2 * jobs, "supervisors", || processes("supervise").len());
        println!("taken up by the next watcher in {:.1?}", began.elapsed());

        let began = Instant::now();
        drop(gate);
        wait_count(jobs, "done", || t.list("Done").len());
        println!("all done in {:.1?}", began.elapsed());
        assert_eq!(t.runs().len(), jobs);
    });
}

/// Waits for as long as the count keeps rising.
fn wait_count(wanted: usize, what: &str, count: impl Fn() -> usize) {
    while let reached = count()
        && reached < wanted
    {
        wait_until(&format!("more than {reached} {what}"), || count() > reached);
    }
}
