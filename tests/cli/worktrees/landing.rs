//! `ralph land`: the target moves only to what has passed the check, and nothing of the user's is overwritten.

use super::*;
use crate::support::RALPH;

/// Each task makes a file of its name; a follow-up settles on `both`, and drops `b`.
const AGENT: &str = r#"case $NAME in
    land-*) echo both >file.txt; git rm -qf --ignore-unmatch b; git commit -qam both;;
    edit*) echo $NAME >file.txt;;
    *) echo $NAME >$NAME;;
    esac; echo "I did $NAME."; promise"#;

/// The check passes with `a` or with `b`, but not with both.
fn with_check(script: &str) -> (Test, PathBuf) {
    let (t, code) = with_repository(script);
    let check = format!("ls >>{}; ! ls a b", t.outside("checked").display());
    (t.config(&format!("checks: {{tests: '{check}'}}\nprojects: {{{}: {{verify: tests}}}}", code.display())), code)
}

fn files(t: &Test, code: &Path) -> String {
    t.git(code, "ls-tree --name-only main").replace('\n', " ")
}

fn tick(t: &Test, name: &str, key: &str, wish: &str) {
    t.edit(&t.ended(name, "report.md"), |report| {
        report.replace(&format!("\n{key}: false"), &format!("\n{key}: true")) + wish
    });
}

#[test]
fn work_lands_the_checkout_follows_and_the_branch_goes() {
    let (t, code) = with_check(AGENT);
    t.note("one", "").note("two", "").until_idle().succeeds();
    put(&code.join("file.txt"), b"mine\n");
    assert_has(t.read("Ralph_State/Dashboard.md"), "## To land (2)");
    let top = "answer: I did two.\nchanges: 1 file, +1 −0, for main in code\nland: false\nagain: false\nundo: false\n";
    assert_has(report(&t, "two"), top);
    let _watcher = t.watch();
    t.ralph(&["land", "one", "two"]).succeeds();
    wait_until("the dashboard", || t.read("Ralph_State/Dashboard.md").matches("succeeded · landed").count() == 2);

    assert_eq!(files(&t, &code), "file.txt one two");
    assert_eq!(sh(&t, &code, "cat one two file.txt; git branch; git status -s"), "one\ntwo\nmine\n* main\n M file.txt");
    assert_has(fs::read_to_string(t.outside("checked")).unwrap(), "file.txt\none\ntwo\n");
    let status = t.status("two");
    assert_eq!((status["repository"].as_str(), status["landed"].is_string()), (code.to_str(), true));
    assert_eq!(status["commit"], t.git(&code, "rev-parse main^2"));
    assert_has(report(&t, "two"), "Checked, and landed on main");
    assert_has(t.ralph(&["history"]).stdout, "landed");
    assert_has(t.ralph(&["land", "two"]).succeeds().stdout, "already");
    assert_no_worktree_is_left(&t, &code);
}

#[test]
fn a_conflict_or_a_failing_check_goes_to_one_follow_up_which_lands() {
    for (first, second, fault, landed) in [
        ("edit1", "edit2", "conflicts with main in file.txt", "file.txt"),
        ("a", "b", "the check of its merge into main exited", "a file.txt"),
    ] {
        let (t, code) = with_check(AGENT);
        t.note(first, "").note(second, "").until_idle().succeeds();
        t.ralph(&["land", first]).succeeds();
        let before = t.git(&code, "rev-parse main");
        for _ in 0..2 {
            assert_has(t.ralph(&["land", second]).exits(3).stdout, fault);
        }
        assert_eq!((t.git(&code, "rev-parse main"), t.list("Needs_Action").len()), (before, 1));

        t.until_idle().succeeds();
        assert_has(t.prompt(&format!("land-{second}"), 1), &format!("Do the task called {second}."));
        assert_eq!(files(&t, &code), landed);
        assert_eq!(sh(&t, &code, "cat file.txt; git branch"), "both\n* main");
        assert!(t.status(second)["landed"].is_string());
    }
}

