//! Latency and weight, in a small vault.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use crate::peers::{self, Floor};
use crate::stage::{Runner, Stage, pause, until};
use crate::stand_in::now;
use crate::table::{Table, samples};

/// Each sample starts from rest, as a person's gesture does.
const REST_MS: u64 = 40;

type Setup<'a> = &'a dyn Fn() -> (Stage, Command);

pub fn drops(stage: &Stage, count: usize) -> Vec<f64> {
    samples(count, |index| {
        pause(REST_MS);
        stage.time_to_start(|| stage.drop_note(&format!("finish{index}"), ""))
    })
}

pub fn drop_to_start() {
    let mut table = Table::new("Note dropped to agent started, ms");
    let stage = Stage::vault("finish", "");
    let watcher = stage.watch();
    table.row("ralph", &drops(&stage, 100));
    drop(watcher);
    let floor = Floor::new("finish");
    table.row(
        "floor: a synced write and a spawn",
        &samples(100, |_| {
            pause(REST_MS);
            floor.stage.time_to_start(|| floor.iterate())
        }),
    );
    table.row(
        "ralph-orchestrator, from its launch",
        &samples(30, |_| {
            let (stage, mut command) = peers::orchestrator("hold", 1);
            rustix::fs::sync();
            pause(REST_MS);
            let (launched, _runner) = (now(), Runner::start(&mut command));
            stage.start(0).0 - launched
        }),
    );
    let (stage, mut command) = peers::watchexec();
    let _runner = Runner::start(&mut command);
    pause(500);
    table.row("watchexec", &drops(&stage, 20));
}

fn gaps((stage, mut command): (Stage, Command)) -> Vec<f64> {
    command.status().unwrap();
    stage.gaps()
}

fn ralph(mode: &'static str, front: &str) -> (Stage, Command) {
    let stage = Stage::vault(mode, "");
    stage.drop_note("task", front);
    let command = stage.ralph(&["watch", "--until-idle"]);
    (stage, command)
}

pub fn gap() {
    // In turns, so that a change in the machine's load hits all alike.
    let mut rows = [Vec::new(), Vec::new(), Vec::new()];
    for _ in 0..5 {
        rows[0].extend(gaps(ralph("work", "max_iterations: 100")));
        let floor = Floor::new("work");
        samples(100, |_| floor.iterate());
        rows[1].extend(floor.stage.gaps());
        rows[2].extend(gaps(peers::ralphy("work", 100)));
    }
    Table::new("One agent's exit to the next one's start, ms")
        .row("ralph, the count durable", &rows[0])
        .row("floor: a synced write and a spawn", &rows[1])
        .row("ralphy, nothing durable", &rows[2])
        .row("ralph-orchestrator", &gaps(peers::orchestrator("work", 5)));
}

pub fn at_rest() {
    let measure = |(stage, mut command): (Stage, Command), has_agent: bool| {
        let runner = Runner::start(&mut command);
        has_agent.then(|| stage.start(0));
        // Ralph's dashboard follows a change by up to 5 s.
        pause(6000);
        let before = runner.context_switches();
        pause(10_000);
        let wake_ups = runner.context_switches() - before;
        [runner.megabytes("smaps_rollup", "Pss"), runner.megabytes("smaps_rollup", "Pss_Anon"), wake_ups]
    };
    let idle = Stage::vault("hold", "");
    let watch = idle.ralph(&["watch"]);
    let rows = [
        ("ralph, all its processes", measure(ralph("hold", ""), true)),
        ("ralph, idle", measure((idle, watch), false)),
        ("ralph-orchestrator", measure(peers::orchestrator("hold", 1), true)),
        ("ralphy", measure(peers::ralphy("hold", 1), true)),
    ];
    for (index, title) in [
        "Memory while a silent agent works, MB (PSS)",
        "The part that is not mapped from files, MB",
        "Wake-ups in 10 s of that",
    ]
    .into_iter()
    .enumerate()
    {
        let mut table = Table::new(title);
        rows.iter().for_each(|(name, values)| _ = table.row(name, &[values[index]]));
    }
}

