//! What commands can and cannot do in the sandbox.

use super::{output, sandboxed};
use crate::support::{assert_has, put, wait_until};

#[test]
fn the_commands_of_an_iteration_share_a_sandbox() {
    let script = "run 'mkfifo /tmp/in /tmp/out; (read a </tmp/in; echo log; echo got $a >/tmp/out) &'
        write /tmp/word hello; run 'cat /tmp/word >/tmp/in; cat /tmp/out'; promise";
    let Some(test) = sandboxed(script) else { return };
    test.note("task", "").until_idle().succeeds();
    assert_has(output(&test, "task"), "got hello");
}

#[test]
fn a_stray_kill_leaves_the_sandbox_standing() {
    let script =
        "run 'echo $$ >/tmp/first; kill -TERM $PPID'; run '[ $$ -gt $(cat /tmp/first) ] && echo the same one'; promise";
    let Some(test) = sandboxed(script) else { return };
    test.note("task", "").until_idle().succeeds();
    let seen = output(&test, "task");
    assert!(seen.contains("the same one") && !seen.contains("the sandbox ended"), "{seen}");
}

#[test]
fn the_home_folder_and_the_environment_show_only_what_is_needed_or_named() {
    let script = "cat ~/notes.txt >&2; run 'grep -rh . ~; cat ~/.npmrc; env; tool'; promise";
    let Some(test) = sandboxed(script) else { return };
    let path = format!("{}:{}", test.outside("bin").display(), test.outside("home/opt/tool/bin").display());
    let test = test.config("protect: {except_paths: [~/data], except_env: [MY_*]}").env("PATH", &path);
    let test =
        test.env("DATABASE_URL", "hunter2").env("MY_MODE", "fast").env("PIP_INDEX_URL", "https://a:hunter2@pip.test");
    for (file, text) in [
        ("notes.txt", "hunter2"),
        ("data/table", "a table"),
        (".npmrc", "registry=https://npm.test\n//npm.test/:_authToken=hunter2\n"),
        ("opt/tool/lib/words", "a toolchain"),
        ("opt/tool/bin/tool", "#!/bin/sh\necho it is $(cat ~/opt/tool/lib/words)"),
    ] {
        put(&test.outside("home").join(file), text.as_bytes());
    }
    test.command("chmod").arg("+x").arg(test.outside("home/opt/tool/bin/tool")).status().unwrap();
    test.note("task", "").until_idle().succeeds();
    let seen = output(&test, "task");
    for shown in ["a table", "https://npm.test", "MY_MODE=fast", "https://pip.test", "it is a toolchain"] {
        assert_has(&seen, shown);
    }
    assert!(!seen.contains("hunter2"), "{seen}");
}

#[test]
fn outside_the_home_folder_only_the_system_toolchains_and_what_is_named_are_seen() {
    let disk = tempfile::tempdir_in("/var/tmp").unwrap();
    let at = |name: &str| disk.path().join(name).display().to_string();
    let script = format!(
        "cat {other} >&2; run 'grep -rh . {}; tool; grep -c ^root: /etc/passwd /etc/shadow; cat {other}'; promise",
        at(""),
        other = at("other/notes.txt")
    );
    let Some(test) = sandboxed(&script) else { return };
    for (file, text) in [
        ("other/notes.txt", "hunter2"),
        ("work/plan.txt", "the work"),
        ("data/table", "a table"),
        ("libs/libfast.txt", "a library"),
        ("tool/lib/words", "a toolchain"),
        ("tool/bin/tool", &format!("#!/bin/sh\necho it is $(cat {})", at("tool/lib/words"))),
    ] {
        put(at(file).as_ref(), text.as_bytes());
    }
    test.command("chmod").arg("+x").arg(at("tool/bin/tool")).status().unwrap();
    std::os::unix::fs::symlink(at("tool/bin/tool"), test.outside("bin/tool")).unwrap();
    let test = test.config(&format!("workdirs: [{}]\nprotect: {{except_paths: [{}]}}", at("work"), at("data")));
    let test = test.env("LD_LIBRARY_PATH", &at("libs"));
    test.note("task", &format!("workdir: {}", at("work"))).until_idle().succeeds();
    let seen = output(&test, "task");
    for shown in ["the work", "a table", "a library", "it is a toolchain", "passwd:1", "see only the system"] {
        assert_has(&seen, shown);
    }
    assert!(!seen.contains("hunter2") && !seen.contains("shadow:1"), "{seen}");
}

