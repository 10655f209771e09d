use super::*;
use crate::sandbox::policy::ResolvedPolicy;
use crate::sandbox::{AccessPolicy, Plan, Protect};

fn assert_level(expected: Option<Level>, change: fn(&mut AccessPolicy), scripts: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    let vault = real(folder.path());
    std::fs::write(vault.join(".env"), "KEY=1").unwrap();
    std::fs::write(vault.join(".env.example"), "KEY=").unwrap();
    let mut policy = AccessPolicy {
        workdir: vault.clone(),
        note_folders: vec![vault.join("Needs_Action"), vault.join("Done")],
        closed: vec![vault.join("Ralph_State")],
        vault: vault.clone(),
        has_checkpoints: true,
        ..AccessPolicy::default()
    };
    change(&mut policy);
    let resolved = ResolvedPolicy::new(&policy).unwrap();
    let judge = Judge { resolved: &resolved, plan: &Plan::open(), cli: None };
    for script in scripts {
        assert!(words::split(script).is_ok() || !policy.has_checkpoints, "{script} cannot be read");
        let objections = command(script, &vault, &judge).unwrap().objections;
        assert_eq!(Objection::gravest(objections).map(|it| it.level), expected, "{script}");
    }
}

const DESTRUCTIVE: &[&str] = &[
    "git reset HEAD~1 --hard",
    "out=\"$(git reset --hard)\"",
    "command git reset --hard",
    "bash <<EOF\ngit clean -fd\nEOF",
    "rm -rf ./*",
    "rm -r .git",
    "cd sub && rm -rf ..",
    "rm Needs_Action/*",
];

#[test]
fn everyday_work_goes_ahead() {
    let scripts = [
        "cargo test 2>&1 | tail -n 20 >/dev/null",
        "git add -A && git commit -m 'Say when to git push; or not'",
        "git commit -m \"$(cat <<'EOF'\nIt's \"done\ngit push\nEOF\n)\"",
        "git stash push  # then git push",
        "rm -rf target node_modules *.o && cd build && rm -rf *",
        "echo .env >> .gitignore; cat .env.example; grep -rn .env .",
        "mv Needs_Action/task.md Done/",
        "cat Ralph_State/Dashboard.md .claude/settings.json /proc/cpuinfo",
        "command -v docker && docker --version; gh --help; ssh -V",
        "git clean -nd; git push --dry-run; npm publish --dry-run",
    ];
    assert_level(None, |_| {}, &scripts);
    assert_level(None, |policy| policy.has_checkpoints = false, &scripts);
}

#[test]
fn destruction_waits_only_without_checkpoints() {
    assert_level(None, |_| {}, DESTRUCTIVE);
    assert_level(Some(Level::Asked), |policy| policy.has_checkpoints = false, DESTRUCTIVE);
    assert_level(Some(Level::Refused), |policy| policy.has_checkpoints = false, &["echo 'unclosed", &"$(".repeat(500)]);
}

#[test]
fn what_reaches_other_people_is_asked_in_any_dress() {
    let scripts = [
        "git push",
        "cargo test && /usr/bin/git -C . push origin main",
        "GIT_TRACE=1 timeout 60 git -c a=b \\\n push",
        "bash -lc \"cd sub; 'git' pu\\\\sh\"",
        "if true; then npm publish; fi",
        "echo $(eval git push)",
        "git commit -m \"$(cat <<'EOF'\nA 5\" disk\nEOF\n)\" && git push",
        "for r in a b; do case $r in a) [[ -n `git push` ]];; esac; done",
        "ship() { gh pr create; }; diff <(ship) x",
        "cp mail.md Approved/mail.md",
    ];
    assert_level(Some(Level::Asked), |_| {}, &scripts);
}

#[test]
fn secrets_and_protected_files_are_refused() {
    let scripts = ["cat <.env", "source .env", "echo hi>.git/hooks/pre-commit", "echo x >>CLAUDE.md", "sudo ls"];
    assert_level(Some(Level::Refused), |_| {}, &scripts);
}

#[test]
fn ralphs_own_files_are_closed() {
    let scripts = [
        "git push; cd Ralph_State && mv Pending_Approval/* Approved/",
        "echo approved > \"$RALPH_VAULT/Ralph_State/x.md\"",
    ];
    assert_level(Some(Level::Closed), |_| {}, &scripts);
}

#[test]
fn protect_adds_to_the_defaults_and_takes_single_ones_away() {
    fn change(policy: &mut AccessPolicy) {
        let list = |entries: &[&str]| entries.iter().map(|&entry| entry.to_owned()).collect();
        let (read, write, run) = (list(&["!.env"]), list(&["Invoices/"]), list(&["make deploy", "!docker"]));
        policy.protect = Protect { read, write, run, ..Protect::default() };
        std::fs::write(policy.vault.join("a.key"), "1").unwrap();
    }
    assert_level(None, change, &["cat .env", "docker ps"]);
    assert_level(Some(Level::Refused), change, &["cat a.key", "sudo ls"]);
    assert_level(Some(Level::Asked), change, &["make deploy", "git push", "touch Invoices/a", "touch Approved/a"]);
}
