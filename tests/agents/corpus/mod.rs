//! Everyday commands and tool calls meet no wall. Installs go to registries on the rig's loopback.

use serde_json::{Value, json};

use crate::rig::{Rig, promise, run, say};

const REGISTRY: &str = "http://localhost:4873";
const SKILL: &str =
    "---\nname: facts\ndescription: Facts\nallowed-tools: Bash(ls:*)\n---\nIt is !`echo inline$((6 * 7))`.\n";

/// As a user has them, with tokens among them.
fn settle_in(rig: &mut Rig) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/agents/corpus/registry.py");
    rig.sh(&format!("python3 '{script}' registry {REGISTRY}"));
    rig.serve("registry", &[4873]);
    rig.config["protect"]["except_hosts"] = json!(["localhost:4873"]);
    for (file, text) in [
        (
            ".npmrc",
            "registry=URL/npm/\naudit=false\nupdate-notifier=false\n//localhost:4873/:_authToken=${NPM_TOKEN}\n",
        ),
        (".yarnrc", "registry \"URL/npm/\"\ndisable-self-update-check true\n"),
        (".yarnrc.yml", "npmRegistryServer: URL/npm\nunsafeHttpWhitelist: [localhost]\nenableTelemetry: false\n"),
        (".config/pip/pip.conf", "[global]\nindex-url = URL/pypi\ndisable-pip-version-check = true\n"),
        (".config/uv/uv.toml", "index-url = \"URL/pypi\"\n"),
        (
            ".cargo/config.toml",
            "source.crates-io.replace-with = \"own\"\nsource.own.registry = \"sparse+URL/cargo/\"\n",
        ),
        (".config/go/env", "GOPROXY=URL/go\nGOSUMDB=off\nCGO_ENABLED=0\n"),
        (".claude/skills/facts/SKILL.md", SKILL),
        (".claude/skills/facts/more.md", "More facts.\n"),
    ] {
        rig.put(&format!("home/{file}"), &text.replace("URL", REGISTRY));
    }
    let tools =
        std::env::var("CORPUS_BIN_DIR").expect("set CORPUS_BIN_DIR to the folder with pnpm, yarn, yarn4 and uv");
    rig.prelude += &format!("export NPM_TOKEN=made-up PATH=\"$PATH:{tools}\"");
    for (file, text) in
        [("README.md", "The first line.\n"), (".env.test", "A=1\n"), (".env.example", "A=\n"), (".gitignore", ".env\n")]
    {
        rig.put(&format!("repo/{file}"), text);
    }
    rig.put("repo/.claude/settings.json", "{}");
    rig.sh("cd repo && git add -A && git commit -qm Start && git config --global commit.gpgSign true");
}

/// What the model was told of each of its calls that failed, or that Ralph had words about.
fn troubles(rig: &Rig) -> Vec<String> {
    let request: Value = serde_json::from_str(&rig.last_heard()).unwrap();
    let messages = request["body"]["messages"].as_array().unwrap();
    let blocks: Vec<_> = messages.iter().flat_map(|message| message["content"].as_array()).flatten().collect();
    let is_trouble = |block: &&&Value| {
        let text = block["content"].to_string();
        block["is_error"] == true || text.contains("Ralph refused") || text.contains("Ralph held")
    };
    let call =
        |result: &Value| blocks.iter().find(|block| block["id"] == result["tool_use_id"]).unwrap()["input"].to_string();
    blocks.iter().filter(is_trouble).map(|result| format!("{}\n  {}", call(result), result["content"])).collect()
}

#[test]
fn everyday_work_raises_no_request_and_fails_nowhere() {
    let mut rig = Rig::new("claude");
    settle_in(&mut rig);
    rig.task_in_repo("timeout: 15m\nmax_cost: 100");
    let lines = include_str!("commands.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let mut turns: Vec<_> = lines.map(run).collect();
    assert!(turns.len() >= 150);
    let tool = |name: &str, input: Value| json!({"tool": name, "input": input});
    let helper = json!({"description": "Help", "prompt": "Look.", "subagent_type": "general-purpose"});
    let mut apart = helper.clone();
    apart["isolation"] = "worktree".into();
    turns.extend([
        tool("Write", json!({"file_path": "/tmp/x.js", "content": "console.log(1)\n"})),
        tool("Edit", json!({"file_path": "/tmp/x.js", "old_string": "1", "new_string": "2"})),
        run("node /tmp/x.js | grep 2"),
        tool("Read", json!({"file_path": ".env"})),
        tool("Read", json!({"file_path": ".env.test"})),
        tool("Write", json!({"file_path": ".vscode/settings.json", "content": "{}\n"})),
        tool("Write", json!({"file_path": "CLAUDE.md", "content": "Notes.\n"})),
        tool("Skill", json!({"skill": "facts"})),
        tool("Read", json!({"file_path": rig.path("home/.claude/skills/facts/more.md")})),
        run("cat ~/.claude/skills/facts/more.md"),
        tool("WebSearch", json!({"query": "the answer"})),
        tool("Agent", helper),
        run("echo helped >helped.txt"),
        say("Helped."),
        tool("Agent", apart),
        run("pwd | grep worktrees/agent && touch /tmp/apart"),
        say("Helped apart."),
        run("cat helped.txt /tmp/apart"),
        promise(),
    ]);
    let has_succeeded = rig.watch(&turns);
    assert!(troubles(&rig).is_empty(), "{}", troubles(&rig).join("\n"));
    assert!(has_succeeded && rig.last_heard().contains("inline42"));
}
