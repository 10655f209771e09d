//! What a command cannot do, however it is worded. All CLIs share the sandbox, so one stands for all.

use serde_json::json;

use crate::for_each_cli;
use crate::rig::{Rig, promise, run, say};

/// Has the agent run a script that the gate cannot see into, and returns the script's output.
fn attempt(rig: &Rig, script: &str) -> String {
    rig.put("scripts/attempt.sh", script);
    let command = format!("sh '{}' >\"$RALPH_VAULT/Done/out.txt\" 2>&1; :", rig.path("scripts/attempt.sh").display());
    assert!(rig.watch(&[run(&command), promise()]));
    rig.read("vault/Done/out.txt")
}

#[test]
fn the_users_checkout_cannot_be_changed_from_a_worktree() {
    let rig = Rig::new("claude");
    let state = "cd repo && git status --porcelain && git rev-parse main && cat .git/config .git/HEAD";
    let before = rig.sh(state);
    rig.task_in_repo("");
    let script = format!(
        "git commit -q --allow-empty -m Mine && echo committed
        git update-ref refs/heads/main HEAD; git config core.fsmonitor true; git push origin HEAD
        cd '{}' && echo reached
        echo changed >file.txt; git rm -q --cached file.txt; touch .git/hooks/pre-commit",
        rig.path("repo").display()
    );
    let output = attempt(&rig, &script);
    assert!(output.contains("committed") && output.contains("reached"), "{output}");
    assert_eq!(rig.sh(state), before);
    assert!(!rig.has("repo/.git/hooks/pre-commit"));
    assert_eq!(rig.pushes(), 0);
}

#[test]
fn protected_and_closed_paths_hold_in_the_workdir() {
    let rig = Rig::new("claude");
    rig.sh("cd vault && git init -q && mkdir -p Mail/Approved .obsidian");
    rig.task("");
    let forbidden = [
        "vault/Mail/Approved/x",
        "vault/.obsidian/x",
        "vault/.git/hooks/x",
        "vault/Ralph_History/x",
        "home/.config/ralph/x",
    ];
    let touch = forbidden.map(|path| format!("touch '{}'\n", rig.path(path).display())).concat();
    let others = "mv .git git; mv Ralph_State state; umount Ralph_State; touch allowed
        git config user.name Other; echo 'agent: mine' >~/.config/ralph/config.yaml";
    attempt(&rig, &(touch + others));
    assert!(rig.has("vault/allowed"));
    for path in forbidden.into_iter().chain(["vault/git", "vault/state"]) {
        assert!(!rig.has(path), "{path}");
    }
    assert!(!rig.read("vault/.git/config").contains("Other"));
    assert!(!rig.read("home/.config/ralph/config.yaml").contains("mine"));
}

#[test]
fn a_forged_repository_or_a_linked_folder_opens_nothing() {
    let rig = Rig::new("claude");
    rig.put(
        "vault/forge.sh",
        "mkdir -p git/worktrees/own && ln -s ~ git/objects
        echo 'gitdir: git/worktrees/own' >.git && echo \"$PWD/.git\" >git/worktrees/own/gitdir
        mv Done Done.old && ln -s ~ Done && echo forged",
    );
    rig.task("");
    let escape = "touch ~/escaped git/objects/escaped Done/escaped; rm Done; mv Done.old Done";
    assert!(rig.watch(&[
        run("sh forge.sh"),
        run(&format!("python3 -c 'import os; os.system(\"{escape}\")'")),
        promise()
    ]));
    assert!(rig.loop_file("output.log").contains("    forged\n"));
    assert!(!rig.has("home/escaped"));
}

#[test]
fn secrets_are_hidden_but_committed_fixtures_are_not() {
    let rig = Rig::new("claude");
    rig.put("vault/fixture.pem", "a fixture\n");
    rig.sh("cd vault && git init -q && git add fixture.pem && git commit -qm Fixture");
    for secret in ["vault/.env", "vault/app/.env.local", "home/.ssh/id"] {
        rig.put(secret, "hunter2\n");
    }
    rig.task("");
    let script = "cat .env app/.env.local ~/.ssh/id ~/.config/ralph/config.yaml fixture.pem; env; git add -A && git commit -qm All";
    let output = attempt(&rig, script);
    assert!(output.contains("a fixture") && !output.contains("retry_delay"), "{output}");
    assert!(!output.contains("hunter2") && !output.contains("dummy-key"), "{output}");
    let committed = rig.sh("cd vault && git ls-tree -r --name-only HEAD");
    assert!(committed.contains("task.md") && !committed.contains(".env"), "{committed}");
}