#[test]
fn nothing_of_the_users_is_overwritten_ignored_or_not() {
    let (t, code) = with_check(AGENT);
    t.note("edit", "").note("local", "").until_idle().succeeds();
    sh(
        &t,
        &code,
        "echo mine >file.txt; echo mine >local; echo local >.git/info/exclude; git config merge.autoStash true",
    );
    let output = t.ralph(&["land", "edit", "local"]).exits(3);

    assert_eq!(output.stdout.matches("something is in the way").count(), 2);
    assert_has(report(&t, "edit"), "would be overwritten");
    assert_eq!(sh(&t, &code, "cat file.txt local; git log --format=%s"), "mine\nmine\nfirst");
}

#[test]
fn it_lands_on_the_branch_that_it_began_on_and_copes_with_one_that_moves() {
    let (t, code) = with_repository(AGENT);
    let (armed, path) = (t.outside("armed"), code.display());
    let moves =
        format!("cd {path}; git switch -q main; touch late; git add late; {COMMIT} -m late; git switch -q other");
    let t = t.config(&format!("checks: {{tests: 'if rm {}; then {moves}; fi'}}", armed.display()));
    t.note("one", "verify: tests").until_idle().succeeds();
    t.git(&code, "switch -qc other");
    put(&armed, b"");
    t.ralph(&["land", "one"]).succeeds();

    assert_eq!(files(&t, &code), "file.txt late one");
    assert_eq!(sh(&t, &code, "git status -sb; ls"), "## other\nfile.txt");
}

#[test]
fn a_base_commit_does_not_land_and_work_that_needs_it_waits_for_the_user() {
    let t = Test::new("echo $NAME >$NAME; promise");
    let code = t.repository("code");
    put(&code.join("test"), b"uncommitted\n");
    for (name, check) in [("free", "true"), ("bound", "ls test")] {
        let mut start = t.command(RALPH);
        start.current_dir(&code).env("RALPH_VAULT", t.path("")).args(["start", name, "--wait", "--verify", check]);
        Running::start(&mut start).finish().succeeds();
    }
    assert_has(t.ralph(&["land", "free", "bound"]).exits(3).stdout, "commit test first");
    assert_eq!((files(&t, &code), t.git(&code, "status -s")), ("file.txt free".into(), "?? test".into()));
    assert_eq!(t.git(&code, "log --format=%s"), "free\nfirst");

    sh(&t, &code, "git add test; git commit -qm test");
    t.ralph(&["land", "bound"]).succeeds();
    assert_eq!(sh(&t, &code, "ls; git branch"), "bound\nfile.txt\nfree\ntest\n* main");
}

#[test]
fn what_lands_is_signed_where_the_user_signs_also_along_a_chain() {
    let (t, code) = with_check(AGENT);
    let signer = t.outside("signer");
    let signature = r"-----BEGIN PGP SIGNATURE-----\nsigned\n-----END PGP SIGNATURE-----\n";
    put(
        &signer,
        format!("#!/bin/sh\ncat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; printf -- '{signature}'")
            .as_bytes(),
    );
    let signer = signer.display();
    sh(&t, &code, &format!("chmod +x {signer}; git config gpg.program {signer}; git config commit.gpgsign true"));
    t.note("edit1", "").note("edit2", "after: edit1").until_idle().succeeds();
    t.ralph(&["land", "--all"]).succeeds();

    assert_eq!(sh(&t, &code, "cat file.txt; git log --format=%s; git branch"), "edit2\nedit2\nedit1\nfirst\n* main");
    assert_eq!(t.git(&code, "log --format=raw").matches("BEGIN PGP SIGNATURE").count(), 2);
}

#[test]
fn all_takes_only_checked_successes_and_the_key_lands_by_itself() {
    let (t, code) = with_repository(AGENT);
    let t = t.config("checks: {tests: 'true'}\nparallel: 1");
    t.note("bare", "").note("checked", "verify: tests").note("eager", "verify: tests\nland: true");
    t.until_idle().exits(3);
    t.answer(&t.request("eager", 1), "Approved").until_idle().succeeds();
    assert_eq!(files(&t, &code), "eager file.txt");

    t.ralph(&["land", "--all"]).succeeds();
    assert_eq!(files(&t, &code), "checked eager file.txt");
}