#[test]
fn a_secret_that_the_loop_made_is_its_own_and_the_users_stay_hidden() {
    let script = "run 'cp .env.example .env; mv app node_modules; grep -r KEY= . --include=.env'; promise";
    let Some(test) = sandboxed(script) else { return };
    let test = test.config("checks: {env: grep KEY=example .env && ! grep -r hunter2 app}");
    test.write(".env.example", "KEY=example").write("app/.env", "KEY=hunter2");
    test.note("task", "verify: env").until_idle().succeeds();
    assert!(!output(&test, "task").contains("KEY=hunter2"));
    assert_eq!(test.read("app/.env"), "KEY=hunter2");
}

#[test]
fn a_secret_stays_hidden_and_the_users_new_folder_stays_put_when_they_come_during_a_command() {
    let script = "run 'touch waiting; until [ -e go ]; do sleep 0.01; done'; run 'grep -r . .env'; promise";
    let Some(test) = sandboxed(script) else { return };
    test.write(".env", "KEY=1").note("task", "");
    std::fs::remove_dir_all(test.path(".obsidian")).ok();
    let watcher = test.spawn(&["watch", "--until-idle"]);
    wait_until("the command", || test.exists("waiting"));
    test.write(".env", "KEY=hunter2").write(".obsidian/app.json", "{}").write("go", "");
    watcher.finish().succeeds();
    assert_has(output(&test, "task"), "Ralph hides this file");
    assert!(test.exists(".obsidian/app.json"));
}

#[test]
fn thousands_of_secrets_are_hidden() {
    let Some(test) = sandboxed("run 'grep -r hunter2 keys; echo searched'; promise") else { return };
    for number in 0..3100 {
        let folder = test.path(&format!("keys/{}", number % 300));
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join(format!("{number}.key")), "hunter2 is it").unwrap();
    }
    test.note("task", "").until_idle().succeeds();
    assert_has(output(&test, "task"), "searched");
    assert!(!output(&test, "task").contains("is it"));
}

#[test]
fn a_project_beside_the_workdir_is_seen_if_a_manifest_named_it_from_the_start() {
    let script =
        "run 'cat ../lib/Cargo.toml ../other/Cargo.toml; grep -r KEY ../lib; echo ../other >>Cargo.toml'; promise";
    let Some(test) = sandboxed(script) else { return };
    let test = test.config("workdirs: [~/code]\nchecks: {blind: '! cat ../other/Cargo.toml'}");
    for (file, text) in [
        ("app/Cargo.toml", "lib = { path = \"../lib\" }\n"),
        ("lib/Cargo.toml", "the library"),
        ("lib/.env", "KEY=hunter2"),
        ("other/Cargo.toml", "hunter2"),
    ] {
        put(&test.outside("home/code").join(file), text.as_bytes());
    }
    test.note("task", "workdir: ~/code/app\nverify: blind").until_idle().succeeds();
    assert_has(output(&test, "task"), "the library");
    assert!(!output(&test, "task").contains("hunter2"));
}

#[test]
fn an_instruction_file_that_leads_to_the_clis_login_keeps_it_from_starting() {
    let Some(test) = sandboxed("touch started; promise") else { return };
    put(&test.outside("home/.claude/.credentials.json"), b"hunter2");
    std::fs::remove_file(test.path("CLAUDE.md")).ok();
    std::os::unix::fs::symlink(test.outside("home/.claude/.credentials.json"), test.path("CLAUDE.md")).unwrap();
    test.note("task", "").until_idle().exits(3);
    assert_has(output(&test, "task"), "remove that link or import");
    assert!(!test.exists("started"));
}
