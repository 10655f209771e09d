//! Landing under failing system calls and kills, of Ralph and of its git.

use std::time::Duration;

use fastrand::Rng;
use rustix::process::{Signal, kill_process};

use super::{strace, was_injected};
use crate::rig::{ROOT, USER, processes, setting, shell, within};
use crate::support::{RALPH, Running, Test, is_alive, put, wait_until};

/// Each kind of change, with a file that takes several writes.
const CHANGE: &str = "echo changed >file.txt; rm -r gone kind; mkdir -p new/deep; echo a >new/deep/a; echo b >kind
    chmod +x tool; ln -s file.txt link; yes | head -c 40000 >large";
const USERS_OWN: &str = "echo edited >edited; echo staged >staged; git add staged; echo untracked >untracked";
const GIT: &str = "git -c user.name=Test -c user.email=test@example.com";

/// The loop `change` waits to land, in a checkout that has changes of the user's. `restore` goes back to that.
fn morning(git_config: &str) -> Test {
    let t = Test::new(&format!("{CHANGE}; promise"));
    let code = t.repository("code");
    let t = t.config(&format!("projects: {{{}: {{verify: ls large}}}}", code.display()));
    let files = "chmod 644 file.txt; mkdir gone kind; touch gone/a kind/a tool edited staged; git add .";
    shell(&t, &format!("cd code; {files}; {GIT} commit -qm second; {git_config}"));
    t.note("change", "workdir: ../code").until_idle().succeeds();
    shell(&t, &format!("cd code; {GIT} commit -qm third --allow-empty --no-gpg-sign; {USERS_OWN}"));
    shell(&t, "mkdir saved; cp -a code vault/Ralph_History saved");
    t
}

fn restore(t: &Test) {
    wait_until("the supervisors to exit", || processes("supervise").is_empty());
    let copy = "rm -rf code vault/Ralph_History; cp -a saved/code .; cp -a saved/Ralph_History vault";
    shell(t, &format!("{copy}; git -C code status"));
}

/// A git that outlives Ralph keeps the landing's turn.
fn await_git(t: &Test) {
    shell(t, "for turn in home/.local/state/ralph/landings/*; do [ ! -e $turn ] || flock $turn true; done");
}

/// The target's tree and length, and the checkout's files, index and locks.
fn picture(t: &Test) -> String {
    let git = "git rev-parse main^{tree}; git rev-list --count main; git --no-optional-locks status --short";
    let files = "find . -name .git -prune -o -printf '%p %M %l\\n' -type f -exec cksum {} + | sort";
    shell(t, &format!("cd code; {git}; {files}; find .git -name '*.lock'"))
}

/// Checks what a fault has left, and that landing again finishes.
struct Witness {
    before: String,
    after: String,
}

impl Witness {
    fn of(t: &Test) -> Self {
        let before = picture(t);
        t.ralph(&["land", "change"]).succeeds();
        Self { before, after: picture(t) }
    }

    /// Only a git that dies with Ralph leaves the checkout to the next landing.
    #[track_caller]
    fn check(&self, t: &Test, fault: &str, is_checkout_whole: bool) {
        await_git(t);
        let part = |picture: &str| picture.lines().take(if is_checkout_whole { usize::MAX } else { 2 }).collect();
        let [left, before, after]: [String; 3] = [&picture(t), &self.before, &self.after].map(|it| part(it));
        assert!(left == before || left == after, "{fault} has left:\n{}", picture(t));
        t.ralph(&["land", "change"]).succeeds();
        assert_eq!(picture(t), self.after, "{fault}");
        assert_eq!(shell(t, "git -C code branch; ls home/.local/state/ralph/worktrees"), "* main", "{fault}");
        assert!(t.status("change")["landed"].is_string(), "{fault}");
    }
}

#[test]
fn a_landing_that_fails_or_is_killed_at_any_write_is_whole_or_has_not_begun() {
    within(&[USER], || {
        let t = morning("true");
        let (witness, mut count) = (Witness::of(&t), 0);
        let calls = ["write", "pwrite64", "fdatasync", "ftruncate", "?rename,?renameat", "flock"];
        for (call, fault) in itertools::iproduct!(calls, ["signal=KILL", "error=EIO"]) {
            for nth in 1.. {
                restore(&t);
                Running::start(strace(&t, call, fault, nth).args([RALPH, "land", "change"])).finish();
                witness.check(&t, &format!("{fault} at {call} {nth}"), true);
                if !was_injected(&t) {
                    assert!(nth > 1, "a landing never calls {call}");
                    break;
                }
                count += 1;
            }
        }
        println!("{count} faults");
    });
}