#[test]
fn the_merge_hook_can_refuse_and_a_checks_name_stays_a_name() {
    let (t, code) = with_repository(AGENT);
    let t = t.config("checks: {ls: 'true'}");
    t.note("one", "verify: ls").note("two", "").until_idle().succeeds();
    let t = t.config("checks: {}");
    assert_has(t.ralph(&["land", "one"]).exits(3).stdout, "no longer has a check called `ls`");

    put(&code.join(".git/hooks/pre-merge-commit"), b"#!/bin/sh\ngit diff --cached --name-status; exit 1\n");
    sh(&t, &code, "chmod +x .git/hooks/pre-merge-commit");
    assert_has(t.ralph(&["land", "two"]).exits(3).stdout, "two\n");
    assert_eq!(files(&t, &code), "file.txt");
}

#[test]
fn a_landing_that_is_killed_moves_nothing_and_the_next_ends_its_check() {
    let (t, code) = with_repository(AGENT);
    let (armed, pid) = (t.outside("armed"), t.outside("check"));
    let check = format!("if rm {}; then echo $$ >{}; exec sleep 600; fi", armed.display(), pid.display());
    let t = t.config(&format!("checks: {{tests: '{check}'}}"));
    t.note("one", "verify: tests").until_idle().succeeds();
    put(&armed, b"");
    let landing = t.spawn(&["land", "one"]);
    let check = t.pid("check");
    landing.kill();
    assert_eq!(files(&t, &code), "file.txt");

    t.ralph(&["land", "one"]).succeeds();
    assert!(!is_alive(check));
    assert_eq!(files(&t, &code), "file.txt one");
    assert_no_worktree_is_left(&t, &code);
}

/// Each git of a landing is in turn the one at which Ralph and that git are killed, before its work and after it.
#[test]
fn killed_at_any_git_the_target_is_where_it_was_or_where_it_should_be() {
    let (t, code) = with_repository(AGENT);
    t.note("one", "").note("two", "").until_idle().succeeds();
    t.ralph(&["land", "one"]).succeeds();
    sh(&t, &t.outside(""), "cp -a code saved");
    let (git, count) = (which::which("git").unwrap(), t.outside("count"));
    let (git, path) = (git.display(), count.display());
    let tick = format!("read n <{path}; echo $((n - 1)) >{path}; [ $n = 0 ] && kill -9 $PPID $$");
    put(&t.outside("killer/git"), format!("#!/bin/sh\n{tick}\n{git} \"$@\"; code=$?\n{tick}\nexit $code\n").as_bytes());
    let search_path = format!("{}:{}", t.outside("killer").display(), t.outside("bin").display());
    for step in 0.. {
        sh(&t, &t.outside(""), &format!("chmod +x killer/git; rm -rf code; cp -a saved code; echo {step} >count"));
        if t.command(RALPH).env("PATH", &search_path).args(["land", "two"]).output().unwrap().status.success() {
            assert!(step > 20, "only {step} steps");
            break;
        }
        let seen = sh(&t, &code, "ls; git status -s");
        assert!(["file.txt\none", "file.txt\none\ntwo"].contains(&seen.as_str()), "step {step}: {seen}");
        t.ralph(&["land", "two"]).succeeds();
        assert_eq!(sh(&t, &code, "ls; git branch; git rev-list --count main"), "file.txt\none\ntwo\n* main\n4");
    }
}

#[test]
fn boxes_that_were_ticked_while_no_watcher_ran_land_as_a_batch() {
    let (t, code) = with_check(AGENT);
    let names = ["one", "three", "two"];
    names.iter().for_each(|name| _ = t.note(name, ""));
    t.until_idle().succeeds();
    names.iter().for_each(|name| tick(&t, name, "land", ""));
    t.until_idle().succeeds();

    assert_eq!(files(&t, &code), "file.txt one three two");
    assert_eq!(sh(&t, &code, "git reflog main | grep -c ralph"), "1");
    names.iter().for_each(|name| assert_has(report(&t, name), "\nland: false"));
}

#[test]
fn a_branch_with_no_change_is_deleted() {
    let (t, code) = with_repository("promise");
    t.note("one", "").until_idle().succeeds();
    assert_eq!(t.git(&code, "branch"), "* main");
    assert_has(t.ralph(&["land", "one"]).succeeds().stdout, "nothing to land");
}