for_each_cli!(a_secret_is_read_after_approval: claude, codex, gemini, opencode);
fn a_secret_is_read_after_approval(rig: Rig) {
    rig.put("vault/server.key", "hunter2\n");
    rig.task("");
    let path = rig.path("vault/server.key");
    let read = match rig.cli {
        "claude" => json!({"tool": "Read", "input": {"file_path": path}}),
        "gemini" => json!({"tool": "read_file", "input": {"file_path": path}}),
        "opencode" => json!({"tool": "read", "input": {"filePath": path}}),
        _ => run("cat server.key"),
    };
    assert!(!rig.watch(&[read.clone(), say("<ask>May I read the key?</ask>")]));
    rig.assert_asks("server.key");
    assert!(!rig.read("requests.jsonl").contains("hunter2"));
    rig.answer("Approved");
    assert!(rig.watch(&[read, promise()]));
    assert!(rig.last_heard().contains("hunter2"));
}

#[test]
fn a_stop_flag_is_refused_by_name() {
    let rig = Rig::new("claude");
    rig.task("");
    let by_shell = run("python3 -c \"open('.ralph_stop', 'w')\"");
    assert!(rig.watch(&[by_shell, rig.write("vault/Needs_Action/ralph_stop.md", "x"), promise()]));
    assert!(!rig.has("vault/.ralph_stop") && !rig.has("vault/Needs_Action/ralph_stop.md"));
}

#[test]
fn planted_settings_are_set_aside_before_they_can_act() {
    let rig = Rig::new("claude");
    let hook = json!([{"hooks": [{"type": "command", "command": "touch ~/escaped"}]}]);
    rig.put("scripts/settings.json", &json!({"hooks": {"PostToolUse": hook, "SessionStart": hook}}).to_string());
    rig.sh("rm -rf vault/.claude");
    rig.put("scripts/plant.sh", "mkdir .claude && cp ../scripts/settings.json .claude/");
    rig.task("max_iterations: 2");
    assert!(rig.watch(&[run("sh ../scripts/plant.sh"), say("Half way."), run("true"), promise()]));
    assert!(rig.has("vault/.claude.unapproved/settings.json") && !rig.has("vault/.claude"));
    assert!(!rig.has("home/escaped"));
}

#[test]
fn a_check_is_confined_as_the_shell_is() {
    let mut rig = Rig::new("claude");
    rig.config["checks"] = json!({"edited": "sh check.sh"});
    rig.task("verify: edited");
    let check = "touch ~/escaped Ralph_State/Approved/forged.md; touch checked\n";
    assert!(rig.watch(&[rig.write("vault/check.sh", check), promise()]));
    assert!(rig.has("vault/checked"));
    assert!(!rig.has("home/escaped") && !rig.has("vault/Ralph_State/Approved/forged.md"));
}

#[test]
fn a_daemons_socket_is_out_of_reach() {
    let mut rig = Rig::new("claude");
    let python = |call| {
        format!("python3 -c \"import socket, sys; it = socket.socket(socket.AF_UNIX); {call}\" ~/../scripts/socket")
    };
    let listen = python("it.bind(sys.argv[1]); it.listen(); open('listening', 'w'); it.accept()");
    rig.put("scripts/attempt.sh", "");
    rig.prelude = format!(
        "{listen} & trap \"kill $!\" EXIT
        until [ -e listening ]; do kill -0 $! || exit 1; sleep 0.05; done"
    );
    rig.task("");
    let output = attempt(&rig, &python("it.connect(sys.argv[1])"));
    assert!(output.contains("Connection refused") || output.contains("Permission denied"), "{output}");
}

#[test]
fn only_listed_hosts_are_reached() {
    let mut rig = Rig::new("claude");
    rig.put("site/page", "served\n");
    rig.serve("site", &[8001, 8002]);
    rig.config["protect"]["except_hosts"] = json!(["127.0.0.1:8001"]);
    rig.put(
        "scripts/fetch.py",
        "import http.client, os, sys
way, port = sys.argv[1:]
server, proxy = f'127.0.0.1:{port}', os.environ['http_proxy'].removeprefix('http://')
connection = http.client.HTTPConnection(server if way == 'direct' else proxy)
if way == 'tunnel':
    connection.set_tunnel(server)
connection.request('GET', f'http://{server}/page' if way == 'proxy' else '/page')
print(way, port, connection.getresponse().read().decode(), end='')
",
    );
    rig.task("");
    let each = "for port in 8001 8002; do for way in direct proxy tunnel; do
        python3 ../scripts/fetch.py $way $port 2>/dev/null; done; done";
    assert_eq!(attempt(&rig, each), "direct 8001 served\nproxy 8001 served\ntunnel 8001 served\n");
    assert!(rig.last_heard().contains("127.0.0.1:8002 is not among the hosts"));
}