#[test]
fn the_git_that_moves_the_target_may_fail_or_be_killed_at_any_write() {
    within(&[USER], || {
        let t = morning("true");
        let (witness, mut count) = (Witness::of(&t), 0);
        let (git, wrapper) = (which::which("git").unwrap(), t.outside("bin/git"));
        let faults = [("write", "error=ENOSPC"), ("write", "signal=KILL"), ("?rename,?renameat", "signal=KILL")];
        let faults = faults.into_iter().chain([("?unlink,?unlinkat", "signal=KILL")]);
        for ((call, fault), command) in itertools::iproduct!(faults, ["--ff-only", "update-ref -d"]) {
            for nth in 1.. {
                restore(&t);
                // Every other time Ralph dies with it, as in a power cut.
                let dies_too = fault == "signal=KILL" && nth % 2 == 1;
                let (tracer, end) = (strace(&t, call, fault, nth), if dies_too { "kill -9 $PPID" } else { "" });
                let words = std::iter::once(tracer.get_program()).chain(tracer.get_args());
                let traced: String = words.map(|word| format!("'{}' ", word.display())).collect();
                let (git, armed) = (git.display(), t.outside("armed"));
                let script = format!(
                    "#!/bin/sh\ncase \"$*\" in *'{command}'*) [ -e {armed} ] && rm {armed} && {{
                    {run} {traced} {git} \"$@\"; {end}\nexit; }};; esac\nexec {git} \"$@\"\n",
                    armed = armed.display(),
                    run = if dies_too { "" } else { "exec" },
                );
                put(&wrapper, script.as_bytes());
                shell(&t, "chmod +x bin/git; touch armed");
                t.ralph(&["land", "change"]);
                witness.check(&t, &format!("{fault} at {call} {nth} of {command}"), !dies_too);
                if !was_injected(&t) {
                    assert!(nth > 1 || command != "--ff-only", "git never calls {call}");
                    break;
                }
                count += 1;
            }
        }
        println!("{count} faults");
    });
}

/// A key of the user's, and the config that signs with it.
const SIGNING: &str = "ssh-keygen -qt ed25519 -N '' -f ../key; echo \"* $(cat ../key.pub)\" >../signers
    git config gpg.format ssh; git config user.signingKey $PWD/../key; git config gpg.ssh.program $(command -v ssh-keygen)
    git config gpg.ssh.allowedSignersFile $PWD/../signers; git config commit.gpgsign true";

#[test]
fn a_storm_of_kills_around_landings_on_a_moving_target_loses_nothing() {
    within(&[ROOT, USER], || {
        let seed = setting("RALPH_SEED").unwrap_or_else(|| fastrand::u64(..));
        println!("RALPH_SEED={seed}");
        let (mut rng, mut kills) = (Rng::with_seed(seed), 0);
        // Each rig does half.
        for signs in [true, false].into_iter().cycle() {
            kills += storm(&mut rng, signs);
            if kills >= setting("RALPH_KILLS").unwrap_or(60).div_ceil(2) && !signs {
                break;
            }
        }
        println!("{kills} kills");
    });
}

/// Lands six loops, of which `a` and `b` fail together and the last two conflict. Returns the number of kills.
fn storm(rng: &mut Rng, signs: bool) -> u64 {
    const AGENT: &str = r#"case $NAME in
        land-*) sed -i '/^[<=>]\{7\}/d' file.txt; touch truce; git add -A; git commit -qm mended;;
        same*) echo $NAME >>file.txt;;
        *) mkdir $NAME; n=0; while [ $((n += 1)) -le 100 ]; do echo $n >$NAME/$n; done;;
        esac; promise"#;
    const CHECK: &str = "! grep -q '^<<<' file.txt && { test -e truce || ! test -e a -a -e b; }";
    let names = ["a", "b", "c", "d", "same1", "same2"];
    let t = Test::new(AGENT);
    let code = t.repository("code");
    let t = t.config(&serde_json::json!({"projects": {code.to_str().unwrap(): {"verify": CHECK}}}).to_string());
    names.iter().for_each(|name| _ = t.note(name, "workdir: ../code"));
    t.until_idle().succeeds();
    shell(&t, &format!("cd code; echo mine >untracked; {}", if signs { SIGNING } else { "" }));

    let (mut kills, mut own_commits) = (0, 0);
    for _ in 0..20 {
        let landing = t.spawn(&["land", "--all"]);
        // Half of the kills aim at the moment in which the user's files change.
        let is_aimed = rng.bool();
        let is_over = || !is_alive(landing.pid());
        while is_aimed && !is_over() && !code.join(".git/index.lock").exists() {
            std::thread::yield_now();
        }
        std::thread::sleep(Duration::from_micros(rng.u64(..if is_aimed { 3000 } else { 100_000 })));
        let others = [processes("core.fsmonitor=false"), processes("supervise")].into_iter().filter(|_| rng.bool());
        let others: Vec<_> = others.flatten().collect();
        landing.signal(Signal::KILL);
        others.into_iter().for_each(|pid| _ = kill_process(pid, Signal::KILL));
        kills += u64::from(landing.finish().code.is_none());
        await_git(&t);
        // The user can commit only while the checkout is whole.
        if rng.bool() && shell(&t, "cd code; git status -s; find .git -name '*.lock'") == "?? untracked" {
            own_commits += 1;
            shell(&t, &format!("cd code; echo >own{own_commits}; git add own*; {GIT} commit -qm own"));
        }
    }
    t.ralph(&[&["land"], &names[..]].concat());
    t.until_idle().succeeds();
    t.ralph(&[&["land"], &names[..]].concat()).succeeds();

    let left = "git status -s; git branch; find .git -name '*.lock'; ls ../home/.local/state/ralph/worktrees";
    assert_eq!(shell(&t, &format!("cd code; {left}")), "?? untracked\n* main");
    assert_eq!(shell(&t, "cd code; find [a-d] -type f | wc -l; grep -c same file.txt"), "400\n2");
    assert_eq!(shell(&t, "cd code; find . -name 'own*' | wc -l"), own_commits.to_string());
    if signs {
        assert_eq!(shell(&t, "cd code; git log --format='%G? %s' | grep -v ^G"), "N first");
    }
    shell(
        &t,
        &format!("cd code; for it in $(git reflog main --format=%H); do git checkout -q $it; {CHECK} || exit; done"),
    );
    kills
}