pub fn flood() {
    let measure = |(_stage, mut command): (Stage, Command)| {
        let (began, mut runner, mut peak) = (now(), Runner::start(&mut command), 0.0_f64);
        let ended = until(10_000, || {
            peak = peak.max(runner.megabytes("smaps_rollup", "Pss"));
            runner.0.try_wait().unwrap().is_some()
        });
        [(ended - began) / 1000.0, peak]
    };
    let through_cat = || {
        let stage = Stage::new("plain");
        let mut command = stage.command("sh");
        command.args(["-c", &format!("claude | {} >out", which::which("cat").unwrap().display())]);
        (stage, command)
    };
    let runners: [(&str, Setup); 5] = [
        ("ralph, plain", &|| ralph("plain", "")),
        ("ralph, as Claude Code's JSON stream", &|| ralph("json", "agent: claude")),
        ("floor: through cat into a file", &through_cat),
        ("ralph-orchestrator, plain", &|| peers::orchestrator("plain", 1)),
        ("ralphy, JSON stream", &|| peers::ralphy("json", 1)),
    ];
    let rows = runners.map(|(name, runner)| (name, [(); 3].map(|()| measure(runner()))));
    for (index, title) in
        ["200 MB of output, seconds", "Its peak memory, MB (PSS, every 10 ms)"].into_iter().enumerate()
    {
        let mut table = Table::new(title);
        rows.iter().for_each(|(name, runs)| _ = table.row(name, &runs.map(|run| run[index])));
    }
}

/// Times an approval, a stop and an abort of one loop after another, in a vault with a watcher.
pub fn time_gestures(stage: &Stage, table: &mut Table, count: usize) {
    let mut rows = [Vec::new(), Vec::new(), Vec::new()];
    let at = |gesture: &dyn Fn() -> std::io::Result<()>| {
        pause(REST_MS);
        let made = now();
        gesture().unwrap();
        made
    };
    for index in 0..count {
        let name = format!("hold{index}");
        stage.drop_note(&name, "requires_approval: true");
        let folder = stage.live(&name);
        let request = format!("APPROVAL_{}_1.md", folder.file_name().unwrap().display());
        let [from, to] =
            ["Pending_Approval", "Approved"].map(|place| stage.work(&format!("Ralph_State/{place}/{request}")));
        rows[0].push(stage.time_to_start(|| at(&|| fs::rename(&from, &to))));

        let stopped = at(&|| fs::write(folder.join(".ralph_stop"), ""));
        rows[1].push(
            until(100, || fs::read_to_string(folder.join("status.json")).unwrap().contains("\"stopping\"")) - stopped,
        );

        let agent = format!("/proc/{}", stage.stamps("start").last().unwrap().1);
        let aborted = at(&|| {
            fs::rename(stage.work(&format!("Needs_Action/{name}.md")), stage.work(&format!("Ralph_History/{name}.md")))
        });
        rows[2].push(until(100, || !Path::new(&agent).exists()) - aborted);
        until(1000, || !folder.exists());
    }
    table
        .base("approval, to the agent's start", &rows[0])
        .base("stop, to status.json", &rows[1])
        .base("abort, to the agent's end", &rows[2]);
}

pub fn gestures() {
    let stage = Stage::vault("hold", "");
    let _watcher = stage.watch();
    time_gestures(&stage, &mut Table::new("Gesture to effect, ms"), 40);
}

pub fn attach() {
    let stage = Stage::vault("chatter", "");
    let _watcher = stage.watch();
    stage.drop_note("task", "");
    stage.live("task");
    let mut attach = Runner::start(stage.ralph(&["attach"]).stdout(Stdio::piped()));
    let lines = BufReader::new(attach.0.stdout.take().unwrap()).lines().map_while(Result::ok);
    let delays: Vec<f64> =
        lines.filter_map(|line| Some(now() - line.split_once("said at ")?.1.parse::<f64>().ok()?)).take(50).collect();
    Table::new("A line from the agent to `ralph attach`, ms").row("ralph", &delays);
}