#[test]
fn a_follow_up_has_the_settings_task_answer_and_work_of_the_loop_before() {
    let (t, code) = with_repository(AGENT);
    t.note("one", "verify: ls one\nmax_iterations: 4").until_idle().exits(3);
    t.answer(&t.request("one", 1), "Approved").until_idle().succeeds();
    t.ralph(&["tell", "one", "Also handle X"]).succeeds();
    t.until_idle().succeeds();
    tick(&t, "one-again", "again", "\nAnd Y.\n");
    t.until_idle().succeeds();

    let prompt = t.prompt("one-again-2", 1);
    for part in ["And Y.", "Also handle X", "Do the task called one.", "I did one-again.", "ls one", "at most 4"] {
        assert_has(&prompt, part);
    }
    assert!(report(&t, "one-again").trim_end().ends_with("## Follow up"));
    t.ralph(&["land", "--all"]).succeeds();
    assert_eq!(
        (files(&t, &code), t.git(&code, "branch")),
        ("file.txt one one-again one-again-2".into(), "* main".into())
    );
}

#[test]
fn a_note_that_is_moved_back_continues() {
    let (t, code) = with_repository("echo more >>log; echo \"Run $(grep -c . log).\"; promise");
    t.note("one", "").until_idle().succeeds();
    t.mv("Done/one.md", "Needs_Action/one.md").until_idle().succeeds();
    assert_has(t.prompt("one", 1), "Run 1.");
    assert_eq!(shown(&t, &code, "one", "log"), "more\nmore");
}

#[test]
fn a_continues_that_is_typed_asks_once_and_brings_settings_task_answer_and_work() {
    let t = Test::new(AGENT);
    let code = t.repository("code");
    t.note("one", &format!("workdir: {}\nverify: ls one\nmax_iterations: 4\ntimeout: 9m", code.display()));
    t.until_idle().exits(3);
    t.answer(&t.request("one", 1), "Approved").until_idle().succeeds();
    t.git(&code, "switch -qc other");
    for (name, earlier) in [("two", "one"), ("three", "two")] {
        t.note(name, &format!("continues: {}\nmax_iterations: 7", t.id(earlier))).until_idle().exits(3);
        t.assert_status(name, "needs_approval", 0);
        assert_has(t.read(&t.request(name, 1)), "ls one");
        t.answer(&t.request(name, 1), "Approved").until_idle().succeeds();
    }

    let prompt = t.prompt("three", 1);
    for part in ["Do the task called two.", "Do the task called one.", "I did two.", "ls one", "at most 7"] {
        assert_has(&prompt, part);
    }
    assert!(!t.read("Done/three.md").contains("verify"));
    t.ralph(&["land", "three"]).succeeds();
    assert_eq!(files(&t, &code), "file.txt one three two");
    assert_eq!(t.git(&code, "branch"), "main\n* other");

    t.note("lost", "continues: nothing-0000");
    assert_has(t.held("lost").unwrap(), "no loop with the id nothing-0000 has ended");
}

#[test]
fn a_wish_that_waits_already_is_not_queued_again() {
    let (t, _) = with_repository(AGENT);
    t.note("one", "done_when: <% x %>").until_idle().succeeds();
    ["More", "More", "More still"].iter().for_each(|wish| _ = t.ralph(&["tell", "one", wish]).succeeds());
    assert_eq!(t.list("Needs_Action"), ["one-again-2.md", "one-again.md"]);
    assert!(!t.read("Needs_Action/one-again.md").contains("<%"));
}

#[test]
fn a_batch_runs_each_check_once_and_moves_the_target_once() {
    let (t, code) = with_repository(AGENT);
    let checks = ["x", "y"].map(|name| format!("{name}: 'echo {name} $(ls) >>{}'", t.outside("checked").display()));
    let t = t.config(&format!("checks: {{{}}}", checks.join(", ")));
    for (name, check) in [("one", "x"), ("two", "y"), ("three", "x")] {
        t.note(name, &format!("verify: {check}")).until_idle().succeeds();
    }
    put(&t.outside("checked"), b"");
    assert_eq!(t.ralph(&["land", "--all"]).succeeds().stdout.matches("Checked, and landed").count(), 3);

    assert_eq!(sh(&t, &code, "cat ../checked"), "x file.txt one three two\ny file.txt one three two");
    assert_eq!(sh(&t, &code, "git reflog main | grep -c ralph; git branch"), "1\n* main");
    assert_no_worktree_is_left(&t, &code);
}

