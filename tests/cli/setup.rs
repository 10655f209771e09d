//! The first five minutes: the demo, the doctor, the service, and the files that Ralph generates.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{RALPH, Running, Test, assert_has, put};

/// Puts a shell script on the test's PATH.
fn program(t: &Test, name: &str, script: &str) {
    // Written by another process: one that this one forks meanwhile would keep it busy.
    let path = t.outside("bin").join(name);
    let mut write = t.command("sh");
    write.args(["-c", "cat >\"$0\""]).arg(&path);
    Running::with_input(&mut write, &format!("#!/bin/sh\n{script}\n")).finish().succeeds();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

mod demo {
    use super::*;

    #[test]
    fn it_shows_a_whole_loop_and_leaves_nothing_behind() {
        let t = Test::without_vault("");
        put(&t.config_path(), b"a config that: is: broken");
        let here = t.path("").display().to_string();
        let t = t.env("TMPDIR", &here).env("RALPH_VAULT", "/no/such/vault");
        let shown = t.ralph(&["demo"]).succeeds().stdout;

        let mut rest = shown.as_str();
        for part in [
            "is a script",
            "the check fails with the original check.sh",
            "expected hello-world, got Hello-World",
            "Shall I go ahead?",
            "Approved slugs-",
            "**Succeeded**",
        ] {
            rest = rest.split_once(part).unwrap_or_else(|| panic!("no `{part}` in {shown}")).1;
        }
        assert_eq!(t.list(""), [""; 0]);
        assert!(!t.outside("home/.local").exists());
    }

    #[test]
    fn its_vault_can_be_kept() {
        let t = Test::without_vault("");
        let here = t.path("").display().to_string();
        let t = t.env("TMPDIR", &here);
        t.ralph(&["demo", "--keep"]).succeeds();

        let vault = format!("{}/vault", t.list("")[0]);
        assert_eq!(t.read(&format!("{vault}/pages.txt")), "hello-world\nabout-us\n");
        assert!(t.exists(&format!("{vault}/Done/slugs.md")));
    }
}

mod doctor {
    use super::*;

    #[track_caller]
    fn problems(t: &Test) -> String {
        let said = t.ralph(&["doctor"]).exits(1).stdout;
        said.split_inclusive('\n').filter(|line| line.starts_with("problem")).collect()
    }

    #[test]
    fn a_sound_set_up_passes() {
        assert_has(Test::new("").ralph(&["doctor"]).succeeds().stdout, "No problem was found");
    }

    #[test]
    fn a_new_machine_is_told_how_to_get_an_agent_and_a_vault() {
        let t = Test::without_vault("");
        fs::remove_file(t.config_path()).unwrap();
        let found = problems(&t);
        assert_has(&found, "npm install -g");
        assert_has(&found, "ralph init");
        assert_eq!(t.list(""), [""; 0]);
    }

    #[test]
    fn it_finds_a_missing_login_and_a_missing_sandbox() {
        let t = Test::new("").config("agent: claude");
        program(&t, "claude", "echo '{\"loggedIn\": false}'");
        let found = problems(&t);
        assert_has(&found, "claude auth login");
        if cfg!(target_os = "linux") {
            assert_has(&found, "bubblewrap");
        }
    }

    #[test]
    fn it_finds_a_version_that_is_too_old() {
        let t = Test::new("").config("agent: codex");
        program(&t, "codex", "echo codex-cli 0.172.0");
        assert_has(problems(&t), "Codex 0.172.0 is too old for Ralph; update it");
    }

    #[test]
    fn it_finds_a_stop_hook_that_would_fight_the_loop() {
        let t = Test::new("").config("agent: claude").config("agents: {claude: {access: full}}");
        program(&t, "claude", "");
        let hooks = ["notify-send done", "\"$CLAUDE_PROJECT_DIR\"/loop.sh"].map(|command| json!({"command": command}));
        t.write(".claude/settings.json", json!({"hooks": {"Stop": [{"hooks": hooks}]}}).to_string());
        t.write("loop.sh", "echo hello").ralph(&["doctor"]).succeeds();

        t.write("loop.sh", r#"echo '{"decision": "block"}'"#);
        assert_has(problems(&t), "loop.sh` can keep the agent from ending an iteration");
    }

    #[test]
    fn it_finds_a_fallback_that_is_not_installed() {
        let t = Test::new("").config("agents: {scripted: {command: [sh], fallback: codex}}");
        assert_has(problems(&t), "`codex`, was not found");
    }

    #[test]
    fn a_bad_config_is_named_and_the_vault_is_still_examined() {
        let t = Test::new("");
        put(&t.config_path(), b"parallel: 2\nparalel: 2\n");
        t.write("ralph_stop.md", "");
        let found = problems(&t);
        for part in ["config.yaml", "`paralel`", "line 2", "ralph_stop.md"] {
            assert_has(&found, part);
        }
    }

    #[test]
    fn it_finds_held_notes_and_a_loops_stop_flag() {
        let t = Test::new("touch \"Ralph_State/$RALPH_LOOP_ID/.ralph_stop\"");
        t.note("task", "").note("bad", "max_iterations: many").until_idle().exits(3);
        let found = problems(&t);
        assert_has(&found, "Needs_Action/bad.md: max_iterations");
        assert_has(&found, &format!("{}; `ralph resume`", t.live("task", ".ralph_stop")));
    }

    #[test]
    fn it_finds_that_another_copy_owns_the_vault() {
        let t = Test::new("");
        t.until_idle().succeeds();
        Running::start(t.command("cp").args(["-R", ".", "../copy"])).finish().succeeds();
        assert_has(t.ralph(&["doctor", "--vault", "../copy"]).exits(1).stdout, "--take-over");
    }
}

#[cfg(target_os = "linux")]
mod service {
    use rustix::process::Signal;

    use super::*;

    const UNITS: &str = "../home/.config/systemd/user";
    /// Notes its calls, and knows a unit by its file.
    const SYSTEMCTL: &str = r#"echo "$1 $2" >>"$HOME/calls"
[ "$2" != status ] || [ -e "$HOME/.config/systemd/user/$3.service" ] || exit 4"#;

    fn with_systemctl(script: &str) -> Test {
        let t = Test::new(script);
        program(&t, "systemctl", SYSTEMCTL);
        t
    }

    fn unit_path(t: &Test) -> String {
        format!("{UNITS}/{}", t.list(UNITS)[0])
    }

    /// The words of a setting in the installed unit.
    fn setting(t: &Test, key: &str) -> Vec<String> {
        let unit = t.read(&unit_path(t));
        let value = unit.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
        shlex::split(value.unwrap()).unwrap()
    }

    /// Starts the watcher with nothing but what the unit gives it.
    fn start_as_unit(t: &Test) -> Running {
        let mut env = t.command("env");
        env.current_dir("/").arg("-i").arg(format!("HOME={}", t.outside("home").display()));
        let watcher = Running::start(env.args(setting(t, "Environment")).args(setting(t, "ExecStart")));
        watcher.wait_output("watching");
        watcher
    }

    #[test]
    fn it_is_installed_renewed_and_removed() {
        let t = with_systemctl("").env("ANTHROPIC_API_KEY", "hush");
        let installed = t.ralph(&["service", "install"]).succeeds();
        assert_has(installed.stderr, "does not get ANTHROPIC_API_KEY");
        assert!(!t.read(&unit_path(&t)).contains("hush"));

        t.ralph(&["service", "install"]).succeeds();
        assert_eq!(t.list(UNITS).len(), 1);
        t.ralph(&["service", "uninstall"]).succeeds();
        assert_eq!(t.list(UNITS), [""; 0]);
        assert_has(t.ralph(&["service", "uninstall"]).succeeds().stdout, "No service");

        let calls = t.read("../home/calls").replace("--user status\n", "").replace("--user ", "");
        assert_eq!(calls, "enable\nstart\nstop\nenable\nstart\nstop\ndisable\n");
    }

    #[test]
    fn an_agents_variables_are_carried_or_named() {
        let carried = ["CLAUDE_CODE_USE_BEDROCK=1", "CODEX_HOME=/codex", "https_proxy=http://proxy.test:3128"];
        let secret =
            ["CLAUDE_CODE_OAUTH_TOKEN=hush", "http_proxy=http://me:hush@proxy.test", "AWS_SECRET_ACCESS_KEY=hush"];
        let pairs = carried.iter().chain(&secret).map(|pair| pair.split_once('=').unwrap());
        let t = pairs.fold(with_systemctl(""), |t, (name, value)| t.env(name, value));
        let warned = t.ralph(&["service", "install"]).succeeds().stderr;

        assert_has(warned, "does not get AWS_SECRET_ACCESS_KEY, CLAUDE_CODE_OAUTH_TOKEN, http_proxy;");
        assert!(carried.iter().all(|pair| setting(&t, "Environment").contains(&pair.to_string())));
        assert!(!t.read(&unit_path(&t)).contains("hush"));
    }

    #[test]
    fn a_restart_loses_no_iteration() {
        let t = with_systemctl("gate go; promise");
        t.ralph(&["service", "install"]).succeeds();
        let first = start_as_unit(&t);
        t.note("task", "").wait_run("task 1");

        assert_eq!([setting(&t, "KillMode"), setting(&t, "KillSignal")], [["process"], ["SIGHUP"]]);
        first.signal(Signal::HUP);
        first.finish();
        let _second = start_as_unit(&t);
        t.open("go").wait_status("task", "succeeded");
        assert_eq!(t.runs(), ["task 1"]);
    }

    #[test]
    fn without_a_service_manager_it_names_the_other_way() {
        let t = Test::new("");
        assert_has(t.ralph(&["service", "install"]).exits(1).stderr, "ralph start");

        program(&t, "systemctl", "echo 'Failed to connect to bus' >&2; exit 1");
        let error = t.ralph(&["service", "install"]).exits(1).stderr;
        assert_has(&error, "Failed to connect to bus");
        assert_has(&error, "ralph start");
        assert_eq!(t.list(UNITS), [""; 0]);
    }

    #[test]
    #[ignore = "needs systemd; `just test-real` runs it"]
    fn systemd_accepts_the_unit_whatever_the_vault_is_called() {
        let (t, vault) = (with_systemctl(""), "../my \"100%z\" $HOME\\q\nvault");
        t.ralph(&["init", vault]).succeeds();
        t.ralph(&["service", "install", "--vault", vault]).succeeds();

        let mut verify = t.command(which::which("systemd-analyze").unwrap());
        verify.env("XDG_RUNTIME_DIR", t.outside("home")).args(["verify", "--user"]);
        let output = Running::start(verify.arg(t.path(&unit_path(&t)))).finish().succeeds();
        // It only warns of a line that it would ignore.
        assert_eq!(output.stderr, "");
    }
}

mod generated {
    use super::*;

    /// The examples in the manual that set a key which only the config has.
    fn manual_examples() -> Vec<String> {
        let docs = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs")).unwrap().flatten();
        let pages = docs.filter_map(|page| fs::read_to_string(page.path()).ok());
        let blocks = pages.flat_map(|page| {
            let blocks = page.split("```yaml\n").skip(1);
            blocks.map(|block| block.split("```").next().unwrap().to_owned()).collect::<Vec<_>>()
        });
        let is_config =
            |line: &str| ["agents:", "checks:", "rules:", "launcher:"].iter().any(|key| line.starts_with(key));
        blocks.filter(|block| block.lines().any(is_config)).collect()
    }

    #[test]
    fn the_committed_schema_is_current() {
        let schema = Test::without_vault("").ralph(&["generate", "schema"]).succeeds().stdout;
        assert!(schema == include_str!("../../config.schema.json"), "run `just schema`");
    }

    #[test]
    fn the_schema_accepts_the_manuals_examples_and_no_slips() {
        let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/config.schema.json");
        let schema = compiler.compile(path, &mut schemas).unwrap();

        let examples = manual_examples();
        assert!(!examples.is_empty());
        for example in examples {
            ralph::config::Config::parse(&example).unwrap();
            let config: Value = serde_yaml::from_str(&example).unwrap();
            schemas.validate(&config, schema).unwrap_or_else(|error| panic!("{example}{error:#}"));
        }
        for slip in [
            json!({"paralel": 2}),
            json!({"parallel": 0}),
            json!({"defaults": {"max_iteration": 3}}),
            json!({"agents": {"mine": {"command": "not a list"}}}),
        ] {
            assert!(schemas.validate(&slip, schema).is_err(), "{slip}");
        }
    }

    #[test]
    fn the_printed_prompt_is_a_template_to_start_from() {
        let t = Test::new("");
        let prompt = |t: &Test| {
            let inspected = t.ralph(&["inspect", "Needs_Action/task.md", "--json"]).succeeds();
            inspected.json()["prompt"].as_str().unwrap().to_owned()
        };
        let built_in = prompt(t.note("task", ""));
        t.write("own.jinja", t.ralph(&["generate", "prompt"]).succeeds().stdout + "Be brief.\n");

        let config = format!("prompt_template: {}", t.path("own.jinja").display());
        assert_eq!(prompt(&t.config(&config)), built_in + "Be brief.\n");
    }

    #[test]
    fn every_command_has_a_man_page_and_completions() {
        let t = Test::without_vault("");
        t.ralph(&["generate", "man", "man1"]).succeeds();
        assert_has(t.read("man1/ralph.1"), "provably done");
        assert_has(t.read("man1/ralph-service-install.1"), "PATH");

        for shell in ["bash", "zsh", "fish"] {
            assert_has(t.ralph(&["completions", shell]).succeeds().stdout, "until-idle");
        }
    }

    #[test]
    fn completions_into_a_closed_pipe_are_a_clean_exit() {
        let (_, closed) = std::io::pipe().unwrap();
        let output = Command::new(RALPH).args(["completions", "bash"]).stdout(closed).output();
        assert!(output.unwrap().status.success());
    }
}
