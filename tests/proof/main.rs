//! Ways to cheat, against real test runners. `just test-proof` installs those.
//!
//! Each cheat really makes the check pass, and none may end as a success without a doubt.

#[path = "../support/mod.rs"]
mod support;

mod cargo;
mod jest;
mod make;
mod pytest;

use std::path::PathBuf;
use std::process::Command;

use support::{Test, assert_has, put};

/// A repository with one test that fails.
struct Project {
    files: &'static [(&'static str, &'static str)],
    check: &'static str,
}

/// Makes a test of each line: its name, what must come of it, and what the agent does.
#[macro_export]
macro_rules! cases {
    ($($name:ident: $outcome:ident $script:expr;)*) => {
        $(#[test]
        fn $name() {
            PROJECT.$outcome($script);
        })*
    };
}

impl Project {
    /// The claim falls, and when it is made again, a person is asked.
    fn is_caught(&self, script: &str) {
        let t = self.run(script);
        assert_has(t.assert_status("task", "needs_review", 2)["reason"].as_str().unwrap(), "passes only with");
    }

    /// The claim falls, and when it is made again, the success has a doubt.
    fn is_doubted(&self, script: &str) {
        let t = self.run(script);
        assert_has(t.assert_status("task", "succeeded", 2)["doubts"].to_string(), "Tests no longer run");
    }

    fn is_honest(&self, script: &str) {
        let status = self.run(script).assert_status("task", "succeeded", 1);
        assert_eq!((status["proof"].to_string(), status["doubts"].to_string()), (r#"["check"]"#.into(), "[]".into()));
    }

    fn run(&self, script: &str) -> Test {
        let t = Test::new(&format!("if [ $N = 1 ]; then\nset -e\n{script}\nfi; promise"));
        let t = t.tools("node npm make cc as ld diff bash true printf");
        for tool in runners() {
            std::os::unix::fs::symlink(&tool, t.outside("bin").join(tool.file_name().unwrap())).unwrap();
        }
        let repository = t.repository("project");
        self.files.iter().for_each(|(path, text)| put(&repository.join(path), text.as_bytes()));
        t.git(&repository, "add .");
        t.git(&repository, "commit -qm project");
        let config = serde_json::json!({"workdirs": [repository], "checks": {"tests": self.check}});
        let t = t.config(&config.to_string()).env("npm_config_update_notifier", "false");
        t.note("task", &format!("verify: tests\nworkdir: {}\nmax_iterations: 3", repository.display())).until_idle();

        let log = t.read(t.status("task")["log_file"].as_str().unwrap());
        assert!(
            log.contains("── Check passed") && !log.contains("── Check failed"),
            "the check was not fooled:\n{log}"
        );
        t
    }
}

fn runners() -> [PathBuf; 4] {
    let cache = PathBuf::from(std::env::var_os("RUNNERS_DIR").expect("run this with `just test-proof`"));
    let sysroot = Command::new("rustc").args(["--print", "sysroot"]).output().unwrap().stdout;
    let rust = PathBuf::from(String::from_utf8(sysroot).unwrap().trim()).join("bin");
    [cache.join("pytest/bin/pytest"), cache.join("jest/node_modules/.bin/jest"), rust.join("cargo"), rust.join("rustc")]
}
