//! What a worktree needs beside its commits: installed packages, and the files of `copy`.

use super::*;

fn program(t: &Test, name: &str, script: &str) {
    put(&t.outside("bin").join(name), format!("#!/bin/sh\n{script}\n").as_bytes());
    sh(t, &t.outside("bin"), &format!("chmod +x {name}"));
}

/// Gives the repository a `package.json`, and the checkout a program in its `node_modules`.
const NODE_PROJECT: &str = "echo {} >package.json; echo node_modules >.gitignore; git add .; git commit -qm node
    mkdir -p node_modules/.bin; echo 'echo mocha ran' >node_modules/mocha; ln -s ../mocha node_modules/.bin/mocha";

#[test]
fn the_nearest_lockfile_of_each_language_implies_a_setup() {
    let (t, code) = with_repository("promise");
    for name in ["npm", "uv", "yarn"] {
        program(&t, name, &format!("echo {name} $* in ${{PWD##*/}} >>{}", t.outside("installs").display()));
    }
    sh(
        &t,
        &code,
        "mkdir -p pkg/web; touch yarn.lock pkg/package-lock.json pkg/web/uv.lock; git add .; git commit -qm a",
    );
    t.note("task", &format!("workdir: {}/pkg/web", code.display())).until_idle().succeeds();
    t.note("other", "setup: none").until_idle().succeeds();

    assert_eq!(fs::read_to_string(t.outside("installs")).unwrap(), "npm ci in pkg\nuv sync in web\n");
}

#[test]
fn if_that_fails_the_agent_is_told_and_gets_the_checkouts_packages() {
    let (t, code) = with_repository("sh node_modules/.bin/mocha >ran; promise");
    program(&t, "npm", "mkdir node_modules; echo no registry; exit 1");
    sh(&t, &code, &format!("touch package-lock.json; {NODE_PROJECT}"));
    t.note("task", "").until_idle().succeeds();

    assert_has(t.prompt("task", 1), "`npm ci`, exited with code 1:\nno registry");
    assert_eq!(shown(&t, &code, "task", "ran"), "mocha ran");
}

#[test]
fn with_no_lockfile_the_checkouts_packages_are_copied() {
    let (t, code) = with_repository("sh node_modules/.bin/mocha >ran; echo harm >node_modules/.bin/mocha; promise");
    sh(&t, &code, NODE_PROJECT);
    t.note("task", "").until_idle().succeeds();

    assert_eq!(changes(&t, &code, "task"), "A ran");
    assert_eq!(sh(&t, &code, "sh node_modules/mocha"), shown(&t, &code, "task", "ran"));
}

#[test]
fn a_copied_virtual_environment_runs_the_worktrees_code() {
    let (t, code) = with_repository("echo fixed >file.txt; pytest >ran; promise");
    sh(
        &t,
        &code,
        r#"mkdir -p .venv/bin .venv/lib/python3/site-packages; cd .venv; touch pyvenv.cfg
        echo "${PWD%/*}" >lib/python3/site-packages/editable.pth
        printf '#!/bin/sh\ncat "$(cat %s)/file.txt"\n' "$PWD/lib/python3/site-packages/editable.pth" >bin/pytest
        chmod +x bin/pytest"#,
    );
    t.note("task", "").until_idle().succeeds();

    assert_eq!(shown(&t, &code, "task", "ran"), "fixed");
    assert_eq!(changes(&t, &code, "task"), "M file.txt\nA ran");
}

#[test]
fn a_project_gives_its_keys_and_copied_values_stay_out_of_commits_and_the_vault() {
    let t = Test::new(
        "cat .env; printf 'split: hunter'; sleep 0.1; echo 2222; grep -c = .env >seen; echo more >>data/rows
        git add -A; git commit -qm all; promise",
    );
    let code = t.repository("code");
    sh(
        &t,
        &code,
        "mkdir app app/data; cd app; touch a; git add .; git commit -qm app
        echo PASSWORD=hunter2222 >.env; echo 1 >data/rows; echo 2 >data/same",
    );
    let path = code.display();
    let t = t.config(&format!(
        "projects: {{{path}: {{verify: 'false'}}, {path}/app: {{verify: 'cat .env', copy: [.env, data]}}}}"
    ));
    t.note("task", &format!("workdir: {path}/app\nmax_iterations: 1")).until_idle().succeeds();

    assert_eq!(changes(&t, &code, "task"), "A app/seen");
    assert_has(t.read(&t.ended("task", "output.log")), "PASSWORD=[masked]\nsplit: [masked]");
    assert_eq!(sh(&t, &t.path(""), "grep -rl hunter . || true"), "");
    assert_eq!(sh(&t, &kept(&t, "task", "worktree"), "ls -A app app/data"), "app:\ndata\n\napp/data:\nrows");
}

#[test]
fn a_notes_own_copy_needs_approval_and_stays_in_the_repository() {
    let (t, _) = with_repository("promise");
    t.note("task", "copy: [../home/.config]").until_idle().exits(3);
    t.assert_status("task", "needs_approval", 0);

    t.answer(&t.request("task", 1), "Approved").until_idle().exits(3);
    assert_has(t.read(&t.request("task", 2)), "is no file or folder in the repository");
    assert!(t.runs().is_empty());
}