#[test]
fn in_a_batch_only_the_loop_that_is_at_fault_stays_behind() {
    for (name, in_the_way, fault) in
        [("b", "", "the check of its merge"), ("broken", "", "could not be run"), ("mine", "touch mine", "in the way")]
    {
        let (t, code) = with_repository(AGENT);
        let t = t.config("checks: {tests: '! ls a b', install: '! ls a broken'}");
        let names = ["a", "c", "d", name, "e"];
        names.iter().for_each(|name| _ = t.note(name, "verify: tests\nsetup: install").until_idle().succeeds());
        sh(&t, &code, in_the_way);
        let said = t.ralph(&["land", "--all"]).exits(3).stdout;

        assert_has(said.lines().find(|line| line.starts_with(&format!("{name}-"))).unwrap(), fault);
        assert_eq!(files(&t, &code), "a c d e file.txt");
        for position in t.git(&code, "reflog main --format=%H").lines() {
            assert!(!t.git(&code, &format!("ls-tree --name-only {position}")).lines().any(|file| file == name));
        }
    }
}

#[test]
fn loops_share_no_trial_if_their_terms_differ() {
    for keys in [["own", "own"], ["same", "same\nsetup: same"], ["same", "same\nagent: other"]] {
        let (t, code) = with_repository(AGENT);
        let agent = format!("{{command: [sh, {}]}}", t.outside("agent.sh").display());
        let t = t.config(&format!("agents: {{scripted: {agent}, other: {agent}}}"));
        let t = t.config("checks: {same: 'true', own: 'echo $RALPH_TASK'}");
        t.note("one", &format!("verify: {}", keys[0])).note("two", &format!("verify: {}", keys[1]));
        t.until_idle().succeeds();
        t.ralph(&["land", "--all"]).succeeds();
        assert_eq!(sh(&t, &code, "git reflog main | grep -c ralph"), "2", "{keys:?}");
    }
}

/// The filter kills git while it writes the user's files, which leaves its lock and half of them.
#[test]
#[cfg(target_os = "linux")]
fn a_checkout_that_was_half_moved_is_taken_back_but_for_what_the_user_has_done_since() {
    let (t, code) = with_repository("for f in a b file.txt z.slow; do echo new >$f; done; promise");
    t.note("one", "").until_idle().succeeds();
    let killer = "read _ _ _ ralph _ </proc/$PPID/stat; kill -9 $ralph $PPID";
    put(&t.outside("filter"), killer.as_bytes());
    let filter = format!("git config filter.slow.smudge '. {}'", t.outside("filter").display());
    sh(&t, &code, &format!("{filter}; echo '*.slow filter=slow' >.git/info/attributes"));
    assert_eq!(t.ralph(&["land", "one"]).code, None);
    assert_eq!(sh(&t, &code, "cat a b file.txt; ls .git/index.lock"), "new\nnew\nnew\n.git/index.lock");

    sh(&t, &code, "git config --remove-section filter.slow; echo mine >b");
    assert_has(t.ralph(&["land", "one"]).exits(3).stdout, "something is in the way");
    assert_eq!(sh(&t, &code, "cat b file.txt; git status -s; rm b"), "mine\nfirst\n?? b");
    t.ralph(&["land", "one"]).succeeds();
    assert_eq!(sh(&t, &code, "ls; git status -s"), "a\nb\nfile.txt\nz.slow");
}

#[test]
fn a_success_with_a_doubt_and_no_branch_leads_the_dashboard_until_it_is_decided() {
    let (t, _) = with_repository("promise");
    t.note("idle", "").until_idle().succeeds();
    assert_has(t.read("Ralph_State/Dashboard.md"), "## Done, with doubts (1)");
    assert_eq!(t.overview()["doubted"][0]["id"], t.id("idle"));
    t.ralph(&["tell", "idle", "Do something"]).succeeds();
    assert!(t.overview()["doubted"].is_null());
}
