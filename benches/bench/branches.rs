//! Worktrees and landing, beside the git commands that a person would type.

use std::ffi::OsString;
use std::fs;

use ralph::process::Signals;
use ralph::sandbox::Protect;
use ralph::workspace::worktree::{Checkout, Secrets, Worktree};

use crate::stage::{Stage, pause};
use crate::stand_in::now;
use crate::table::Table;

const BRANCHES: usize = 20;
const CHECKS: [(&str, &str, usize); 3] = [
    ("takes no time", "true", 9),
    ("keeps one core busy", "i=0; while [ $i -lt 400000 ]; do i=$((i + 1)); done", 3),
    ("keeps two cores busy", "spin() { i=0; while [ $i -lt 400000 ]; do i=$((i + 1)); done; }; spin & spin; wait", 3),
];

/// A vault whose notes work in a repository of so many files.
fn with_repository(files: usize) -> Stage {
    let stage = Stage::vault("own", "checks: {tests: . ./.check}\n");
    for index in 0..files {
        let file = stage.path(&format!("code/d{}/d{}/f{index}", index / 2500, index / 50));
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, format!("{index}\n").repeat(100)).unwrap();
    }
    let config = stage.path("home/.config/ralph/config.yaml");
    let workdirs = format!("workdirs: [{}]\n", stage.path("code").display());
    fs::write(&config, fs::read_to_string(&config).unwrap() + &workdirs).unwrap();
    fs::write(stage.path("check"), "").unwrap();
    fs::write(stage.path("code/.check"), format!(". {}", stage.path("check").display())).unwrap();
    shell(
        &stage,
        "git init -q -b main; git config user.name a; git config user.email a@example.test; git config gc.auto 0
        git config maintenance.auto false; git add -A; git commit -qm first; git gc -q; git tag first",
    );
    // Git reads files again that are as new as its index.
    pause(2000);
    shell(&stage, "git status");
    stage
}

/// How long a script takes in the repository.
fn shell(stage: &Stage, script: &str) -> f64 {
    let began = now();
    assert!(stage.command("sh").current_dir(stage.path("code")).args(["-ec", script]).status().unwrap().success());
    now() - began
}

/// As a loop does it, which includes the search for work that no commit has.
fn made_and_removed(stage: &Stage, signals: &Signals, branch: String) -> f64 {
    let worktree = Worktree { repository: stage.path("code"), path: stage.path("own"), branch, ..Worktree::default() };
    let unconfined = |words: &[OsString]| {
        let mut command = stage.command(&words[0]);
        command.args(&words[1..]);
        Ok(command)
    };
    let began = now();
    let checkout =
        Checkout::of(&worktree, signals, &unconfined, Secrets::of(&Protect::default(), &worktree.path).unwrap());
    checkout.make().unwrap();
    checkout.finish("Left over", &stage.path("kept"), &stage.path("memo")).unwrap();
    assert!(!worktree.path.exists());
    now() - began
}

pub fn worktree() {
    let stage = with_repository(20_000);
    let one_loop = |name: String, keys: &str| {
        stage.drop_note(&name, &format!("workdir: ../code\n{keys}"));
        rustix::fs::sync();
        let took = stage.time(&["watch", "--until-idle"]);
        assert!(stage.work(&format!("Done/{name}.md")).exists());
        took
    };
    let config = stage.path("home/.config/ralph/config.yaml");
    let usual = fs::read_to_string(&config).unwrap();
    let signals = Signals::install().unwrap();
    signals.set_idle(true);
    let [mut gits, mut owns, mut bare, mut recorded] = [const { Vec::new() }; 4];
    for round in 0..9 {
        rustix::fs::sync();
        gits.push(shell(&stage, &format!("git worktree add -qb b{round} ../linked; git worktree remove ../linked")));
        rustix::fs::sync();
        owns.push(made_and_removed(&stage, &signals, format!("ralph/own{round}")));
        fs::write(&config, format!("{usual}defaults: {{checkpoints: false}}\n")).unwrap();
        bare.push(one_loop(format!("bare{round}"), ""));
        fs::write(&config, &usual).unwrap();
        recorded.push(one_loop(format!("recorded{round}"), ""));
    }
    Table::new("A worktree of 20,000 files, made and removed, ms")
        .row("git worktree add, and remove", &gits)
        .row("Ralph's (target: within a tenth)", &owns)
        .row("a whole loop that adds a file, without checkpoints", &bare)
        .row("  with them", &recorded);
}

pub fn landing() {
    let stage = with_repository(1000);
    let names: Vec<String> = (0..BRANCHES).map(|index| format!("task{index}x")).collect();
    names.iter().for_each(|name| _ = stage.drop_note(name, "workdir: ../code\nverify: tests"));
    stage.time(&["watch", "--until-idle"]);
    shell(&stage, "git for-each-ref --format='update %(refname) %(objectname)' refs/heads/ralph >../branches");
    let land: Vec<&str> = ["land"].into_iter().chain(names.iter().map(String::as_str)).collect();
    let from_the_start = |landing: &dyn Fn() -> f64| {
        shell(&stage, "git reset -q --hard first; git update-ref --stdin <../branches");
        rustix::fs::sync();
        let took = landing();
        shell(&stage, &format!("set -- task*; [ $# = {BRANCHES} ]"));
        took
    };
    let by_hand = "for branch in $(git for-each-ref --format='%(refname)' refs/heads/ralph); do
        git merge -q --no-edit $branch; sh -c '. ./.check'; done";
    for (kind, check, rounds) in CHECKS {
        fs::write(stage.path("check"), check).unwrap();
        let (mut loops, mut landings) = (Vec::new(), Vec::new());
        for _ in 0..rounds {
            loops.push(from_the_start(&|| shell(&stage, by_hand)));
            landings.push(from_the_start(&|| stage.time(&land)));
        }
        Table::new(&format!("Twenty branches, with a check that {kind}, ms"))
            .row("a shell loop of git merge and the check", &loops)
            .row("ralph land", &landings);
    }
}
